"""Find out whether Cilium routes Services, whatever it is called and wherever it is installed."""

import contextlib

from cluster_dns.kube.client import ANYWHERE, Cluster
from cluster_dns.kube.connection import RefusedError
from cluster_dns.model.inputs.settings import RuntimeSettings
from cluster_dns.model.objects import manifests, names
from cluster_dns.model.objects.names import Json, Key, key_of
from cluster_dns.model.state.observed import Cilium, Observed

_CONFIG = "cilium-config"


def _is_agent(daemonset: Json) -> bool:
    template = daemonset["spec"]["template"]
    marks = (key_of(daemonset).name, manifests.labels(template).get("k8s-app"))
    containers = (each.get("name") for each in template["spec"]["containers"])
    return "cilium" in marks or "cilium-agent" in containers


def find(cluster: Cluster, observed: Observed, settings: RuntimeSettings) -> Cilium | None:
    """Look in kube-system and at the nodes, and in other namespaces only when it can matter."""
    record, agents = observed.record, list(filter(_is_agent, observed.all("DaemonSet")))
    is_on_nodes = any(node.runs_cilium for node in observed.nodes.values())
    is_cached = record.node_cache is not None and record.node_cache.is_in_use
    has_cache_question = settings.node_cache and (is_on_nodes or not is_cached)
    if not agents and (record.is_under_way or record.draining or has_cache_question):
        with contextlib.suppress(RefusedError):
            agents = list(filter(_is_agent, cluster.iterate("DaemonSet", namespace=ANYWHERE)))
    if not agents and not is_on_nodes:
        return None
    config, namespace = None, key_of(agents[0]).namespace if agents else names.NAMESPACE
    with contextlib.suppress(RefusedError):
        config = cluster.get(Key("ConfigMap", _CONFIG, namespace)) if settings.node_cache else None
    data = (config or {}).get("data", {})
    replaces_kube_proxy = data.get("kube-proxy-replacement", "").lower() in ("true", "strict")
    has_topology = data.get("enable-service-topology", "").lower() == "true"
    return Cilium(ignores_node_preference=replaces_kube_proxy and not has_topology)
