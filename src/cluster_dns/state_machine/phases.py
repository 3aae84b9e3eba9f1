"""A function for each phase, and the table of transitions between them.

Each function either does its phase's work and returns the plan, or hands over to another phase.
`target` is the revision that should serve. It is None under `dns-provider=none`.
"""

from collections.abc import Callable
from typing import NamedTuple

from cluster_dns.model.findings.messages import Message
from cluster_dns.model.findings.status import Finding, Remedy
from cluster_dns.model.inputs.request import Request
from cluster_dns.model.objects.names import Role
from cluster_dns.model.state.history import HistoryEntry
from cluster_dns.model.state.record import MANAGED, UNDER_NONE, Phase
from cluster_dns.model.state.revision import Revision
from cluster_dns.state_machine import components, forwarders, handover, health, nodes, pruning
from cluster_dns.state_machine.answer_checks import hold
from cluster_dns.state_machine.components import canary, deletion_guard
from cluster_dns.state_machine.plan import LONGEST_POLL, Context, Plan, Published, Wait
from cluster_dns.state_machine.predecessor import retirement
from cluster_dns.state_machine.rollout import probation, progress, sampling, stages
from cluster_dns.state_machine.rollout.progress import Progress
from cluster_dns.state_machine.routing import drain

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
    plan: Plan
    detail: str = ""


Result = Plan | Transition


def starting(plan: Plan, context: Context, target: Revision | None) -> Result:
    """Run the target as a canary, and then beside the old pods."""
    if not target:
        return _stand_down(plan, context)
    if progress.is_active(plan.record, target):
        return Transition(Phase.DRAINING, progress.drop_incoming(plan), str(target))
    plan = progress.set_target(plan, context, target)
    advanced, state = progress.advance(plan, context)
    if state.is_complete:
        return Transition(Phase.DRAINING, _promote(plan, context, target), str(target))
    if state.failure:
        return Transition(Phase.FAILED, plan, state.failure)
    finding = Message.STARTING(**_names_of(target), progress=state.summary)
    return _ensure_cluster(advanced.with_findings(finding).requeue_after(), context)


def failed(plan: Plan, context: Context, target: Revision | None) -> Result:
    """Leave a target that did not start to try on, while what served before still does."""
    if not target:
        return _stand_down(plan, context)
    if progress.is_active(plan.record, target):
        return Transition(Phase.DRAINING, progress.drop_incoming(plan), str(target))
    incoming = plan.record.incoming
    if not incoming or incoming.revision.id != target.id:
        return Transition(Phase.STARTING, plan, str(target))
    advanced, state = progress.advance(plan, context)
    if state.is_complete:
        return Transition(Phase.DRAINING, _promote(plan, context, target), str(target))
    is_retried = context.intent.request in (Request.RETRY, Request.CONFIRM)
    is_scaling = advanced.record.incoming and advanced.record.incoming.canary_passed
    has_just_passed = is_scaling and not incoming.canary_passed
    if not state.failure and (is_retried or has_just_passed):
        return Transition(Phase.STARTING, plan, "tried again" if is_retried else "")
    advanced = advanced.with_findings(_failure(advanced, context, target, state))
    if not state.failure:
        advanced = advanced.requeue_after(wait=Wait.EFFECT)
    return _ensure_cluster(advanced, context)


def draining_old_pods(plan: Plan, context: Context, target: Revision | None) -> Result:
    """Drain the old pods, now that the target serves."""
    if leaving := _unless_target_is_active(plan, context, target):
        return leaving
    assert target
    observed = context.observed
    worked = _ensure_cluster(stages.with_active(plan, target), context)
    has_work = not all(each.is_optional for each in worked.writes)
    is_busy = has_work or retirement.is_being_retired(plan.record)
    if not is_busy and not progress.old_pods_remain(target, observed):
        return Transition(Phase.SERVING, plan, str(target))
    is_leaving = any(map(observed.is_leaving, observed.pods))
    worked = worked.with_findings(Message.DRAINING(**_names_of(target)))
    return worked.requeue_after(LONGEST_POLL, Wait.PROGRESS if is_leaving else Wait.EFFECT)


def serving(plan: Plan, context: Context, target: Revision | None) -> Result:
    """Put back whatever is deleted or edited, now that only the target runs."""
    if leaving := _unless_target_is_active(plan, context, target):
        return leaving
    if predecessor := retirement.ready_to_be_parked(plan.record, context.observed):
        return Transition(Phase.DRAINING, plan, str(predecessor))
    return _ensure_cluster(stages.with_active(plan, target), context)


def unmanaged(plan: Plan, context: Context, target: Revision | None) -> Result:
    """Leave DNS as it is: the charm has never managed it, or was told to keep it running."""
    if leaving := _transition_under_none(Phase.UNMANAGED, plan, context, target):
        return leaving
    if plan.record.options is not None:
        plan = deletion_guard.while_unmanaged(canary.teardown(plan, context), context)
    if not context.intent.is_command or plan.record.options is not None:
        return plan.with_findings(Message.UNMANAGED())
    if not context.observed.serving():
        return plan.with_findings(
            Message.NOTHING_ANSWERS(address="the DNS Service", remedy="see `diagnose` or `plan`")
        )
    return plan.with_findings(Message.NOT_MANAGED_YET())


def handing_over(plan: Plan, context: Context, target: Revision | None) -> Result:
    """Serve until the operator's pods do, and then withdraw ours."""
    if leaving := _transition_under_none(Phase.HANDING_OVER, plan, context, target):
        return leaving
    if handover.must_keep_serving(plan.record, context):
        return handover.keep_serving(plan, context)
    return handover.withdraw(plan, context)


def off(plan: Plan, context: Context, target: Revision | None) -> Result:
    """Keep only the Service and the record."""
    if leaving := _transition_under_none(Phase.OFF, plan, context, target):
        return leaving
    return handover.withdraw(stages.with_active(nodes.forget(plan), None), context)


FUNCTIONS: dict[Phase, Callable[[Plan, Context, Revision | None], Result]] = {
    Phase.STARTING: starting,
    Phase.FAILED: failed,
    Phase.DRAINING: draining_old_pods,
    Phase.SERVING: serving,
    Phase.UNMANAGED: unmanaged,
    Phase.HANDING_OVER: handing_over,
    Phase.OFF: off,
}


def run(plan: Plan, context: Context, target: Revision | None) -> Plan:
    """Run the phase's function, and the next phase's too if it hands over."""
    for _ in TRANSITIONS:
        phase = plan.record.phase
        result = FUNCTIONS[phase](plan, context, target)
        if isinstance(result, Plan):
            return sampling.tidy(result, context)
        plan = result.plan.with_record(phase=result.phase)
        if not plan.record.revisions.only_tenants_change:
            why = ": ".join(filter(None, (TRANSITIONS[phase, result.phase], result.detail)))
            plan = plan.with_history(HistoryEntry(why, phase, result.phase, detail=result.detail))
        elif result.phase is Phase.SERVING:
            plan = stages.caused_by_tenants(plan, False)
    raise AssertionError("the phases hand over to each other without end")


def _promote(plan: Plan, context: Context, target: Revision) -> Plan:
    return progress.promote(probation.begin(plan, target, context.observed), target)


def _stand_down(plan: Plan, context: Context) -> Transition:
    return Transition(handover.wanted_phase(plan.record, context), plan)


def _unless_target_is_active(
    plan: Plan, context: Context, target: Revision | None
) -> Transition | None:
    if not target:
        return _stand_down(plan, context)
    if not progress.is_active(plan.record, target):
        return Transition(Phase.STARTING, plan, str(target))
    return None


def _transition_under_none(
    phase: Phase, plan: Plan, context: Context, target: Revision | None
) -> Transition | None:
    if target:
        return Transition(Phase.STARTING, plan, str(target))
    transition = _stand_down(plan, context)
    return None if transition.phase is phase else transition


def _names_of(revision: Revision) -> dict[str, str]:
    return {"provider": revision.provider, "version": revision.version}


def _failure(plan: Plan, context: Context, target: Revision, state: Progress) -> Finding:
    if state.is_held:
        has_served = context.observed.record.active
        remedy = "undo the change" if has_served else "keep your own DNS with dns-provider=none"
        return hold.finding(plan.record.hold.from_answers, Remedy(remedy))
    serving_pods = context.observed.serving()
    if any(pod.revision != target.id for pod in serving_pods):
        meanwhile = "the old DNS still serves"
    else:
        meanwhile = "some of its pods serve" if serving_pods else "nothing is serving"
    reason = state.failure or state.summary
    return Message.ROLLOUT_FAILED(**_names_of(target), reason=reason, meanwhile=meanwhile)


def _ensure_cluster(plan: Plan, context: Context) -> Plan:
    """Make the cluster as the record says, as every managed phase does."""
    intent, observed = context.intent, context.observed
    if not observed.has_service_at(plan.record.address):
        return components.ensure(plan, context)
    is_releasing = intent.request is Request.RELEASE
    plan = nodes.update_avoided_nodes(plan, context)
    plan = drain.advance(retirement.give_way(plan, observed), context)
    plan = components.ensure(plan, context)
    plan = (
        retirement.give_back(plan, observed) if is_releasing else retirement.retire(plan, context)
    )
    plan = pruning.prune(plan, context)
    plan = health.wait_for_recovery(plan, observed)
    plan = nodes.delete_failed_pods(plan, context)
    plan = forwarders.follow_active_revision(plan, observed)
    plan = probation.follow(plan, observed)
    if plan.record.active and observed.serving(Role.SERVER):
        return plan.replace(published=Published(plan.record.address, plan.record.revisions.domain))
    return plan
