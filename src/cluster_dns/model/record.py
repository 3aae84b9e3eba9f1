"""The record: all that the charm must remember, kept in a ConfigMap in the cluster."""

import base64
import gzip
import zlib
from enum import StrEnum
from typing import Any, Self

import msgspec

from cluster_dns.model import manifests, migrations, names
from cluster_dns.model.loss import Loss
from cluster_dns.model.messages import Message, StatusError
from cluster_dns.model.names import Json, Role, Topology
from cluster_dns.model.settings import Changes, Options, with_changes

FORMAT = migrations.FORMAT
MAX_BYTES = 1_000_000  # the API server's limit on a ConfigMap is 1 MiB
BODY = "record.json.gz"
OWN_CONFIG = "<the charm's ConfigMap>"  # in an inherited volume, until that has a name


class Frozen(msgspec.Struct, frozen=True, omit_defaults=True):
    def but(self, **changes: Any) -> Self:
        return msgspec.structs.replace(self, **changes)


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


class Request(StrEnum):
    """What an action asks of the machine."""

    RETRY = "retry"  # try again all that was given up on
    CONFIRM = "confirm"  # the same, and let a held change through
    RESTART = "restart"
    INHERIT = "inherit"
    FORGET = "forget"
    ROLL_BACK = "roll-back"
    HAND_BACK = "hand-back"
    RELEASE = "release"  # the application is being removed


class Revision(Frozen, frozen=True):
    """One exact way of serving DNS, kept as rendered so that it can be repaired as it was."""

    template: Json  # of the pod
    config: Json  # the ConfigMap
    access: tuple[Json, ...] = ()  # the rules of its ClusterRole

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


class Test(StrEnum):
    RESOLVES = "resolves"  # if the old pods resolve it, or if it is required
    SAME_AS_BEFORE = "same-as-before"
    AS_SET = "as-set"


class Check(Frozen, frozen=True):
    """A question for a canary. In its name, * stands for a fresh label."""

    name: str
    required: bool = False  # whether it must resolve even if it does not on the old pods
    kind: str = "A"
    test: Test = Test.RESOLVES
    control: str = ""  # a name that shows how its forwarder answers, or that it is rewritten to
    forwarder_changes: bool = False
    expected: tuple[str, ...] = ()
    was: str = ""  # the old pods' answer, once the canary's has differed from it
    failed: bool = False  # whether the operator has been shown that, and may confirm it


class Rollout(Frozen, frozen=True):
    revision: Revision
    since: int
    proven: bool = False  # its canary answered, so it may take traffic
    checks: tuple[Check, ...] = ()
    # What its canary got wrong, until it is seen to get that right.
    refusal: str = ""
    differences: tuple[Loss, ...] = ()
    fit_node: str = ""  # where the canary ran
    new_zones: tuple[str, ...] = ()


class Frontend(Frozen, frozen=True):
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


class Inherited(Frozen, frozen=True):
    """The settings of the DNS that was there before."""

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
    left_behind: tuple[Loss, ...] = ()  # what no provider can take along
    source: str = ""  # the ConfigMap that it was read from, and its digest then
    source_digest: str = ""
    launch: Launch | None = None
    labels: dict[str, str] = {}  # of its pods
    annotations: dict[str, str] = {}
    scaler: Scaler | None = None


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
    saved_dependencies: tuple[Json, ...] = ()  # its ConfigMaps, account and roles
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
    revision: str
    options: str  # their digest when it was asked for; it ends when that changes
    install: int | None = None  # that asked for it; it ends with a later one too


class Watch(Frozen, frozen=True):
    """The zones whose forwarders each hook tries. The root is the empty one."""

    revision: str
    zones: tuple[str, ...]


class Record(Frozen, frozen=True):
    phase: Phase = Phase.UNMANAGED
    cluster: str = ""  # the UID of kube-system
    owner: str = ""  # model UUID/application
    released: bool = False
    install: int | None = None  # the peer relation's id, which is new for each deployment
    options: Options | None = None  # the last that were accepted
    provider: str = ""  # the last real one, which `auto` resolves to
    domain: str = ""
    api_address: str = ""  # the right answer for kubernetes.default
    frontend: Frontend | None = None
    inherited: Inherited | None = None
    predecessor: Predecessor | None = None
    active: Revision | None = None
    incoming: Rollout | None = None
    waived: tuple[Loss, ...] = ()  # losses that the operator confirmed
    held: str = ""  # the digest of the losses that the operator has been shown, and may confirm
    # The options that have changed since, as they were for the active revision and the last target.
    changed_since_served: Changes = {}
    changed_since_target: Changes = {}
    rollback: Rollback | None = None
    watch: Watch | None = None
    unanswered_zones: tuple[str, ...] = ()  # new ones that have not been seen to answer
    held_request: Request | None = None  # an `inherit` that waits to be confirmed
    avoided: dict[str, Avoidance] = {}
    cluster_registry: str = ""  # the mirror that kube-control last named
    restarted: str = ""
    probers: tuple[str, ...] = ()  # units that have reached pods, to which silence means failure
    guarded: bool | None = None  # whether the Service's deletion was seen to be denied
    handed_to: str = ""  # the handover-service whose address is published
    undone: tuple[str, int] | None = None  # the last edit that was undone, and when
    workload_deleted_at: int = 0  # when the charm last deleted one

    @property
    def served_options(self) -> Options:
        return with_changes(self.options or {}, self.changed_since_served)

    @property
    def avoided_nodes(self) -> list[str]:
        return sorted(node for node, avoidance in self.avoided.items() if not avoidance.lifted)

    @property
    def address(self) -> str:
        return next(iter(self.frontend.addresses), "") if self.frontend else ""


def pack(value: object) -> str:
    return base64.b64encode(gzip.compress(manifests.canonical(value), 6, mtime=0)).decode()


def unpack(text: str) -> bytes:
    try:
        return gzip.decompress(base64.b64decode(text))
    except (EOFError, OSError, zlib.error) as error:
        raise ValueError("damaged") from error


def to_configmap(record: Record) -> Json:
    """The text keys are a summary for people. Only `format` is read back."""
    summary = {
        "format": str(FORMAT),
        "phase": record.phase.value,
        "owner": record.owner,
        "provider": record.provider,
        "address": ",".join(record.frontend.addresses if record.frontend else ()),
    }
    labels = names.LABELS | {names.ROLE: Role.RECORD}
    return {
        "apiVersion": "v1",
        "kind": "ConfigMap",
        "metadata": {"name": names.RECORD, "namespace": names.NAMESPACE, "labels": labels},
        "data": summary,
        "binaryData": {BODY: pack(record)},
    }


def format_of(configmap: Json) -> int:
    """Return the format of a stored record or history, or 0 if it names none."""
    try:
        return int(configmap["data"]["format"])
    except (KeyError, TypeError, ValueError):
        return 0


def refuse_newer(what: str, found: int, newest_known: int) -> None:
    if found > newest_known:
        raise StatusError(Message.NEWER_FORMAT(what=what, format=found))


def from_configmap(configmap: Json) -> Record:
    refuse_newer("the stored record", format_of(configmap), FORMAT)
    try:
        plain = msgspec.json.decode(unpack(configmap["binaryData"][BODY]))
        migrations.migrate(plain, format_of(configmap))
        return msgspec.convert(plain, Record)
    except (AttributeError, KeyError, TypeError, ValueError, msgspec.MsgspecError):
        raise StatusError(Message.BAD_RECORD()) from None
