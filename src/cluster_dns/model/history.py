"""The history: what changed, why, and what it replaced. The oldest entries make room for new."""

import msgspec

from cluster_dns.model import names, record
from cluster_dns.model.names import Json
from cluster_dns.model.record import Frozen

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


def read(configmap: Json | None) -> list[Entry]:
    if not configmap:
        return []
    record.refuse_newer("the history", record.format_of(configmap))
    try:
        return msgspec.json.decode(record.unpack(configmap["binaryData"][BODY]), type=list[Entry])
    except (KeyError, ValueError, msgspec.MsgspecError):
        return []


def extend(entries: list[Entry], new: list[Entry], when: str) -> list[Entry]:
    """A hook that died after writing its entries makes them again; they count once."""
    if [entry.but(when="") for entry in entries[-len(new) :]] == new:
        return entries
    return [*entries, *(entry.but(when=when) for entry in new)][-MAX_ENTRIES:]


def to_configmap(entries: list[Entry]) -> Json:
    while len(packed := record.pack(entries)) * 3 // 4 > MAX_BYTES and len(entries) > 1:
        entries = entries[max(1, len(entries) // 4) :]
    labels = names.LABELS | {names.ROLE: "history"}
    return {
        "apiVersion": "v1",
        "kind": "ConfigMap",
        "metadata": {"name": names.HISTORY, "namespace": names.NAMESPACE, "labels": labels},
        "data": {"format": str(record.FORMAT)},
        "binaryData": {BODY: packed},
    }
