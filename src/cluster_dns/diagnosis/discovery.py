"""Find where pods are sent for DNS, the Service there, and the workloads that belong behind it."""

import contextlib
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import yaml

from cluster_dns.diagnosis.gaps import Gaps
from cluster_dns.dns.providers import PROVIDERS
from cluster_dns.kube.client import ANYWHERE, Cluster
from cluster_dns.model.findings.messages import StatusError
from cluster_dns.model.findings.status import Hop
from cluster_dns.model.objects import manifests, names, services
from cluster_dns.model.objects.names import Json, Key, key_of
from cluster_dns.model.objects.services import addresses, selector_of
from cluster_dns.model.state.observed import is_running
from cluster_dns.model.state.record import Record

EVERY_NODE = "every node, by kubeadm's ConfigMap kubelet-config,"


class KubeletSettings(NamedTuple):
    addresses: tuple[str, ...]
    domain: str

    @classmethod
    def of(cls, config: Json) -> "KubeletSettings":
        domain = str(config.get("clusterDomain") or "").lower().rstrip(".")
        return cls(tuple(map(str, config.get("clusterDNS") or ())), domain)


def _from_kubeadm(cluster: Cluster) -> dict[str, KubeletSettings]:
    with contextlib.suppress(StatusError, yaml.YAMLError, AttributeError, KeyError, TypeError):
        configmap = cluster.get(Key("ConfigMap", "kubelet-config")) or {}
        return {EVERY_NODE: KubeletSettings.of(yaml.safe_load(configmap["data"]["kubelet"]))}
    return {}


def kubelets(cluster: Cluster, gaps: Gaps, nodes: list[str]) -> dict[str, KubeletSettings]:
    """Return what each kubelet gives its pods, or else what kubeadm has told all of them."""

    def ask(node: str) -> Json | None:
        return gaps.read(Hop.KUBELET, "get nodes/proxy", lambda: cluster.kubelet_settings(node))

    if not nodes:
        gaps.add(Hop.KUBELET, "needs the right to list nodes and get nodes/proxy, and a ready node")
    with ThreadPoolExecutor(len(nodes) or 1) as pool:
        replies = zip(nodes, pool.map(ask, nodes), strict=True)
        found = {node: KubeletSettings.of(each) for node, each in replies if each is not None}
    return found or _from_kubeadm(cluster)


def service(
    cluster: Cluster, gaps: Gaps, record: Record, pointed_at: list[str], api: str
) -> Json | None:
    """Return the DNS Service. Other namespaces are read only if kube-system leaves a doubt."""

    def best(namespace: str) -> Json | None:
        every = cluster.iterate("Service", None, namespace)
        return next(iter(services.likeliest(every, record, pointed_at, api)), None)

    found = best(names.NAMESPACE)
    routed = [each for each in pointed_at if not each.startswith(("169.254.", "fd00::"))]
    if found and (not routed or set(routed) & set(addresses(found))):
        return found
    right = "list services in all namespaces"
    return gaps.read(Hop.SERVICE, right, lambda: best(ANYWHERE)) or found


def runs_dns(spec: Json) -> bool:
    """Say whether a pod runs a DNS server, which may be one that we do not know."""
    ports = [port for each in spec["containers"] for port in each.get("ports", ())]
    has_port = any(
        p.get("protocol") == "UDP" and str(p["containerPort"]).endswith("53") for p in ports
    )
    return has_port or any(provider.recognise(spec) for provider in PROVIDERS.values())


def is_node_local_cache(workload: Json) -> bool:
    return any("node-cache" in each["image"] for each in manifests.pod_spec(workload)["containers"])


def carries_queries(workload: Json) -> bool:
    """Say whether it is a DaemonSet that every query from its node passes through."""
    is_proxy = key_of(workload).name.startswith("kube-proxy")
    return workload["kind"] == "DaemonSet" and (is_proxy or is_node_local_cache(workload))


def dns_workloads(workloads: Iterable[Json], dns_service: Json | None) -> list[Json]:
    """Return the DNS workloads that the Service selects, or else all that run DNS."""
    found = [w for w in workloads if runs_dns(manifests.pod_spec(w)) and not is_node_local_cache(w)]
    selector = selector_of(dns_service)
    selected = [
        w for w in found if manifests.selects(selector, manifests.labels(w["spec"]["template"]))
    ]
    likely = selected or found
    return list(filter(is_running, likely)) or likely
