"""The `rollback` action."""

import contextlib
import functools
import operator
from dataclasses import replace

from cluster_dns.actions.changes import failure_of, status_of
from cluster_dns.actions.history import stored
from cluster_dns.actions.result import Result
from cluster_dns.model.findings.messages import bad_option, first_few, quote
from cluster_dns.model.findings.status import worst_first
from cluster_dns.model.inputs.request import Request
from cluster_dns.model.objects import manifests, names
from cluster_dns.model.state.history import HistoryEntry
from cluster_dns.model.state.observed import Observed
from cluster_dns.model.state.record import MANAGED, Phase, Record
from cluster_dns.model.state.revision import Revision
from cluster_dns.reconciler.session import Session
from cluster_dns.results import to_restore
from cluster_dns.state_machine.repair import paused_by
from cluster_dns.state_machine.rollout import rollback


def _fingerprint(revision: Revision) -> str:
    """Return what identifies a revision, apart from the time of its last restart."""
    marks = manifests.labels(revision.template) | manifests.annotations(revision.template)
    marks.pop(names.RESTARTED, None)
    return manifests.canonical([marks, revision.template["spec"]]).decode().replace(revision.id, "")


def _differs(old: Revision | None, active: Revision) -> bool:
    if not old:
        return True
    tenantless = (each.source.replace(tenants=()) for each in (old, active))
    is_tenants_doing = operator.eq(*tenantless) and old.source != active.source
    return _fingerprint(old) != _fingerprint(active) and not is_tenants_doing


def _is_named(revision: str, asked: str | float) -> bool:
    """Say whether the parameter names this revision.

    Parameters are read as YAML, to which an id of digits is a number, in one base or another.
    """
    readings: list[str | float] = [revision]
    for read in (float, functools.partial(int, base=8), functools.partial(int, base=0)):
        with contextlib.suppress(ValueError):
            readings.append(read(revision))
    return (asked.strip().lower() if isinstance(asked, str) else asked) in readings


def _choose(
    entries: list[HistoryEntry], active: Revision, asked: str | float, change: int | None
) -> HistoryEntry:
    replacing = [each for each in reversed(entries) if each.replaced]
    if asked != "":
        found = (each for each in replacing if _is_named(each.replaced, asked))
        option, problem = "revision", f"the history has no revision {quote(str(asked))}"
    elif change is not None:
        found = (each for each in replacing if each.change == change)
        option, problem = "change", f"change {change} replaced no revision"
    else:
        found = (each for each in replacing if _differs(each.replaced_revision, active))
        option, problem = "rollback", "the history has no earlier revision"
    if not (entry := next(found, None)):
        raise bad_option(option, problem, "run `history` to see which it has")
    return entry


def _why_impossible(entry: HistoryEntry, record: Record) -> str | None:
    """Return why this entry's revision cannot be gone back to, if there is a reason."""
    revision, service = entry.replaced_revision, record.service
    if not revision:
        return (
            f"an older release saved only the files of {entry.before}; "
            f"set the config that `history change={entry.change}` gives"
        )
    if record.active and revision.id == record.active.id:
        return f"{revision} is what serves"
    assert service
    if not rollback.fits(revision, service):
        return f"the DNS Service has changed, and would send no query to {revision}"
    return None


def _why_not_now(session: Session, observed: Observed) -> str | None:
    if pause := paused_by(session.intent, observed):
        return f"cluster-dns is paused by {pause}; unpause it first"
    if not observed.record.active or observed.record.phase not in MANAGED:
        return "cluster-dns serves no revision now; set dns-provider=auto first"
    if observed.record.options is None:
        return "the stored record is lost; run `reconcile` first"
    return None


def run(
    session: Session, revision: str | float, confirm: bool, change: int | None = None
) -> Result:
    if revision != "" and change is not None:
        raise bad_option("change", "revision is given too", "give one of them")
    observed = session.observe()
    if reason := _why_not_now(session, observed):
        return Result({}, f"nothing was changed: {reason}")
    assert observed.record.active
    entry = _choose(stored(session)[1], observed.record.active, revision, change)
    if reason := _why_impossible(entry, observed.record):
        return Result({}, f"nothing was changed: {reason}")
    session.intent = replace(session.intent, rollback_to=entry)
    outcome = session.reconcile(Request.ROLL_BACK)
    if confirm and outcome.record and outcome.record.hold.from_answers:
        outcome = session.reconcile(Request.CONFIRM)
    record, failure = outcome.record, failure_of(session, outcome)
    if not record or not record.rollback:
        return Result({}, f"nothing was changed: {failure}", outcome)
    if record.phase is Phase.FAILED and record.incoming and not record.incoming.canary_passed:
        reason = (
            first_few(record.hold.from_answers, limit=160) or worst_first(outcome.findings)[0].cause
        )
        remedy = "; accept that with `rollback confirm=true`" if record.hold.from_answers else ""
        return Result(
            {}, f"nothing was changed: {reason}{remedy}", session.reconcile(Request.RETRY)
        )
    final = to_restore(
        session.intent.application, rollback.to_make_final(record.rollback, session.intent)
    )
    values = status_of(session, outcome) | final | {"revision": record.rollback.revision.id}
    return Result(values, failure, outcome)
