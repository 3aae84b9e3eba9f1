"""Serve an earlier revision, though the options call for another.

A charm cannot set its own options. So a rollback stands until those that shape pods change, and a
change that would bring back what it undid is held.
"""

from collections.abc import Sequence

from cluster_dns.model.answers.reasons import Difference, RolledBack
from cluster_dns.model.findings.messages import Message, first_few, shorten
from cluster_dns.model.findings.status import Finding
from cluster_dns.model.inputs.intent import Intent
from cluster_dns.model.inputs.option_values import Changes, Options
from cluster_dns.model.inputs.request import Request
from cluster_dns.model.objects import manifests, names
from cluster_dns.model.state.history import HistoryEntry
from cluster_dns.model.state.observed import Observed
from cluster_dns.model.state.record import Phase, Record, Rollback
from cluster_dns.model.state.revision import DnsService, Revision
from cluster_dns.options.declared import OPTIONS
from cluster_dns.options.redaction import for_command
from cluster_dns.state_machine import health
from cluster_dns.state_machine.answer_checks import hold
from cluster_dns.state_machine.answer_checks.config_diff import ConfigDiff
from cluster_dns.state_machine.plan import Context, Plan
from cluster_dns.state_machine.rollout import progress


def _value(options: Options, name: str) -> str | int | None:
    return options.get(name, OPTIONS[name].default)


def to_set(now: Options, then: Options) -> Changes:
    """Return what to set for the options to be as they were. None is to be reset."""
    return {name: _value(then, name) for name in OPTIONS if _value(then, name) != _value(now, name)}


def _affecting_revision(changes: Changes) -> Changes:
    return {name: value for name, value in changes.items() if OPTIONS[name].affects_revision}


def revision_changes(now: Options, then: Options) -> Changes:
    """Return the differences in the options that go into a revision."""
    return _affecting_revision(to_set(now, then))


def fits(revision: Revision, service: DnsService) -> bool:
    """Say whether the Service, as it is now, would send queries to this revision's pods."""
    port = manifests.annotations(revision.template).get(names.PORT)
    is_selected = manifests.selects(service.selector, manifests.labels(revision.template))
    return is_selected and port == str(service.pod_port)


def to_make_final(rollback: Rollback, intent: Intent) -> Changes:
    """Return the options to set, for them to describe the revision that was gone back to."""
    return revision_changes(intent.options, rollback.revision.source.options)


def _of_this_install(record: Record, intent: Intent) -> Rollback | None:
    asked_by = record.rollback.install if record.rollback else None
    is_ours = asked_by == intent.install or None in (asked_by, intent.install)
    return record.rollback if is_ours else None


def in_force(record: Record, intent: Intent) -> Rollback | None:
    """Return the rollback, unless the options that go into a revision have changed since."""
    rollback = _of_this_install(record, intent)
    return rollback if rollback and not revision_changes(intent.options, rollback.options) else None


def finding(rollback: Rollback, intent: Intent, record: Record) -> Finding:
    """Say how far the rollback has come in this record, and how to make it final."""
    changes, revision = for_command(to_make_final(rollback, intent)), rollback.revision.id
    if record.active and rollback.undone and record.active.id == rollback.undone.id != revision:
        if rollback.cause and record.hold.from_answers:
            reasons = first_few(record.hold.from_answers)
            return Message.ROLLBACK_HELD(cause=rollback.cause, reasons=reasons)
        return Message.ROLLING_BACK(revision=revision)
    if rollback.cause:
        return Message.PROBATION_FAILED(changes, cause=rollback.cause)
    return Message.ROLLED_BACK(
        changes, revision=revision, remedy="apply `export` to make that final"
    )


def with_rollback(plan: Plan, rollback: Rollback | None) -> Plan:
    return plan.with_record(rollback=rollback)


def brought_back(
    record: Record, context: Context, target: Revision
) -> Sequence[Difference | RolledBack]:
    """Return what a rollback undid, and this target would serve again."""
    rollback, intent = _of_this_install(record, context.intent), context.intent
    if not rollback or target.id == rollback.revision.id:
        return []
    undone = revision_changes(rollback.options, rollback.revision.source.options)
    unchanged = undone.keys() - to_set(intent.options, rollback.options).keys()
    if unchanged or not rollback.undone or not record.active:
        return [RolledBack(name) for name in sorted(unchanged)]
    return ConfigDiff(record, context, target).brought_back(rollback.undone)


def why_held(
    returning: Sequence[Difference | RolledBack], record: Record, intent: Intent
) -> Finding:
    """Return the finding for a change that would bring back what a rollback undid."""
    assert record.rollback
    final = to_make_final(record.rollback, intent)
    undone = {each.option for each in returning if isinstance(each, RolledBack)}
    first = returning[0].key if isinstance(returning[0], Difference) else returning[0]
    return Message.CHANGE_HELD(
        for_command({name: value for name, value in final.items() if name in undone}),
        reasons=f"it brings back what was rolled back, in {first_few(returning, limit=160)}",
        briefly=f"it undoes the rollback of {first}",
        remedy="correct that too",
    )


def is_as_it_was(record: Record, intent: Intent) -> bool:
    """Say whether a rollback is asked for, to the revision that serves and that the options make.

    It then only drops what no option stands for: a hold, or a `restart` that has not finished.
    """
    active, wanted = record.active, intent.rollback_to
    if intent.request is not Request.ROLL_BACK or not active or not wanted:
        return False
    has_same_base = active.source.inherited == record.inherited
    has_same_options = not revision_changes(intent.options, active.source.options)
    return wanted.id == active.id and has_same_base and has_same_options


def _begin(plan: Plan, intent: Intent, revision: Revision) -> Plan:
    record, standing = plan.record, in_force(plan.record, intent)
    plan = hold.with_text(plan.with_history(HistoryEntry(f"rolling back to {revision}")), ())
    if is_as_it_was(record, intent):
        return plan.with_record(rollback=None)
    is_dropping = record.active and record.active.id == revision.id
    unfinished = record.incoming.revision if record.incoming else None
    undone = standing.undone if standing else unfinished if is_dropping else record.active
    return plan.with_record(rollback=Rollback(revision, intent.options, intent.install, undone))


def carry_out(plan: Plan, intent: Intent) -> Plan:
    """Begin the rollback that is asked for, or drop one that has failed."""
    record, standing = plan.record, in_force(plan.record, intent)
    if intent.rollback_to and intent.request is Request.ROLL_BACK:
        return _begin(plan, intent, intent.rollback_to)
    if standing and standing.cause and intent.request in (Request.RETRY, Request.CONFIRM):
        entry = HistoryEntry(f"{standing.undone} is tried again")
        return plan.with_history(entry).with_record(rollback=None)
    is_dropped = record.phase is Phase.FAILED and intent.request is Request.RETRY
    if not standing or not record.active or not is_dropped:
        return plan
    # It could not go back. What serves stays, though that may be an earlier rollback.
    is_as_options_say = standing.undone and standing.undone.id == record.active.id
    plan = plan.with_history(HistoryEntry(f"the rollback to {standing.revision} is dropped"))
    kept = None if is_as_options_say else standing.replace(revision=record.active)
    return progress.drop_incoming(plan).with_record(rollback=kept)


def begin_if_nothing_starts(plan: Plan, intent: Intent, observed: Observed) -> Plan:
    """Go back to what served before `none`, if what the options now call for does not start."""
    record, previous = plan.record, observed.previous_revision
    has_failed = record.phase is Phase.FAILED and not record.active and not observed.serving()
    if not has_failed or not previous or not record.incoming or not record.service:
        return plan
    failed = record.incoming.revision
    is_corrected = revision_changes(intent.options, record.options or {})
    if is_corrected or previous.id == failed.id or not fits(previous, record.service):
        return plan
    reason = health.count_pods(failed, record, observed).failure_reason or "in time"
    cause = f"did not start ({shorten(reason, 160)})"
    going_back = Rollback(previous, intent.options, intent.install, failed, cause)
    entry = HistoryEntry(f"{failed} {cause}; rolling back to {previous}")
    return plan.with_history(entry).with_record(rollback=going_back)
