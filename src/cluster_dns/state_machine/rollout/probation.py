"""Put a new revision on probation, and bring the one before back if it fails."""

from cluster_dns.model.findings.messages import shorten
from cluster_dns.model.inputs.intent import Intent
from cluster_dns.model.objects import manifests, names
from cluster_dns.model.state import probation
from cluster_dns.model.state.history import HistoryEntry
from cluster_dns.model.state.observed import Observed
from cluster_dns.model.state.record import Phase, Probation, Revision, Rollback
from cluster_dns.state_machine.plan import Plan, Wait
from cluster_dns.state_machine.rollout import rollback

_LOOKS = (60, 300)  # seconds into it, since a wrong answer changes no object that could be watched


def _is_only_restarted(old: Revision, new: Revision) -> bool:
    marks = {manifests.annotations(each.template).get(names.RESTARTED) for each in (old, new)}
    return old.source == new.source and len(marks) > 1


def begin(plan: Plan, new: Revision, observed: Observed) -> Plan:
    """A revision that a rollback brings gets none, so the charm goes back only once."""
    record, old = plan.record, plan.record.active
    if old and (record.only_tenants_change or _is_only_restarted(old, new)):
        return plan.with_record(probation=record.probation and record.probation.replace(restarts=0))
    if not old or record.rollback:
        return plan.with_record(probation=None)
    restarts = probation.restarts(probation.pods_of(new, observed))
    return plan.with_record(probation=Probation(old.id, int(observed.now), restarts))


def follow(plan: Plan, observed: Observed) -> Plan:
    known, active, now = plan.record.probation, plan.record.active, int(observed.now)
    if not known or not active or now >= known.since + probation.LENGTH:
        return plan
    for seconds in _LOOKS:
        plan = plan.with_wake_at(known.since + seconds, observed.now)
    pods = probation.pods_of(active, observed)
    if probation.has_outage(observed):
        return plan.with_record(
            probation=known.replace(restarts=probation.restarts(pods), wrong_since=0)
        )
    since = (known.wrong_since or now) if probation.answer_wrongly(pods, observed) else 0
    if since:
        plan = plan.with_wait(Wait.IF_CHANGED, since + probation.WRONG_FOR - observed.now)
    return plan.with_record(probation=known.replace(wrong_since=since))


def go_back(plan: Plan, intent: Intent, observed: Observed) -> Plan:
    """It stands as a rollback does. A newer change may be the remedy, and goes first."""
    record, previous, cause = plan.record, observed.previous_revision, probation.failure(observed)
    if not cause or not previous or not record.active or record.rollback or not record.service:
        return plan
    is_corrected = rollback.shaping_changes(intent.options, record.options or {}) or (
        record.incoming and record.phase is not Phase.FAILED
    )
    if is_corrected or not record.settings.wants_dns or not rollback.fits(previous, record.service):
        return plan
    cause = shorten(cause, 160)
    entry = HistoryEntry(f"{record.active} {cause} in service; rolling back to {previous}")
    going_back = Rollback(previous, intent.options, intent.install, record.active, cause)
    return plan.with_history(entry).with_record(rollback=going_back, probation=None)
