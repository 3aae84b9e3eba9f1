"""`Step`, which each part of the machine adds to, and the table of transitions."""

import math
from dataclasses import dataclass, replace
from enum import IntEnum
from typing import Any, NamedTuple

from cluster_dns.changes import Change
from cluster_dns.history import Entry
from cluster_dns.intent import Intent
from cluster_dns.messages import Say, Status
from cluster_dns.observed import Observed
from cluster_dns.options.settings import Settings
from cluster_dns.record import MANAGED, UNDER_NONE, Phase, Record

LONGEST_QUIET = 5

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


class Facts(NamedTuple):
    intent: Intent
    settings: Settings
    seen: Observed


@dataclass(frozen=True)
class Step:
    """The history is written first, then the record, then the changes in order."""

    record: Record
    entries: tuple[Entry, ...] = ()
    changes: tuple[Change, ...] = ()
    status: Status | None = None
    notes: tuple[str, ...] = ()
    wait: Wait = Wait.NO
    quiet: int = LONGEST_QUIET  # seconds for which nothing falls due, unless a pod changes
    published: Published | None = None  # None leaves it as it is
    read_only: bool = False

    @property
    def report(self) -> Status:
        status = self.status or Say.DOWN(address="the DNS Service")
        notes = self.notes if status.level == "active" else ()
        return Status(status.level, "; ".join((status.message, *notes)))

    def must_save(self, seen: Observed) -> bool:
        never_managed = self.record.options is None
        restores = not seen.stored and not self.read_only
        return not never_managed and (restores or self.record != seen.record)

    def saving(self, **fields: Any) -> "Step":
        return replace(self, record=self.record.but(**fields))

    def doing(self, *changes: Change) -> "Step":
        return replace(self, changes=self.changes + changes)

    def logging(self, entry: Entry) -> "Step":
        return replace(self, entries=(*self.entries, entry))

    def saying(self, status: Status) -> "Step":
        """A status with no level is a note. Of the others the first stands, unless one blocks."""
        if not status.level:
            return replace(self, notes=(*self.notes, status.message))
        outranks = self.status is None or (status.level == "blocked" != self.status.level)
        return replace(self, status=status) if outranks else self

    def waiting(self, wait: Wait = Wait.YES, quiet: float = 1) -> "Step":
        if wait is Wait.NO:
            return self
        quiet = min(self.quiet, max(math.ceil(quiet), 1))
        return replace(self, wait=max(self.wait, wait), quiet=quiet)

    def publishing(self, published: Published) -> "Step":
        return replace(self, published=published)

    def moving(self, phase: Phase, detail: str = "") -> "Step":
        if phase == self.record.phase:
            return self
        why = TRANSITIONS[self.record.phase, phase] + (f": {detail}" if detail else "")
        return self.logging(Entry(why, self.record.phase, phase)).saving(phase=phase)
