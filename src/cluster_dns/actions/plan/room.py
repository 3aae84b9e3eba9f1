"""For `plan`: whether a rollout's new pods fit beside the old ones."""

from decimal import Decimal

from lightkube.utils.quantity import parse_quantity

from cluster_dns.kube.client import ANYWHERE, Cluster
from cluster_dns.model.objects.names import Json
from cluster_dns.model.state import summaries
from cluster_dns.state_machine import nodes

_MAX_NODES = 20
_ENDED = ("Succeeded", "Failed")


def _requests(spec: Json, resource: str) -> Decimal:
    if resource == "pods":
        return Decimal(1)
    asked = (c.get("resources", {}).get("requests", {}).get(resource) for c in spec["containers"])
    return sum((parse_quantity(each) or Decimal(0) for each in asked), Decimal(0))


def _places(cluster: Cluster, node: Json, spec: Json) -> int:
    """Return how many more pods like this fit on the node."""
    on_it = {"spec.nodeName": node["metadata"]["name"]}
    pods = cluster.iterate("Pod", None, ANYWHERE, fields=on_it)
    running = [pod["spec"] for pod in pods if pod["status"].get("phase") not in _ENDED]
    fitting = (
        ((parse_quantity(has) or 0) - sum(_requests(each, name) for each in running)) // needs
        for name, has in node["status"].get("allocatable", {}).items()
        if (needs := _requests(spec, name))
    )
    return max(int(min(fitting, default=1)), 0)


def missing(cluster: Cluster, workload: Json) -> int:
    """Return how many of the workload's new pods find no room, or 0 if there are many nodes."""
    spec, wanted = workload["spec"]["template"]["spec"], workload["spec"].get("replicas")
    found = cluster.first("Node", _MAX_NODES + 1)
    suited = [each for each in found if nodes.gets_daemon(summaries.node(each), spec)]
    places = (_places(cluster, each, spec) for each in suited)
    if found[_MAX_NODES:]:
        return 0
    if wanted is None:  # a DaemonSet
        return sum(not each for each in places)
    for count in places:
        if (wanted := wanted - count) <= 0:
            return 0
    return int(wanted)
