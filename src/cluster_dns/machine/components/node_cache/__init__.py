"""A cache on each node, between the DNS Service and the servers."""

from cluster_dns.machine.components.node_cache.fitness import judge, obstacle
from cluster_dns.machine.components.node_cache.upkeep import (
    forget,
    keep,
    labels_from,
    repair,
    take_away,
)

__all__ = ["forget", "judge", "keep", "labels_from", "obstacle", "repair", "take_away"]
