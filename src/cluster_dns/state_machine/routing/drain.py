"""Let our old pods go, each once it gets no more queries.

A pod that is simply deleted drains for a minute by itself. A kubelet keeps to the grace period of
the first deletion, so that cannot be cut short afterwards. The charm therefore takes old pods from
their controller and out of the Service, and gives each a short grace period once it is quiet.
"""

from dataclasses import replace

from cluster_dns.model.objects import manifests, names
from cluster_dns.model.objects.names import Json, Key, Role
from cluster_dns.model.objects.writes import Change, Verb
from cluster_dns.model.state import drain_times
from cluster_dns.model.state.observed import Observed, Pod
from cluster_dns.model.state.record import Record, Revision
from cluster_dns.state_machine import health
from cluster_dns.state_machine.applying import drift
from cluster_dns.state_machine.plan import LONGEST_POLL, Context, Plan, Wait
from cluster_dns.state_machine.predecessor.retirement import is_being_retired
from cluster_dns.state_machine.routing import selectors

MOST_PODS = 100  # beyond which pods drain by themselves, as each would cost two writes
COLLECTION_PATIENCE = 10  # seconds for the garbage collector to delete a workload's pods
WITHOUT_ITS_PODS = {"propagationPolicy": "Orphan"}


def is_from_outside(record: Record, context: Context) -> bool:
    """Say whether the Service may be narrowed for it. If not, pods are left to their own drain."""
    _, settings, observed = context
    is_shared = is_being_retired(record) or any(p.ready for p in observed.with_role(Role.FOREIGN))
    # Cilium cuts off a backend that one EndpointSlice drops, though another still has it.
    has_cilium = Key("DaemonSet", "cilium") in observed.objects
    active = record.active.id if record.active else ""
    old = sum(pod.revision != active for pod in observed.with_role(Role.SERVER))
    return settings.wants_dns and not is_shared and not has_cilium and old <= MOST_PODS


def are_replaced(pods: list[Pod], record: Record, observed: Observed) -> bool:
    """Old pods may go once the active revision does as much as they, or all that is wanted."""
    if not record.active:
        return not any(pod.ready for pod in pods)
    count = health.count_pods(record.active, record, observed)
    serving = sum(pod in pods for pod in observed.serving(Role.SERVER))
    return count.complete or count.serving >= max(serving, 1)


def _superseded(record: Record, observed: Observed) -> list[Pod]:
    """Return the pods of other revisions in the active one's workload, once that has moved on."""
    active = record.active
    workload = observed.workload_of(active) if active else None
    if not active or not workload or (record.incoming and record.incoming.proven):
        return []
    if manifests.labels(workload["spec"]["template"]).get(names.REVISION) != active.id:
        return []
    return [
        pod
        for pod in observed.with_role(Role.SERVER)
        if pod.revision != active.id and not pod.is_being_deleted
        if manifests.matches(active.selector, pod.labels)
    ]


def keeps_old_pods(revision: Revision, record: Record, context: Context) -> bool:
    """Say whether this revision's controller must leave the old pods to the charm."""
    observed, active = context.observed, record.active
    if not active or active.selector != revision.selector or not is_from_outside(record, context):
        return False
    if revision.id == active.id:
        # A ReplicaSet gives up its pods in one write, and a DaemonSet only as they are taken.
        return revision.kind == "DaemonSet" and bool(_superseded(record, observed))
    new = (pod for pod in observed.with_role(Role.SERVER) if pod.revision == revision.id)
    is_refused = manifests.condition(observed.workload_of(revision) or {}, "ReplicaFailure")
    return not is_refused and not any(pod.unschedulable for pod in new)  # or they must make room


def _old_pods(record: Record, observed: Observed, from_outside: bool) -> list[Pod]:
    """An orphan's workload was deleted without it, or a finalizer keeps that from taking it."""
    is_collecting = 0 <= observed.now - record.workload_deleted_at < COLLECTION_PATIENCE
    superseded = {pod.name for pod in _superseded(record, observed)}
    return [
        pod
        for pod in observed.with_role(Role.SERVER)
        if (observed.is_orphan(pod) and (pod.owner_is_deleted or not is_collecting))
        or (pod.name in superseded and (from_outside or not pod.controller))
    ]


def _replica_set(pod: Pod) -> Key | None:
    return pod.controller if pod.controller and pod.controller.kind == "ReplicaSet" else None


def _delete(plan: Plan, keys: set[Key], how: Json) -> Plan:
    return plan.with_changes(
        *(Change(Verb.DELETE, key, how, takes_away=True) for key in sorted(keys))
    )


def free_pods_of(plan: Plan, workload: Json, pods: list[Pod]) -> Plan:
    """Left without its Deployment, a ReplicaSet would be adopted by a parked predecessor's."""
    sets, applied = set(filter(None, map(_replica_set, pods))), drift.last_applied(workload)
    if not sets or not applied:
        return plan
    paused = applied | {"spec": applied["spec"] | {"paused": True}}  # so it makes no other
    plan = plan.with_changes(*drift.compare(paused, workload, keep_edits=True)[0])
    return _delete(plan, sets, WITHOUT_ITS_PODS)


def _take_out(plan: Plan, observed: Observed, pod: Pod) -> Plan:
    """With an owner, it holds up no node drain."""
    metadata: Json = {
        "labels": {names.ROLE: Role.DRAINING},
        "annotations": {names.DRAINING_SINCE: f"{observed.now:.1f}"},
        "ownerReferences": [manifests.as_owner(observed.stored)] if observed.stored else [],
    }
    patch = {"metadata": metadata}
    return plan.with_changes(Change(Verb.PATCH, Key("Pod", pod.name), patch, takes_away=True))


def _begin(plan: Plan, context: Context, pods: list[Pod], services: list[Json]) -> Plan:
    """A ReplicaSet would replace each pod that is taken from it, so it goes first."""
    observed = context.observed
    plan = selectors.narrow(plan, services).with_wait(Wait.IF_CHANGED)
    is_prepared = not plan.changes
    plan = _delete(plan, set(filter(None, map(_replica_set, pods))), WITHOUT_ITS_PODS)
    for pod in (pod for pod in pods if not _replica_set(pod)):
        if not pod.ready:
            plan = _delete(plan, {Key("Pod", pod.name)}, {"gracePeriodSeconds": drain_times.DRAIN})
        elif is_prepared:
            plan = _take_out(plan, observed, pod)
    return plan


def _end(plan: Plan, context: Context, pod: Pod) -> Plan:
    _, settings, observed = context
    elapsed, key = observed.now - pod.draining_since, Key("Pod", pod.name)
    if pod.name in observed.probes.quiet or not pod.ready:
        left = settings.drain - elapsed - drain_times.KUBELETS_EXTRA
        return _delete(plan, {key}, {"gracePeriodSeconds": max(round(left), 1)})
    is_back = selectors.wide(selectors.services_of(pod.labels, observed))
    if is_back or abs(elapsed) >= drain_times.longest(
        settings.drain
    ):  # another clock may have set it
        return _delete(plan, {key}, {})
    next_look = (
        drain_times.LINGER
        if elapsed < drain_times.LINGER
        else drain_times.first_count(settings.drain)
    )
    return plan.with_wait(recheck_after=next_look - elapsed)


def _let_go(plan: Plan, context: Context, withdrawing: bool) -> Plan:
    observed, record = context.observed, plan.record
    from_outside = not withdrawing and is_from_outside(record, context)
    old = _old_pods(record, observed, from_outside)
    if not withdrawing and not are_replaced(old, record, observed):
        old = []
    if not from_outside:
        plan, old = _delete(plan, {_replica_set(p) or Key("Pod", p.name) for p in old}, {}), []
    draining = [pod for pod in observed.with_role(Role.DRAINING) if not pod.is_being_deleted]
    just_left = [pod for pod in draining if observed.now - pod.draining_since < drain_times.LINGER]
    if pods := [*old, *just_left]:
        services = selectors.services_of(pods[0].labels, observed)
        in_flight = sorted((pod for pod in pods if pod.ready), key=lambda pod: pod.name)
        plan = selectors.keep_in_flight(plan, context, services, in_flight)
        plan = _begin(plan, context, old, services) if old else plan
    for pod in draining:
        plan = _end(plan, context, pod)
    # Any sooner, the controller manager could give the Service a dead pod from its cache.
    if any(map(observed.is_leaving, observed.with_role(Role.DRAINING))):
        return plan.with_wait(Wait.IF_CHANGED, LONGEST_POLL)
    is_over = (
        not old and not draining and context.settings.wants_dns and not is_being_retired(record)
    )
    return selectors.widen(plan, observed) if is_over else plan


def advance(plan: Plan, context: Context, withdrawing: bool = False) -> Plan:
    """It comes before the workload is applied, which hands the old pods back to its controller."""
    after = _let_go(replace(plan, changes=()), context, withdrawing)
    optional = (change._replace(is_optional=True) for change in after.changes)
    return replace(after, changes=(*plan.changes, *optional))


def finish(plan: Plan, context: Context) -> Plan:
    """Where DNS is left as it is, pods that a drain has taken would otherwise stay for ever."""
    observed, superseded = context.observed, _superseded(plan.record, context.observed)
    taken = (*observed.with_role(Role.DRAINING), *(pod for pod in superseded if not pod.controller))
    slices = set(map(names.key_of, observed.all("EndpointSlice"))) - plan.kept
    return _delete(plan, {Key("Pod", p.name) for p in taken if not p.is_being_deleted} | slices, {})
