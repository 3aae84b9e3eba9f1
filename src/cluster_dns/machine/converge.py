"""Turn the objects that the record calls for into writes, and prune what nothing needs."""

from collections.abc import Sequence

from cluster_dns import manifests, names
from cluster_dns.changes import Change, Verb
from cluster_dns.history import Entry
from cluster_dns.machine import drift, health
from cluster_dns.machine.step import LONGEST_QUIET, Facts, Step, Wait
from cluster_dns.names import Json, Key, key_of
from cluster_dns.observed import WORKLOADS, Observed
from cluster_dns.record import Record
from cluster_dns.render import objects

_ACCESS = ("ClusterRoleBinding", "ClusterRole", "RoleBinding", "Role", "ServiceAccount")


def _saved(live: Json) -> Json:
    saved = manifests.portable(live)
    marks = {k: v for k, v in manifests.annotations(live).items() if k != names.APPLIED}
    return saved | {"metadata": saved["metadata"] | {"annotations": marks}}


def ensure(step: Step, facts: Facts, wanted: Sequence[Json]) -> Step:
    _, settings, seen = facts
    for manifest in wanted:
        key = key_of(manifest)
        live = seen.objects.get(key)
        changes, undoes = drift.compare(manifest, live, settings.mode == "ensure-exists")
        if undoes and live:
            step = step.logging(Entry(f"an edit to {key} is undone", objects=(_saved(live),)))
            step = step.saving(undone=(str(key), int(seen.now)))
        step = step.doing(*changes)
    return step


def _canaries(record: Record, seen: Observed) -> list[Json]:
    avoided, incoming = objects.avoided_nodes(record), record.incoming
    unproven = [incoming.revision] if incoming and not incoming.proven else []
    found = [objects.canary(revision, seen, avoided) for revision in unproven]
    if record.active:
        due = [node for node in avoided if seen.now >= record.avoided[node].until]
        found += [objects.canary(record.active, seen, [], node) for node in due]
    return found


def ensure_canaries(step: Step, seen: Observed, wanted: list[Json]) -> Step:
    present = {pod.name: pod for pod in seen.with_role("canary")}
    for pod in wanted:
        config = seen.objects.get(Key("ConfigMap", _own_config(pod)))
        if not present.pop(pod["metadata"]["name"], None) and config:
            # With an owner, it holds up no node drain and no DaemonSet adopts it.
            owner = {"apiVersion": "v1", "kind": "ConfigMap", "controller": True}
            owner |= {field: config["metadata"][field] for field in ("name", "uid")}
            pod = pod | {"metadata": pod["metadata"] | {"ownerReferences": [owner]}}
            step = step.doing(Change(Verb.CREATE, key_of(pod), pod))
    stale = [name for name, pod in present.items() if pod.ends is None]
    return step.doing(*(Change(Verb.DELETE, Key("Pod", name)) for name in stale))


def _own_config(pod: Json) -> str:
    sources = (source["name"] for _, source in manifests.configmap_sources(pod["spec"]))
    return str(next(name for name in sources if name.startswith(names.workload(""))))


def _outgrown(workload: Json, record: Record, seen: Observed) -> bool:
    """An old workload may go once the active one does as much as it, or all that is wanted."""
    selector = workload["spec"]["selector"]
    serving = sum(manifests.matches(selector, pod.labels) for pod in seen.serving("server"))
    if not record.active:
        return not any(p.ready and manifests.matches(selector, p.labels) for p in seen.pods)
    count = health.tally(record.active, record, seen)
    return count.complete or count.serving >= max(serving, 1)


def prune(step: Step, seen: Observed, keep: set[Key], withdrawing: bool = False) -> Step:
    """Only objects with the ownership label go, and none while a pod may still need it."""
    in_use = {name for pod in seen.pods if pod.role != "foreign" for name in pod.uses}
    for spec in (manifests.pod_spec(w) for w in seen.all(*WORKLOADS) if manifests.is_ours(w)):
        in_use |= {source["name"] for _, source in manifests.configmap_sources(spec)}
        in_use.add(spec.get("serviceAccountName", ""))
    # An account goes after its roles, since it is what makes the next hook look for them.
    for key in sorted(seen.objects, key=lambda key: key.kind == "ServiceAccount"):
        live = seen.objects[key]
        if key in keep or not manifests.is_ours(live) or key.name == names.RECORD:
            continue
        serves = key.kind in WORKLOADS and key.name != names.AUTOSCALER
        if serves and not withdrawing and not _outgrown(live, step.record, seen):
            continue
        if key.kind in (*_ACCESS, "ConfigMap") and key.name in in_use:
            users = [pod for pod in seen.pods if key.name in pod.uses]
            if any(health.is_leaving(pod, seen) or health.is_orphan(pod, seen) for pod in users):
                # So that this hook leaves no litter.
                step = step.waiting(Wait.IF_CHANGED, LONGEST_QUIET)
            continue
        if drift.edited(live):
            step = step.logging(Entry(f"{key} is removed, with edits", objects=(_saved(live),)))
        if "deletionTimestamp" not in live["metadata"]:
            step = step.doing(Change(Verb.DELETE, key, takes_away=serves))
    return step


def to_record(step: Step, facts: Facts, keep: Sequence[Json] = ()) -> Step:
    _, settings, seen = facts
    wanted = objects.render(settings, step.record, seen)
    step = ensure(step, facts, wanted)
    step = prune(step, seen, {key_of(manifest) for manifest in (*wanted, *keep)})
    return ensure_canaries(step, seen, _canaries(step.record, seen))
