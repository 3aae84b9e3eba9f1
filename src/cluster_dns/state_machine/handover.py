"""`dns-provider=none`: give DNS away, without an outage unless one is asked for."""

from collections.abc import Iterable

from cluster_dns.model.findings.messages import Message
from cluster_dns.model.findings.status import Finding
from cluster_dns.model.inputs.settings import NonePolicy
from cluster_dns.model.objects import names
from cluster_dns.model.objects.names import DEFAULT_DOMAIN, Role
from cluster_dns.model.state.history import HistoryEntry
from cluster_dns.model.state.observed import Observed, Pod
from cluster_dns.model.state.record import Phase, Record, Stage
from cluster_dns.state_machine import components, health
from cluster_dns.state_machine.applying import pruning
from cluster_dns.state_machine.plan import LONGEST_POLL, Context, Plan, Published, Wait
from cluster_dns.state_machine.predecessor import retirement
from cluster_dns.state_machine.rollout import progress
from cluster_dns.state_machine.routing import drain

STEADY = 10  # seconds for which a replacement's pods must have been ready


def _is_steady(pod: Pod, observed: Observed) -> bool:
    return pod.ready and observed.now - (pod.ready_since or 0) >= STEADY


def _replacements(observed: Observed) -> list[Pod]:
    """The Service hears of a pod a moment after it is ready, so only a steady one is left out."""
    theirs = observed.with_role(Role.FOREIGN)
    return [p for p in theirs if p.name in observed.endpoints or not _is_steady(p, observed)]


def _why_not_ready(pods: Iterable[Pod], observed: Observed) -> tuple[str, Wait]:
    """Say why these pods are no replacement yet, and whether waiting could help."""
    alive = list(filter(observed.is_alive, pods))
    ready = [pod for pod in alive if pod.ready]
    for pod in ready:
        if observed.fault(pod):
            return f"Pod {pod.name}: {observed.fault(pod)}", Wait.NO
    if not any(pod.would_be_replaced for pod in alive):
        return (f"no controller runs Pod {alive[0].name}" if alive else "no pod runs"), Wait.NO
    placeable = [pod for pod in alive if not pod.blocked_by_anti_affinity]
    if reason := health.trouble(placeable, observed):
        return reason, Wait.NO
    if not observed.probes.reaches_pods and not all(pod.readiness_port for pod in ready):
        return "its pods have no readiness probe, and this unit cannot reach them", Wait.NO
    if not all(pod.ready for pod in placeable) or not any(pod.would_be_replaced for pod in ready):
        is_young = any(observed.now - pod.created < health.STARTING_PATIENCE for pod in alive)
        return "its pods are not ready", Wait.YES if is_young else Wait.NO
    if not all(_is_steady(pod, observed) for pod in ready):
        return "its pods have only just become ready", Wait.YES
    return "", Wait.NO


def _why_service_not_ready(observed: Observed) -> str:
    """Say why the handover-service is not fit to publish."""
    if not (theirs := observed.handover):
        return ""
    if not theirs.in_reach:
        return _why_not_ready(theirs.pods or (), observed)[0]  # readiness decides
    is_unattended = theirs.pods is not None and not any(p.would_be_replaced for p in theirs.pods)
    return theirs.fault or ("no controller runs its pods" if is_unattended else "")


def answers_elsewhere(record: Record, observed: Observed) -> bool:
    return bool(record.handed_to and observed.handover and not _why_service_not_ready(observed))


def _publish_handover_service(plan: Plan, context: Context) -> Plan:
    _, runtime, observed = context
    key = runtime.handover_service
    name = f"{key.namespace}/{key.name}" if key else ""
    # Once published it stays so: a passing fault must not reconfigure every kubelet.
    may_publish = plan.record.handed_to == name or not _why_service_not_ready(observed)
    if not (observed.handover and observed.handover.address and may_publish):
        return plan.with_record(handed_to="")
    domain = plan.record.domain or runtime.domain or DEFAULT_DOMAIN
    published = Published(observed.handover.address, domain)
    return plan.with_record(handed_to=name).with_published(published)


def prepare(plan: Plan, context: Context) -> Plan:
    """In any phase, `none` ends a rollout or a takeover, and publishes what answers."""
    observed = context.observed
    plan = _publish_handover_service(plan, context)
    if plan.record.options is None:
        return plan
    if not plan.record.node_cache:  # which leaves first
        plan = retirement.give_back(plan, observed)
    incoming = plan.record.incoming
    if incoming and incoming.proven and not plan.record.active and observed.serving(Role.SERVER):
        plan = progress.promote(plan, incoming.revision)
    plan = progress.drop_incoming(plan).with_record(only_tenants_change=False)
    if not plan.published and plan.record.domain and observed.serving():
        plan = plan.with_published(Published(plan.record.address, plan.record.domain))
    return plan


def _has_dns(record: Record, observed: Observed) -> bool:
    return bool(record.active or observed.serving(Role.SERVER))


def must_keep_serving(record: Record, context: Context) -> bool:
    _, runtime, observed = context
    is_waiting = runtime.none_policy is NonePolicy.HANDOVER and _has_dns(record, observed)
    why_not, _ = _why_not_ready(_replacements(observed), observed)
    return is_waiting and bool(why_not or record.node_cache)


def wanted_phase(record: Record, context: Context) -> Phase:
    _, runtime, observed = context
    is_kept = runtime.none_policy is NonePolicy.KEEP and _has_dns(record, observed)
    if record.options is None or is_kept:
        return Phase.UNMANAGED
    # `active` outlives its workload by a turn, so a replacement that fails just then gets it back.
    if must_keep_serving(record, context) or observed.workloads(Role.SERVER):
        return Phase.HANDING_OVER
    return Phase.OFF


def keep_serving(plan: Plan, context: Context) -> Plan:
    observed = context.observed
    plan = pruning.prune(components.keep_all(drain.advance(plan, context), context), context)
    theirs = [pod for pod in observed.with_role(Role.FOREIGN) if not pod.is_being_deleted]
    free_nodes = {pod.node for pod in observed.serving(Role.SERVER)} - {pod.node for pod in theirs}
    blocked = [pod for pod in theirs if pod.blocked_by_anti_affinity and pod.would_be_replaced]
    plan = progress.bind_blocked_pods(plan, blocked, sorted(free_nodes))

    replacements = _replacements(observed)
    why_not, wait = _why_not_ready(replacements, observed)
    steady_at = max([(pod.ready_since or 0) + STEADY for pod in replacements], default=0)
    plan = health.wait_for_recovery(plan, observed).with_wait(wait, steady_at - observed.now)
    stage = plan.record.predecessor.stage if plan.record.predecessor else None
    if stage in (Stage.RETURNING, Stage.RETURNED) and not replacements:
        plan = plan.with_wait(Wait.IF_CHANGED)  # its pods have yet to be made
    return plan.with_findings(_why_still_serving(plan.record, context, why_not if theirs else ""))


def _why_still_serving(record: Record, context: Context, why_not: str) -> Finding:
    _, runtime, observed = context
    if record.node_cache:
        return Message.CACHE_LEAVING()
    if answers_elsewhere(record, observed):
        return Message.HANDED_ELSEWHERE(service=record.handed_to, address=record.address)
    if runtime.handover_service:
        why_not = f"handover-service: {_why_service_not_ready(observed)}"
    service = record.service.name if record.service else names.SERVICE
    return Message.HANDING_OVER(detail=why_not and f" ({why_not})", service=service)


def withdraw(plan: Plan, context: Context) -> Plan:
    observed, active = context.observed, plan.record.active
    plan = drain.advance(plan, context, withdrawing=True)
    plan = pruning.prune(components.leave_all(plan, context), context, withdrawing=True)
    if observed.workloads(Role.SERVER):
        why = "our pods are withdrawn"
        plan = plan.with_history(
            HistoryEntry.of_replacing(why, active) if active else HistoryEntry(why)
        )
    ours = [pod for pod in observed.pods if pod.role in (Role.SERVER, Role.DRAINING, Role.CACHE)]
    if any(map(observed.is_leaving, ours)):
        plan = plan.with_wait(Wait.YES, LONGEST_POLL)
    if observed.workloads(Role.SERVER) or any(pod.ready or observed.is_alive(pod) for pod in ours):
        plan = plan.with_wait(Wait.IF_CHANGED).with_findings(Message.WITHDRAWING())

    if observed.serving(Role.FOREIGN) or answers_elsewhere(plan.record, observed):
        address = plan.published.address if plan.published else plan.record.address
        return plan.with_findings(Message.HANDED_OVER(address=address))
    if not plan.record.handed_to:
        plan = plan.with_published(Published())
    is_as_asked = context.settings.none_policy is NonePolicy.REMOVE  # otherwise it is an outage
    return plan.with_findings(Message.REMOVED()) if is_as_asked else plan
