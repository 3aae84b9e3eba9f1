"""`decide`: the one entrance to the state machine."""

from cluster_dns.machine import (
    admission,
    converge,
    frontend,
    guard,
    handover,
    health,
    nodes,
    ownership,
    predecessor,
    requests,
    rollout,
)
from cluster_dns.machine.step import Context, Published, Step
from cluster_dns.model import manifests, names
from cluster_dns.model.intent import Intent, Request
from cluster_dns.model.messages import Message, StatusError
from cluster_dns.model.observed import Observed
from cluster_dns.model.record import Revision
from cluster_dns.options import settings


def paused_by(intent: Intent, observed: Observed) -> str:
    marks = manifests.annotations(observed.stored) if observed.stored else {}
    if marks.get(names.PAUSED, "false").lower() != "false":
        return f"the annotation {names.PAUSED} on ConfigMap {names.RECORD}"
    try:
        mode = settings.mode(intent.options)  # which holds even if another option is wrong
    except StatusError:
        mode = settings.mode(observed.record.options or {})
    return "management-mode" if mode == "paused" else ""


def decide(intent: Intent, observed: Observed) -> Step:
    """Return the next step. Raise `StatusError` where nothing at all may be done."""
    pause = paused_by(intent, observed)
    if intent.request is Request.RELEASE:
        mine = observed.stored and observed.record.owner == intent.owner and not pause
        return Step(observed.record.but(released=True) if mine else observed.record, read_only=True)
    step, intent = ownership.claim(intent, observed)
    step, context, target = admission.admit(step, intent, observed)
    if pause:
        return _report_only(
            Step(observed.record, status=step.status, read_only=True), observed, pause
        )
    if observed.probes.reaches_pods and intent.unit not in step.record.probers:
        step = step.with_record(probers=(*step.record.probers[-15:], intent.unit))
    step = requests.carry_out(step, context)
    if context.settings.provider == "none":
        return handover.stand_down(step, context)
    assert target
    return _serve(step, context, target)


def _serve(step: Step, context: Context, target: Revision) -> Step:
    observed = context.observed
    step = rollout.set_target(step, context, target)
    step = frontend.ensure(step, context)
    if not frontend.is_in_place(step.record, observed):
        # With no address there is nothing to start pods for, but those that run are looked after.
        return converge.to_record(step, context) if step.record.active else step
    step = nodes.update_avoided_nodes(step, context)
    step = rollout.advance(step, context)
    step, slices = predecessor.retire(step, context)
    step, policy = guard.keep_service(step, context)
    step = converge.to_record(step, context, [*policy, *slices])
    step = rollout.finish(step, context)
    step = health.report(step, context)
    step = nodes.sweep(step, context)
    if step.record.active and observed.serving("server"):
        step = step.with_published(Published(step.record.address, step.record.domain))
    return step


def _report_only(step: Step, observed: Observed, pause: str) -> Step:
    ours, theirs = len(observed.serving("server")), len(observed.serving("foreign"))
    if not ours + theirs:
        return step.with_status(Message.PAUSED_DOWN(what=pause))
    counts = f"{ours} of the charm's pods and {theirs} others are serving"
    return step.with_status(Message.PAUSED(what=pause, health=counts))
