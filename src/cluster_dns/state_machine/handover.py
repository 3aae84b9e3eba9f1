"""`dns-provider=none`: give DNS away, without an outage unless one is asked for."""

from collections.abc import Iterable
from typing import NamedTuple

from cluster_dns.model.findings.messages import Message
from cluster_dns.model.findings.status import Finding
from cluster_dns.model.inputs.settings import NonePolicy
from cluster_dns.model.objects import manifests, names
from cluster_dns.model.objects.names import DEFAULT_DOMAIN, Role
from cluster_dns.model.state.history import HistoryEntry
from cluster_dns.model.state.observed import Observed, Pod, Route
from cluster_dns.model.state.record import Phase, PredecessorStage, Record
from cluster_dns.state_machine import components, health, pruning
from cluster_dns.state_machine.applying import drift
from cluster_dns.state_machine.plan import LONGEST_POLL, Context, Plan, Published, Wait
from cluster_dns.state_machine.predecessor import retirement
from cluster_dns.state_machine.rollout import progress, stages
from cluster_dns.state_machine.routing import drain, selectors

STABLE_SECONDS = 10  # seconds for which a replacement's pods must have been ready


def _is_stable(pod: Pod, observed: Observed) -> bool:
    return pod.ready and observed.now - (pod.ready_since or 0) >= STABLE_SECONDS


def _replacements(observed: Observed) -> list[Pod]:
    """Return the operator's pods that are to take our place.

    The Service hears of a pod a moment after it is ready, so only a steady one that it lacks is
    left out.
    """
    foreign = observed.with_role(Role.FOREIGN)
    return [p for p in foreign if p.name in observed.endpoints or not _is_stable(p, observed)]


class _NotReady(NamedTuple):
    reason: str | None = None
    will_pass: bool = False


def _why_not_ready(pods: Iterable[Pod], observed: Observed) -> _NotReady:
    """Say why these pods are no replacement yet, and whether waiting could help."""
    alive = list(filter(observed.is_alive, pods))
    ready = [pod for pod in alive if pod.ready]
    if failing := [pod for pod in ready if observed.answer_error(pod)]:
        return _NotReady(f"Pod {failing[0].name}: {observed.answer_error(failing[0])}")
    if not any(pod.would_be_replaced for pod in alive):
        return _NotReady(f"no controller runs Pod {alive[0].name}" if alive else "no pod runs")
    placeable = [pod for pod in alive if not pod.blocked_by_anti_affinity]
    if reason := health.failure_reason(placeable, observed):
        return _NotReady(reason)
    if observed.probes.route is not Route.DIRECT and not all(pod.readiness_port for pod in ready):
        return _NotReady("its pods have no readiness probe, and cannot be reached from here")
    if not all(pod.ready for pod in placeable) or not any(pod.would_be_replaced for pod in ready):
        is_young = any(observed.now - pod.created < health.STARTUP_TIMEOUT for pod in alive)
        return _NotReady("its pods are not ready", will_pass=is_young)
    if not all(_is_stable(pod, observed) for pod in ready):
        return _NotReady("its pods have only just become ready", will_pass=True)
    return _NotReady()


def _why_service_not_ready(observed: Observed) -> str | None:
    """Say why the handover-service is not fit to publish."""
    if not (handover := observed.handover):
        return None
    if not handover.in_reach:
        return _why_not_ready(handover.pods or (), observed).reason  # readiness decides
    is_unattended = handover.pods is not None and not any(
        p.would_be_replaced for p in handover.pods
    )
    return handover.problem or ("no controller runs its pods" if is_unattended else None)


def answers_elsewhere(record: Record, observed: Observed) -> bool:
    """Say whether the published `handover-service` answers."""
    return bool(record.handed_to and observed.handover and not _why_service_not_ready(observed))


def unpublish(plan: Plan) -> Plan:
    return plan.with_record(handed_to="")


def _publish_handover_service(plan: Plan, context: Context) -> Plan:
    settings, observed = context.settings, context.observed
    key = settings.handover_service
    name = f"{key.namespace}/{key.name}" if key else ""
    # Once published it stays so: a passing error must not reconfigure every kubelet.
    may_publish = plan.record.handed_to == name or not _why_service_not_ready(observed)
    if not (observed.handover and observed.handover.address and may_publish):
        return unpublish(plan)
    domain = plan.record.revisions.domain or settings.domain or DEFAULT_DOMAIN
    published = Published(observed.handover.address, domain)
    return plan.with_record(handed_to=name).replace(published=published)


def prepare(plan: Plan, context: Context) -> Plan:
    """End any rollout or takeover, and publish the address that answers."""
    observed = context.observed
    plan = _publish_handover_service(plan, context)
    if plan.record.options is None:
        return plan
    if not plan.record.node_cache:  # which leaves first
        plan = retirement.give_back(plan, observed)
    incoming = plan.record.incoming
    if (
        incoming
        and incoming.canary_passed
        and not plan.record.active
        and observed.serving(Role.SERVER)
    ):
        plan = progress.promote(plan, incoming.revision)
    plan = stages.caused_by_tenants(progress.drop_incoming(plan), False)
    if not plan.published and plan.record.revisions.domain and observed.serving():
        plan = plan.replace(published=Published(plan.record.address, plan.record.revisions.domain))
    return plan


def _has_dns(record: Record, observed: Observed) -> bool:
    return bool(record.active or observed.serving(Role.SERVER))


def _has_temporary_edits(record: Record, observed: Observed) -> bool:
    """Say whether anything is left that we made only for a rollout, a drain or the node cache."""
    active = record.active.id if record.active else ""
    if record.node_cache or record.draining or observed.all("EndpointSlice"):
        return True
    for workload in observed.workloads(Role.SERVER):
        applied = (drift.last_applied(workload) or workload)["spec"]
        is_held_back = applied.keys() & workload["spec"].keys() & {"minReadySeconds", "paused"}
        if is_held_back or manifests.labels(applied["template"]).get(names.REVISION) != active:
            return True
    old = [pod for pod in observed.with_role(Role.SERVER) if pod.revision != active]
    # Once DNS is left as it is, pods that the operator's own controllers make are not ours to mind.
    old = [pod for pod in old if record.phase is not Phase.UNMANAGED or not pod.controller]
    is_narrowed = any(map(selectors.is_narrowed_by_us, observed.all("Service")))
    old += observed.with_role(Role.DRAINING)
    return is_narrowed or any(map(observed.is_alive, old))


def must_keep_serving(record: Record, context: Context) -> bool:
    """Say whether our pods are still needed under `none`."""
    settings, observed = context.settings, context.observed
    if settings.none_policy is NonePolicy.REMOVE or not _has_dns(record, observed):
        return False
    is_awaited = _why_not_ready(_replacements(observed), observed).reason or record.node_cache
    return settings.none_policy is NonePolicy.KEEP or bool(is_awaited)


def wanted_phase(record: Record, context: Context) -> Phase:
    """Return the phase that `none` and its policy call for now."""
    settings, observed = context.settings, context.observed
    if record.options is None:
        return Phase.UNMANAGED
    if settings.none_policy is NonePolicy.KEEP and _has_dns(record, observed):
        is_unfinished = record.active and _has_temporary_edits(record, observed)
        return Phase.HANDING_OVER if is_unfinished else Phase.UNMANAGED
    # `active` outlives its workload by a pass, so a replacement that fails just then gets it back.
    if must_keep_serving(record, context) or observed.workloads(Role.SERVER):
        return Phase.HANDING_OVER
    return Phase.OFF


def keep_serving(plan: Plan, context: Context) -> Plan:
    """Keep the active revision until the operator's DNS answers, or nothing is left to undo."""
    observed = context.observed
    plan = pruning.prune(components.ensure(drain.advance(plan, context), context), context)
    plan = health.wait_for_recovery(plan, observed)
    if context.settings.none_policy is NonePolicy.KEEP:
        return plan.with_findings(Message.UNDOING_ROLLOUT()).requeue_after(wait=Wait.EFFECT)
    foreign = [pod for pod in observed.with_role(Role.FOREIGN) if not pod.is_being_deleted]
    free_nodes = {pod.node for pod in observed.serving(Role.SERVER)} - {pod.node for pod in foreign}
    blocked = [pod for pod in foreign if pod.blocked_by_anti_affinity and pod.would_be_replaced]
    plan = progress.bind_blocked_pods(plan, blocked, sorted(free_nodes))

    replacements = _replacements(observed)
    why_not, will_pass = _why_not_ready(replacements, observed)
    if will_pass:
        steady_at = max((pod.ready_since or 0) + STABLE_SECONDS for pod in replacements)
        plan = plan.requeue_after(steady_at - observed.now)
    predecessor, back = (
        plan.record.predecessor,
        (PredecessorStage.RETURNING, PredecessorStage.RETURNED),
    )
    if predecessor and predecessor.stage in back and not foreign:
        is_due = observed.now - predecessor.since < health.STARTUP_TIMEOUT  # to make its pods
        plan = plan.requeue_after(wait=Wait.EFFECT if is_due else Wait.RECHECK)
    return plan.with_findings(
        _why_still_serving(plan.record, context, why_not if foreign else None)
    )


def _why_still_serving(record: Record, context: Context, why_not: str | None) -> Finding:
    settings, observed = context.settings, context.observed
    if record.node_cache:
        return Message.CACHE_LEAVING()
    if answers_elsewhere(record, observed):
        return Message.HANDED_ELSEWHERE(service=record.handed_to, address=record.address)
    if settings.handover_service:
        why_not = f"handover-service: {_why_service_not_ready(observed)}"
    service = record.service.name if record.service else names.SERVICE
    return Message.HANDING_OVER(detail=f" ({why_not})" if why_not else "", service=service)


def withdraw(plan: Plan, context: Context) -> Plan:
    """Drain and delete our pods."""
    observed, active = context.observed, plan.record.active
    plan = drain.advance(components.teardown(plan, context), context, withdrawing=True)
    plan = pruning.prune(plan, context, withdrawing=True)
    if observed.workloads(Role.SERVER):
        why = "our pods are withdrawn"
        plan = plan.with_history(
            HistoryEntry.of_replacing(why, active) if active else HistoryEntry(why)
        )
    answering = (Role.SERVER, Role.DRAINING, Role.CACHE)
    ours = [pod for pod in observed.pods if pod.role in answering]
    if any(map(observed.is_leaving, ours)):
        plan = plan.requeue_after(LONGEST_POLL)
    if observed.workloads(Role.SERVER) or any(pod.ready or observed.is_alive(pod) for pod in ours):
        plan = plan.requeue_after(wait=Wait.EFFECT).with_findings(Message.WITHDRAWING())

    if observed.serving(Role.FOREIGN) or answers_elsewhere(plan.record, observed):
        address = plan.published.address if plan.published else plan.record.address
        return plan.with_findings(Message.HANDED_OVER(address=address))
    if not plan.record.handed_to:
        plan = plan.replace(published=Published())
    is_as_asked = context.settings.none_policy is NonePolicy.REMOVE  # otherwise it is an outage
    return plan.with_findings(Message.REMOVED()) if is_as_asked else plan
