"""`Settings`: the charm's options, checked and typed."""

from dataclasses import dataclass, field
from enum import StrEnum

from cluster_dns.model.names import Json, Key, Topology
from cluster_dns.model.rules import Rules

AUTO, NONE = "auto", "none"  # the values of dns-provider that name no provider
DELEGATED = "dns-record"  # among the options, the records that related charms were granted
MAIN_CONTAINER = "main"  # in `resources`, the serving provider's first container

Options = dict[str, str | int | bool]
Changes = dict[str, str | int | bool | None]  # None is an option that is not set
Resources = dict[str, dict[str, str]]


def differences(old: Options, new: Options) -> Changes:
    """Return the old value of each option that differs."""
    names = sorted(old.keys() | new.keys())
    return {name: old.get(name) for name in names if old.get(name) != new.get(name)}


def with_changes(options: Options, changes: Changes) -> Options:
    return {name: value for name, value in {**options, **changes}.items() if value is not None}


DRAIN = 10  # seconds, which is as long as a large cluster takes to spread a change of endpoints
BUSY_DRAIN = 60  # for a kube-proxy that has tens of thousands of conntrack entries to delete


class Mode(StrEnum):
    RECONCILE = "reconcile"
    ENSURE_EXISTS = "ensure-exists"
    PAUSED = "paused"


class NonePolicy(StrEnum):
    HANDOVER = "handover"
    KEEP = "keep"
    REMOVE = "remove"


class Scaling(StrEnum):
    AUTO = "auto"
    PROPORTIONAL = "proportional"
    UNMANAGED = "unmanaged"


@dataclass(frozen=True, eq=False)
class Settings:
    rules: Rules
    releases: dict[str, str]  # by provider: an image, a version, "pinned" or empty
    provider: str = AUTO
    none_policy: NonePolicy = NonePolicy.HANDOVER
    mode: Mode = Mode.RECONCILE
    handover_service: Key | None = None
    deletion_protection: bool = False
    domain: str = ""
    service_ips: tuple[str, ...] = ()
    registry: str = ""
    replicas: int | Scaling = Scaling.AUTO
    autoscaler: dict[str, Json] = field(default_factory=dict)
    topology: Topology = Topology.DEPLOYMENT
    resources: dict[str, Resources] = field(default_factory=dict)
    node_selector: dict[str, str] = field(default_factory=dict)
    tolerations: tuple[Json, ...] = ()
    pod_template: Json = field(default_factory=dict)
    delegated_zones: dict[str, tuple[str, ...]] = field(default_factory=dict)  # by application
    upstream_ca: str = ""
    corefile: str = ""
    corefile_extra: str = ""
    files: dict[str, str] = field(default_factory=dict)
    drain: int = DRAIN
    rollout_timeout: int = 300

    @property
    def wants_dns(self) -> bool:
        return self.provider != NONE
