"""How a revision is doing, judged by its pods and their answers, never by a controller's count."""

from collections.abc import Iterable
from typing import NamedTuple

from cluster_dns.machine.step import Context, Step, Wait
from cluster_dns.model import manifests, names
from cluster_dns.model.messages import Message, Status, first_few, shorten
from cluster_dns.model.observed import WORKLOADS, Observed, Pod
from cluster_dns.model.record import Phase, Record, Revision
from cluster_dns.render.objects import avoided_nodes

SCHEDULING_PATIENCE = 5
UNDONE_SHOWN_FOR = 3600


class PodCount(NamedTuple):
    serving: int
    wanted: int
    complete: bool  # every pod that can run is of this revision, and serves
    trouble: str


def is_on_dead_node(pod: Pod, observed: Observed) -> bool:
    node = observed.nodes.get(pod.node or pod.pinned_to)
    return node is not None and not node.ready


def is_leaving(pod: Pod, observed: Observed) -> bool:
    """A pod on a dead node is never reported gone, so it is waited for no longer than it had."""
    return pod.deletion_deadline is not None and observed.now < pod.deletion_deadline + 5


def is_orphan(pod: Pod, observed: Observed) -> bool:
    """Its workload has been deleted, and the garbage collector has yet to delete the pod."""
    selectors = (workload["spec"]["selector"] for workload in observed.all(*WORKLOADS))
    return pod.deletion_deadline is None and not any(
        manifests.matches(s, pod.labels) for s in selectors
    )


def trouble(pods: Iterable[Pod], observed: Observed) -> str:
    """Return the reason, once it is clear, why one of these pods will not serve."""
    room_coming = any(is_leaving(pod, observed) for pod in observed.with_role("server"))
    for pod in (
        pod for pod in pods if pod.deletion_deadline is None and not is_on_dead_node(pod, observed)
    ):
        stuck = observed.now - pod.created > SCHEDULING_PATIENCE and not room_coming
        if reason := pod.trouble or observed.fault(pod) or (pod.unschedulable if stuck else ""):
            return shorten(reason)
    return ""


def count_pods(revision: Revision, record: Record, observed: Observed) -> PodCount:
    workload = observed.objects.get(revision.workload)
    if not workload:
        return PodCount(0, 0, False, "")
    selector = workload["spec"]["selector"]
    pods = [
        p
        for p in observed.pods
        if p.deletion_deadline is None and manifests.matches(selector, p.labels)
    ]
    ours = [pod for pod in pods if pod.labels.get(names.REVISION) == revision.id]
    serving = {pod.name for pod in observed.serving("server")}
    avoids = ",".join(avoided_nodes(record))
    good = [pod for pod in ours if pod.name in serving]
    current = [pod for pod in good if pod.annotations.get(names.AVOIDS, "") == avoids]
    status = workload.get("status", {})
    if revision.topology == "deployment":
        wanted = workload["spec"]["replicas"]
        count, complete = min(len(good), wanted), len(current) >= wanted > 0
    else:
        nodes = {pod.node or pod.pinned_to for pod in pods}
        live = {pod.node or pod.pinned_to for pod in pods if not is_on_dead_node(pod, observed)}
        # The controller's count can only raise ours: it may know of a node with no pod yet.
        wanted = max(len(nodes), status.get("desiredNumberScheduled", 0))
        noticed = manifests.is_seen_by_controller(workload)
        count = len({pod.node for pod in good})
        complete = noticed and len(nodes) == wanted and {p.node for p in current} >= live != set()
    refusal = manifests.condition(workload, "ReplicaFailure").get("message", "")
    reason = "" if complete else trouble(ours, observed) or shorten(refusal)
    return PodCount(count, wanted, complete, reason)


def _deaths(record: Record, observed: Observed) -> Status | None:
    """Name the worst of the nodes where pods have died, and are still sent."""
    nodes = sorted(observed.dead.keys() - set(avoided_nodes(record)))
    worst = max(nodes, key=lambda node: observed.dead[node].count, default="")
    return Message.DYING(node=worst, reason=observed.dead[worst].reason) if worst else None


def report(step: Step, context: Context) -> Step:
    _, settings, observed = context
    record, active = step.record, step.record.active
    if not active or record.incoming:
        return step
    count, address = count_pods(active, record, observed), record.address
    values = {"provider": active.provider, "version": active.version, "address": address}
    values |= {"serving": str(count.serving), "wanted": str(count.wanted)}
    deaths = None if count.complete else _deaths(record, observed)
    if not count.complete and not count.trouble:
        step = step.with_wait(Wait.IF_CHANGED)
    if count.trouble and count.serving < max(count.wanted, 1):
        step = step.with_status(Message.DEGRADED(**values, reason=count.trouble))
    elif not count.serving and deaths:
        step = step.with_status(Message.DEGRADED(**values, reason=deaths.message))
    elif not count.serving:
        step = step.with_status(Message.DOWN(address=address))
    elif observed.probes.service_silent:
        step = step.with_wait(Wait.IF_CHANGED).with_status(Message.SERVICE_SILENT(address=address))
    elif record.phase is Phase.DRAINING:
        step = step.with_status(Message.DRAINING(**values))
    step = step.with_status(Message.SERVING(**values))

    if deaths:
        step = step.with_status(deaths)
    if not observed.probes.reaches_pods:
        step = step.with_status(Message.UNPROBED())
    if lost := sorted(
        {pod.node for pod in observed.with_role("server") if is_on_dead_node(pod, observed)} - {""}
    ):
        step = step.with_status(Message.NODES_LOST(nodes=first_few(lost)))
    if record.undone and observed.now < record.undone[1] + UNDONE_SHOWN_FOR:
        step = step.with_status(Message.UNDID(what=record.undone[0]))
    if reason := trouble(
        (p for p in observed.with_role("autoscaler") if not is_orphan(p, observed)), observed
    ):
        step = step.with_status(Message.AUTOSCALER_DOWN(reason=shorten(reason, 80)))
    if active.topology == "daemonset" and settings.replicas != "auto":
        step = step.with_status(Message.REPLICAS_IDLE())
    return step
