"""Delete what is ours and that nothing needs. Nothing goes while a pod may still depend on it."""

from cluster_dns.model.objects import manifests, names
from cluster_dns.model.objects.names import Json, Role, key_of
from cluster_dns.model.objects.writes import Delete
from cluster_dns.model.state.history import HistoryEntry
from cluster_dns.model.state.observed import WORKLOADS, Observed
from cluster_dns.state_machine.applying import drift
from cluster_dns.state_machine.plan import LONGEST_POLL, Context, Plan, Wait
from cluster_dns.state_machine.routing import old_pods

_SAMPLER = "cluster-dns/sampler"  # on a pod that came with format 4, and that drains by itself
_USED_BY_NAME = (
    *("ClusterRoleBinding", "ClusterRole", "RoleBinding", "Role", "ServiceAccount", "ConfigMap"),
)


def _names_in_use(observed: Observed) -> set[str]:
    found = {name for pod in observed.pods if pod.role is not Role.FOREIGN for name in pod.uses}
    for workload in filter(manifests.is_ours, observed.all(*WORKLOADS)):
        spec = manifests.pod_spec(workload)
        found |= {source["name"] for _, source in manifests.configmap_sources(spec)}
        found.add(spec.get("serviceAccountName", ""))
    return found


def _noting_edits(plan: Plan, live: Json) -> Plan:
    if not drift.is_edited(live):
        return plan
    why = f"{key_of(live)} is removed, with edits"
    return plan.with_history(HistoryEntry(why, objects=(drift.for_history(live),)))


def _prune_servers(plan: Plan, context: Context, workload: Json, withdrawing: bool) -> Plan:
    pods = context.observed.pods_of(workload)
    if not withdrawing and not old_pods.are_replaced(pods, plan.record, context.observed):
        return plan
    if from_outside := old_pods.drain_from_outside(plan.record, context):
        plan = old_pods.free_pods_of(plan, workload, pods)
    deletion = Delete(key_of(workload), leaves_pods=from_outside)
    return _noting_edits(plan, workload).with_writes(deletion, stops_serving=True)


def prune(plan: Plan, context: Context, withdrawing: bool = False) -> Plan:
    """Delete each object of ours that the plan does not keep, and that no pod uses."""
    observed = context.observed
    in_use = _names_in_use(observed)
    # An account goes after its roles, since it is what makes the next hook look for them.
    for key in sorted(observed.objects, key=lambda key: key.kind == "ServiceAccount"):
        live = observed.objects[key]
        is_spare = manifests.is_ours(live) and key not in plan.wanted and key.name != names.RECORD
        if not is_spare or manifests.is_being_deleted(live):
            continue
        if key.kind in WORKLOADS and manifests.role_of(live) is Role.SERVER:
            plan = _prune_servers(plan, context, live, withdrawing)
        elif key.kind not in _USED_BY_NAME or key.name not in in_use:
            plan = _noting_edits(plan, live).with_writes(Delete(key)).optional_since(plan)
        elif any(
            key.name in pod.uses and (observed.is_leaving(pod) or observed.is_orphan(pod))
            for pod in observed.pods
        ):
            plan = plan.requeue_after(LONGEST_POLL, Wait.EFFECT)  # it is pruned then
    samplers = (p for p in observed.pods if _SAMPLER in p.labels and not p.is_being_deleted)
    return plan.with_writes(*(Delete(pod.key) for pod in samplers)).optional_since(plan)
