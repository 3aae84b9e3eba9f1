"""A cache on each node, between the DNS Service and the servers."""

from cluster_dns.state_machine.components.node_cache.fitness import blocking_error, judge
from cluster_dns.state_machine.components.node_cache.upkeep import (
    forget,
    keep,
    labels_from,
    repair,
    take_away,
)

__all__ = ["blocking_error", "forget", "judge", "keep", "labels_from", "repair", "take_away"]
