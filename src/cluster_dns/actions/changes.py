"""The actions that change something. Each is an ordinary reconcile with one request."""

from collections.abc import Iterable

from cluster_dns.actions.result import Result
from cluster_dns.model.answers.reasons import Reason, accept_keys
from cluster_dns.model.findings.messages import Message, first_few
from cluster_dns.model.findings.status import Finding, as_results, worst_first
from cluster_dns.model.inputs.option_values import format_value
from cluster_dns.model.inputs.request import Request
from cluster_dns.model.objects.services import selector_of
from cluster_dns.model.state.observed import is_running
from cluster_dns.model.state.record import Phase, Record
from cluster_dns.options.redaction import redact_options
from cluster_dns.options.settings import settings_of
from cluster_dns.reconciler.driver import Outcome
from cluster_dns.reconciler.session import Session
from cluster_dns.results import Value
from cluster_dns.state_machine.repair import paused_by
from cluster_dns.state_machine.rollout import rollback, verdict

_ROLLED_BACK = (
    "DNS is rolled back, and this would undo that; first make it final, as the status says"
)


def of_comparison(record: Record, reasons: Iterable[Reason] = ()) -> dict[str, Value]:
    """Return what the last comparison rests on, and what would accept all that is held."""
    keys = accept_keys((*record.hold.reasons, *reasons))
    return {"comparison": verdict.summary(record), "accept-losses": ",".join(keys)}


def status_of(session: Session, outcome: Outcome) -> dict[str, Value]:
    level, message = session.status(outcome.findings)
    phase = outcome.record.phase if outcome.record else Phase.UNMANAGED
    findings = as_results(outcome.findings, session.format_command)
    return {
        "status": level,
        "message": message,
        **findings,
        "phase": phase.value,
        "state": outcome.state.value,
        **of_comparison(outcome.record or Record()),
    }


def failure_of(session: Session, outcome: Outcome) -> str:
    worst = worst_first(outcome.findings)[0]
    return "" if worst.severity.level == "active" else worst.format(session.format_command)


def reconcile_with(
    session: Session,
    request: Request,
    must_end_active: bool = True,
    notes: tuple[Finding, ...] = (),
) -> Result:
    outcome = session.reconcile(request)
    outcome.findings = (*notes, *outcome.findings)
    values = status_of(session, outcome)
    if outcome.observed and paused_by(session.intent, outcome.observed):
        return Result(values, f"nothing was changed: {values['message']}", outcome)
    return Result(values, failure_of(session, outcome) if must_end_active else "", outcome)


def _is_none(session: Session) -> bool:
    return not settings_of(session.intent.options).wants_dns


def _is_rolled_back(session: Session) -> bool:
    return rollback.in_force(session.observe().record, session.intent) is not None


def reconcile(session: Session, confirm: bool) -> Result:
    if not confirm:
        return reconcile_with(session, Request.RETRY, must_end_active=False)
    confirmed = _what_is_held(session)
    result = reconcile_with(session, Request.CONFIRM, must_end_active=False)
    record = result.outcome and result.outcome.record
    is_through = record and not record.hold.reasons and not result.failure
    return result._replace(values={**result.values, "confirmed": confirmed if is_through else ""})


def _what_is_held(session: Session) -> str:
    """Name the options of the change that is held, and why it is."""
    record = session.observe().record
    served = record.active.source.options if record.active else {}
    changes = redact_options(rollback.to_set(served, session.intent.options))
    raw = [
        f"{name}={'' if value is None else format_value(value)}" for name, value in changes.items()
    ]
    reasons = first_few(record.hold.reasons, limit=160)
    return reasons and f"{first_few(raw) or 'the change'}: {reasons}"


def restart(session: Session) -> Result:
    if _is_none(session):
        return Result({}, "under dns-provider=none no pod is replaced; set it to auto first")
    if _is_rolled_back(session):
        return Result({}, _ROLLED_BACK)
    return reconcile_with(session, Request.RESTART)


def inherit(session: Session, clear: bool) -> Result:
    if _is_none(session):
        return Result({}, "under dns-provider=none nothing is inherited; `auto` inherits by itself")
    if _is_rolled_back(session):
        return Result({}, _ROLLED_BACK)
    observed = session.observe()
    others = any(map(is_running, observed.foreign_workloads(selector_of(observed.service))))
    if not (clear or others or observed.record.predecessor):
        return Result({}, "there is no other DNS to inherit from, and there was none before")
    is_overridden = settings_of(session.intent.options).corefile and not clear
    note = Message.COREFILE_OVERRIDES_INHERITED({"corefile": None, "files": None})
    request = Request.FORGET if clear else Request.INHERIT
    return reconcile_with(session, request, notes=(note,) if is_overridden else ())
