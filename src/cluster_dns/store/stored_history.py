"""The history's ConfigMap. The oldest entries make room for new ones."""

import msgspec

from cluster_dns.model.objects import manifests, names
from cluster_dns.model.objects.names import Json, Key, Role
from cluster_dns.model.state.history import HistoryEntry, numbered
from cluster_dns.model.state.record import Record
from cluster_dns.store import packing

FORMAT = 2
MAX_BYTES = 700_000  # compressed
MAX_ENTRIES = 200
BODY = "history.json.xz"
KEY = Key("ConfigMap", names.HISTORY)


class DamagedError(Exception):
    """The history's ConfigMap is there, but cannot be read."""


def read(configmap: Json | None, record: Record) -> list[HistoryEntry]:
    """Return the history's entries. `record` supplies what an older format lacks."""
    if not configmap:
        return []
    found = packing.format_of(configmap)
    packing.refuse_newer("the history", found, FORMAT)
    try:
        if found < FORMAT:
            from cluster_dns.store import migrations

            return migrations.history(configmap, record)
        return msgspec.convert(packing.unpack(configmap["binaryData"][BODY]), list[HistoryEntry])
    except (AttributeError, KeyError, TypeError, ValueError, msgspec.MsgspecError):
        raise DamagedError from None


def set_aside(damaged: Json) -> Json:
    """Return a copy that lacks the ownership label, so that only a person removes it."""
    content = {part: damaged[part] for part in ("data", "binaryData") if part in damaged}
    metadata = {
        "name": f"{names.HISTORY}-damaged-{manifests.digest(content)}",
        "namespace": names.NAMESPACE,
        "labels": {names.ROLE: Role.DAMAGED_HISTORY, **names.OUTLIVES_APPLICATION},
    }
    return {"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata} | content


def extend(entries: list[HistoryEntry], new: list[HistoryEntry], when: str) -> list[HistoryEntry]:
    """Return the history with the new entries.

    A hook that died after writing its entries makes them again; they count once.
    """
    if [entry.replace(when="", change=0) for entry in entries[-len(new) :]] == new:
        return entries
    return [*entries, *(entry.replace(when=when) for entry in numbered(new, entries))][
        -MAX_ENTRIES:
    ]


def to_configmap(entries: list[HistoryEntry]) -> Json:
    while packing.size_of(packed := packing.pack(entries)) > MAX_BYTES and len(entries) > 1:
        entries = entries[max(1, len(entries) // 4) :]
    return packing.configmap(names.HISTORY, Role.HISTORY, {"format": str(FORMAT)}, {BODY: packed})
