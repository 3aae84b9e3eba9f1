"""One reconcile pass: observe, repair, decide, write, and say when to run again."""

from typing import NamedTuple, Protocol

from cluster_dns.kube.clock import Clock
from cluster_dns.model.findings.messages import Message, finding_of
from cluster_dns.model.findings.status import Finding
from cluster_dns.model.inputs.intent import Intent
from cluster_dns.model.objects.names import Key
from cluster_dns.model.state.observed import Observed
from cluster_dns.model.state.record import Record
from cluster_dns.model.state.traffic import SampleRequest
from cluster_dns.state_machine import status
from cluster_dns.state_machine.decide import after_queries, decide, without_change
from cluster_dns.state_machine.plan import ComparisonRequest, Plan
from cluster_dns.state_machine.repair import repair


class Written(NamedTuple):
    """What came of writing a plan."""

    has_changed: bool = False  # whether the next pass may find something new
    failures: tuple[Finding, ...] = ()  # of optional writes


class Backend(Protocol):
    """A cluster to reconcile: the real one, one that runs only a canary, or a simulation."""

    clock: Clock
    saved_record: Record | None  # as last observed or saved
    refused: frozenset[Key]  # the objects that the API server will not let it write

    def observe_for_repair(self, intent: Intent) -> Observed:
        """Read what the API alone shows of the record and of what serves."""

    def observe_for_change(self, intent: Intent, observed: Observed) -> Observed:
        """Read the rest, and ask the pods what they answer by themselves."""

    def ask_through_service(self, intent: Intent, observed: Observed, is_at_rest: bool) -> Observed:
        """Ask the Service, and at rest also the forwarders, which may take seconds."""

    def measure(self, wanted: SampleRequest | ComparisonRequest, observed: Observed) -> Observed:
        """Go on with a sample for a few seconds, or compare pods' answers."""

    def write(self, plan: Plan, observed: Observed) -> Written:
        """Carry the plan out."""

    def wait(self, observed: Observed, seconds: float) -> None:
        """Return once the time is up, or sooner if a pod changes."""


class PassResult(NamedTuple):
    """What one pass found and did."""

    findings: tuple[Finding, ...]
    plan: Plan | None = None  # None if the cluster could not be read
    observed: Observed | None = None
    has_written: bool = False
    is_request_recorded: bool = False  # whether the stored record now carries the action's request
    error: Exception | None = None


def _change(intent: Intent, backend: Backend, observed: Observed) -> tuple[Plan, Observed, Written]:
    """Decide and write. Questions that may be slow come only once there is nothing to write."""
    plan = decide(intent, observed)
    written = backend.write(plan, observed)
    if plan.measurement and not written.has_changed:
        observed = backend.measure(plan.measurement, observed)
        plan = decide(intent, observed)
        written = backend.write(plan, observed)
    if written.has_changed:
        return plan, observed, written
    is_at_rest = not (plan.requeue and plan.requeue.is_in_progress)
    observed = backend.ask_through_service(intent, observed, is_at_rest)
    plan = after_queries(plan, observed)
    saved = backend.write(plan.replace(writes=(), history=()), observed)
    return plan, observed, written._replace(has_changed=saved.has_changed)


def reconcile_once(intent: Intent, backend: Backend) -> PassResult:
    """Make one pass. Any error becomes a finding, as a unit in error would repair nothing."""
    try:
        observed = backend.observe_for_repair(intent)
        repairs = repair(intent, observed)
        repaired = backend.write(repairs, observed)
    except Exception as error:
        return PassResult((finding_of(error),), error=error)
    if repaired.has_changed:
        findings = (*status.report(intent, repairs, observed, True), Message.REPAIRING())
        return PassResult(findings, repairs, observed, has_written=True)
    try:
        observed = backend.observe_for_change(intent, observed)
        plan, observed, written = _change(intent, backend, observed)
    except Exception as error:
        is_saved = backend.saved_record not in (None, observed.record)
        observed = observed.replace(record=backend.saved_record or observed.record)
        plan = without_change(intent, observed, error).with_findings(*repaired.failures)
        findings = status.report(intent, plan, observed, is_written=False)
        has_changed = is_saved or backend.refused != observed.refused
        return PassResult(findings, plan, observed, has_changed, is_saved, error)
    plan = plan.with_findings(*repaired.failures, *written.failures)
    findings = status.report(intent, plan, observed, is_written=written.has_changed)
    return PassResult(findings, plan, observed, written.has_changed, is_request_recorded=True)
