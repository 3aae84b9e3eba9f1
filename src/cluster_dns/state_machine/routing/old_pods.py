"""Find our servers that have been replaced, and take them from their controller.

A pod that is simply deleted drains for a minute by itself. A kubelet keeps to the grace period of
the first deletion, so that cannot be cut short afterwards. Old pods are therefore drained from
outside where that is possible, and given a short grace period once they are quiet.
"""

from cluster_dns.model.inputs.request import Request
from cluster_dns.model.objects import manifests, names
from cluster_dns.model.objects.names import Json, Key, Role
from cluster_dns.model.objects.writes import Delete, Patch
from cluster_dns.model.state.observed import Observed, Pod
from cluster_dns.model.state.record import Record
from cluster_dns.model.state.revision import Revision
from cluster_dns.state_machine import health
from cluster_dns.state_machine.applying import drift
from cluster_dns.state_machine.plan import Context, Plan
from cluster_dns.state_machine.routing import selectors

MAX_PODS = 100  # beyond which pods drain by themselves, as each would cost two writes
_NEEDED_KINDS = ("EndpointSlice", "Pod", "ReplicaSet")


def drain_from_outside(record: Record, context: Context) -> bool:
    """Say whether our servers are taken out of the Service, or left to drain by themselves.

    Cilium cuts off a backend that one EndpointSlice drops, though another still has it. So with
    Cilium only pods that cannot drain by themselves are taken out.
    """
    intent, settings, observed = context.intent, context.settings, context.observed
    is_retiring = record.predecessor and record.predecessor.is_being_retired
    is_shared = is_retiring or any(pod.ready for pod in observed.with_role(Role.FOREIGN))
    is_staying = settings.wants_dns and intent.request is not Request.RELEASE
    is_refused = any(key.kind in _NEEDED_KINDS for key in observed.refused)
    is_refused = is_refused or selectors.cannot_be_narrowed(record, observed)
    active = record.active.id if record.active else ""
    is_too_many = sum(pod.revision != active for pod in observed.with_role(Role.SERVER)) > MAX_PODS
    return is_staying and not (is_shared or is_refused or is_too_many or observed.cilium)


def are_replaced(pods: list[Pod], record: Record, observed: Observed) -> bool:
    """Say whether the active revision does as much as these pods, or all that is wanted."""
    if not record.active:
        return not any(pod.ready for pod in pods)
    count = health.count_pods(record.active, record, observed)
    serving = sum(pod in pods for pod in observed.serving(Role.SERVER))
    return count.complete or count.serving >= max(serving, 1)


def _superseded(record: Record, observed: Observed) -> list[Pod]:
    """Return the pods of other revisions in the active one's workload, once that has moved on."""
    active = record.active
    workload = observed.workload_of(active) if active else None
    if not active or not workload or (record.incoming and record.incoming.canary_passed):
        return []
    if manifests.labels(workload["spec"]["template"]).get(names.REVISION) != active.id:
        return []
    pods = observed.pods_of(workload)
    return [pod for pod in pods if pod.revision != active.id and not pod.is_being_deleted]


def must_be_kept(revision: Revision, record: Record, context: Context) -> bool:
    """Say whether this revision's controller must leave the old pods to the drain."""
    observed, active = context.observed, record.active
    if (
        not active
        or active.selector != revision.selector
        or not drain_from_outside(record, context)
    ):
        return False
    if revision.id == active.id:
        # A ReplicaSet gives up its pods in one write, and a DaemonSet only as they are taken.
        return revision.kind == "DaemonSet" and bool(_superseded(record, observed))
    new = (pod for pod in observed.with_role(Role.SERVER) if pod.revision == revision.id)
    is_refused = manifests.condition(observed.workload_of(revision) or {}, "ReplicaFailure")
    return not is_refused and not any(pod.unschedulable for pod in new)  # or they must make room


def _needed_again(observed: Observed) -> list[Pod]:
    """Return the servers that have left the Service, if no other server answers."""
    servers = (pod for pod in observed.with_role(Role.SERVER) if pod.ready)
    if any(not observed.answer_error(pod) for pod in servers) or observed.serving(Role.FOREIGN):
        return []
    return [pod for pod in observed.with_role(Role.DRAINING) if pod.ready]


def put_back(plan: Plan, observed: Observed) -> Plan:
    """Return old servers to the Service if the new ones fail. They drain again once those serve."""
    patch = {"metadata": {"labels": {names.ROLE: Role.SERVER}}}
    return plan.with_writes(*(Patch(pod.key, patch) for pod in _needed_again(observed)))


def to_stop(record: Record, context: Context, withdrawing: bool) -> list[Pod]:
    """Return our servers that are to go, and that no controller is left to delete."""
    observed, from_outside = context.observed, drain_from_outside(record, context)
    superseded = {pod.name for pod in _superseded(record, observed)}
    old = [
        pod
        for pod in observed.with_role(Role.SERVER)
        if observed.is_orphan(pod)
        or (pod.name in superseded and (from_outside or not pod.controller))
    ]
    needed = [] if withdrawing else _needed_again(observed)
    draining = (pod for pod in observed.with_role(Role.DRAINING) if pod not in needed)
    detached = [pod for pod in draining if not pod.is_being_deleted]
    return detached + (old if withdrawing or are_replaced(old, record, observed) else [])


def replica_set_of(pod: Pod) -> Key | None:
    return pod.controller if pod.controller and pod.controller.kind == "ReplicaSet" else None


def leave_to_drain_by_themselves(plan: Plan, pods: list[Pod]) -> Plan:
    keys = sorted({replica_set_of(pod) or Key("Pod", pod.name) for pod in pods})
    return plan.with_writes(*map(Delete, keys[:MAX_PODS]), stops_serving=True)


def _delete_replica_sets(plan: Plan, pods: list[Pod]) -> Plan:
    keys = sorted(set(filter(None, map(replica_set_of, pods))))
    return plan.with_writes(*(Delete(key, leaves_pods=True) for key in keys), stops_serving=True)


def free_pods_of(plan: Plan, workload: Json, pods: list[Pod]) -> Plan:
    """Delete a Deployment's ReplicaSets alone, which a parked predecessor would otherwise adopt."""
    applied = drift.last_applied(workload)
    if not any(map(replica_set_of, pods)) or not applied:
        return plan
    paused = applied | {"spec": applied["spec"] | {"paused": True}}  # so it makes no other
    plan = plan.with_writes(*drift.compare(paused, workload, keep_edits=True).writes)
    return _delete_replica_sets(plan, pods)


def detach(plan: Plan, observed: Observed, pods: list[Pod], is_routed: bool) -> Plan:
    """Relabel the pods, so that their controller and the narrowed Services drop them.

    A ReplicaSet would replace each pod that is taken from it, so it goes first. The record becomes
    their owner, since a pod with none holds up a node's drain.
    """
    plan = _delete_replica_sets(plan, pods)
    owners = [manifests.as_owner(observed.record_configmap)] if observed.record_configmap else []
    patch = {"metadata": {"labels": {names.ROLE: Role.DRAINING}, "ownerReferences": owners}}
    if is_routed:
        for pod in pods:
            if pod.role is Role.SERVER and pod.ready and not replica_set_of(pod):
                plan = plan.with_writes(Patch(Key("Pod", pod.name), patch), stops_serving=True)
    return plan
