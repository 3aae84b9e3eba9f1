"""Delete what is ours and that nothing needs. Nothing goes while a pod may still depend on it."""

from cluster_dns.machine import drift, health
from cluster_dns.machine.step import LONGEST_RECHECK, Step, Wait
from cluster_dns.model import manifests, names
from cluster_dns.model.change import Change, Verb
from cluster_dns.model.history import HistoryEntry
from cluster_dns.model.names import Json, Key, Role
from cluster_dns.model.observed import WORKLOADS, Observed, Pod
from cluster_dns.model.record import Record

COLLECTION_PATIENCE = 10  # seconds for the garbage collector to delete a workload's pods
_USED_BY_NAME = (
    *("ClusterRoleBinding", "ClusterRole", "RoleBinding", "Role", "ServiceAccount", "ConfigMap"),
)


def _is_safe_to_delete(pods: list[Pod], record: Record, observed: Observed) -> bool:
    """Old pods may go once the active revision does as much as they, or all that is wanted."""
    if not record.active:
        return not any(pod.ready for pod in pods)
    count = health.count_pods(record.active, record, observed)
    serving = sum(pod in pods for pod in observed.serving(Role.SERVER))
    return count.complete or count.serving >= max(serving, 1)


def _names_in_use(observed: Observed) -> set[str]:
    found = {name for pod in observed.pods if pod.role is not Role.FOREIGN for name in pod.uses}
    for workload in filter(manifests.is_ours, observed.all(*WORKLOADS)):
        spec = manifests.pod_spec(workload)
        found |= {source["name"] for _, source in manifests.configmap_sources(spec)}
        found.add(spec.get("serviceAccountName", ""))
    return found


def _delete(step: Step, key: Key, live: Json, takes_away: bool = False) -> Step:
    if drift.is_edited(live):
        entry = HistoryEntry(f"{key} is removed, with edits", objects=(drift.for_history(live),))
        step = step.with_history(entry)
    return step.with_changes(
        Change(Verb.DELETE, key, takes_away=takes_away, is_optional=not takes_away)
    )


def prune(step: Step, observed: Observed, withdrawing: bool = False) -> Step:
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
            if withdrawing or _is_safe_to_delete(pods, step.record, observed):
                step = _delete(step, key, live, takes_away=True)
                step = step.with_record(workload_deleted_at=int(observed.now))
        elif key.kind not in _USED_BY_NAME or key.name not in in_use:
            step = _delete(step, key, live)
        elif any(
            key.name in pod.uses and (observed.is_leaving(pod) or observed.is_orphan(pod))
            for pod in observed.pods
        ):
            step = step.with_wait(Wait.IF_CHANGED, LONGEST_RECHECK)  # so as to leave no litter
    return _delete_orphans(step, observed, withdrawing)


def _delete_orphans(step: Step, observed: Observed, withdrawing: bool) -> Step:
    """Their workload was deleted without them, or a finalizer keeps it from taking them along."""
    is_collecting = 0 <= observed.now - step.record.workload_deleted_at < COLLECTION_PATIENCE
    orphans = [
        pod
        for pod in observed.with_role(Role.SERVER)
        if observed.is_orphan(pod) and (pod.doomed or not is_collecting)
    ]
    if not orphans or not (withdrawing or _is_safe_to_delete(orphans, step.record, observed)):
        return step
    keys = {
        pod.controller
        if pod.controller and pod.controller.kind == "ReplicaSet"
        else Key("Pod", pod.name)
        for pod in orphans
    }
    return step.with_changes(*(Change(Verb.DELETE, key, takes_away=True) for key in sorted(keys)))
