"""The path that every hook takes on the leader: repair, consider a change, and look again."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace

from cluster_dns.kube.connection import TransientError
from cluster_dns.model.findings.messages import Message, finding_of
from cluster_dns.model.findings.status import Finding, Severity
from cluster_dns.model.inputs.intent import Intent
from cluster_dns.model.inputs.request import Request
from cluster_dns.model.state.observed import Observed
from cluster_dns.model.state.record import Record
from cluster_dns.observation import for_change, for_repair
from cluster_dns.observation.dependencies import Dependencies
from cluster_dns.options.settings import requested_settings
from cluster_dns.options.tenants import Tenancy
from cluster_dns.probing.probes import examine
from cluster_dns.reconciler.writer import Writer
from cluster_dns.state_machine.decide import decide
from cluster_dns.state_machine.plan import LONGEST_POLL, Plan, Published, Wait
from cluster_dns.state_machine.repair import repair
from cluster_dns.state_machine.tenant_replies import Replies

BUDGET = 95  # seconds, after which nothing more is written
BRIEF_BUDGET = 5  # the same for a hook that will be woken again
OVERRUN = 30  # for which such a hook goes on while each turn has something to write
AFTER_A_CHANGE = 30  # how long to wait for a repair to show
GIVE_UP_AFTER = 12  # seconds of nothing but faults
MOST_FAULTS = 6


@dataclass
class Outcome:
    findings: tuple[Finding, ...]
    record: Record | None = None  # as it stands in the cluster, if it is ours
    observed: Observed | None = None
    published: Published | None = None
    tenancy: Tenancy | None = None
    replies: Replies = field(default_factory=dict)  # to tenants
    wake_at: float | None = None  # when to look again, though nothing has changed


def look_further(
    dependencies: Dependencies, intent: Intent, observed: Observed, earlier: Observed | None = None
) -> Observed:
    if intent.blocking_error:  # no change is considered, but a real query must confirm a repair
        runtime, (cluster, _, prober, *_) = observed.record.settings, dependencies
        return replace(
            observed, probes=examine(prober, cluster, observed, intent.unit, runtime, earlier)
        )
    runtime = requested_settings(intent.options, observed.record.settings)
    return for_change.for_change(dependencies, intent, observed, runtime, earlier)


class Reconciler:
    def __init__(
        self, dependencies: Dependencies, intent: Intent, show_progress: Callable[[Plan], None]
    ) -> None:
        self._surroundings, self._intent, self._show_progress = dependencies, intent, show_progress
        self._clock, self._writer = dependencies.clock, Writer(dependencies)
        self._outcome = Outcome((Message.NOT_LEADER(),))
        self._observed: Observed | None = None  # in this turn
        self._has_repaired = False
        self._obstacle: Finding | None = None  # what has ended the second half for this hook
        self._fault_times: list[float] = []
        self._deadline = 0.0

    def run(self) -> Outcome:
        is_brief = self._intent.is_woken_again
        deadline = self._deadline = self._clock.monotonic() + (BRIEF_BUDGET if is_brief else BUDGET)
        while True:
            started, self._observed = self._clock.monotonic(), None
            try:
                # The last turn only looks, so that the status tells of what the others did.
                if not self._turn(may_write=is_brief or started < deadline):
                    break
                self._fault_times.clear()
                # The time limit ends waiting, never writing.
                if is_brief and self._clock.monotonic() > deadline + OVERRUN:
                    self._wake_in(0)
                    break
            except Exception as error:  # an error state would stop all repair
                fault = finding_of(error)
                self._report(fault)
                if isinstance(error, TransientError):
                    if self._backs_off(started, deadline):
                        continue
                    self._wake_in(LONGEST_POLL)
                if self._obstacle or not self._has_repaired or not self._observed:
                    break
                self._obstacle = fault  # the first half goes on alone, and sees its repair out
        self._outcome.record = self._writer.saved or self._outcome.record
        return self._outcome

    def _wake_in(self, seconds: float) -> None:
        self._outcome.wake_at = self._clock.time() + seconds

    def _backs_off(self, started: float, deadline: float) -> bool:
        since = self._writer.last_write or 0
        self._fault_times = [*(each for each in self._fault_times if each >= since), started]
        count, give_up = len(self._fault_times), self._fault_times[0] + GIVE_UP_AFTER
        if self._clock.monotonic() > min(give_up, deadline) or count == MOST_FAULTS:
            return False
        self._clock.sleep(0.05 * 2**count)
        return True

    def _report(self, fault: Finding) -> None:
        """What stopped the hook hides no outage that it had seen."""
        self._outcome.findings = (fault,)
        if self._observed:
            found = decide(self._intent, replace(self._observed, blocking_error=fault)).findings
            if ill := [each for each in found if each.severity < Severity.PROBLEM]:
                self._outcome.findings = (*ill, fault._replace(severity=Severity.PROBLEM))

    def _turn(self, may_write: bool) -> bool:
        """Take one step, and say whether there may be another."""
        outcome, earlier, intent = self._outcome, self._outcome.observed, self._intent
        observed = self._observed = for_repair.for_repair(self._surroundings, intent, earlier)
        self._writer.saved = None
        if observed.stored and observed.record.owner == intent.owner:
            outcome.record = observed.record
        first_half = repair(intent, observed)
        self._has_repaired |= bool(first_half.changes)
        if may_write and self._writer.write_repair(first_half, observed):
            return True
        if self._obstacle:
            observed = replace(observed, blocking_error=self._obstacle)
        else:
            observed = look_further(self._surroundings, intent, observed, earlier)
        outcome.observed = self._observed = observed
        plan = decide(intent, observed)
        outcome.published, outcome.tenancy = plan.published or outcome.published, plan.tenancy
        try:
            has_written = may_write and not self._obstacle and self._writer.write(plan, observed)
        finally:
            if intent.request is not Request.RELEASE and (
                self._writer.saved or not plan.must_save(observed)
            ):
                self._intent = replace(intent, request=None)  # the record now carries it
        plan = plan.with_findings(*self._writer.faults(first_half), *self._writer.faults(plan))
        outcome.findings, outcome.wake_at = plan.findings, plan.wake_at
        if plan.wait or self._obstacle:
            self._wake_in(plan.recheck_after)
        if has_written or not may_write or not self._is_worth_waiting(plan):
            return has_written
        self._show_progress(plan)
        if observed.endpoints_lag and "EndpointSlice" not in observed.unreadable:
            self._surroundings.cluster.wait_for_change("EndpointSlice", 1)
        else:
            self._surroundings.cluster.wait_for_change("Pod", plan.recheck_after)
        return True

    def _is_worth_waiting(self, plan: Plan) -> bool:
        now, last_write = self._clock.monotonic(), self._writer.last_write
        if self._intent.is_woken_again:  # what its own write sets off may be quicker than a hook
            return bool(plan.wait and last_write) and now + plan.recheck_after < self._deadline
        if plan.wait is Wait.IF_CHANGED and last_write is not None:
            return now - last_write < AFTER_A_CHANGE
        return plan.wait is Wait.YES
