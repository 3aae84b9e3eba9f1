"""`Plan`: what one reconcile pass is to store, write and report. Each part adds to it."""

import math
from collections.abc import Callable
from enum import IntEnum
from typing import TYPE_CHECKING, Any, NamedTuple

from cluster_dns.model.answers.reasons import Reason
from cluster_dns.model.findings.status import Finding
from cluster_dns.model.frozen import Frozen
from cluster_dns.model.inputs.intent import Intent
from cluster_dns.model.inputs.settings import RuntimeSettings
from cluster_dns.model.objects.names import Key
from cluster_dns.model.objects.writes import Write
from cluster_dns.model.state.history import HistoryEntry
from cluster_dns.model.state.observed import Observed, Pod
from cluster_dns.model.state.record import Record
from cluster_dns.model.state.traffic import SampleRequest
from cluster_dns.options.tenants import TenantDecisions

if TYPE_CHECKING:
    from cluster_dns.comparison.compare import Inputs

LONGEST_POLL = 5  # seconds between two passes while something is in progress


class Wait(IntEnum):
    """What a later pass is for."""

    RECHECK = 0  # nothing is under way, but no watch would show what is to be looked at
    EFFECT = 1  # the cluster has yet to do its part, which may take any time
    PROGRESS = 2  # the next step comes within a known time, so that an action waits for it


class Requeue(NamedTuple):
    """When to make another pass, if no object changes sooner."""

    after: float
    wait: Wait

    @property
    def is_in_progress(self) -> bool:
        return self.wait is Wait.PROGRESS


class Published(NamedTuple):
    """For the `dns-provider` relation. Empty withdraws it."""

    address: str = ""
    domain: str = ""


class Context(Frozen, frozen=True):
    """What the state machine decides from."""

    intent: Intent
    settings: RuntimeSettings  # as last accepted, while newer options are refused
    observed: Observed


class ComparisonRequest(NamedTuple):
    """The pods whose answers are to be compared."""

    id: str  # which the verdict repeats
    new: Pod
    old: list[Pod]
    inputs: Callable[[], "Inputs"]  # which take time to work out


class PlannedWrite(NamedTuple):
    write: Write
    is_optional: bool = False  # whether the writes after it go ahead if it fails
    stops_serving: bool = False  # so it is made only while the record is as it was read


class Plan(Frozen, frozen=True):
    """A decision as data. The history is written first, then the record, then the writes."""

    record: Record
    history: tuple[HistoryEntry, ...] = ()
    writes: tuple[PlannedWrite, ...] = ()
    findings: tuple[Finding, ...] = ()
    wanted: frozenset[Key] = frozenset()  # the objects that are not to be pruned
    unstored_reasons: tuple[Reason, ...] = ()  # for the hold, beyond what the record keeps
    tenancy: TenantDecisions | None = None  # the rulings on requests, if the options were accepted
    measurement: SampleRequest | ComparisonRequest | None = None  # that the next step waits for
    requeue: Requeue | None = None
    published: Published | None = None  # None leaves it as it is
    is_read_only: bool = False
    is_repair: bool = False

    def must_save(self, observed: Observed) -> bool:
        has_ever_managed = self.record.options is not None
        must_restore = not observed.record_configmap and not self.is_read_only
        return has_ever_managed and (must_restore or self.record != observed.record)

    def with_record(self, **parts: Any) -> "Plan":
        return self.replace(record=self.record.replace(**parts))

    def with_writes(self, *writes: Write, stops_serving: bool = False) -> "Plan":
        added = (PlannedWrite(each, stops_serving=stops_serving) for each in writes)
        return self.replace(writes=(*self.writes, *added))

    def optional_since(self, earlier: "Plan") -> "Plan":
        """Make each write optional that was added since `earlier`."""
        added = (each._replace(is_optional=True) for each in self.writes[len(earlier.writes) :])
        return self.replace(writes=(*earlier.writes, *added))

    def keeping(self, *keys: Key) -> "Plan":
        return self.replace(wanted=self.wanted | set(keys))

    def with_history(self, entry: HistoryEntry) -> "Plan":
        return self.replace(history=(*self.history, entry))

    def with_findings(self, *findings: Finding) -> "Plan":
        return self.replace(findings=self.findings + findings)

    def requeue_after(self, seconds: float = 1, wait: Wait = Wait.PROGRESS) -> "Plan":
        """Ask for another pass. Of several such requests, the earliest counts."""
        earlier = self.requeue or Requeue(math.inf, Wait.RECHECK)
        after, wait = min(earlier.after, max(math.ceil(seconds), 1)), max(wait, earlier.wait)
        soon = min(after, LONGEST_POLL) if wait is Wait.PROGRESS else after
        return self.replace(requeue=Requeue(soon, wait))
