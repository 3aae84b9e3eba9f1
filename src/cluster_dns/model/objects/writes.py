"""Writes to the cluster, as values that can be planned, logged and tested."""

from cluster_dns.model.frozen import Frozen
from cluster_dns.model.objects import names
from cluster_dns.model.objects.names import Json, Key


class _Write(Frozen, frozen=True):
    key: Key

    def __str__(self) -> str:
        return f"{type(self).__name__.lower()} {self.key}"


class Apply(_Write, frozen=True):
    """A server-side apply. Under our own field manager it takes fields over from others."""

    manifest: Json
    field_manager: str = names.FIELD_MANAGER


class Create(_Write, frozen=True):
    """Create the object unless it exists."""

    manifest: Json


class Patch(_Write, frozen=True):
    """A JSON merge patch."""

    patch: Json


class Bind(_Write, frozen=True):
    """Put a pod on a node, as the scheduler would."""

    node: str


class OpenGate(_Write, frozen=True):
    """Let a pod with our readiness gate turn ready."""


class Delete(_Write, frozen=True):
    leaves_pods: bool = False
    grace_seconds: int | None = None


class DeleteFailedPods(_Write, frozen=True):
    count: int

    def __str__(self) -> str:
        return f"delete {self.count:,} failed pods"


Write = Apply | Create | Patch | Bind | OpenGate | Delete | DeleteFailedPods
