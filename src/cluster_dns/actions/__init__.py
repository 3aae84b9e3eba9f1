"""The actions. Their results are for a person to read and for a script to rely on."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from cluster_dns.actions import (
    changes,
    diagnose,
    export,
    hand_back,
    history,
    own_change,
    plan,
    recommend,
    resolve,
    rollback,
    show_config,
    status,
    top,
    verify,
)
from cluster_dns.actions.result import Result
from cluster_dns.model.findings.messages import finding_of, first_few
from cluster_dns.model.findings.redaction import redact
from cluster_dns.model.state.record import Record
from cluster_dns.reconciler.driver import Outcome
from cluster_dns.reconciler.session import Session
from cluster_dns.results import Value, serialised
from cluster_dns.state_machine.rollout.rollback import to_set

_ACTIONS: dict[str, Callable[..., Result]] = {
    "diagnose": diagnose.show,
    "export": export.show,
    "hand-back": hand_back.run,
    "history": history.show,
    "inherit": changes.inherit,
    "plan": plan.show,
    "recommend-resources": recommend.show,
    "reconcile": changes.reconcile,
    "resolve": resolve.show,
    "restart": changes.restart,
    "rollback": rollback.run,
    "show-config": show_config.show,
    "status": status.show,
    "test": own_change.run,  # the command's alone, as it takes files
    "top": top.show,
    "verify": verify.show,
}


_TELL_WHAT_SERVES = ("diagnose", "export", "resolve", "show-config", "status", "verify")


class Reply(NamedTuple):
    values: dict[str, str]
    failure: str
    outcome: Outcome | None


def _pending(session: Session) -> dict[str, Value]:
    """Return a note if a change is not served yet.

    An action may run ahead of the hook for a change, and would then seem to contradict it.
    """
    record = session.last_observed.record if session.last_observed else Record()
    if record.options is None or session.intent.options_are_unknown:
        return {}
    is_under_way = record.incoming and record.active and not record.rollback
    served = record.active.source.options if record.active and is_under_way else record.options
    if not (changed := list(to_set(session.intent.options, served))):
        return {}
    return {"pending": f"a change to {first_few(changed)} is pending, and is not served yet"}


def perform(name: str, session: Session, parameters: Mapping[str, Any]) -> Result:
    """Run an action, and return its values as they are."""
    arguments = {key.replace("-", "_"): value for key, value in parameters.items()}
    values, failure, outcome = _ACTIONS[name](session, **arguments)
    values = {**values, **(_pending(session) if name in _TELL_WHAT_SERVES else {})}
    return Result(values, redact(failure), outcome)


def run(name: str, session: Session, parameters: Mapping[str, Any]) -> Reply:
    """Run an action, and return its results as Juju takes them."""
    try:
        values, failure, outcome = perform(name, session, parameters)
        return Reply(serialised(values, session.format_command), failure, outcome)
    except Exception as error:
        finding = finding_of(error)
        return Reply({"codes": finding.code}, finding.format(session.format_command), None)
