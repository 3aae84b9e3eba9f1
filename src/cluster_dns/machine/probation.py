"""Put a new revision on probation, and bring the one before back if it fails."""

from cluster_dns.machine import rollback
from cluster_dns.machine.step import Step, Wait
from cluster_dns.model import manifests, names, probation
from cluster_dns.model.history import HistoryEntry
from cluster_dns.model.intent import Intent
from cluster_dns.model.messages import shorten
from cluster_dns.model.observed import Observed
from cluster_dns.model.record import Phase, Probation, Revision, Rollback

_LOOKS = (60, 300)  # seconds into it, since a wrong answer changes no object that could be watched


def _is_only_restarted(old: Revision, new: Revision) -> bool:
    marks = {manifests.annotations(each.template).get(names.RESTARTED) for each in (old, new)}
    return old.source == new.source and len(marks) > 1


def begin(step: Step, new: Revision, observed: Observed) -> Step:
    """A revision that a rollback brings gets none, so the charm goes back only once."""
    record, old = step.record, step.record.active
    if old and (record.only_tenants_change or _is_only_restarted(old, new)):
        return step.with_record(probation=record.probation and record.probation.but(restarts=0))
    if not old or record.rollback:
        return step.with_record(probation=None)
    restarts = probation.restarts(probation.pods_of(new, observed))
    return step.with_record(probation=Probation(old.id, int(observed.now), restarts))


def follow(step: Step, observed: Observed) -> Step:
    known, active, now = step.record.probation, step.record.active, int(observed.now)
    if not known or not active or now >= known.since + probation.LENGTH:
        return step
    for seconds in _LOOKS:
        step = step.with_wake_at(known.since + seconds, observed.now)
    pods = probation.pods_of(active, observed)
    if probation.has_outage(observed):
        return step.with_record(
            probation=known.but(restarts=probation.restarts(pods), wrong_since=0)
        )
    since = (known.wrong_since or now) if probation.answer_wrongly(pods, observed) else 0
    if since:
        step = step.with_wait(Wait.IF_CHANGED, since + probation.WRONG_FOR - observed.now)
    return step.with_record(probation=known.but(wrong_since=since))


def go_back(step: Step, intent: Intent, observed: Observed) -> Step:
    """It stands as a rollback does. A newer change may be the cure, and goes first."""
    record, previous, cause = step.record, observed.previous_revision, probation.failure(observed)
    if not cause or not previous or not record.active or record.rollback or not record.service:
        return step
    is_corrected = rollback.shaping_changes(intent.options, record.options or {}) or (
        record.incoming and record.phase is not Phase.FAILED
    )
    if is_corrected or not record.upkeep.wants_dns or not rollback.fits(previous, record.service):
        return step
    cause = shorten(cause, 160)
    entry = HistoryEntry(f"{record.active} {cause} in service; rolling back to {previous}")
    going_back = Rollback(previous, intent.options, intent.install, record.active, cause)
    return step.with_history(entry).with_record(rollback=going_back, probation=None)
