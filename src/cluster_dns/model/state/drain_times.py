"""The times of a drain, in seconds from when a pod leaves the Service."""

from cluster_dns.model.objects.names import Role

DRAIN = 10  # as long as a large cluster takes to spread a change of endpoints
LONG_DRAIN = 60  # for a kube-proxy that has tens of thousands of conntrack entries to delete
# For this long kube-proxy is told that the pod still serves, so it keeps the queries in flight.
LINGER = 5
COUNTING = 1  # for which a pod must get no query, to be taken for quiet
KUBELETS_EXTRA = 2  # which a kubelet adds to a grace period that preStop has used up


def longest(least: int) -> int:
    """Return how long a pod drains if it is never seen to be quiet."""
    return max(least, LONG_DRAIN)


def first_count(least: int, role: Role) -> int:
    """Return when to start counting a pod's queries.

    A predecessor's pod may die at once. One of ours answers through the grace period it is given.
    """
    return least - (COUNTING if role is Role.FOREIGN else LINGER)
