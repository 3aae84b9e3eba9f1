"""`Settings`: the charm's options, checked and typed."""

from dataclasses import dataclass
from enum import StrEnum

from cluster_dns.model.names import Json, Key, Topology
from cluster_dns.model.rules import Rules

AUTO, NONE = "auto", "none"  # the values of dns-provider that name no provider
MAIN_CONTAINER = "main"  # in `resources`, the serving provider's first container

Options = dict[str, str | int | bool]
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


@dataclass(frozen=True, eq=False)
class Settings:
    provider: str
    none_policy: NonePolicy
    mode: Mode
    handover_service: Key | None
    domain: str
    service_ips: tuple[str, ...]
    registry: str
    releases: dict[str, str]  # by provider: an image, a version, "pinned" or empty
    replicas: int | Scaling
    autoscaler: dict[str, Json]
    topology: Topology
    resources: dict[str, Resources]
    node_selector: dict[str, str]
    tolerations: tuple[Json, ...]
    rules: Rules
    corefile: str
    rollout_timeout: int

    @property
    def wants_dns(self) -> bool:
        return self.provider != NONE
