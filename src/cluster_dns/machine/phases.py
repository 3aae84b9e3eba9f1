"""A function for each phase, and the table of transitions between them.

Each function either does its phase's work and returns the step, or hands over to another phase.
`target` is the revision that should serve. It is None under `dns-provider=none`.
"""

from collections.abc import Callable
from typing import NamedTuple

from cluster_dns.machine import (
    components,
    draining,
    handover,
    health,
    nodes,
    probation,
    pruning,
    rollout,
    watching,
)
from cluster_dns.machine.components import canary, guard, node_cache, service
from cluster_dns.machine.contract import hold
from cluster_dns.machine.predecessor import retirement
from cluster_dns.machine.rollout import Progress
from cluster_dns.machine.step import LONGEST_RECHECK, Context, Published, Step, Wait
from cluster_dns.model.fact_key import FactKind
from cluster_dns.model.messages import Message
from cluster_dns.model.names import Role
from cluster_dns.model.record import MANAGED, UNDER_NONE, Phase, Revision
from cluster_dns.model.request import Request
from cluster_dns.model.status import Cure, Finding

_OUTAGE_RECHECK = 15  # seconds
TRANSITIONS = {
    (before, after): reason
    for befores, after, reason in (
        (UNDER_NONE, Phase.STARTING, "a provider is wanted"),
        ((Phase.SERVING, Phase.DRAINING), Phase.STARTING, "the target changes"),
        ((Phase.FAILED,), Phase.STARTING, "the fault is corrected"),
        ((Phase.STARTING,), Phase.FAILED, "the new pods fail, or answer otherwise"),
        ((Phase.STARTING, Phase.FAILED), Phase.DRAINING, "the target answers"),
        ((Phase.DRAINING,), Phase.SERVING, "the old pods are gone"),
        ((Phase.SERVING,), Phase.DRAINING, "others' pods are to be parked"),
        ((*MANAGED, Phase.HANDING_OVER, Phase.OFF), Phase.UNMANAGED, "none, with keep"),
        ((*MANAGED, Phase.UNMANAGED, Phase.OFF), Phase.HANDING_OVER, "none"),
        ((*MANAGED, Phase.UNMANAGED, Phase.HANDING_OVER), Phase.OFF, "our pods are withdrawn"),
    )
    for before in befores
}


class Transition(NamedTuple):
    phase: Phase
    step: Step
    detail: str = ""


Result = Step | Transition


def starting(step: Step, context: Context, target: Revision | None) -> Result:
    """The target runs as a canary, and then beside the old pods."""
    if not target:
        return _stand_down(step, context)
    if rollout.is_active(step.record, target):
        return Transition(Phase.DRAINING, rollout.abandon(step, target), str(target))
    step = rollout.set_target(step, context, target)
    advanced, progress = rollout.advance(step, context)
    if progress.is_complete:
        return Transition(Phase.DRAINING, _promote(step, context, target), str(target))
    if progress.failure:
        return Transition(Phase.FAILED, step, progress.failure)
    finding = Message.STARTING(**_names_of(target), progress=progress.summary)
    return _look_after_cluster(advanced.with_findings(finding).with_wait(), context)


def failed(step: Step, context: Context, target: Revision | None) -> Result:
    """The target did not start. It is left to try on, while what served before still does."""
    if not target:
        return _stand_down(step, context)
    if rollout.is_active(step.record, target):
        return Transition(Phase.DRAINING, rollout.abandon(step, target), str(target))
    incoming = step.record.incoming
    if not incoming or incoming.revision.id != target.id:
        return Transition(Phase.STARTING, step, str(target))
    advanced, progress = rollout.advance(step, context)
    if progress.is_complete:
        return Transition(Phase.DRAINING, _promote(step, context, target), str(target))
    is_retried = context.intent.request in (Request.RETRY, Request.CONFIRM)
    has_just_proven = advanced.record.incoming and advanced.record.incoming.proven > incoming.proven
    if not progress.failure and (is_retried or has_just_proven):
        return Transition(Phase.STARTING, step, "tried again" if is_retried else "")
    advanced = advanced.with_findings(_failure(advanced, context, target, progress))
    if any(each.key.kind is FactKind.STALE_ANSWERS for each in advanced.record.hold.from_answers):
        now = context.observed.now  # no object changes when a forwarder comes back
        advanced = advanced.with_wake_at(now + _OUTAGE_RECHECK, now)
    wait = Wait.NO if progress.failure else Wait.IF_CHANGED
    return _look_after_cluster(advanced.with_wait(wait), context)


def draining_old_pods(step: Step, context: Context, target: Revision | None) -> Result:
    """The target serves, and the old pods are on their way out."""
    if leaving := _unless_target_is_active(step, context, target):
        return leaving
    assert target
    observed, worked = (
        context.observed,
        _look_after_cluster(step.with_record(active=target), context),
    )
    has_work = not all(change.is_optional for change in worked.changes)
    is_busy = has_work or retirement.is_being_retired(step.record)
    if not is_busy and not rollout.old_pods_remain(target, observed):
        return Transition(Phase.SERVING, step, str(target))
    wait = Wait.YES if any(map(observed.is_leaving, observed.pods)) else Wait.IF_CHANGED
    finding = Message.DRAINING(**_names_of(target))
    return worked.with_findings(finding).with_wait(wait, LONGEST_RECHECK)


def serving(step: Step, context: Context, target: Revision | None) -> Result:
    """Only the target runs. Whatever is deleted or edited is put back."""
    if leaving := _unless_target_is_active(step, context, target):
        return leaving
    if theirs := retirement.ready_to_be_parked(step.record, context.observed):
        return Transition(Phase.DRAINING, step, str(theirs))
    return _look_after_cluster(step.with_record(active=target), context)


def unmanaged(step: Step, context: Context, target: Revision | None) -> Result:
    """DNS is left as it is: the charm has never managed it, or was told to keep it running."""
    if leaving := _transition_under_none(Phase.UNMANAGED, step, context, target):
        return leaving
    if step.record.options is not None:
        step = canary.leave(draining.finish(node_cache.take_away(step, context), context), context)
        step = guard.while_unmanaged(step, context)
    if not context.intent.is_command or step.record.options is not None:
        return step.with_findings(Message.UNMANAGED())
    if not context.observed.serving():
        return step.with_findings(
            Message.DOWN(cause="no pod answers", cure="see `diagnose` or `plan`")
        )
    return step.with_findings(Message.UNTOUCHED())


def handing_over(step: Step, context: Context, target: Revision | None) -> Result:
    """Our pods serve until the operator's do, and are then withdrawn."""
    if leaving := _transition_under_none(Phase.HANDING_OVER, step, context, target):
        return leaving
    if handover.must_keep_serving(step.record, context):
        return handover.keep_serving(step, context)
    return handover.withdraw(step, context)


def off(step: Step, context: Context, target: Revision | None) -> Result:
    """Nothing of ours runs. The Service and the record stay."""
    if leaving := _transition_under_none(Phase.OFF, step, context, target):
        return leaving
    return handover.withdraw(step.with_record(active=None, avoided={}), context)


FUNCTIONS: dict[Phase, Callable[[Step, Context, Revision | None], Result]] = {
    Phase.STARTING: starting,
    Phase.FAILED: failed,
    Phase.DRAINING: draining_old_pods,
    Phase.SERVING: serving,
    Phase.UNMANAGED: unmanaged,
    Phase.HANDING_OVER: handing_over,
    Phase.OFF: off,
}


def _promote(step: Step, context: Context, target: Revision) -> Step:
    return rollout.promote(probation.begin(step, target, context.observed), target)


def _stand_down(step: Step, context: Context) -> Transition:
    return Transition(handover.wanted_phase(step.record, context), step)


def _unless_target_is_active(
    step: Step, context: Context, target: Revision | None
) -> Transition | None:
    if not target:
        return _stand_down(step, context)
    if not rollout.is_active(step.record, target):
        return Transition(Phase.STARTING, step, str(target))
    return None


def _transition_under_none(
    phase: Phase, step: Step, context: Context, target: Revision | None
) -> Transition | None:
    if target:
        return Transition(Phase.STARTING, step, str(target))
    transition = _stand_down(step, context)
    return None if transition.phase is phase else transition


def _names_of(revision: Revision) -> dict[str, str]:
    return {"provider": revision.provider, "version": revision.version}


def _failure(step: Step, context: Context, target: Revision, progress: Progress) -> Finding:
    if progress.is_held:
        has_served = context.observed.record.active
        cure = "undo the change" if has_served else "keep your own DNS with dns-provider=none"
        return hold.finding(step.record.hold.from_answers, Cure(cure))
    serving_pods = context.observed.serving()
    if any(pod.revision != target.id for pod in serving_pods):
        meanwhile = "the old DNS still serves"
    else:
        meanwhile = "some of its pods serve" if serving_pods else "nothing is serving"
    reason = progress.failure or progress.summary
    return Message.FAILED(**_names_of(target), reason=reason, meanwhile=meanwhile)


def _look_after_cluster(step: Step, context: Context) -> Step:
    """Do what every managed phase does: make the cluster as the record says."""
    observed = context.observed
    if not service.is_in_place(step.record, observed):
        return components.keep_all(step, context)
    step = draining.advance(nodes.update_avoided_nodes(step, context), context)
    step = retirement.retire(components.keep_all(step, context), context)
    step = pruning.prune(step, context)
    step = health.wait_for_recovery(step, observed)
    step = watching.update(nodes.sweep(step, context), observed)
    step = probation.follow(step, observed)
    if step.record.active and observed.serving(Role.SERVER):
        step = step.with_published(Published(step.record.address, step.record.domain))
    return step
