"""`Step`, which each part of the machine adds to, and the table of transitions."""

import math
from dataclasses import dataclass, replace
from enum import IntEnum
from typing import Any, NamedTuple

from cluster_dns.model.change import Change
from cluster_dns.model.history import Entry
from cluster_dns.model.intent import Intent
from cluster_dns.model.messages import Message, Status
from cluster_dns.model.observed import Observed
from cluster_dns.model.record import MANAGED, UNDER_NONE, Phase, Record
from cluster_dns.options.settings import Settings

LONGEST_RECHECK = 5

TRANSITIONS = {
    (before, after): label
    for befores, after, label in (
        (UNDER_NONE, Phase.STARTING, "a provider is wanted"),
        ((Phase.SERVING, Phase.DRAINING), Phase.STARTING, "the target changes"),
        ((Phase.FAILED,), Phase.STARTING, "the fault is corrected"),
        ((Phase.STARTING,), Phase.FAILED, "the new pods fail"),
        ((Phase.STARTING, Phase.FAILED), Phase.DRAINING, "the target answers"),
        ((Phase.DRAINING,), Phase.SERVING, "the old pods are gone"),
        ((Phase.SERVING,), Phase.DRAINING, "others' pods are to be parked"),
        ((*MANAGED, Phase.HANDING_OVER), Phase.UNMANAGED, "none, with keep"),
        ((*MANAGED, Phase.UNMANAGED, Phase.OFF), Phase.HANDING_OVER, "none"),
        ((*MANAGED, Phase.UNMANAGED, Phase.HANDING_OVER), Phase.OFF, "our pods are withdrawn"),
    )
    for before in befores
}


class Wait(IntEnum):
    NO = 0
    IF_CHANGED = 1  # only a hook that has written something waits, and not for long
    YES = 2


class Published(NamedTuple):
    """For the `dns-provider` relation. Empty withdraws it."""

    address: str = ""
    domain: str = ""


class Context(NamedTuple):
    intent: Intent
    settings: Settings
    observed: Observed


@dataclass(frozen=True)
class Step:
    """The history is written first, then the record, then the changes in order."""

    record: Record
    entries: tuple[Entry, ...] = ()
    changes: tuple[Change, ...] = ()
    status: Status | None = None
    notes: tuple[str, ...] = ()
    wait: Wait = Wait.NO
    recheck_after: int = (
        LONGEST_RECHECK  # seconds for which nothing falls due, unless a pod changes
    )
    published: Published | None = None  # None leaves it as it is
    read_only: bool = False

    @property
    def report(self) -> Status:
        status = self.status or Message.DOWN(address="the DNS Service")
        notes = self.notes if status.level == "active" else ()
        return Status(status.level, "; ".join((status.message, *notes)))

    def must_save(self, observed: Observed) -> bool:
        never_managed = self.record.options is None
        restores = not observed.stored and not self.read_only
        return not never_managed and (restores or self.record != observed.record)

    def with_record(self, **fields: Any) -> "Step":
        return replace(self, record=self.record.but(**fields))

    def with_changes(self, *changes: Change) -> "Step":
        return replace(self, changes=self.changes + changes)

    def with_history(self, entry: Entry) -> "Step":
        return replace(self, entries=(*self.entries, entry))

    def with_status(self, status: Status) -> "Step":
        """A status with no level is a note. Of the others the first stands, unless one blocks."""
        if not status.level:
            return replace(self, notes=(*self.notes, status.message))
        outranks = self.status is None or (status.level == "blocked" != self.status.level)
        return replace(self, status=status) if outranks else self

    def with_wait(self, wait: Wait = Wait.YES, recheck_after: float = 1) -> "Step":
        if wait is Wait.NO:
            return self
        recheck_after = min(self.recheck_after, max(math.ceil(recheck_after), 1))
        return replace(self, wait=max(self.wait, wait), recheck_after=recheck_after)

    def with_published(self, published: Published) -> "Step":
        return replace(self, published=published)

    def transition_to(self, phase: Phase, detail: str = "") -> "Step":
        if phase == self.record.phase:
            return self
        why = TRANSITIONS[self.record.phase, phase] + (f": {detail}" if detail else "")
        return self.with_history(Entry(why, self.record.phase, phase)).with_record(phase=phase)
