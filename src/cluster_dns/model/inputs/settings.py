"""`Settings`: the charm's options, checked and typed."""

from enum import StrEnum

from cluster_dns.model.answers.rules import RequiredName, Rules
from cluster_dns.model.findings.status import Finding
from cluster_dns.model.frozen import Frozen
from cluster_dns.model.objects.names import Json, Key, Topology
from cluster_dns.model.state.drain_times import MIN_DRAIN_SECONDS

AUTO, NONE = "auto", "none"  # the values of dns-provider that name no provider
MAIN_CONTAINER = "main"  # in `resources`, the serving provider's first container

Resources = dict[str, dict[str, str]]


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


class RuntimeSettings(Frozen, frozen=True):
    """The settings that keeping DNS up depends on. The record holds them, so repair parses none."""

    provider: str = AUTO
    none_policy: NonePolicy = NonePolicy.HANDOVER
    mode: Mode = Mode.RECONCILE
    handover_service: Key | None = None
    deletion_protection: bool = False
    domain: str = ""
    service_ips: tuple[str, ...] = ()
    registry: str = ""
    replicas: int | Scaling = Scaling.AUTO
    autoscaler: dict[str, Json] = {}
    topology: Topology = Topology.DEPLOYMENT
    node_cache: bool = False
    resources: dict[str, Resources] = {}
    node_selector: dict[str, str] = {}
    drain: int = MIN_DRAIN_SECONDS
    rollout_timeout: int = 300
    sample_seconds: int = 15
    accept_losses: tuple[str, ...] = ()
    required_names: tuple[RequiredName, ...] = ()
    resolver_services: tuple[Key, ...] = ()  # that stub domains name

    @property
    def wants_dns(self) -> bool:
        return self.provider != NONE


class Settings(RuntimeSettings, frozen=True, eq=False):
    """All the settings: those above, and those that only a new revision depends on."""

    rules: Rules = Rules()
    releases: dict[str, str] = {}  # by provider: an image, a version, "pinned" or empty
    tolerations: tuple[Json, ...] = ()
    pod_template: Json = {}
    delegated_zones: dict[str, tuple[str, ...]] = {}  # by application
    upstream_ca: str = ""
    corefile: str = ""
    corefile_extra: str = ""
    files: dict[str, str] = {}
    notes: tuple[Finding, ...] = ()  # of what reading the options has skipped

    @property
    def runtime(self) -> RuntimeSettings:
        return RuntimeSettings(
            **{name: getattr(self, name) for name in RuntimeSettings.__struct_fields__}
        )
