"""Replace what serves: prove a canary, start the rest beside the old pods, then let those go."""

import itertools
from collections.abc import Iterable
from typing import NamedTuple

from cluster_dns.model.answers.hold import Check
from cluster_dns.model.findings.messages import first_few, shorten
from cluster_dns.model.objects.names import Key, Role
from cluster_dns.model.objects.services import addresses
from cluster_dns.model.objects.writes import Bind
from cluster_dns.model.state.history import HistoryEntry
from cluster_dns.model.state.observed import Observed, Pod
from cluster_dns.model.state.record import Record, Rollout, RolloutStage
from cluster_dns.model.state.revision import Revision
from cluster_dns.options.settings import readable, settings_of
from cluster_dns.state_machine import forwarders, health, nodes, sampling
from cluster_dns.state_machine.answer_checks import hold
from cluster_dns.state_machine.answer_checks.config_diff import ConfigDiff
from cluster_dns.state_machine.components import service
from cluster_dns.state_machine.plan import LONGEST_POLL, Context, Plan, Wait
from cluster_dns.state_machine.rollout import stages, verdict

CRASH_SHOWS_WITHIN = 8


class Progress(NamedTuple):
    summary: str = ""
    failure: str | None = None  # why it will not get further, once that is clear
    is_complete: bool = False
    is_held: bool = False  # whether that failure is an answer that would change


def is_active(record: Record, revision: Revision) -> bool:
    return record.active is not None and record.active.id == revision.id


def set_target(plan: Plan, context: Context, target: Revision) -> Plan:
    """Begin a rollout to the target, unless one is under way.

    A check that the last target failed is put to this one too, unless it changes just that.
    """
    record = plan.record
    if record.incoming and record.incoming.revision.id == target.id:
        return plan
    diff = ConfigDiff(record, context, target)
    standing = diff.still_to_pass(record.hold.from_answers)
    rollout = diff.rollout_of(target)
    checks = dict.fromkeys((*rollout.checks, *(each.check for each in standing if each.check)))
    plan = stages.with_rollout(plan, rollout.replace(checks=tuple(checks)))
    return hold.with_answers(plan, standing)


def drop_incoming(plan: Plan) -> Plan:
    return hold.with_answers(stages.with_rollout(plan, None), ())


def promote(plan: Plan, revision: Revision) -> Plan:
    """Make the revision the active one, and save the one that it replaces in the history."""
    record = plan.record
    if record.active and not record.revisions.only_tenants_change:
        why = "what serves is replaced"
        plan = plan.with_history(HistoryEntry.of_replacing(why, record.active, str(revision)))
    plan = forwarders.with_new_zones(plan, record.incoming.new_zones if record.incoming else ())
    return stages.with_active(drop_incoming(plan), revision)


def advance(plan: Plan, context: Context) -> tuple[Plan, Progress]:
    """Do the work of the rollout's stage, and say how far it has come."""
    settings, observed = context.settings, context.observed
    if not service.is_in_place(plan.record, observed):
        return plan, Progress("its Service is not there yet")
    plan = stages.restart_if_workload_is_gone(plan, observed)
    assert plan.record.incoming
    was_scaling = plan.record.incoming.canary_passed
    plan, progress = (
        _scale(plan, context) if was_scaling else _try_canary(_prepare(plan, context), context)
    )
    rollout = plan.record.incoming
    assert rollout
    is_late = observed.now - rollout.since > settings.rollout_timeout
    is_late = is_late and rollout.stage is not RolloutStage.SAMPLING  # which ends by itself
    if is_late and not progress.failure and not progress.is_complete:
        new = [pod for pod in observed.pods if pod.revision == rollout.revision.id]
        cause = next((f" ({shorten(pod.waiting_for)})" for pod in new if pod.waiting_for), "")
        failure = f"{progress.summary} after {settings.rollout_timeout} s{cause}"
        progress = progress._replace(failure=failure)
    is_all_there_is = {pod.revision for pod in observed.serving()} == {rollout.revision.id}
    if progress.failure and was_scaling and is_all_there_is:
        return plan, Progress(is_complete=True)  # it is what serves, though short of pods
    return plan, progress


def _prepare(plan: Plan, context: Context) -> Plan:
    """Add a sample of real Services and the names in use to the checks, once they are known."""
    record, services = plan.record, context.observed.all_services
    rollout = record.incoming
    assert rollout
    is_preparing = rollout.stage is RolloutStage.PREPARING
    if rollout.has_its_checks or (services is None if is_preparing else record.traffic.sampling):
        return plan
    diff = ConfigDiff(record, context, rollout.revision)
    plan, in_use = sampling.before_rollout(plan, context, diff.change)
    if in_use is None and not plan.record.traffic.sampling:
        return plan
    added = (*diff.of_services(services or ()), *(in_use or ()))
    stage = RolloutStage.SAMPLING if in_use is None else RolloutStage.CANARY
    # A zone that the old pods cannot resolve proves nothing, and would take seconds to time out.
    failing = context.observed.traffic.failing_zones if context.observed.traffic else ()
    moot = {Check(f"*.{zone}") for zone in failing} - {e.check for e in record.hold.from_answers}
    checks = tuple(each for each in dict.fromkeys((*rollout.checks, *added)) if each not in moot)
    since = rollout.since if is_preparing else int(context.observed.now)
    return stages.with_rollout(plan, rollout.replace(stage=stage, checks=checks, since=since))


def _try_canary(plan: Plan, context: Context) -> tuple[Plan, Progress]:
    """Judge the canary, and begin scaling once it passes."""
    observed, record = context.observed, plan.record
    rollout = record.incoming
    assert rollout
    canary = observed.canary_of(rollout.revision)
    if not (record.active or observed.endpoints or verdict.has_failed(record)):
        return _start_without_canary(plan, observed, canary)
    if not canary:
        return plan, Progress("it has no canary yet", _why_canary_died(plan, context))
    # Were its workload missing, the new template would be all that the cluster had.
    active_is_there = not record.active or observed.workload_of(record.active)
    if active_is_there and verdict.passes(canary, record, observed):
        plan = stages.begin_scaling(hold.with_answers(plan, ()), canary, observed)
        return plan, Progress("its pods are starting")
    if canary.blocked_by_anti_affinity and (hosts := _beside_others(record, rollout, observed)):
        return bind_blocked_pods(plan, [canary], hosts), Progress("its canary is starting")
    plan = verdict.record_answers(plan, canary, observed)
    if canary.ready and (up_for := observed.now - (canary.ready_since or 0)) < CRASH_SHOWS_WITHIN:
        # One that answers badly may be dying, and its own last words are the better reason.
        plan = plan.requeue_after(min(CRASH_SHOWS_WITHIN - up_for, LONGEST_POLL), Wait.EFFECT)
    is_unasked = canary.ready and not observed.probes.comparison
    failure = health.failure_reason([canary], observed) or (
        rollout.canary_error if is_unasked else None
    )
    reasons = plan.record.hold.from_answers
    if verdict.was_asked(canary, observed) and reasons and not failure:
        return plan, Progress(failure=first_few(reasons, limit=160), is_held=True)
    if rollout.stage is RolloutStage.SAMPLING:
        return plan, Progress("real queries are sampled", failure)
    summary = "its answers are compared" if canary.ready else "its canary is not ready"
    return plan, Progress(summary, failure)


def _start_without_canary(
    plan: Plan, observed: Observed, canary: Pod | None
) -> tuple[Plan, Progress]:
    """Start the pods at once, as nothing serves that a canary would protect.

    With no old pod to show it, a record for a Service's address would take that one's PTR.
    """
    rollout = plan.record.incoming
    assert rollout
    records = settings_of(readable(rollout.revision.source.options)).rules.records
    taken = {each for service in observed.all_services or () for each in addresses(service)}
    known = plan.record.revisions.address_only
    hiding = {name for name, found in records.items() if taken & set(found)} - set(known)
    if hiding or (records and rollout.stage is RolloutStage.PREPARING):
        return stages.with_address_only(plan, (*known, *hiding)), Progress(
            "its records are checked"
        )
    return stages.begin_scaling(plan, canary, observed), Progress("its pods are starting")


def _why_canary_died(plan: Plan, context: Context) -> str | None:
    """Return why the canary died, if there is no other node to try."""
    observed = context.observed
    avoided = nodes.update_avoided_nodes(plan, context).record.avoided
    if avoided.keys() - observed.record.avoided.keys():
        return None
    return next(
        (f"{dead.reason} on {node}" for node, dead in observed.dead.items() if dead.canary), None
    )


def _beside_others(record: Record, incoming: Rollout, observed: Observed) -> list[str]:
    """Return the nodes where others' DNS pods run, and ours could."""
    foreign = {pod.node for pod in observed.with_role(Role.FOREIGN) if not pod.is_being_deleted}
    return [
        name
        for name in sorted(foreign & observed.nodes.keys() - set(record.avoided_nodes))
        if nodes.admits(observed.nodes[name], incoming.revision.template["spec"])
    ]


def bind_blocked_pods(plan: Plan, pods: list[Pod], hosts: Iterable[str]) -> Plan:
    """Place pods that only the outgoing pods' required anti-affinity keeps from being scheduled."""
    for pod, node in zip(pods, hosts, strict=False):
        plan = plan.with_writes(Bind(Key("Pod", pod.name), pod.pinned_to or node))
    return plan


def _scale(plan: Plan, context: Context) -> tuple[Plan, Progress]:
    """Count the new pods, and place any that only the old ones keep from being scheduled."""
    settings, observed = context.settings, context.observed
    incoming = plan.record.incoming
    assert incoming
    count = health.count_pods(incoming.revision, plan.record, observed)
    summary = f"{count.serving}/{count.wanted} pods serving"
    blocked = [
        pod
        for pod in observed.with_role(Role.SERVER)
        if pod.revision == incoming.revision.id
        if pod.blocked_by_anti_affinity and not pod.is_being_deleted
    ]
    # An inherited placement fits where the predecessor runs; any other, where the canary did.
    is_placed_as_inherited = plan.record.inherited and not settings.node_selector
    foreign = observed.with_role(Role.FOREIGN) if is_placed_as_inherited else []
    hosts = sorted({pod.node for pod in foreign if pod.ready}) or [incoming.canary_node]
    if blocked and all(hosts) and not count.complete:
        return bind_blocked_pods(plan, blocked, itertools.cycle(hosts)), Progress(summary)
    return plan, Progress(summary, count.failure_reason, count.complete)


def old_pods_remain(active: Revision, observed: Observed) -> bool:
    servers = observed.with_role(Role.SERVER)
    old = [pod for pod in servers if pod.revision != active.id or pod.is_detached]
    old += observed.with_role(Role.DRAINING)
    return any(observed.is_leaving(pod) or observed.is_alive(pod) for pod in old)
