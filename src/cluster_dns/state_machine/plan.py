"""`Step`: what one turn of the machine writes, finds and waits for. Each part adds to it."""

import math
from dataclasses import dataclass, replace
from enum import IntEnum
from typing import Any, NamedTuple

from cluster_dns.model.answers.hold import Difference
from cluster_dns.model.findings.status import Finding
from cluster_dns.model.inputs.intent import Intent
from cluster_dns.model.inputs.settings import RuntimeSettings
from cluster_dns.model.objects.names import Key
from cluster_dns.model.objects.writes import Change
from cluster_dns.model.state.history import HistoryEntry
from cluster_dns.model.state.observed import Observed
from cluster_dns.model.state.record import Record
from cluster_dns.options.tenants import Tenancy

LONGEST_POLL = 5  # seconds


class Wait(IntEnum):
    NO = 0
    IF_CHANGED = 1  # only a hook that has written something waits, and not for long
    YES = 2


class Published(NamedTuple):
    """For the `dns-provider` relation. Empty withdraws it."""

    address: str = ""
    domain: str = ""


class Context(NamedTuple):
    """What the machine decides from."""

    intent: Intent
    settings: RuntimeSettings  # as last accepted, while newer options are refused
    observed: Observed


@dataclass(frozen=True)
class Plan:
    """The history is written first, then the record, then the changes in order."""

    record: Record
    entries: tuple[HistoryEntry, ...] = ()
    changes: tuple[Change, ...] = ()
    findings: tuple[Finding, ...] = ()
    kept: frozenset[Key] = frozenset()  # the objects that are wanted, and so are not pruned
    unstored_reasons: tuple[Difference, ...] = ()  # for the hold, beyond what the record keeps
    tenancy: Tenancy | None = None  # the rulings on requests, if the options were accepted
    wait: Wait = Wait.NO
    recheck_after: int = LONGEST_POLL  # seconds, unless a pod changes sooner
    wake_at: float | None = None  # when something falls due that is too far off to wait for
    published: Published | None = None  # None leaves it as it is
    read_only: bool = False

    def must_save(self, observed: Observed) -> bool:
        has_ever_managed = self.record.options is not None
        must_restore = not observed.stored and not self.read_only
        return has_ever_managed and (must_restore or self.record != observed.record)

    def with_record(self, **fields: Any) -> "Plan":
        return replace(self, record=self.record.replace(**fields))

    def with_changes(self, *changes: Change) -> "Plan":
        return replace(self, changes=self.changes + changes)

    def keeping(self, *keys: Key) -> "Plan":
        return replace(self, kept=self.kept | set(keys))

    def with_history(self, entry: HistoryEntry) -> "Plan":
        return replace(self, entries=(*self.entries, entry))

    def with_findings(self, *findings: Finding) -> "Plan":
        return replace(self, findings=self.findings + findings)

    def with_wait(self, wait: Wait = Wait.YES, recheck_after: float = 1) -> "Plan":
        if wait is Wait.NO:
            return self
        seconds = min(self.recheck_after, max(math.ceil(recheck_after), 1))
        return replace(self, wait=max(self.wait, wait), recheck_after=seconds)

    def with_wake_at(self, when: float, now: float) -> "Plan":
        return replace(self, wake_at=min(when, self.wake_at or when)) if when > now else self

    def with_published(self, published: Published) -> "Plan":
        return replace(self, published=published)
