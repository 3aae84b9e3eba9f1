"""`dns-provider=none`: give DNS away, without an outage unless one is asked for."""

from collections.abc import Iterable

from cluster_dns import names
from cluster_dns.history import Entry
from cluster_dns.machine import converge, frontend, guard, health, rollout, takeover
from cluster_dns.machine.step import LONGEST_QUIET, Facts, Published, Step, Wait
from cluster_dns.messages import Say
from cluster_dns.names import DEFAULT_DOMAIN
from cluster_dns.observed import GUARD_KINDS, Observed, Pod
from cluster_dns.record import MANAGED, Phase

STEADY = 10  # seconds for which a replacement's pods must have been ready


def _is_steady(pod: Pod, seen: Observed) -> bool:
    return pod.ready and seen.now - (pod.ready_since or 0) >= STEADY


def _doubt(pods: Iterable[Pod], seen: Observed) -> tuple[str, Wait]:
    """Say why these pods are no replacement yet, and whether waiting could help."""
    live = [pod for pod in pods if pod.ends is None and not health.is_lost(pod, seen)]
    ready = [pod for pod in live if pod.ready]
    for pod in ready:
        if seen.fault(pod):
            return f"Pod {pod.name}: {seen.fault(pod)}", Wait.NO
    if not any(pod.managed for pod in live):
        return (f"no controller runs Pod {live[0].name}" if live else "no pod runs"), Wait.NO
    if reason := health.trouble((pod for pod in live if not pod.repelled), seen):
        return reason, Wait.NO
    if not seen.probes.reaches_pods and not all(pod.probe_port for pod in ready):
        return "its pods have no readiness probe, and this unit cannot reach them", Wait.NO
    starting = [pod for pod in live if not pod.ready and not pod.repelled]
    if starting or not any(pod.managed for pod in ready):
        young = any(seen.now - pod.created < 60 for pod in live)
        return "its pods are not ready", Wait.YES if young else Wait.NO
    if not all(_is_steady(pod, seen) for pod in ready):
        return "its pods have only just become ready", Wait.YES
    return "", Wait.NO


def _doubt_service(seen: Observed) -> str:
    """Say why the handover-service is not fit to publish."""
    if not (theirs := seen.handover):
        return ""
    if not theirs.in_reach:
        return _doubt(theirs.pods or (), seen)[0]  # readiness decides
    if not theirs.fault and theirs.pods is not None and not any(p.managed for p in theirs.pods):
        return "no controller runs its pods"
    return theirs.fault


def _publish_elsewhere(step: Step, facts: Facts) -> tuple[Step, bool]:
    _, settings, seen = facts
    key, fault = settings.handover_service, _doubt_service(seen)
    name = f"{key.namespace}/{key.name}" if key else ""
    # Once published it stays so: a passing fault must not reconfigure every kubelet.
    if not seen.handover or not seen.handover.address or (fault and step.record.handed_to != name):
        return step.saving(handed_to=""), False
    domain = step.record.domain or settings.domain or DEFAULT_DOMAIN
    published = Published(seen.handover.address, domain)
    return step.saving(handed_to=name).publishing(published), not fault


def _keep_serving(step: Step, facts: Facts, why_not: str, elsewhere: bool) -> Step:
    _, settings, seen = facts
    step = frontend.ensure(step.moving(Phase.HANDING_OVER), facts)
    step, policy = guard.keep_service(step, facts) if seen.service else (step, [])
    step = converge.to_record(step, facts, policy)
    record, theirs = step.record, seen.with_role("foreign")
    free = sorted(
        {p.node for p in seen.serving("server")} - {p.node for p in theirs if p.ends is None}
    )
    step = rollout.bind_repelled(step, [p for p in theirs if p.repelled and p.managed], free)
    address = record.address
    if elsewhere:
        return step.saying(Say.HANDED_ELSEWHERE(service=record.handed_to, address=address))
    if settings.handover_service:
        why_not = f"handover-service: {_doubt_service(seen)}"
    detail = f" ({why_not})" if theirs or settings.handover_service else ""
    name = record.frontend.name if record.frontend else names.SERVICE
    return step.saying(Say.HANDING_OVER(detail=detail, service=name))


def _withdraw(step: Step, facts: Facts) -> Step:
    seen, active = facts.seen, step.record.active
    step = frontend.prefer_own_node(step, seen, False)
    step = converge.ensure_canaries(converge.prune(step, seen, set(), withdrawing=True), seen, [])
    if any(health.is_leaving(pod, seen) or pod.ends is None for pod in seen.with_role("server")):
        step = step.waiting(quiet=LONGEST_QUIET)
    if seen.our_workloads():
        if step.record.phase in MANAGED:  # or `auto`, after a crash, would not look at others' DNS
            step = step.moving(Phase.HANDING_OVER)
        # `active` outlives its workload, so a replacement that fails right now gets it back.
        files = active.config["data"] if active else {}
        return step.logging(Entry("our pods are withdrawn", str(active or ""), files=files))
    guarded = False if seen.all(*GUARD_KINDS) else None
    return step.saving(active=None, avoided={}, guarded=guarded).moving(Phase.OFF)


def stand_down(step: Step, facts: Facts) -> Step:
    _, settings, seen = facts
    step, elsewhere = _publish_elsewhere(step, facts)
    if step.record.options is None:
        return step.saying(Say.UNMANAGED())
    step = takeover.give_back(step, seen)
    incoming = step.record.incoming
    if incoming and incoming.proven and not step.record.active and seen.serving("server"):
        step = rollout.promote(step, incoming.revision)
    step = step.saving(incoming=None)
    record, address = step.record, step.record.address
    if not step.published and record.domain and seen.serving("server", "foreign"):
        step = step.publishing(Published(address, record.domain))

    # The Service hears of a pod a moment after it is ready, so only a steady one can be left out.
    foreign = seen.with_role("foreign")
    theirs = [pod for pod in foreign if pod.name in seen.endpoints or not _is_steady(pod, seen)]
    why_not, wait = _doubt(theirs, seen)
    ours = record.active or seen.serving("server")
    if ours and settings.none_policy == "keep":
        step = converge.ensure_canaries(step, seen, [])
        return step.moving(Phase.UNMANAGED).saying(Say.UNMANAGED())
    if ours and settings.none_policy == "handover" and why_not:
        returned = record.predecessor and record.predecessor.stage.startswith("return")
        steady_at = max([(pod.ready_since or 0) + STEADY for pod in theirs], default=0)
        step = _keep_serving(step, facts, why_not, elsewhere).waiting(wait, steady_at - seen.now)
        short = not seen.serving("server") or (returned and not theirs)
        return step.waiting(Wait.IF_CHANGED if short else Wait.NO)

    step = _withdraw(step, facts)
    if seen.serving("foreign") or elsewhere:
        return step.saying(
            Say.HANDED_OVER(address=step.published.address if step.published else address)
        )
    if not step.record.handed_to:
        step = step.publishing(Published())
    removed = settings.none_policy == "remove"
    return step.saying(Say.REMOVED() if removed else Say.ABANDONED(address=address))
