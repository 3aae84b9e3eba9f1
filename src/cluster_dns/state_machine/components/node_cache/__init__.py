"""A cache on each node, between the DNS Service and the servers."""

from cluster_dns.state_machine.components.node_cache.lifecycle import (
    ensure,
    recover,
    repair,
    take_away,
    teardown,
)
from cluster_dns.state_machine.components.node_cache.readiness import status, validate

__all__ = ["ensure", "recover", "repair", "status", "take_away", "teardown", "validate"]
