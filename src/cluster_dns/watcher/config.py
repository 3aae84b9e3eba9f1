"""What a hook tells the watcher."""

from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

import msgspec

from cluster_dns.authentication.credentials import Credentials
from cluster_dns.model.frozen import Frozen
from cluster_dns.model.objects import names
from cluster_dns.model.objects.names import Key
from cluster_dns.model.state.observed import ACCESS_KINDS, HPA, WORKLOADS
from cluster_dns.model.state.record import Record

_ALWAYS_WATCHED = ("Pod", *WORKLOADS, "ConfigMap", *ACCESS_KINDS)
_MAX_RESOLVERS = 10
REFUSED = "{refused}"  # in the command, for the kinds that may not be watched


class Watch(NamedTuple):
    key: Key  # with no name, it stands for all that have the labels
    labels: str = ""
    carries_queries: bool = False  # then whole objects are read, to tell an outage

    def __str__(self) -> str:
        return str(self.key).strip()


class WatcherConfig(NamedTuple):
    """What the watcher is given on standard input. To change it is to start another watcher."""

    credentials: Credentials
    model: str
    unit: str
    watches: tuple[Watch, ...]
    command: tuple[str, ...]  # that runs a hook
    wake_request: Path
    log: Path


class WakeRequest(Frozen, frozen=True):
    """What the last hook has left in a file."""

    wake_at: float | None = None
    is_in_progress: bool = False  # so that these calls are not backed off
    config_digest: str = ""  # of what the watcher was started with
    refused: str = ""  # as the watcher last said
    may_repair: bool = False  # going by the options that the last hook saw


def read(path: Path) -> WakeRequest | None:
    try:
        return msgspec.json.decode(path.read_bytes(), type=WakeRequest)
    except (OSError, msgspec.MsgspecError):
        return None


def write(path: Path, request: WakeRequest) -> None:
    draft = path.with_suffix(".new")
    draft.write_bytes(msgspec.json.encode(request))
    draft.replace(path)


def watches_for(record: Record, kinds: Iterable[str]) -> tuple[Watch, ...]:
    """Return what to watch. Others' DNS pods show in a Service's endpoints, so they are left out.

    `kinds` are the components'. An HPA is left out too, as its status changes four times a minute.
    """
    found = [
        Watch(Key(kind, ""), names.OWNED) for kind in (*_ALWAYS_WATCHED, *kinds) if kind != HPA
    ]
    own = Key("Service", record.service.name if record.service else names.SERVICE)
    servers = Key("Service", names.SERVERS) if record.settings.node_cache else None
    for service in filter(None, (own, servers, record.settings.handover_service)):
        slices = Key("EndpointSlice", "", service.namespace)
        labels = f"{names.SLICE_OF}={service.name},{names.SLICE_MANAGER}!={names.FIELD_MANAGER}"
        found += [Watch(service, "", True), Watch(slices, labels, True)]
    found += map(Watch, record.settings.resolver_services[:_MAX_RESOLVERS])
    return tuple(dict.fromkeys(found))
