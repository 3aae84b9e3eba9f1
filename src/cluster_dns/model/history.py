"""The history: what changed, why, and what it replaced. The oldest entries make room for new."""

import itertools
from typing import Self

import msgspec

from cluster_dns.model import manifests, names, record
from cluster_dns.model.names import Json, Role
from cluster_dns.model.record import Frozen, Phase, Revision
from cluster_dns.model.settings import Changes, Options

FORMAT = 1
MAX_BYTES = 700_000  # compressed
MAX_ENTRIES = 200
BODY = "history.json.gz"


class Entry(Frozen, frozen=True):
    why: str
    before: str = ""
    after: str = ""
    when: str = ""
    options: Changes = {}  # as they were
    files: dict[str, str] = {}  # that were served
    objects: tuple[Json, ...] = ()  # as they were before the charm overwrote or removed them
    change: int = 0  # the number of the change that it is part of
    revision: Revision | None = None  # that was replaced, less its files
    served_options: Options = {}  # that this revision came from

    @classmethod
    def of_replacing(cls, why: str, old: Revision, options: Options, new: str = "") -> Self:
        without_files = old.but(config={k: v for k, v in old.config.items() if k != "data"})
        files = old.config["data"]
        return cls(why, str(old), new, files=files, revision=without_files, served_options=options)

    @property
    def replaces_revision(self) -> bool:
        return self.before.endswith(")")  # as a revision is written, and no phase or owner

    @property
    def replaced_revision(self) -> Revision | None:
        saved = self.revision
        return saved and saved.but(config=saved.config | {"data": self.files})

    @property
    def starts_change(self) -> bool:
        was_at_rest = self.before in (Phase.SERVING, Phase.UNMANAGED, Phase.OFF)
        saves = self.options or self.objects or (self.files and not self.before)
        return bool(saves) or was_at_rest or self.after == Phase.STARTING


class DamagedError(Exception):
    """The history's ConfigMap is there, but cannot be read."""


def read(configmap: Json | None) -> list[Entry]:
    if not configmap:
        return []
    record.refuse_newer("the history", record.format_of(configmap), FORMAT)
    try:
        stored = msgspec.json.decode(record.unpack(configmap["binaryData"][BODY]), type=list[Entry])
    except (KeyError, ValueError, msgspec.MsgspecError):
        raise DamagedError from None
    entries = [entry for entry in stored if entry.change]
    # The first release gave no numbers, and wrote the entries of one step with one time.
    for _, step in itertools.groupby((e for e in stored if not e.change), lambda entry: entry.when):
        entries += _numbered(list(step), entries)
    return entries


def _numbered(step: list[Entry], earlier: list[Entry]) -> list[Entry]:
    last = earlier[-1].change if earlier else 0
    number = last + 1 if not last or any(entry.starts_change for entry in step) else last
    return [entry.but(change=number) for entry in step]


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
    if [entry.but(when="", change=0) for entry in entries[-len(new) :]] == new:
        return entries
    return [*entries, *(entry.but(when=when) for entry in _numbered(new, entries))][-MAX_ENTRIES:]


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
