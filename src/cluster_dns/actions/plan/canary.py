"""For `plan canary=true`: run one real pod of the new revision, and remove it."""

from collections.abc import Sequence
from typing import NamedTuple

from cluster_dns.actions.clean_up import afterwards
from cluster_dns.model.answers.reasons import Reason
from cluster_dns.model.answers.verdict import Evidence
from cluster_dns.model.findings.status import (
    Finding,
    Severity,
    worst_first,
)
from cluster_dns.model.inputs.intent import Intent
from cluster_dns.model.state.observed import Observed
from cluster_dns.model.state.record import Phase
from cluster_dns.model.state.traffic import Traffic
from cluster_dns.options.settings import settings_of
from cluster_dns.reconciler import driver
from cluster_dns.reconciler.canary_only import CanaryBackend
from cluster_dns.reconciler.session import Session

_SECONDS = 80  # besides the sample
_FOR_COMPARING = 90


class Tried(NamedTuple):
    result: str
    lost: Sequence[Reason] = ()
    objection: Finding | None = None  # why the change would not be made
    evidence: Evidence | None = None
    traffic: Traffic | None = None  # with the sample that it took


def run(session: Session, intent: Intent, observed: Observed) -> Tried:
    if not observed.service:
        return Tried("not run, as there is no DNS to compare with")
    seconds = _SECONDS + settings_of(intent.options).sample_seconds
    backend = CanaryBackend(session.dependencies, observed.record, seconds + _FOR_COMPARING)
    with afterwards(backend.clean_up):
        for outcome in driver.run(intent, backend, seconds):
            record = outcome.plan.record if outcome.plan else observed.record
            session.show_progress(
                "sampling clients' queries" if record.traffic.sampling else "trying a canary"
            )
            has_passed = not record.incoming or record.incoming.canary_passed
            plan = outcome.plan
            has_failed = plan and record.phase is Phase.FAILED and not plan.measurement
            if plan and not plan.is_read_only and not plan.is_repair and (has_passed or has_failed):
                break
    if not record.incoming and outcome.plan and not outcome.plan.is_read_only:
        return Tried("not needed, as no pod would be replaced")
    if record.incoming and record.incoming.canary_passed:
        is_blind = record.evidence and record.evidence.skipped and not record.evidence.names
        result = "passed, by readiness alone" if is_blind else "passed"
        return Tried(result, (), None, record.evidence, record.traffic)
    findings = (e for e in worst_first(outcome.findings) if e.severity is not Severity.DEGRADED)
    return Tried(
        "failed", record.hold.from_answers, next(findings), record.evidence, record.traffic
    )
