"""The history: what changed, why, and what it replaced. The oldest entries make room for new."""

import msgspec

from cluster_dns.model import manifests, names, record
from cluster_dns.model.names import Json, Role
from cluster_dns.model.record import Frozen

FORMAT = 1
MAX_BYTES = 700_000  # compressed
MAX_ENTRIES = 200
BODY = "history.json.gz"


class Entry(Frozen, frozen=True):
    why: str
    before: str = ""
    after: str = ""
    when: str = ""
    options: dict[str, str | int | bool | None] = {}  # as they were; None was not set
    files: dict[str, str] = {}  # that were served
    objects: tuple[Json, ...] = ()  # as they were before the charm overwrote or removed them


class DamagedError(Exception):
    """The history's ConfigMap is there, but cannot be read."""


def read(configmap: Json | None) -> list[Entry]:
    if not configmap:
        return []
    record.refuse_newer("the history", record.format_of(configmap), FORMAT)
    try:
        return msgspec.json.decode(record.unpack(configmap["binaryData"][BODY]), type=list[Entry])
    except (KeyError, ValueError, msgspec.MsgspecError):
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


def extend(entries: list[Entry], new: list[Entry], when: str) -> list[Entry]:
    """A hook that died after writing its entries makes them again; they count once."""
    if [entry.but(when="") for entry in entries[-len(new) :]] == new:
        return entries
    return [*entries, *(entry.but(when=when) for entry in new)][-MAX_ENTRIES:]


def to_configmap(entries: list[Entry]) -> Json:
    while len(packed := record.pack(entries)) * 3 // 4 > MAX_BYTES and len(entries) > 1:
        entries = entries[max(1, len(entries) // 4) :]
    labels = names.LABELS | {names.ROLE: Role.HISTORY}
    return {
        "apiVersion": "v1",
        "kind": "ConfigMap",
        "metadata": {"name": names.HISTORY, "namespace": names.NAMESPACE, "labels": labels},
        "data": {"format": str(FORMAT)},
        "binaryData": {BODY: packed},
    }
