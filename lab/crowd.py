"""Fill the cluster with objects that nothing runs, for tests and benchmarks of scale."""

import secrets
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

from lab.agent import nodes
from lab.agent.pod import reject
from lab.api import Api, Json
from lab.cluster import Cluster


def _many(make: Callable[[int], object], count: int) -> None:
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(make, range(count)))


def _pod(name: str, node: str, labels: dict[str, str]) -> Json:
    containers = [{"name": "main", "image": "absent:1"}]
    spec = {"nodeName": node, "containers": containers, "automountServiceAccountToken": False}
    # Among thousands of generated names two are alike, and older API servers do not try again.
    return {"metadata": {"name": f"{name}{secrets.token_hex(6)}", "labels": labels}, "spec": spec}


def add_dead_pods(api: Api, node: str, count: int) -> None:
    """Leave `count` failed DNS pods of the charm's on a node."""
    labels = {"cluster-dns/owned": "true", "cluster-dns/role": "server", "k8s-app": "kube-dns"}

    def add(_: int) -> None:
        pod = _pod("cluster-dns-dead-", node, labels)
        pod["metadata"]["annotations"] = {nodes.FAULT: "ignore"}
        reject(api, api.call("POST", Cluster.path("pods"), pod))

    _many(add, count)


def crowd(api: Api, node_count: int, pods: int, services: int) -> None:
    """Add nodes that take no pods, other people's pods, and Services in a second range."""

    def node(number: int) -> None:
        manifest = {"metadata": {"name": f"other-{number}"}, "spec": {"unschedulable": True}}
        api.call("POST", Cluster.path("nodes"), manifest)

    def pod(number: int) -> None:
        manifest = _pod("other-", f"other-{number % node_count}", {"app": "other"})
        manifest["spec"]["tolerations"] = [{"operator": "Exists"}]
        api.call("POST", Cluster.path("pods", namespace="default"), manifest)

    def service(number: int) -> None:
        address = f"10.153.{number // 250}.{number % 250 + 1}"
        spec = {"clusterIP": address, "ports": [{"port": 80}]}
        manifest = {"metadata": {"name": f"other-{number}"}, "spec": spec}
        api.call("POST", Cluster.path("services", namespace="default"), manifest)

    second = {"metadata": {"name": "second"}, "spec": {"cidrs": ["10.153.0.0/16"]}}
    api.call("POST", "/apis/networking.k8s.io/v1/servicecidrs", second)
    _many(node, node_count)
    _many(pod, pods)
    _many(service, services)
