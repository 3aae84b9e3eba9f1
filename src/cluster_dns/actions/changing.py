"""The actions that change something. Each is an ordinary reconcile with one request."""

from cluster_dns.actions.result import Result
from cluster_dns.machine import rollback
from cluster_dns.machine.decide import paused_by
from cluster_dns.machine.step import Step
from cluster_dns.model.observed import is_running
from cluster_dns.model.record import Request
from cluster_dns.model.services import selector_of
from cluster_dns.options.settings import settings_of
from cluster_dns.session import Session

_ROLLED_BACK = (
    "DNS is rolled back, and this would undo that; first make it final, as the status says"
)


def _reconcile_with(session: Session, request: Request, must_end_active: bool = True) -> Result:
    outcome = session.reconcile(request)
    level, message = outcome.status
    values = {"status": level, "message": message}
    values["phase"] = outcome.record.phase.value if outcome.record else "unmanaged"
    if outcome.observed and paused_by(session.intent, outcome.observed):
        return Result(values, f"nothing was changed: {message}", outcome)
    return Result(values, message if must_end_active and level != "active" else "", outcome)


def _is_none(session: Session) -> bool:
    return not settings_of(session.intent.options).wants_dns


def _is_rolled_back(session: Session) -> bool:
    return rollback.in_force(Step(session.observe().record), session.intent)[1] is not None


def reconcile(session: Session, confirm: bool) -> Result:
    return _reconcile_with(
        session, Request.CONFIRM if confirm else Request.RETRY, must_end_active=False
    )


def restart(session: Session) -> Result:
    if _is_none(session):
        return Result({}, "under dns-provider=none the charm replaces no pod; set it to auto first")
    if _is_rolled_back(session):
        return Result({}, _ROLLED_BACK)
    return _reconcile_with(session, Request.RESTART)


def inherit(session: Session, clear: bool) -> Result:
    if _is_none(session):
        return Result({}, "under dns-provider=none nothing is inherited; `auto` inherits by itself")
    if _is_rolled_back(session):
        return Result({}, _ROLLED_BACK)
    observed = session.observe()
    others = any(map(is_running, observed.their_workloads(selector_of(observed.service))))
    if not (clear or others or observed.record.predecessor):
        return Result({}, "there is no other DNS to inherit from, and there was none before")
    return _reconcile_with(session, Request.FORGET if clear else Request.INHERIT)


def hand_back(session: Session) -> Result:
    if not _is_none(session):
        command = f"juju config {session.intent.application} dns-provider=none"
        return Result({}, f"the charm would take it over again; first run `{command}`")
    if not session.observe().record.predecessor:
        return Result({}, "there is nothing to hand back: the charm took over no DNS")
    return _reconcile_with(session, Request.HAND_BACK)
