"""Put a new revision on probation, and bring the one before back if it fails."""

from cluster_dns.model.findings.messages import Message, first_few, shorten
from cluster_dns.model.inputs.intent import Intent
from cluster_dns.model.objects import manifests, names
from cluster_dns.model.state import probation
from cluster_dns.model.state.history import HistoryEntry
from cluster_dns.model.state.observed import Observed
from cluster_dns.model.state.record import Phase, Probation, Rollback
from cluster_dns.model.state.revision import Revision
from cluster_dns.state_machine.plan import LONGEST_POLL, Context, Plan, Wait
from cluster_dns.state_machine.rollout import losses, rollback

# Seconds into probation at which to ask, since a wrong answer changes no object that is watched.
_CHECK_TIMES = (60, 300)


def _is_only_restarted(old: Revision, new: Revision) -> bool:
    marks = {manifests.annotations(each.template).get(names.RESTARTED) for each in (old, new)}
    return old.source == new.source and len(marks) > 1


def begin(plan: Plan, new: Revision, observed: Observed) -> Plan:
    """Start the probation. A rollback's revision gets none, so that we go back only once."""
    record, old = plan.record, plan.record.active
    if old and (record.revisions.only_tenants_change or _is_only_restarted(old, new)):
        return plan
    if not old or record.rollback:
        return plan.with_record(probation=None)
    earlier = probation.crashes(probation.pods_of(new, observed))
    return plan.with_record(probation=Probation(old.id, int(observed.now), earlier))


def follow(plan: Plan, observed: Observed) -> Plan:
    """Note when the pods began to answer wrongly, and the crashes that are not their own doing."""
    known, active, now = plan.record.probation, plan.record.active, int(observed.now)
    if not known or not active or now >= known.since + probation.LENGTH:
        return plan
    for delay in (known.since + seconds - now for seconds in _CHECK_TIMES):
        plan = plan.requeue_after(delay, Wait.RECHECK) if delay > 0 else plan
    pods = probation.pods_of(active, observed)
    if probation.is_forwarder_down(observed):
        excused = known.replace(excused_crashes=probation.crashes(pods), wrong_since=0)
        return plan.with_record(probation=excused)
    since = (known.wrong_since or now) if probation.answer_wrongly(pods, observed) else 0
    if since:
        left = min(since + probation.WRONG_FOR - now, LONGEST_POLL)
        plan = plan.requeue_after(left, Wait.EFFECT if left > 0 else Wait.RECHECK)
    return plan.with_record(probation=known.replace(wrong_since=since))


def roll_back_if_failed(plan: Plan, intent: Intent, observed: Observed) -> Plan:
    """Return to the previous revision if the new one keeps crashing or answering wrongly.

    A newer change may be the remedy, so it goes first.
    """
    record, previous, cause = plan.record, observed.previous_revision, probation.failure(observed)
    if not cause or not previous or not record.active or record.rollback or not record.service:
        return plan
    is_corrected = rollback.revision_changes(intent.options, record.options or {}) or (
        record.incoming and record.phase is not Phase.FAILED
    )
    if is_corrected or not record.settings.wants_dns or not rollback.fits(previous, record.service):
        return plan
    cause = f"{shorten(cause, 160)} in service"
    if lost := losses.of_rollback(record, Context(intent, record.settings, observed), previous):
        return plan.with_findings(Message.ROLLBACK_HELD(cause=cause, reasons=first_few(lost)))
    entry = HistoryEntry(f"{record.active} {cause}; rolling back to {previous}")
    going_back = Rollback(previous, intent.options, intent.install, record.active, cause)
    return rollback.with_rollback(plan, going_back).with_history(entry).with_record(probation=None)
