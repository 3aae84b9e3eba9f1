"""`decide`: the one entrance to the state machine."""

from cluster_dns import manifests, names
from cluster_dns.intent import Intent, Request
from cluster_dns.machine import (
    admission,
    converge,
    frontend,
    guard,
    handover,
    health,
    nodes,
    ownership,
    requests,
    rollout,
    takeover,
)
from cluster_dns.machine.step import Facts, Published, Step
from cluster_dns.messages import Say, StatusError
from cluster_dns.observed import Observed
from cluster_dns.options import settings
from cluster_dns.record import Revision


def paused_by(intent: Intent, seen: Observed) -> str:
    marks = manifests.annotations(seen.stored) if seen.stored else {}
    if marks.get(names.PAUSED, "false").lower() != "false":
        return f"the annotation {names.PAUSED} on ConfigMap {names.RECORD}"
    try:
        mode = settings.mode(intent.options)  # which holds even if another option is wrong
    except StatusError:
        mode = settings.mode(seen.record.options or {})
    return "management-mode" if mode == "paused" else ""


def decide(intent: Intent, seen: Observed) -> Step:
    """Return the next step. Raise `StatusError` where nothing at all may be done."""
    pause = paused_by(intent, seen)
    if intent.request is Request.RELEASE:
        mine = seen.stored and seen.record.owner == intent.owner and not pause
        return Step(seen.record.but(released=True) if mine else seen.record, read_only=True)
    step, intent = ownership.claim(intent, seen)
    step, facts, target = admission.admit(step, intent, seen)
    if pause:
        return _report_only(Step(seen.record, status=step.status, read_only=True), seen, pause)
    if seen.probes.reaches_pods and intent.unit not in step.record.probers:
        step = step.saving(probers=(*step.record.probers[-15:], intent.unit))
    step = requests.carry_out(step, facts)
    if facts.settings.provider == "none":
        return handover.stand_down(step, facts)
    assert target
    return _serve(step, facts, target)


def _serve(step: Step, facts: Facts, target: Revision) -> Step:
    seen = facts.seen
    step = rollout.aim(step, facts, target)
    step = frontend.ensure(step, facts)
    if not frontend.is_in_place(step.record, seen):
        # With no address there is nothing to start pods for, but those that run are looked after.
        return converge.to_record(step, facts) if step.record.active else step
    step = nodes.tend(step, facts)
    step = rollout.advance(step, facts)
    step, slices = takeover.retire(step, facts)
    step, policy = guard.keep_service(step, facts)
    step = converge.to_record(step, facts, [*policy, *slices])
    step = rollout.finish(step, facts)
    step = health.report(step, facts)
    step = nodes.sweep(step, facts)
    if step.record.active and seen.serving("server"):
        step = step.publishing(Published(step.record.address, step.record.domain))
    return step


def _report_only(step: Step, seen: Observed, pause: str) -> Step:
    ours, theirs = len(seen.serving("server")), len(seen.serving("foreign"))
    if not ours + theirs:
        return step.saying(Say.PAUSED_DOWN(what=pause))
    counts = f"{ours} of the charm's pods and {theirs} others are serving"
    return step.saying(Say.PAUSED(what=pause, health=counts))
