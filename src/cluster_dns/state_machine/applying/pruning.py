"""Delete what is ours and that nothing needs. Nothing goes while a pod may still depend on it."""

from cluster_dns.model.objects import manifests, names
from cluster_dns.model.objects.names import Json, Key, Role
from cluster_dns.model.objects.writes import Change, Verb
from cluster_dns.model.state.history import HistoryEntry
from cluster_dns.model.state.observed import WORKLOADS, Observed
from cluster_dns.state_machine.applying import drift
from cluster_dns.state_machine.plan import LONGEST_POLL, Context, Plan, Wait
from cluster_dns.state_machine.routing import drain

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


def _delete(plan: Plan, key: Key, live: Json, how: Json | None = None) -> Plan:
    """`how` is given for what serves."""
    if drift.is_edited(live):
        entry = HistoryEntry(f"{key} is removed, with edits", objects=(drift.for_history(live),))
        plan = plan.with_history(entry)
    takes_away = how is not None
    return plan.with_changes(Change(Verb.DELETE, key, how or {}, takes_away, not takes_away))


def prune(plan: Plan, context: Context, withdrawing: bool = False) -> Plan:
    observed = context.observed
    in_use = _names_in_use(observed)
    # An account goes after its roles, since it is what makes the next hook look for them.
    for key in sorted(observed.objects, key=lambda key: key.kind == "ServiceAccount"):
        live = observed.objects[key]
        is_spare = manifests.is_ours(live) and key not in plan.kept and key.name != names.RECORD
        if not is_spare or manifests.is_being_deleted(live):
            continue
        if key.kind in WORKLOADS and manifests.role_of(live) is Role.SERVER:
            selector = live["spec"]["selector"]
            pods = [pod for pod in observed.pods if manifests.matches(selector, pod.labels)]
            if not withdrawing and not drain.are_replaced(pods, plan.record, observed):
                continue
            if drain.is_from_outside(plan.record, context):
                plan = drain.free_pods_of(plan, live, pods)
                plan = _delete(plan, key, live, drain.WITHOUT_ITS_PODS)
            else:
                plan = _delete(plan, key, live, {}).with_record(
                    workload_deleted_at=int(observed.now)
                )
        elif key.kind not in _USED_BY_NAME or key.name not in in_use:
            plan = _delete(plan, key, live)
        elif any(
            key.name in pod.uses and (observed.is_leaving(pod) or observed.is_orphan(pod))
            for pod in observed.pods
        ):
            plan = plan.with_wait(Wait.IF_CHANGED, LONGEST_POLL)  # so as to leave no litter
    return plan
