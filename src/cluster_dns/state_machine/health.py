"""How a revision is doing, judged by its pods and their answers, never by a controller's count."""

from collections.abc import Iterable
from typing import NamedTuple

from cluster_dns.model.findings.messages import Message, short_reason, shorten
from cluster_dns.model.findings.status import Finding
from cluster_dns.model.objects import manifests, names
from cluster_dns.model.objects.names import Json, Role, Topology
from cluster_dns.model.state.observed import Observed, Pod, is_running
from cluster_dns.model.state.record import Record
from cluster_dns.model.state.revision import Revision
from cluster_dns.state_machine.plan import Plan, Wait

SCHEDULING_TIMEOUT = 5
STARTUP_TIMEOUT = 60  # a pod that is older than this and not ready is no longer waited for
_ROOM_COMES_WITHIN = 20  # in which a canary goes, and a ReplicaSet tries again
ROUTING_TIMEOUT = 10  # how long kube-proxy may take to hear of a ready pod


class PodCount(NamedTuple):
    serving: int = 0
    wanted: int = 0
    complete: bool = False  # every pod that can run is of this revision, and serves
    failure_reason: str | None = None


def failure_reason(pods: Iterable[Pod], observed: Observed) -> str | None:
    """Return the reason, once it is clear, why one of these pods will not serve."""
    room_is_coming = any(map(observed.is_leaving, observed.with_role(Role.SERVER)))
    for pod in filter(observed.is_alive, pods):
        is_stuck = observed.now - pod.created > SCHEDULING_TIMEOUT and not room_is_coming
        if reason := pod.failure_reason or observed.answer_error(pod):
            return shorten(reason)
        if is_stuck and pod.unschedulable:
            return shorten(pod.unschedulable)
    return None


def _lasting_refusal(
    workload: Json, revision: Revision, has_pods: bool, record: Record, observed: Observed
) -> str:
    """Return why the workload's pods are refused, unless the canary or old pods will make room."""
    failure = manifests.condition(workload, "ReplicaFailure")
    has_old_pods = any(pod.revision != revision.id for pod in observed.with_role(Role.SERVER))
    began = record.incoming.since if record.incoming else 0
    since = max(manifests.seconds(failure.get("lastTransitionTime")), began)
    if has_old_pods and (has_pods or observed.now < since + _ROOM_COMES_WITHIN):
        return ""
    return str(failure.get("message", ""))


def count_pods(revision: Revision, record: Record, observed: Observed) -> PodCount:
    """Count the revision's pods that serve, and those that should."""
    if not (workload := observed.workload_of(revision)):
        return PodCount()
    pods = [
        pod
        for pod in observed.pods
        if manifests.matches(revision.selector, pod.labels)
        if not (pod.is_being_deleted or pod.owner_is_deleted or pod.is_detached)
    ]
    ours = [pod for pod in pods if pod.revision == revision.id]
    serving = {pod.name for pod in observed.serving(Role.SERVER)}
    good = [pod for pod in ours if pod.name in serving]
    avoids = ",".join(record.avoided_nodes)
    current = [pod for pod in good if pod.annotations.get(names.AVOIDS, "") == avoids]
    if revision.topology is Topology.DEPLOYMENT:
        wanted = workload["spec"]["replicas"]
        count, complete = min(len(good), wanted), len(current) >= wanted > 0
    else:
        nodes = {pod.node or pod.pinned_to for pod in pods}
        live_nodes = {pod.node or pod.pinned_to for pod in filter(observed.is_alive, pods)}
        # The controller's count can only raise ours: it may know of a node with no pod yet.
        wanted = max(len(nodes), workload.get("status", {}).get("desiredNumberScheduled", 0))
        has_every_pod = manifests.is_seen_by_controller(workload) and len(nodes) == wanted
        count = len({pod.node for pod in good})
        complete = has_every_pod and bool(live_nodes) and {p.node for p in current} >= live_nodes
    refusal = _lasting_refusal(workload, revision, bool(good), record, observed)
    reason = (
        None
        if complete
        else failure_reason(ours, observed) or shorten(short_reason(refusal)) or None
    )
    return PodCount(count, wanted, complete, reason)


def is_starting(pod: Pod, observed: Observed) -> bool:
    """Say whether the pod is young and healthy enough to be expected to serve soon."""
    is_young = observed.now - pod.created < STARTUP_TIMEOUT
    return is_young and observed.is_alive(pod) and not failure_reason([pod], observed)


def may_not_be_routed_yet(observed: Observed) -> bool:
    """Say whether a pod became ready so lately that kube-proxy may not know it."""
    ready_times = (pod.ready_since or 0 for pod in observed.serving())
    return observed.now - max(ready_times, default=0) < ROUTING_TIMEOUT


def wait_for_recovery(plan: Plan, observed: Observed) -> Plan:
    """Ask for another pass while pods that may end an outage, or a shortage, are starting."""
    is_down, active = not observed.serving(), plan.record.active
    if dying_pods(plan.record, observed) and not plan.record.incoming:
        return plan.requeue_after(wait=Wait.RECHECK)  # so a pod that is starting promises nothing
    if is_down and any(is_starting(pod, observed) for pod in observed.with_role(Role.SERVER)):
        return plan.requeue_after()
    if not active or (plan.record.incoming and not is_down):
        return plan
    count = count_pods(active, plan.record, observed)
    if count.complete or count.failure_reason:
        return plan
    unready = [
        pod for pod in observed.with_role(Role.SERVER) if observed.is_alive(pod) and not pod.ready
    ]
    is_stuck = unready and not any(is_starting(pod, observed) for pod in unready)
    is_parked = (workload := observed.workload_of(active)) and not is_running(workload)
    return plan.requeue_after(wait=Wait.RECHECK if is_stuck or is_parked else Wait.EFFECT)


def dying_pods(record: Record, observed: Observed) -> Finding | None:
    """Name the worst of the nodes where pods have died, and are still sent."""
    nodes = sorted(observed.dead.keys() - set(record.avoided_nodes))
    worst = max(nodes, key=lambda node: observed.dead[node].count, default="")
    return Message.PODS_DYING(node=worst, reason=observed.dead[worst].reason) if worst else None
