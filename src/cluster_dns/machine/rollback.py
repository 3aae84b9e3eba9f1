"""Serve an earlier revision, as it was rendered then, until the options next change.

A charm cannot set its own options, so meanwhile they do not say what is served.
"""

import shlex

from cluster_dns.machine.step import Step
from cluster_dns.model import manifests
from cluster_dns.model.history import Entry
from cluster_dns.model.intent import Intent
from cluster_dns.model.messages import Message
from cluster_dns.model.record import Phase, Record, Request, Revision, Rollback
from cluster_dns.model.settings import DELEGATED, Changes, Options, differences, with_changes
from cluster_dns.model.status import Finding
from cluster_dns.options.declared import OPTIONS

_LONGEST_COMMAND = 200


def _digest(options: Options) -> str:
    """A related charm's request is no reason to bring back what the operator has just undone."""
    return manifests.digest({name: value for name, value in options.items() if name != DELEGATED})


def to_set(now: Options, then: Options) -> Changes:
    """Return what to set for the options to be as they were. None is to be reset."""
    found: Changes = {}
    for name, option in OPTIONS.items():
        was = then.get(name, option.default)
        if was != now.get(name, option.default):
            found[name] = was
    return found


def to_make_final(record: Record, intent: Intent) -> Changes:
    then = with_changes(record.options or {}, record.changed_since_target)
    changes = to_set(intent.options, then)
    return {name: value for name, value in changes.items() if OPTIONS[name].shapes_pods}


def command(application: str, changes: Changes) -> str:
    """Return nothing where it would be too long to read."""
    words = ["juju", "config", application]
    for name, value in changes.items():
        typed = str(value).lower() if isinstance(value, bool) else str(value).strip()
        words += [f"{name}={shlex.quote(typed)}"] * (value is not None)
    if unset := [name for name, value in changes.items() if value is None]:
        words += ["--reset", ",".join(unset)]
    line = " ".join(words)
    # A status is one line with single spaces, and a leading @ would be read as a file's name.
    is_safe = line == " ".join(line.split()) and "=@" not in line
    return line if is_safe and len(line) <= _LONGEST_COMMAND else ""


def _finding(record: Record, intent: Intent, revision: Revision) -> Finding:
    changes = to_make_final(record, intent)
    if line := changes and command(intent.application, changes):
        cure = f"`{line}` makes that final"
    else:
        cure = "`juju config --file` with the result of `export` makes that final"
    return Message.ROLLED_BACK(revision=revision.id, cure=cure)


def _begin(step: Step, intent: Intent, entry: Entry) -> tuple[Step, Revision]:
    revision, record = entry.replaced_revision, step.record
    assert revision
    step = step.with_history(Entry(f"rolling back to {revision}")).with_record(
        rollback=Rollback(revision.id, _digest(intent.options), intent.install),
        changed_since_target=differences(entry.served_options, record.options or {}),
        held="",
        held_request=None,
    )
    return step, revision


def _target(record: Record, intent: Intent) -> Revision | None:
    if not record.rollback or record.rollback.options != _digest(intent.options):
        return None
    asked_by = record.rollback.install
    if asked_by != intent.install and None not in (asked_by, intent.install):
        return None
    known = (record.active, record.incoming and record.incoming.revision)
    return next((each for each in known if each and each.id == record.rollback.revision), None)


def in_force(step: Step, intent: Intent) -> tuple[Step, Revision | None]:
    """Return the revision that is to serve in place of what the options call for, if any."""
    record = step.record
    target = _target(record, intent)
    if intent.rollback_to and intent.request is Request.ROLL_BACK:
        step, target = _begin(step, intent, intent.rollback_to)
    elif target and record.phase is Phase.FAILED and intent.request is Request.RETRY:
        # It could not go back, so what serves is once more the last target.
        step = step.with_history(Entry(f"the rollback to {target} is dropped"))
        is_earlier_rollback = record.changed_since_served and record.active
        kept = record.rollback and record.active and record.rollback.but(revision=record.active.id)
        step = step.with_record(
            rollback=kept if is_earlier_rollback else None,
            incoming=None,
            changed_since_target=record.changed_since_served,
        )
        target = record.active if is_earlier_rollback else None
    if not target:
        return step, None
    return step.with_findings(_finding(step.record, intent, target)), target
