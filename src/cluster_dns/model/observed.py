"""`Observed`: the cluster at one moment, as plain values."""

from dataclasses import dataclass, field
from typing import NamedTuple

from cluster_dns.model import manifests, names
from cluster_dns.model.images import Version
from cluster_dns.model.names import Json, Key
from cluster_dns.model.record import Record

WORKLOADS = ("Deployment", "DaemonSet")
GUARD_KINDS = ("ValidatingAdmissionPolicy", "ValidatingAdmissionPolicyBinding")
FLOOD = 10  # dead pods on one node


@dataclass(frozen=True)
class Pod:
    name: str
    labels: dict[str, str]
    annotations: dict[str, str] = field(default_factory=dict)
    node: str = ""
    addresses: tuple[str, ...] = ()
    created: float = 0
    ready_since: float | None = None
    deletion_deadline: float | None = None  # when a pod that is being deleted will be killed
    restarts: int = 0
    trouble: str = ""  # why it does not run, in the cluster's own words
    unschedulable: str = ""
    pinned_to: str = ""  # the node that a DaemonSet made it for
    has_controller: bool = True  # whether a controller would replace it
    probe_port: int = 0
    uses: frozenset[str] = frozenset()  # its ConfigMaps and its account

    @property
    def role(self) -> str:
        return self.labels.get(names.ROLE, "") if names.OWNED in self.labels else "foreign"

    @property
    def ready(self) -> bool:
        return self.ready_since is not None and self.deletion_deadline is None

    @property
    def blocked_by_anti_affinity(self) -> bool:
        return "anti-affinity" in self.unschedulable


class Node(NamedTuple):
    name: str
    ready: bool = True
    under_pressure: bool = False  # short of disk, memory or process ids
    labels: dict[str, str] = {}
    taints: tuple[Json, ...] = ()
    version: Version | None = None


@dataclass(frozen=True)
class DeadPods:
    """Our failed pods on one node."""

    count: int
    reason: str
    canary: bool = False

    @property
    def is_flood(self) -> bool:
        return self.count >= FLOOD or self.canary


@dataclass(frozen=True)
class Probes:
    """What real queries showed. Silence means nothing unless this unit is known to reach pods."""

    faults: dict[str, str] = field(default_factory=dict)  # by pod; empty for a right answer
    reaches_pods: bool = False
    service_silent: bool = False
    deletion_denied: bool = False


class Handover(NamedTuple):
    """The operator's own DNS Service."""

    fault: str  # what is wrong with it, or with its answer
    address: str = ""  # empty if it is no such Service at all
    pods: tuple[Pod, ...] | None = None  # None if it has no selector
    in_reach: bool = True  # a unit with no kube-proxy of its own reaches no Service


@dataclass(frozen=True)
class Observed:
    now: float
    cluster: str
    record: Record  # the stored one, else the mirror, else a blank one
    objects: dict[Key, Json]
    service: Json | None = None
    pods: tuple[Pod, ...] = ()  # ours, and others' that the Service selects; none that are dead
    endpoints: frozenset[str] = frozenset()  # the pods that the Service sends queries to
    dead: dict[str, DeadPods] = field(default_factory=dict)  # ours, by node
    api_address: str = ""
    nodes: dict[str, Node] = field(default_factory=dict)  # two, and any others that matter
    elsewhere: tuple[Json, ...] = ()  # Services that stand in the way of a new DNS Service
    handover: Handover | None = None
    foreign_rbac: tuple[Json, ...] = ()  # accounts and roles of others' workloads, for a takeover
    probes: Probes = field(default_factory=Probes)

    @property
    def stored(self) -> Json | None:
        return self.objects.get(Key("ConfigMap", names.RECORD))

    def all(self, *kinds: str) -> list[Json]:
        return [manifest for key, manifest in self.objects.items() if key.kind in kinds]

    def with_role(self, role: str) -> list[Pod]:
        return [pod for pod in self.pods if pod.role == role]

    def fault(self, pod: Pod) -> str:
        return self.probes.faults.get(pod.name, "") if self.probes.reaches_pods else ""

    def serving(self, *roles: str) -> list[Pod]:
        """Return the pods that get queries and answer them."""
        return [
            pod
            for pod in self.pods
            if pod.role in roles and pod.ready and pod.name in self.endpoints
            if not self.fault(pod)
        ]

    @property
    def endpoints_lag(self) -> bool:
        """Whether a pod of ours is ready, and the Service has yet to hear of it."""
        ready = {pod.name for pod in self.with_role("server") if pod.ready}
        return self.service is not None and not ready <= self.endpoints

    def our_workloads(self) -> list[Json]:
        return [
            workload
            for workload in self.all(*WORKLOADS)
            if manifests.is_ours(workload) and workload["metadata"]["name"] != names.AUTOSCALER
        ]

    def their_workloads(self, selector: dict[str, str]) -> list[Json]:
        return [
            workload
            for workload in self.all(*WORKLOADS)
            if not manifests.is_ours(workload)
            and manifests.selects(selector, manifests.labels(workload["spec"]["template"]))
        ]

    def autoscalers(self, workload: Json) -> list[Json]:
        """Find each cluster-proportional-autoscaler that is aimed at it. An HPA idles at zero."""
        target = f"{workload['kind']}/{workload['metadata']['name']}".lower()
        return [
            deployment
            for deployment in self.all("Deployment")
            for container in manifests.pod_spec(deployment)["containers"]
            if target
            in (manifests.flag(manifests.arguments(container), "target") or "").lower().split(",")
        ]


def is_running(workload: Json | None) -> bool:
    if workload is None:
        return False
    parked = names.PARKED in manifests.pod_spec(workload).get("nodeSelector", {})
    return not parked and workload["spec"].get("replicas", 1) > 0
