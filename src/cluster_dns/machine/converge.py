"""Turn the objects that the record calls for into writes, and prune what nothing needs."""

from collections.abc import Sequence

from cluster_dns.machine import drift, health
from cluster_dns.machine.step import LONGEST_RECHECK, Context, Step, Wait
from cluster_dns.model import manifests, names
from cluster_dns.model.change import Change, Verb
from cluster_dns.model.history import Entry
from cluster_dns.model.names import Json, Key, key_of
from cluster_dns.model.observed import WORKLOADS, Observed
from cluster_dns.model.record import Record
from cluster_dns.render import objects

_ACCESS = ("ClusterRoleBinding", "ClusterRole", "RoleBinding", "Role", "ServiceAccount")


def _saved(live: Json) -> Json:
    saved = manifests.portable(live)
    marks = {k: v for k, v in manifests.annotations(live).items() if k != names.APPLIED}
    return saved | {"metadata": saved["metadata"] | {"annotations": marks}}


def ensure(step: Step, context: Context, wanted: Sequence[Json]) -> Step:
    _, settings, observed = context
    for manifest in wanted:
        key = key_of(manifest)
        live = observed.objects.get(key)
        changes, undoes = drift.compare(manifest, live, settings.mode == "ensure-exists")
        if undoes and live:
            step = step.with_history(Entry(f"an edit to {key} is undone", objects=(_saved(live),)))
            step = step.with_record(undone=(str(key), int(observed.now)))
        step = step.with_changes(*changes)
    return step


def _canaries(record: Record, observed: Observed) -> list[Json]:
    avoided, incoming = objects.avoided_nodes(record), record.incoming
    unproven = [incoming.revision] if incoming and not incoming.proven else []
    found = [objects.canary(revision, observed, avoided) for revision in unproven]
    if record.active:
        due = [node for node in avoided if observed.now >= record.avoided[node].until]
        found += [objects.canary(record.active, observed, [], node) for node in due]
    return found


def ensure_canaries(step: Step, observed: Observed, wanted: list[Json]) -> Step:
    present = {pod.name: pod for pod in observed.with_role("canary")}
    for pod in wanted:
        config = observed.objects.get(Key("ConfigMap", _own_config(pod)))
        if not present.pop(pod["metadata"]["name"], None) and config:
            # With an owner, it holds up no node drain and no DaemonSet adopts it.
            owner = {"apiVersion": "v1", "kind": "ConfigMap", "controller": True}
            owner |= {field: config["metadata"][field] for field in ("name", "uid")}
            pod = pod | {"metadata": pod["metadata"] | {"ownerReferences": [owner]}}
            step = step.with_changes(Change(Verb.CREATE, key_of(pod), pod))
    stale = [name for name, pod in present.items() if pod.deletion_deadline is None]
    return step.with_changes(*(Change(Verb.DELETE, Key("Pod", name)) for name in stale))


def _own_config(pod: Json) -> str:
    sources = (source["name"] for _, source in manifests.configmap_sources(pod["spec"]))
    return str(next(name for name in sources if name.startswith(names.workload(""))))


def _is_safe_to_delete(workload: Json, record: Record, observed: Observed) -> bool:
    """An old workload may go once the active one does as much as it, or all that is wanted."""
    selector = workload["spec"]["selector"]
    serving = sum(manifests.matches(selector, pod.labels) for pod in observed.serving("server"))
    if not record.active:
        return not any(p.ready and manifests.matches(selector, p.labels) for p in observed.pods)
    count = health.count_pods(record.active, record, observed)
    return count.complete or count.serving >= max(serving, 1)


def prune(step: Step, observed: Observed, keep: set[Key], withdrawing: bool = False) -> Step:
    """Only objects with the ownership label go, and none while a pod may still need it."""
    in_use = {name for pod in observed.pods if pod.role != "foreign" for name in pod.uses}
    for spec in (manifests.pod_spec(w) for w in observed.all(*WORKLOADS) if manifests.is_ours(w)):
        in_use |= {source["name"] for _, source in manifests.configmap_sources(spec)}
        in_use.add(spec.get("serviceAccountName", ""))
    # An account goes after its roles, since it is what makes the next hook look for them.
    for key in sorted(observed.objects, key=lambda key: key.kind == "ServiceAccount"):
        live = observed.objects[key]
        if key in keep or not manifests.is_ours(live) or key.name == names.RECORD:
            continue
        serves = key.kind in WORKLOADS and key.name != names.AUTOSCALER
        if serves and not withdrawing and not _is_safe_to_delete(live, step.record, observed):
            continue
        if key.kind in (*_ACCESS, "ConfigMap") and key.name in in_use:
            users = [pod for pod in observed.pods if key.name in pod.uses]
            if any(
                health.is_leaving(pod, observed) or health.is_orphan(pod, observed) for pod in users
            ):
                # So that this hook leaves no litter.
                step = step.with_wait(Wait.IF_CHANGED, LONGEST_RECHECK)
            continue
        if drift.edited(live):
            step = step.with_history(
                Entry(f"{key} is removed, with edits", objects=(_saved(live),))
            )
        if "deletionTimestamp" not in live["metadata"]:
            step = step.with_changes(Change(Verb.DELETE, key, takes_away=serves))
    return step


def to_record(step: Step, context: Context, keep: Sequence[Json] = ()) -> Step:
    _, settings, observed = context
    wanted = objects.render(settings, step.record, observed)
    step = ensure(step, context, wanted)
    step = prune(step, observed, {key_of(manifest) for manifest in (*wanted, *keep)})
    return ensure_canaries(step, observed, _canaries(step.record, observed))
