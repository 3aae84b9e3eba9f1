"""The record: all that the charm must remember, kept in a ConfigMap in the cluster."""

from enum import StrEnum

import msgspec

from cluster_dns.model.answers.fact_key import FactKey
from cluster_dns.model.answers.hold import Check, Hold
from cluster_dns.model.frozen import Frozen
from cluster_dns.model.inputs.option_values import Options
from cluster_dns.model.inputs.settings import RuntimeSettings
from cluster_dns.model.objects import manifests, names
from cluster_dns.model.objects.names import Json, Topology

MAX_BYTES = 1_000_000  # the API server's limit on a ConfigMap is 1 MiB
OWN_CONFIG = "<the charm's ConfigMap>"  # in an inherited volume, until that has a name


class Phase(StrEnum):
    UNMANAGED = "unmanaged"
    STARTING = "starting"
    DRAINING = "draining"
    SERVING = "serving"
    FAILED = "failed"
    HANDING_OVER = "handing-over"
    OFF = "off"


MANAGED = (Phase.STARTING, Phase.DRAINING, Phase.SERVING, Phase.FAILED)
UNDER_NONE = (Phase.UNMANAGED, Phase.HANDING_OVER, Phase.OFF)


class DnsService(Frozen, frozen=True):
    """The DNS Service, and what it asks of the pods behind it."""

    name: str = names.SERVICE
    addresses: tuple[str, ...] = ()
    selector: dict[str, str] = {}
    ports: tuple[Json, ...] = ()
    pod_labels: dict[str, str] = {}  # these satisfy other Services on the same pods too
    pod_port: int = 53
    port_names: dict[str, str] = {}  # by "UDP", "TCP" and "metrics"


class Launch(Frozen, frozen=True):
    """How an inherited image was started, which a vendor's build may depend on."""

    pod_security: Json = {}
    containers: dict[str, Json] = {}  # the command and security context of each


class Scaler(Frozen, frozen=True):
    """A predecessor's cluster-proportional-autoscaler."""

    image: str
    parameters: dict[str, Json] = {}


class ServerConfig(Frozen, frozen=True):
    """The settings of a DNS server: the one that was there before, or one of the charm's."""

    provider: str
    domain: str = ""
    images: dict[str, str] = {}  # by the name of the charm's own container
    resources: dict[str, Json] = {}  # likewise
    files: dict[str, str] = {}  # ConfigMap data, by key
    binary: dict[str, str] = {}
    paths: dict[str, str] = {}  # the key of each file that the container sees
    container: Json = {}  # args, env, envFrom, volumeMounts, ports and workingDir
    pod: Json = {}  # volumes, placement and the like
    replicas: int = 0
    left_behind: tuple[FactKey, ...] = ()  # what no provider can take along
    source: str = ""  # the ConfigMap that it was read from, and its digest then
    source_digest: str = ""
    launch: Launch | None = None
    labels: dict[str, str] = {}  # of its pods
    annotations: dict[str, str] = {}
    scaler: Scaler | None = None
    hpa: Json = {}  # the spec of its HorizontalPodAutoscaler
    account_annotations: dict[str, str] = {}


class Grant(Frozen, frozen=True):
    """A record that a tenant asked for, and may have."""

    name: str
    kind: str
    data: str
    ttl: int | None = None
    application: str = ""
    request: str = ""  # the digest of what it wrote, which then needs no reading again


class Source(Frozen, frozen=True):
    """What a revision was rendered from."""

    options: Options = {}
    inherited: ServerConfig | None = None
    tenants: tuple[Grant, ...] = ()
    service_addresses: dict[str, str] = {}  # of the stub domains' resolvers, by namespace/name


class Revision(Frozen, frozen=True):
    """One exact way of serving DNS, kept as rendered so that it can be repaired as it was."""

    template: Json  # of the pod
    config: Json  # the ConfigMap
    access: tuple[Json, ...] = ()  # the rules of its ClusterRole
    source: Source = Source()

    def _label(self, name: str) -> str:
        return manifests.labels(self.template)[name]

    @property
    def id(self) -> str:
        return self._label(names.REVISION)

    @property
    def provider(self) -> str:
        return self._label(names.PROVIDER)

    @property
    def topology(self) -> Topology:
        return Topology(self._label(names.TOPOLOGY))

    @property
    def domain(self) -> str:
        return manifests.annotations(self.template)[names.DOMAIN]

    @property
    def version(self) -> str:
        return manifests.annotations(self.template)[names.VERSION]

    @property
    def kind(self) -> str:
        """The kind of the workload that runs it."""
        return "DaemonSet" if self.topology is Topology.DAEMONSET else "Deployment"

    @property
    def selector(self) -> Json:
        """The selector of that workload, which other revisions may share."""
        keys = (names.ROLE, names.PROVIDER, names.TOPOLOGY)
        return {"matchLabels": {key: self._label(key) for key in keys}}

    @property
    def account(self) -> str:
        """The name of its account and role, and as a rule of its workload."""
        return names.workload(self.provider)

    def __str__(self) -> str:
        return f"{self.provider} {self.version} ({self.topology} {self.id})"


class Rollout(Frozen, frozen=True):
    revision: Revision
    since: int
    proven: bool = False  # its canary answered, so it may take traffic
    checks: tuple[Check, ...] = ()
    fault: str = ""  # how its canary failed the cluster's own names, until it is seen not to
    has_services: bool = False  # whether a sample of real Services is among its checks yet
    doubted_at: int = 0  # when its canary's answers first differed, which is then to be confirmed
    fit_node: str = ""  # where the canary ran
    new_zones: tuple[str, ...] = ()


class Stage(StrEnum):
    RUNNING = "running"
    DRAINING = "draining"
    PARKING = "parking"
    DONE = "done"  # if it runs now, someone else wants it to
    RETURNING = "returning"
    RETURNED = "returned"


class Predecessor(Frozen, frozen=True):
    workload: Json
    autoscalers: tuple[Json, ...] = ()
    saved_dependencies: tuple[Json, ...] = ()  # its ConfigMaps, account, roles and HPA
    stage: Stage = Stage.RUNNING
    since: float = 0  # when that stage began
    generation: int = 0  # of the workload, just before it is parked


class Avoidance(Frozen, frozen=True):
    """A node that killed our pods."""

    reason: str
    count: int
    until: int  # when to try it again
    strikes: int = 1  # how often it has done so
    lifted: bool = False  # whether it has recovered, and is only remembered


class Rollback(Frozen, frozen=True):
    revision: Revision  # to serve in place of what the options call for
    options: Options  # as they were when it was asked for
    install: int | None = None  # that asked for it; it ends with a later one
    undone: Revision | None = None  # what those options had made
    cause: str = ""  # how that failed its probation, if nobody asked for this


class Probation(Frozen, frozen=True):
    """The first minutes of the active revision, in which the one before may come back."""

    previous: str  # the id under which the history has that one
    since: int
    restarts: int = 0  # of its pods, that are not held against it
    wrong_since: int = 0  # when its pods were first seen to fail the cluster's names


class Forwarders(Frozen, frozen=True):
    """The zones whose forwarders each hook tries. The root is the empty one."""

    revision: str
    zones: tuple[str, ...]
    outside: str = "invalid"  # a domain that nothing but the upstreams answers
    answered: tuple[str, ...] = ()  # the zones that have, so that its pods may have answers cached
    down_since: dict[str, int] = {}  # for those of them that do not now


class NodeCache(Frozen, frozen=True):
    """It takes labels and pull secrets from the servers once, so their changes restart no cache."""

    labels: dict[str, str]
    pull_secrets: tuple[Json, ...] = ()
    address: str = ""  # of the Service that it forwards to
    is_in_use: bool = False

    @property
    def selected_role(self) -> names.Role:
        """The role of the pods that the DNS Service is to select."""
        return names.Role.CACHE if self.is_in_use else names.Role.SERVER


class Record(Frozen, frozen=True):
    phase: Phase = Phase.UNMANAGED
    cluster: str = ""  # the UID of kube-system
    owner: str = ""  # model UUID/application
    released: bool = False
    install: int | None = None  # the peer relation's id, which is new for each deployment
    options: Options | None = None  # the last that were accepted
    settings: RuntimeSettings = msgspec.field(
        default=RuntimeSettings(), name="upkeep"
    )  # what they came to
    tenants: tuple[Grant, ...] = ()
    provider: str = ""  # the last real one, which `auto` resolves to
    domain: str = ""
    api_address: str = ""  # the right answer for kubernetes.default
    service: DnsService | None = None
    inherited: ServerConfig | None = None
    predecessor: Predecessor | None = None
    active: Revision | None = None
    incoming: Rollout | None = None
    service_addresses: dict[str, str] = {}
    address_only: tuple[str, ...] = ()  # names in `records` that a canary showed to hide answers
    was_uncompared: bool = False  # whether the last change was rolled out by readiness alone
    only_tenants_change: bool = False  # in the rollout under way, which the history then omits
    hold: Hold = Hold()
    rollback: Rollback | None = None
    probation: Probation | None = None
    node_cache: NodeCache | None = None  # from before its first object until after its last
    has_hpa: bool = False  # whether there may be one of ours to look for
    watch: Forwarders | None = None
    unanswered_zones: tuple[str, ...] = ()  # new ones that have not been seen to answer
    avoided: dict[str, Avoidance] = {}
    cluster_registry: str = ""  # the mirror that kube-control last named
    restarted: str = ""
    probers: tuple[str, ...] = ()  # units that have reached pods, to which silence means failure
    prefers_node: bool = False  # whether the charm has made the Service prefer a client's own node
    guarded: bool | None = None  # whether the Service's deletion was seen to be denied
    handed_to: str = ""  # the handover-service whose address is published
    undone: tuple[str, int] | None = None  # the last edit that was undone, and when
    workload_deleted_at: int = 0  # when the charm last deleted one

    @property
    def latest(self) -> Revision | None:
        """The last target that was accepted, whether or not it serves yet."""
        return self.incoming.revision if self.incoming else self.active

    @property
    def is_under_way(self) -> bool:
        return self.phase in (Phase.STARTING, Phase.DRAINING)

    @property
    def avoided_nodes(self) -> list[str]:
        return sorted(node for node, avoidance in self.avoided.items() if not avoidance.lifted)

    @property
    def address(self) -> str:
        return next(iter(self.service.addresses), "") if self.service else ""
