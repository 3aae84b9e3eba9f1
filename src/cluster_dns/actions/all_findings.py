"""The findings that `status`, `plan` and `diagnose` share: the state machine's, and each hop's."""

from collections.abc import Iterable

from cluster_dns.diagnosis.run import Diagnosed, Scope, diagnose, is_problem
from cluster_dns.model.findings.messages import Message, StatusError, finding_of
from cluster_dns.model.findings.status import Finding, Severity
from cluster_dns.model.state.observed import Observed, Route
from cluster_dns.model.state.record import Record
from cluster_dns.reconciler.session import Session
from cluster_dns.store import stored_record


def _route(observed: Observed | None) -> Route:
    """Return the route that is known to work, which spares finding it again."""
    route = observed.probes.route if observed else Route.UNKNOWN
    return Route.PORT_FORWARD if route is Route.NONE else route


def of_hops(session: Session, observed: Observed) -> list[Finding]:
    """Return what `diagnose` would, short of what only its parameters and the kubelets show."""
    try:
        return diagnose(session.dependencies, observed.record, Scope(), _route(observed)).findings
    except Exception as error:  # the rest of the action is still of use
        return [finding_of(error).at_most(Severity.NOTE)]


def for_status(session: Session, observed: Observed, own: Iterable[Finding]) -> list[Finding]:
    """Add each hop's findings to the state machine's.

    Where that manages DNS it knows what is under way, so only an outage changes its verdict.
    """
    found, record = list(own), observed.record
    is_down = any(each.severity is Severity.DOWN for each in found)
    if record.options is not None and not record.active and not is_down:
        return found  # DNS is starting, or was removed as asked
    of_hop = of_hops(session, observed)
    if not record.active and session.intent.is_command:
        has_cause = any(each.severity is Severity.DOWN for each in of_hop)
        return [
            *of_hop,
            *(each for each in found if not (has_cause and each.severity is Severity.DOWN)),
        ]
    is_outage = record.active is not None or is_down
    problems = filter(is_problem, of_hop)
    return found + [
        e if is_outage and e.severity is Severity.DOWN else e.at_most(Severity.NOTE)
        for e in problems
    ]


def for_diagnose(
    session: Session, scope: Scope
) -> tuple[Diagnosed, Observed | None, list[Finding]]:
    """Return each hop's findings, and after them the state machine's that they do not explain."""
    observed, own = None, tuple[Finding, ...]()
    if not session.intent.is_command or session.cluster.get(stored_record.KEY):
        try:
            observed = session.observe()
            own = session.inspect(observed)[1]
        except StatusError as error:
            own = (error.finding,)
    record = observed.record if observed else Record()
    found = diagnose(session.dependencies, record, scope, _route(observed))
    worst = min((each.severity for each in found.findings), default=Severity.NOTE)
    unexplained = [
        each
        for each in own
        if (is_problem(each) and (each.severity < worst or each.severity is Severity.PROBLEM))
        or each.code in (Message.REQUIRED_NAME_FAILS.code, Message.ANSWERS_SPLIT.code)
    ]
    return found, observed, sorted([*found.findings, *unexplained], key=lambda each: each.severity)
