"""For `plan canary=true`: run one real pod of the new revision, and remove it."""

from collections.abc import Sequence
from typing import NamedTuple

from cluster_dns.model.answers.hold import Difference
from cluster_dns.model.findings.status import (
    Finding,
    Severity,
    worst_first,
)
from cluster_dns.model.inputs.intent import Intent
from cluster_dns.model.state.observed import Observed
from cluster_dns.model.state.record import Phase
from cluster_dns.reconciler import driver
from cluster_dns.reconciler.canary_only import CanaryBackend
from cluster_dns.reconciler.session import Session

_SECONDS = 80


class Tried(NamedTuple):
    result: str
    lost: Sequence[Difference] = ()
    objection: Finding | None = None  # why the change would not be made


def run(session: Session, intent: Intent, observed: Observed) -> Tried:
    if not observed.service:
        return Tried("not run, as there is no DNS to compare with")
    backend = CanaryBackend(session.dependencies, observed.record)
    try:
        for outcome in driver.run(intent, backend, _SECONDS):
            session.show_progress("trying a canary")
            record = outcome.plan.record if outcome.plan else observed.record
            has_passed = not record.incoming or record.incoming.canary_passed
            if (
                outcome.plan
                and not outcome.plan.is_read_only
                and (has_passed or record.phase is Phase.FAILED)
            ):
                break
    finally:
        backend.clean_up()
    if not record.incoming and outcome.plan and not outcome.plan.is_read_only:
        return Tried("not needed, as no pod would be replaced")
    if record.incoming and record.incoming.canary_passed:
        return Tried("passed, by readiness alone" if record.revisions.was_uncompared else "passed")
    findings = (e for e in worst_first(outcome.findings) if e.severity is not Severity.DEGRADED)
    return Tried("failed", record.hold.from_answers, next(findings))
