"""`dns-provider=none`: give DNS away, without an outage unless one is asked for."""

from collections.abc import Iterable

from cluster_dns.machine import converge, frontend, guard, health, predecessor, rollout
from cluster_dns.machine.step import LONGEST_RECHECK, Context, Published, Step, Wait
from cluster_dns.model import names
from cluster_dns.model.history import Entry
from cluster_dns.model.messages import Message
from cluster_dns.model.names import DEFAULT_DOMAIN
from cluster_dns.model.observed import GUARD_KINDS, Observed, Pod
from cluster_dns.model.record import MANAGED, Phase

STEADY = 10  # seconds for which a replacement's pods must have been ready


def _is_steady(pod: Pod, observed: Observed) -> bool:
    return pod.ready and observed.now - (pod.ready_since or 0) >= STEADY


def _why_not_ready(pods: Iterable[Pod], observed: Observed) -> tuple[str, Wait]:
    """Say why these pods are no replacement yet, and whether waiting could help."""
    live = [
        pod
        for pod in pods
        if pod.deletion_deadline is None and not health.is_on_dead_node(pod, observed)
    ]
    ready = [pod for pod in live if pod.ready]
    for pod in ready:
        if observed.fault(pod):
            return f"Pod {pod.name}: {observed.fault(pod)}", Wait.NO
    if not any(pod.has_controller for pod in live):
        return (f"no controller runs Pod {live[0].name}" if live else "no pod runs"), Wait.NO
    if reason := health.trouble(
        (pod for pod in live if not pod.blocked_by_anti_affinity), observed
    ):
        return reason, Wait.NO
    if not observed.probes.reaches_pods and not all(pod.probe_port for pod in ready):
        return "its pods have no readiness probe, and this unit cannot reach them", Wait.NO
    starting = [pod for pod in live if not pod.ready and not pod.blocked_by_anti_affinity]
    if starting or not any(pod.has_controller for pod in ready):
        young = any(observed.now - pod.created < 60 for pod in live)
        return "its pods are not ready", Wait.YES if young else Wait.NO
    if not all(_is_steady(pod, observed) for pod in ready):
        return "its pods have only just become ready", Wait.YES
    return "", Wait.NO


def _why_service_not_ready(observed: Observed) -> str:
    """Say why the handover-service is not fit to publish."""
    if not (theirs := observed.handover):
        return ""
    if not theirs.in_reach:
        return _why_not_ready(theirs.pods or (), observed)[0]  # readiness decides
    if (
        not theirs.fault
        and theirs.pods is not None
        and not any(p.has_controller for p in theirs.pods)
    ):
        return "no controller runs its pods"
    return theirs.fault


def _publish_elsewhere(step: Step, context: Context) -> tuple[Step, bool]:
    _, settings, observed = context
    key, fault = settings.handover_service, _why_service_not_ready(observed)
    name = f"{key.namespace}/{key.name}" if key else ""
    # Once published it stays so: a passing fault must not reconfigure every kubelet.
    if (
        not observed.handover
        or not observed.handover.address
        or (fault and step.record.handed_to != name)
    ):
        return step.with_record(handed_to=""), False
    domain = step.record.domain or settings.domain or DEFAULT_DOMAIN
    published = Published(observed.handover.address, domain)
    return step.with_record(handed_to=name).with_published(published), not fault


def _keep_serving(step: Step, context: Context, why_not: str, elsewhere: bool) -> Step:
    _, settings, observed = context
    step = frontend.ensure(step.transition_to(Phase.HANDING_OVER), context)
    step, policy = guard.keep_service(step, context) if observed.service else (step, [])
    step = converge.to_record(step, context, policy)
    record, theirs = step.record, observed.with_role("foreign")
    free = sorted(
        {p.node for p in observed.serving("server")}
        - {p.node for p in theirs if p.deletion_deadline is None}
    )
    step = rollout.bind_blocked_pods(
        step, [p for p in theirs if p.blocked_by_anti_affinity and p.has_controller], free
    )
    address = record.address
    if elsewhere:
        return step.with_status(Message.HANDED_ELSEWHERE(service=record.handed_to, address=address))
    if settings.handover_service:
        why_not = f"handover-service: {_why_service_not_ready(observed)}"
    detail = f" ({why_not})" if theirs or settings.handover_service else ""
    name = record.frontend.name if record.frontend else names.SERVICE
    return step.with_status(Message.HANDING_OVER(detail=detail, service=name))


def _withdraw(step: Step, context: Context) -> Step:
    observed, active = context.observed, step.record.active
    step = frontend.prefer_own_node(step, observed, False)
    step = converge.ensure_canaries(
        converge.prune(step, observed, set(), withdrawing=True), observed, []
    )
    if any(
        health.is_leaving(pod, observed) or pod.deletion_deadline is None
        for pod in observed.with_role("server")
    ):
        step = step.with_wait(recheck_after=LONGEST_RECHECK)
    if observed.our_workloads():
        if step.record.phase in MANAGED:  # or `auto`, after a crash, would not look at others' DNS
            step = step.transition_to(Phase.HANDING_OVER)
        # `active` outlives its workload, so a replacement that fails right now gets it back.
        files = active.config["data"] if active else {}
        return step.with_history(Entry("our pods are withdrawn", str(active or ""), files=files))
    guarded = False if observed.all(*GUARD_KINDS) else None
    return step.with_record(active=None, avoided={}, guarded=guarded).transition_to(Phase.OFF)


def stand_down(step: Step, context: Context) -> Step:
    _, settings, observed = context
    step, elsewhere = _publish_elsewhere(step, context)
    if step.record.options is None:
        return step.with_status(Message.UNMANAGED())
    step = predecessor.give_back(step, observed)
    incoming = step.record.incoming
    if incoming and incoming.proven and not step.record.active and observed.serving("server"):
        step = rollout.promote(step, incoming.revision)
    step = step.with_record(incoming=None)
    record, address = step.record, step.record.address
    if not step.published and record.domain and observed.serving("server", "foreign"):
        step = step.with_published(Published(address, record.domain))

    # The Service hears of a pod a moment after it is ready, so only a steady one can be left out.
    foreign = observed.with_role("foreign")
    theirs = [
        pod for pod in foreign if pod.name in observed.endpoints or not _is_steady(pod, observed)
    ]
    why_not, wait = _why_not_ready(theirs, observed)
    ours = record.active or observed.serving("server")
    if ours and settings.none_policy == "keep":
        step = converge.ensure_canaries(step, observed, [])
        return step.transition_to(Phase.UNMANAGED).with_status(Message.UNMANAGED())
    if ours and settings.none_policy == "handover" and why_not:
        returned = record.predecessor and record.predecessor.stage.startswith("return")
        steady_at = max([(pod.ready_since or 0) + STEADY for pod in theirs], default=0)
        step = _keep_serving(step, context, why_not, elsewhere).with_wait(
            wait, steady_at - observed.now
        )
        short = not observed.serving("server") or (returned and not theirs)
        return step.with_wait(Wait.IF_CHANGED if short else Wait.NO)

    step = _withdraw(step, context)
    if observed.serving("foreign") or elsewhere:
        return step.with_status(
            Message.HANDED_OVER(address=step.published.address if step.published else address)
        )
    if not step.record.handed_to:
        step = step.with_published(Published())
    removed = settings.none_policy == "remove"
    return step.with_status(Message.REMOVED() if removed else Message.ABANDONED(address=address))
