"""How a revision is doing, judged by its pods and their answers, never by a controller's count."""

from collections.abc import Iterable
from typing import NamedTuple

from cluster_dns import manifests, names
from cluster_dns.machine.step import Facts, Step, Wait
from cluster_dns.messages import Say, Status, first_few, shorten
from cluster_dns.observed import WORKLOADS, Observed, Pod
from cluster_dns.record import Phase, Record, Revision
from cluster_dns.render.objects import avoided_nodes

SCHEDULING_PATIENCE = 5
UNDONE_SHOWN_FOR = 3600


class Tally(NamedTuple):
    serving: int
    wanted: int
    complete: bool  # every pod that can run is of this revision, and serves
    trouble: str


def is_lost(pod: Pod, seen: Observed) -> bool:
    node = seen.nodes.get(pod.node or pod.pinned_to)
    return node is not None and not node.ready


def is_leaving(pod: Pod, seen: Observed) -> bool:
    """A pod on a dead node is never reported gone, so it is waited for no longer than it had."""
    return pod.ends is not None and seen.now < pod.ends + 5


def is_orphan(pod: Pod, seen: Observed) -> bool:
    """Its workload has been deleted, and the garbage collector has yet to delete the pod."""
    selectors = (workload["spec"]["selector"] for workload in seen.all(*WORKLOADS))
    return pod.ends is None and not any(manifests.matches(s, pod.labels) for s in selectors)


def trouble(pods: Iterable[Pod], seen: Observed) -> str:
    """Return the reason, once it is clear, why one of these pods will not serve."""
    room_coming = any(is_leaving(pod, seen) for pod in seen.with_role("server"))
    for pod in (pod for pod in pods if pod.ends is None and not is_lost(pod, seen)):
        stuck = seen.now - pod.created > SCHEDULING_PATIENCE and not room_coming
        if reason := pod.trouble or seen.fault(pod) or (pod.unschedulable if stuck else ""):
            return shorten(reason)
    return ""


def tally(revision: Revision, record: Record, seen: Observed) -> Tally:
    workload = seen.objects.get(revision.workload)
    if not workload:
        return Tally(0, 0, False, "")
    selector = workload["spec"]["selector"]
    pods = [p for p in seen.pods if p.ends is None and manifests.matches(selector, p.labels)]
    ours = [pod for pod in pods if pod.labels.get(names.REVISION) == revision.id]
    serving = {pod.name for pod in seen.serving("server")}
    avoids = ",".join(avoided_nodes(record))
    good = [pod for pod in ours if pod.name in serving]
    current = [pod for pod in good if pod.annotations.get(names.AVOIDS, "") == avoids]
    status = workload.get("status", {})
    if revision.topology == "deployment":
        wanted = workload["spec"]["replicas"]
        count, complete = min(len(good), wanted), len(current) >= wanted > 0
    else:
        nodes = {pod.node or pod.pinned_to for pod in pods}
        live = {pod.node or pod.pinned_to for pod in pods if not is_lost(pod, seen)}
        # The controller's count can only raise ours: it may know of a node with no pod yet.
        wanted = max(len(nodes), status.get("desiredNumberScheduled", 0))
        noticed = manifests.is_noticed(workload)
        count = len({pod.node for pod in good})
        complete = noticed and len(nodes) == wanted and {p.node for p in current} >= live != set()
    refusal = manifests.condition(workload, "ReplicaFailure").get("message", "")
    reason = "" if complete else trouble(ours, seen) or shorten(refusal)
    return Tally(count, wanted, complete, reason)


def _deaths(record: Record, seen: Observed) -> Status | None:
    """Name the worst of the nodes where pods have died, and are still sent."""
    nodes = sorted(seen.dead.keys() - set(avoided_nodes(record)))
    worst = max(nodes, key=lambda node: seen.dead[node].count, default="")
    return Say.DYING(node=worst, reason=seen.dead[worst].reason) if worst else None


def report(step: Step, facts: Facts) -> Step:
    _, settings, seen = facts
    record, active = step.record, step.record.active
    if not active or record.incoming:
        return step
    count, address = tally(active, record, seen), record.address
    values = {"provider": active.provider, "version": active.version, "address": address}
    values |= {"serving": str(count.serving), "wanted": str(count.wanted)}
    deaths = None if count.complete else _deaths(record, seen)
    if not count.complete and not count.trouble:
        step = step.waiting(Wait.IF_CHANGED)
    if count.trouble and count.serving < max(count.wanted, 1):
        step = step.saying(Say.DEGRADED(**values, reason=count.trouble))
    elif not count.serving and deaths:
        step = step.saying(Say.DEGRADED(**values, reason=deaths.message))
    elif not count.serving:
        step = step.saying(Say.DOWN(address=address))
    elif seen.probes.service_silent:
        step = step.waiting(Wait.IF_CHANGED).saying(Say.SERVICE_SILENT(address=address))
    elif record.phase is Phase.DRAINING:
        step = step.saying(Say.DRAINING(**values))
    step = step.saying(Say.SERVING(**values))

    if deaths:
        step = step.saying(deaths)
    if not seen.probes.reaches_pods:
        step = step.saying(Say.UNPROBED())
    if lost := sorted({pod.node for pod in seen.with_role("server") if is_lost(pod, seen)} - {""}):
        step = step.saying(Say.NODES_LOST(nodes=first_few(lost)))
    if record.undone and seen.now < record.undone[1] + UNDONE_SHOWN_FOR:
        step = step.saying(Say.UNDID(what=record.undone[0]))
    if reason := trouble((p for p in seen.with_role("autoscaler") if not is_orphan(p, seen)), seen):
        step = step.saying(Say.AUTOSCALER_DOWN(reason=shorten(reason, 80)))
    if active.topology == "daemonset" and settings.replicas != "auto":
        step = step.saying(Say.REPLICAS_IDLE())
    return step
