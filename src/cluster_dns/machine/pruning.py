"""Delete what is ours and that nothing needs. Nothing goes while a pod may still depend on it."""

from cluster_dns.machine import draining, drift
from cluster_dns.machine.step import LONGEST_RECHECK, Context, Step, Wait
from cluster_dns.model import manifests, names
from cluster_dns.model.change import Change, Verb
from cluster_dns.model.history import HistoryEntry
from cluster_dns.model.names import Json, Key, Role
from cluster_dns.model.observed import WORKLOADS, Observed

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


def _delete(step: Step, key: Key, live: Json, how: Json | None = None) -> Step:
    """`how` is given for what serves."""
    if drift.is_edited(live):
        entry = HistoryEntry(f"{key} is removed, with edits", objects=(drift.for_history(live),))
        step = step.with_history(entry)
    takes_away = how is not None
    return step.with_changes(Change(Verb.DELETE, key, how or {}, takes_away, not takes_away))


def prune(step: Step, context: Context, withdrawing: bool = False) -> Step:
    observed = context.observed
    in_use = _names_in_use(observed)
    # An account goes after its roles, since it is what makes the next hook look for them.
    for key in sorted(observed.objects, key=lambda key: key.kind == "ServiceAccount"):
        live = observed.objects[key]
        is_spare = manifests.is_ours(live) and key not in step.kept and key.name != names.RECORD
        if not is_spare or manifests.is_being_deleted(live):
            continue
        if key.kind in WORKLOADS and manifests.role_of(live) is Role.SERVER:
            selector = live["spec"]["selector"]
            pods = [pod for pod in observed.pods if manifests.matches(selector, pod.labels)]
            if not withdrawing and not draining.are_replaced(pods, step.record, observed):
                continue
            if draining.is_from_outside(step.record, context):
                step = draining.free_pods_of(step, live, pods)
                step = _delete(step, key, live, draining.WITHOUT_ITS_PODS)
            else:
                step = _delete(step, key, live, {}).with_record(
                    workload_deleted_at=int(observed.now)
                )
        elif key.kind not in _USED_BY_NAME or key.name not in in_use:
            step = _delete(step, key, live)
        elif any(
            key.name in pod.uses and (observed.is_leaving(pod) or observed.is_orphan(pod))
            for pod in observed.pods
        ):
            step = step.with_wait(Wait.IF_CHANGED, LONGEST_RECHECK)  # so as to leave no litter
    return step
