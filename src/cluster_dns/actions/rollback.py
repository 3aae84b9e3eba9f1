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
from cluster_dns.model.inputs.intent import Intent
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


def _from_history(
    session: Session, record: Record, asked: str | float, change: int | None
) -> Revision | str:
    """Return the earlier revision that is asked for, or the reason why it cannot serve."""
    assert record.active
    assert record.service
    entry = _choose(stored(session)[1], record.active, asked, change)
    if not (revision := entry.replaced_revision):
        return (
            f"an older release saved only the files of {entry.before}; "
            f"set the config that `history change={entry.change}` gives"
        )
    if revision.id == record.active.id and not _has_unfinished_change(record, session.intent):
        return f"{revision} is what serves"
    if not rollback.fits(revision, record.service):
        return f"the DNS Service has changed, and would send no query to {revision}"
    return revision


def _has_unfinished_change(record: Record, intent: Intent) -> bool:
    """Say whether the operator's last change is held, refused, failed or still under way."""
    # The command's options are stored only by `apply`, so that others are no change yet.
    is_refused = not intent.is_command and rollback.to_set(intent.options, record.options or {})
    is_dropped = record.rollback and record.rollback.options == intent.options
    if record.hold.from_text or (is_refused and not is_dropped):
        return True
    is_operators = not record.revisions.only_tenants_change
    return bool(record.incoming and is_operators and not rollback.in_force(record, intent))


def _before_last_change(session: Session, record: Record) -> Revision | str:
    """Return what served before the operator's last change, or the reason why it cannot."""
    assert record.active
    if _has_unfinished_change(record, session.intent):
        return record.active
    standing = rollback.in_force(record, session.intent)
    if standing and record.phase is not Phase.SERVING:
        return standing.revision  # a second try finishes a rollback, and does not undo it
    return _from_history(session, record, "", None)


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
    is_named = revision != "" or change is not None
    wanted = (
        _from_history(session, observed.record, revision, change)
        if is_named
        else _before_last_change(session, observed.record)
    )
    if isinstance(wanted, str):
        return Result({}, f"nothing was changed: {wanted}")
    session.intent = replace(session.intent, rollback_to=wanted)
    outcome = session.reconcile(Request.ROLL_BACK)
    if confirm and outcome.record and outcome.record.hold.from_answers:
        outcome = session.reconcile(Request.CONFIRM)
    record, failure = outcome.record, failure_of(session, outcome)
    if not record or not (record.rollback or (record.latest and record.latest.id == wanted.id)):
        return Result({}, f"nothing was changed: {failure}", outcome)
    if record.phase is Phase.FAILED and record.incoming and not record.incoming.canary_passed:
        reason = (
            first_few(record.hold.from_answers, limit=160) or worst_first(outcome.findings)[0].cause
        )
        remedy = "; accept that with `rollback confirm=true`" if record.hold.from_answers else ""
        return Result(
            {}, f"nothing was changed: {reason}{remedy}", session.reconcile(Request.RETRY)
        )
    changes = rollback.revision_changes(session.intent.options, wanted.source.options)
    final = to_restore(session.intent.application, changes)
    values = status_of(session, outcome) | final | {"revision": wanted.id}
    return Result(values, failure, outcome)
