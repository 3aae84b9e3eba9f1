"""The times of a drain, in seconds from when a pod leaves the Service."""

from cluster_dns.model.objects.names import Role

MIN_DRAIN_SECONDS = 10  # as long as a large cluster takes to spread a change of endpoints
MAX_DRAIN_SECONDS = 60  # for a kube-proxy that has tens of thousands of conntrack entries to delete
# For this long kube-proxy is told that the pod still serves, so it keeps the queries in flight.
IN_FLIGHT_SECONDS = 5
GIVE_UP_SECONDS = 20  # for which a Service may fail to drop a pod, from when its drain begins
QUIET_SECONDS = 1  # for which a pod must get no query, to be taken for quiet
KUBELET_EXTRA_GRACE = 2  # which a kubelet adds to a grace period that preStop has used up


def longest(minimum: int) -> int:
    """Return how long a pod drains if it is never seen to be quiet."""
    return max(minimum, MAX_DRAIN_SECONDS)


def first_count(minimum: int, role: Role) -> int:
    """Return when to start counting a pod's queries.

    A predecessor's pod may die at once. One of ours answers through the grace period it is given.
    """
    return minimum - (QUIET_SECONDS if role is Role.FOREIGN else IN_FLIGHT_SECONDS)
