"""An entry of the history: what changed, why, and what it replaced."""

from typing import Self

from cluster_dns.model.frozen import Frozen
from cluster_dns.model.inputs.option_values import Changes
from cluster_dns.model.objects.names import Json
from cluster_dns.model.state.record import Phase
from cluster_dns.model.state.revision import Revision


class HistoryEntry(Frozen, frozen=True):
    why: str
    before: str = ""
    after: str = ""
    when: str = ""
    options: Changes = {}  # as they were
    files: dict[str, str] = {}  # that were served
    objects: tuple[Json, ...] = ()  # as they were before the charm overwrote or removed them
    change: int = 0  # the number of the change that it is part of
    replaced: str = ""  # the id of the revision that was replaced
    revision: Revision | None = None  # that one, less its files
    detail: str = ""  # of a change of phase, which `why` ends with

    @classmethod
    def of_replacing(cls, why: str, old: Revision, new: str = "") -> Self:
        """Return an entry that saves the old revision, for `rollback`."""
        without_files = old.replace(config={k: v for k, v in old.config.items() if k != "data"})
        files = old.config["data"]
        return cls(why, str(old), new, files=files, replaced=old.id, revision=without_files)

    @property
    def replaced_revision(self) -> Revision | None:
        saved = self.revision
        return saved and saved.replace(config=saved.config | {"data": self.files})

    @property
    def starts_change(self) -> bool:
        """Whether this entry begins a new change, and does not continue the last one."""
        was_at_rest = self.before in (Phase.SERVING, Phase.UNMANAGED, Phase.OFF)
        saves = self.options or self.objects or (self.files and not self.before)
        return bool(saves) or was_at_rest or self.after == Phase.STARTING


def numbered(step: list[HistoryEntry], earlier: list[HistoryEntry]) -> list[HistoryEntry]:
    """Give the entries of one plan the number of the change that they begin or continue."""
    last = earlier[-1].change if earlier else 0
    number = last + 1 if not last or any(entry.starts_change for entry in step) else last
    return [entry.replace(change=number) for entry in step]
