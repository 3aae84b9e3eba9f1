"""Read all that the API shows of a cluster's DNS, wherever it runs and whoever manages it."""

import itertools
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import TypeVar

from lightkube import operators

from cluster_dns.diagnosis import discovery, logs, node_resolvers, other_policies, pod_config
from cluster_dns.diagnosis.discovery import KubeletSettings
from cluster_dns.diagnosis.gaps import Gaps
from cluster_dns.diagnosis.logs import Log
from cluster_dns.diagnosis.node_resolvers import NodeResolver
from cluster_dns.diagnosis.other_policies import OtherPolicies
from cluster_dns.diagnosis.pod_config import PodConfig
from cluster_dns.kube.client import ANYWHERE, Cluster, Selector
from cluster_dns.model.findings.status import Hop
from cluster_dns.model.objects import manifests, names
from cluster_dns.model.objects.names import Json, Key, Role, key_of
from cluster_dns.model.objects.services import addresses, live_selector, selector_of
from cluster_dns.model.state import summaries
from cluster_dns.model.state.observed import WORKLOADS, DeadPods, Pod, is_running
from cluster_dns.model.state.record import MANAGED, Record

MAX_PODS = 20  # whose logs are read and that are asked; the unhealthy come first
MAX_NODES = 20
_JOINS_WITHIN = 300  # seconds
T = TypeVar("T")


@dataclass
class DnsPod:
    pod: Pod
    manifest: Json
    config: PodConfig | None = None
    log: Log = field(default_factory=Log)
    events: list[Json] = field(default_factory=list)  # the warnings, the newest first

    def __str__(self) -> str:
        return str(self.pod.key)


@dataclass
class Snapshot:
    now: float
    record: Record
    api_address: str
    gaps: Gaps
    service: Json | None = None
    namespace: str = names.NAMESPACE
    slices: list[Json] | None = None
    workloads: list[Json] = field(default_factory=list)  # that run its DNS, or should
    neighbours: list[Json] = field(default_factory=list)  # all workloads of the namespace
    configmaps: dict[str, Json] = field(default_factory=dict)
    pods: list[DnsPod] = field(default_factory=list)  # a sample, if there are many
    all_pods: list[Pod] = field(default_factory=list)
    strangers: list[Pod] = field(default_factory=list)  # that it selects, and that run no DNS
    dead: dict[str, DeadPods] = field(default_factory=dict)
    config: PodConfig | None = None  # of a server, or of the template of one
    nodes: dict[str, Json] = field(default_factory=dict)  # a sample, and those of `pods`
    kubelets: dict[str, KubeletSettings] = field(default_factory=dict)
    unready_daemons: dict[str, list[Pod]] = field(default_factory=dict)  # by DaemonSet
    policies: list[Json] = field(default_factory=list)
    namespaces: list[Json] = field(default_factory=list)  # read only if there are policies
    api_endpoints: list[tuple[str, int]] = field(default_factory=list)  # likewise
    service_addresses: set[str] = field(default_factory=set)  # likewise
    other_policies: OtherPolicies = field(default_factory=OtherPolicies)

    def address_given_on(self, node: str) -> str:
        """Return the address that pods on this node ask, as far as is known."""
        given = self.kubelets.get(node) or next(iter(self.kubelets.values()), None)
        return given.addresses[0] if given and given.addresses else self.address

    @property
    def node_resolvers(self) -> dict[str, NodeResolver]:
        """The resolver that pods ask in place of the Service, by node."""
        nodes = self.nodes or self.kubelets
        found = {n: node_resolvers.of(self.nodes.get(n), self.address_given_on(n)) for n in nodes}
        return {node: each for node, each in found.items() if each}

    @property
    def is_unused(self) -> bool:
        """Whether no pod's query gets to the Service."""
        others = [each for each in self.node_resolvers.values() if not each.asks_the_service]
        return 0 < len(others) == len(self.nodes or self.kubelets)

    def is_joining(self, node: str) -> bool:
        found = self.nodes.get(node)
        age = self.now - manifests.seconds(found["metadata"]["creationTimestamp"]) if found else 0
        return found is not None and not summaries.node(found).ready and age < _JOINS_WITHIN

    @property
    def address(self) -> str:
        return next(iter(addresses(self.service)), "") if self.service else ""

    @property
    def domain(self) -> str:
        given = (each.domain for each in self.kubelets.values())
        served = self.config.server.domain if self.config else ""
        return served or next(filter(None, given), "") or names.DEFAULT_DOMAIN

    @property
    def is_managed(self) -> bool:
        return self.record.active is not None and self.record.phase in MANAGED

    @property
    def servers(self) -> list[DnsPod]:
        """The pods that are not node caches."""
        return [each for each in self.pods if each.pod.role is not Role.CACHE]


def in_parallel(work: Callable[[T], object], items: Iterable[T]) -> None:
    with ThreadPoolExecutor(MAX_PODS) as pool:
        list(pool.map(work, items))


def _equal(labels: dict[str, str]) -> Selector:
    return {key: operators.equal(value) for key, value in labels.items()}


def _read_pods(cluster: Cluster, dns: Snapshot) -> None:
    """Read the pods of its DNS workloads, and any others that the Service selects."""
    here = [each for each in dns.workloads if key_of(each).namespace == dns.namespace]
    selectors = [selector_of(dns.service)]
    for workload in here:
        if not manifests.selects(selectors[0], manifests.labels(workload["spec"]["template"])):
            selectors.append(workload["spec"]["selector"].get("matchLabels", {}))
    found: dict[str, DnsPod] = {}
    for selector in filter(None, selectors):
        without_ours = {**_equal(selector), names.PROBE: operators.not_exists()}  # relays and tests
        for manifest in cluster.iterate("Pod", without_ours, dns.namespace):
            pod, phase = summaries.pod(manifest, ()), manifest.get("status", {}).get("phase")
            if phase == "Failed" and not pod.is_being_deleted:
                dns.dead[pod.node] = summaries.with_dead(dns.dead.get(pod.node), manifest)
            elif phase == "Succeeded" or pod.is_being_deleted or pod.role in _BYSTANDERS:
                continue
            elif discovery.runs_dns(manifest["spec"]):
                found[pod.name] = DnsPod(pod, manifest)
            elif manifests.selects(live_selector(dns.service), pod.labels):
                dns.strangers.append(pod)
    dns.all_pods = [each.pod for each in found.values()]
    dns.pods = _sample(list(found.values()))
    if len(found) > len(dns.pods):
        dns.gaps.add(Hop.PODS, f"only {len(dns.pods)} of the {len(found):,} pods were examined")


_BYSTANDERS = (Role.CANARY, Role.DRAINING, Role.AUTOSCALER)


def _sample(pods: list[DnsPod]) -> list[DnsPod]:
    """Take unready pods, servers and caches in turn, so that none of them crowds the others out."""
    pods.sort(key=lambda each: -each.pod.restarts)
    groups = [
        [each for each in pods if (each.pod.ready, each.pod.role is Role.CACHE) == group]
        for group in itertools.product((False, True), repeat=2)
    ]
    in_turn = itertools.chain.from_iterable(itertools.zip_longest(*groups))
    return list(itertools.islice(filter(None, in_turn), MAX_PODS))


def _read_configs(dns: Snapshot) -> None:
    known: dict[object, PodConfig | None] = {}
    for each in dns.pods:
        alike = each.pod.controller or each.pod.name
        if alike not in known:
            known[alike] = pod_config.read(each.manifest, dns.configmaps, dns.api_address)
        each.config = known[alike]
    ready_first = sorted(dns.servers, key=lambda each: not each.pod.ready)
    templates = (w["spec"]["template"] for w in dns.workloads if manifests.role_of(w) != Role.CACHE)
    configs = itertools.chain(
        (each.config for each in ready_first),
        (pod_config.read(each, dns.configmaps, dns.api_address) for each in templates),
    )
    dns.config = next(filter(None, configs), None)


def _read_details(cluster: Cluster, dns: Snapshot, each: DnsPod) -> None:
    """Read a pod's logs, and if it is unwell its events and its node."""
    gaps, pod = dns.gaps, each.pod
    each.log = (
        gaps.read(Hop.PODS, "get pods/log", lambda: logs.read(cluster, each.manifest)) or Log()
    )
    if pod.ready and not pod.restarts:
        return
    about = {"involvedObject.name": pod.name, "type": "Warning"}
    events = gaps.read(
        Hop.PODS,
        "list events",
        lambda: list(cluster.iterate("Event", None, pod.namespace, fields=about)),
    )
    each.events = sorted(events or (), key=lambda event: event.get("lastTimestamp") or "")[::-1]
    _read_node(cluster, dns, pod.node or pod.pinned_to)


def _read_node(cluster: Cluster, dns: Snapshot, name: str) -> None:
    if not name or name in dns.nodes:
        return
    if node := dns.gaps.read(Hop.NODE, "get nodes", lambda: cluster.get(Key("Node", name))):
        dns.nodes[name] = node


def _read_policies(cluster: Cluster, dns: Snapshot) -> None:
    def listed(kind: str, right: str, namespace: str, labels: Selector | None = None) -> list[Json]:
        found = dns.gaps.read(
            Hop.POLICIES, right, lambda: [*cluster.iterate(kind, labels, namespace)]
        )
        return found or []

    dns.policies = listed("NetworkPolicy", "list networkpolicies", dns.namespace)
    cilium = any(key_of(each).name == "cilium" for each in dns.neighbours)
    others = dns.gaps.read(Hop.POLICIES, "list API groups", lambda: other_policies.read(cluster))
    others = others or OtherPolicies()
    dns.other_policies = others._replace(has_cilium=others.has_cilium or cilium)
    if dns.policies:
        every = dns.gaps.read(Hop.POLICIES, "list services", cluster.some_services)
        dns.service_addresses = {address for each in every or () for address in addresses(each)}
        dns.namespaces = listed("Namespace", "list namespaces", dns.namespace)
        of_api = _equal({names.SLICE_OF: "kubernetes"})
        dns.api_endpoints = [
            (address, port["port"])
            for each in listed("EndpointSlice", "list endpointslices", "default", of_api)
            for endpoint in each.get("endpoints") or ()
            for address, port in itertools.product(endpoint["addresses"], each.get("ports") or ())
        ]


def _read_daemons(cluster: Cluster, dns: Snapshot, daemonsets: Iterable[Json]) -> None:
    """Read the unready pods of kube-proxy and of a node-local cache, if their counts show any."""
    for each in filter(discovery.carries_queries, daemonsets):
        status, key = each.get("status", {}), key_of(each)
        if status.get("numberReady", 0) < status.get("desiredNumberScheduled", 0):
            labels = _equal(each["spec"]["selector"].get("matchLabels", {}))
            pods = (summaries.pod(pod, ()) for pod in cluster.iterate("Pod", labels, key.namespace))
            unready = [pod for pod in pods if not pod.ready]
            for pod in unready[:MAX_NODES]:
                _read_node(cluster, dns, pod.node or pod.pinned_to)
            dns.unready_daemons[key.name] = [
                pod for pod in unready if not dns.is_joining(pod.node or pod.pinned_to)
            ]


def _read_workloads(cluster: Cluster, dns: Snapshot) -> None:
    def listed(namespace: str) -> Iterable[Json]:
        return (each for kind in WORKLOADS for each in cluster.iterate(kind, None, namespace))

    dns.neighbours = list(listed(dns.namespace))
    dns.workloads = discovery.dns_workloads(dns.neighbours, dns.service)
    if dns.is_managed:  # a predecessor that we have parked is meant to run nothing
        dns.workloads = [w for w in dns.workloads if manifests.is_ours(w) or is_running(w)]
    elif not dns.workloads:
        elsewhere = dns.gaps.read(
            Hop.SERVICE,
            "list deployments in all namespaces",
            lambda: discovery.dns_workloads(listed(ANYWHERE), None),
        )
        dns.workloads = list(filter(is_running, elsewhere or ()))
    _read_daemons(cluster, dns, dns.neighbours)


def take(cluster: Cluster, record: Record, gaps: Gaps, kubelets_of: list[str] | None) -> Snapshot:
    """Read the cluster. `kubelets_of` has nodes to ask besides a sample; None asks none."""
    api = cluster.get(Key("Service", "kubernetes", "default"))
    dns = Snapshot(cluster.now(), record, api["spec"]["clusterIP"] if api else "", gaps)
    nodes = gaps.read(Hop.NODE, "list nodes", lambda: cluster.first("Node", MAX_NODES))
    dns.nodes = {key_of(node).name: node for node in nodes or ()}
    if kubelets_of is not None:
        ready = [name for name, node in dns.nodes.items() if summaries.node(node).ready]
        dns.kubelets = discovery.kubelets(cluster, gaps, list(dict.fromkeys(kubelets_of + ready)))
    pointed_at = [address for each in dns.kubelets.values() for address in each.addresses]
    dns.service = discovery.service(cluster, gaps, record, pointed_at, dns.api_address)
    dns.namespace = key_of(dns.service).namespace if dns.service else names.NAMESPACE

    small = {names.ROLE: operators.not_in([Role.HISTORY, Role.RECORD])}
    configmaps = gaps.read(
        Hop.CONFIG, "list configmaps", lambda: [*cluster.iterate("ConfigMap", small, dns.namespace)]
    )
    dns.configmaps = {key_of(each).name: each for each in configmaps or ()}
    gaps.read(Hop.PODS, "list deployments and daemonsets", lambda: _read_workloads(cluster, dns))
    gaps.read(Hop.PODS, "list pods", lambda: _read_pods(cluster, dns))
    if dns.service:
        own = _equal({names.SLICE_OF: key_of(dns.service).name})
        dns.slices = gaps.read(
            Hop.SERVICE,
            "list endpointslices",
            lambda: list(cluster.iterate("EndpointSlice", own, dns.namespace)),
        )
    _read_configs(dns)
    _read_policies(cluster, dns)
    in_parallel(lambda each: _read_details(cluster, dns, each), dns.pods)
    return dns
