"""The `rollback` action."""

from dataclasses import replace

from cluster_dns.actions.history import read_entries
from cluster_dns.actions.result import Result, config_file
from cluster_dns.machine import rollback
from cluster_dns.machine.decide import paused_by
from cluster_dns.model import manifests, names
from cluster_dns.model.history import Entry
from cluster_dns.model.messages import bad_option, quote
from cluster_dns.model.observed import Observed
from cluster_dns.model.record import MANAGED, Phase, Record, Request, Revision
from cluster_dns.session import Session


def _essence(revision: Revision) -> str:
    """A restart makes a revision that differs in nothing that could be gone back to."""
    marks = manifests.labels(revision.template) | manifests.annotations(revision.template)
    marks.pop(names.RESTARTED, None)
    return manifests.canonical([marks, revision.template["spec"]]).decode().replace(revision.id, "")


def _choose(entries: list[Entry], active: Revision, asked: str, change: int | None) -> Entry:
    replacing = [each for each in reversed(entries) if each.replaces_revision]
    if asked or change is not None:
        found = (e for e in replacing if e.change == change or (asked and f" {asked})" in e.before))
        option, what = ("revision", quote(asked)) if asked else ("change", f"change {change}")
        fault = f"the history has no revision {what}" if asked else f"{what} replaced no revision"
    else:
        found = (
            each
            for each in replacing
            if not each.replaced_revision or _essence(each.replaced_revision) != _essence(active)
        )
        option, fault = "rollback", "the history has no earlier revision"
    if not (entry := next(found, None)):
        raise bad_option(option, fault, "run `history` to see which it has")
    return entry


def _obstacle(entry: Entry, record: Record) -> str:
    revision, frontend = entry.replaced_revision, record.frontend
    if not revision:
        return (
            f"an older charm saved only the files of {entry.before}; "
            f"set the config that `history change={entry.change}` gives"
        )
    if record.active and revision.id == record.active.id:
        return f"{revision} is what serves"
    assert frontend
    port = manifests.annotations(revision.template).get(names.PORT)
    is_selected = manifests.selects(frontend.selector, manifests.labels(revision.template))
    if not is_selected or port != str(frontend.pod_port):
        return f"the DNS Service has changed, and would send no query to {revision}"
    return ""


def _why_not_now(session: Session, observed: Observed) -> str:
    if pause := paused_by(session.intent, observed):
        return f"the charm is paused by {pause}; unpause it first"
    if not observed.record.active or observed.record.phase not in MANAGED:
        return "the charm serves no revision now; set dns-provider=auto first"
    return (
        ""
        if observed.record.options is not None
        else "the stored record is lost; run `reconcile` first"
    )


def run(session: Session, revision: str, change: int | None = None) -> Result:
    if revision.strip() and change is not None:
        raise bad_option("change", "revision is given too", "give one of them")
    observed = session.observe()
    if reason := _why_not_now(session, observed):
        return Result({}, f"nothing was changed: {reason}")
    assert observed.record.active
    entry = _choose(read_entries(session), observed.record.active, revision.strip().lower(), change)
    if reason := _obstacle(entry, observed.record):
        return Result({}, f"nothing was changed: {reason}")
    session.intent = replace(session.intent, rollback_to=entry)
    outcome = session.reconcile(Request.ROLL_BACK)
    record, (level, message) = outcome.record, outcome.status
    if not record or not record.rollback:
        return Result({}, f"nothing was changed: {message}", outcome)
    if record.phase is Phase.FAILED and record.incoming and not record.incoming.proven:
        reason = message.partition("; the old DNS still serves")[0]
        return Result({}, f"nothing was changed: {reason}", session.reconcile(Request.RETRY))
    final = rollback.to_make_final(record, session.intent)
    values = {"status": level, "message": message, "phase": record.phase.value}
    values |= {
        "revision": record.rollback.revision,
        **config_file(session.intent.application, final),
    }
    return Result(values, "" if level == "active" else message, outcome)
