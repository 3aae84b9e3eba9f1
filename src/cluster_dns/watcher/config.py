"""What a hook tells the watcher."""

from pathlib import Path
from typing import NamedTuple

import msgspec

from cluster_dns.authentication.credentials import Credentials
from cluster_dns.model.frozen import Frozen
from cluster_dns.model.objects import names
from cluster_dns.model.objects.names import Key
from cluster_dns.model.state.observed import ACCESS_KINDS, GUARD_KINDS, WORKLOADS
from cluster_dns.model.state.record import Record

_OWNED_KINDS = (
    "Pod",
    *WORKLOADS,
    "ConfigMap",
    *ACCESS_KINDS,
    "Role",
    "RoleBinding",
    "PodDisruptionBudget",
)
_MOST_RESOLVERS = 10
REFUSED = "{refused}"  # in the command, for the kinds that may not be watched


class Subject(NamedTuple):
    """The objects of one watch."""

    key: Key  # with no name, it stands for all that have the labels
    labels: str = ""


class WatcherConfig(NamedTuple):
    """They are given once, on standard input. To change them is to start another watcher."""

    credentials: Credentials
    subjects: tuple[Subject, ...]
    command: tuple[str, ...]  # that runs a hook
    reminder: Path


class Reminder(Frozen, frozen=True):
    """What the last hook has left in a file."""

    wake_at: float | None = None
    task: str = ""  # changes when there is new work, which earlier wakes then do not hold up
    orders: str = ""  # the digest of those that the watcher was started with
    refused: str = ""  # as the watcher last said


def read(path: Path) -> Reminder | None:
    try:
        return msgspec.json.decode(path.read_bytes(), type=Reminder)
    except (OSError, msgspec.MsgspecError):
        return None


def write(path: Path, reminder: Reminder) -> None:
    draft = path.with_suffix(".new")
    draft.write_bytes(msgspec.json.encode(reminder))
    draft.replace(path)


def subjects_for(record: Record) -> tuple[Subject, ...]:
    """Others' DNS pods are not watched themselves, as a Service's endpoints tell of them."""
    kinds = (*_OWNED_KINDS, *(GUARD_KINDS if record.guarded is not None else ()))
    found = [Subject(Key(kind, ""), names.OWNED) for kind in kinds]
    own = Key("Service", record.service.name if record.service else names.SERVICE)
    servers = Key("Service", names.SERVERS) if record.settings.node_cache else None
    for service in filter(None, (own, servers, record.settings.handover_service)):
        slices = Key("EndpointSlice", "", service.namespace)
        found += [Subject(service), Subject(slices, f"{names.SLICE_OF}={service.name}")]
    found += map(Subject, record.settings.resolver_services[:_MOST_RESOLVERS])
    return tuple(dict.fromkeys(found))
