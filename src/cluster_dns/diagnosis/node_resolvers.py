"""The resolvers that managed clusters run on each node, and give to pods."""

from typing import NamedTuple

from cluster_dns.model.objects import manifests
from cluster_dns.model.objects.names import Json


class NodeResolver(NamedTuple):
    name: str
    asks_the_service: bool  # for the cluster's own names


_LOCAL_DNS = NodeResolver("AKS's LocalDNS", asks_the_service=True)
_BY_ADDRESS = {
    "169.254.10.10": _LOCAL_DNS,
    "169.254.10.11": _LOCAL_DNS,
    "169.254.169.254": NodeResolver("GKE's Cloud DNS", asks_the_service=False),
}
_AUTO_MODE = NodeResolver("the CoreDNS of EKS Auto Mode on their node", asks_the_service=False)


def of(node: Json | None, address: str) -> NodeResolver | None:
    """Return the resolver of a node whose kubelet gives out this address, if it has one."""
    if node and manifests.labels(node).get("eks.amazonaws.com/compute-type") == "auto":
        return _AUTO_MODE
    return _BY_ADDRESS.get(address)
