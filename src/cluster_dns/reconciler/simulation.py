"""Run the machine ahead on a copy of what was observed, as if every write worked at once."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from typing import Any

from cluster_dns.model.inputs.intent import Intent
from cluster_dns.model.objects import manifests, names
from cluster_dns.model.objects.names import Json, Key, Role, key_of
from cluster_dns.model.objects.writes import Change, Verb
from cluster_dns.model.state.observed import WORKLOADS, Comparison, Observed, Pod, is_running
from cluster_dns.model.state.record import Stage
from cluster_dns.state_machine.applying import drift
from cluster_dns.state_machine.decide import decide
from cluster_dns.state_machine.plan import Plan, Wait

_MOST_TURNS = 40
_SECONDS_A_TURN = 4
_DAEMONS = "desiredNumberScheduled"
NodeCounter = Callable[[Json], int]  # the nodes that would get a DaemonSet's pod with this spec
# These stand in for addresses that the API server would pick.
_FREE_ADDRESS, _SECOND_FREE_ADDRESS = "192.0.2.53", "192.0.2.54"


def run_ahead(
    intent: Intent, observed: Observed, count_nodes: NodeCounter
) -> Iterator[tuple[Plan, Observed]]:
    """Yield each step, with the cluster as it would be after it."""
    for _ in range(_MOST_TURNS):
        plan = decide(intent, observed)
        is_at_rest = not (plan.changes or plan.must_save(observed) or plan.wait is Wait.YES)
        observed, intent = _after(plan, observed, count_nodes), replace(intent, request=None)
        yield plan, observed
        if is_at_rest:
            return


def _merge_patched(old: Any, patch: Any) -> Any:
    if not isinstance(patch, dict):
        return patch
    kept = old if isinstance(old, dict) else {}
    merged = kept | {key: _merge_patched(kept.get(key), value) for key, value in patch.items()}
    return {key: value for key, value in merged.items() if value is not None}


def _as_stored(change: Change, old: Json, count_nodes: NodeCounter) -> Json:
    """Fill in what the API server and the controllers would."""
    applies = change.verb is Verb.APPLY
    new = drift.as_if_applied(change.body) if applies else _merge_patched(old, change.body)
    generation = old.get("metadata", {}).get("generation", 0) + 1
    new = _merge_patched(new, {"metadata": {"generation": generation, "uid": "to-be-given"}})
    if change.key.kind == "Deployment":
        new["spec"] = {"replicas": old.get("spec", {}).get("replicas", 1)} | new["spec"]
    if change.key.kind == "Service":
        address = _FREE_ADDRESS if change.key.name != names.SERVERS else _SECOND_FREE_ADDRESS
        given = {"clusterIP": address, "clusterIPs": [address], "ipFamilies": ["IPv4"]}
        new["spec"] = given | new["spec"]
    status = {"observedGeneration": generation}
    if change.key.kind == "DaemonSet":
        status[_DAEMONS] = count_nodes(manifests.pod_spec(new))
    return dict(new) | {"status": status}


def _ready_pod(name: str, template: Json, controller: Key | None, node: str) -> Pod:
    return Pod(
        name,
        manifests.labels(template),
        manifests.annotations(template),
        node,
        ready_since=0,
        controller=controller,
        readiness_port=1,
    )


def _belongs_to(pod: Pod, workload: Json) -> bool:
    """A predecessor's selector may match our pods too."""
    is_same_owner = manifests.is_ours(workload) == (pod.role is not Role.FOREIGN)
    return is_same_owner and manifests.matches(workload["spec"]["selector"], pod.labels)


def _pods_after(change: Change, stored: Json | None, observed: Observed) -> list[Pod]:
    key, pods = change.key, list(observed.pods)
    if key.kind in ("Pod", "ReplicaSet") and change.verb in (Verb.DELETE, Verb.PATCH):
        return [pod for pod in pods if key not in (Key("Pod", pod.name), pod.controller)]
    if key.kind == "Pod" and change.verb is Verb.CREATE:
        return [
            *pods,
            _ready_pod(key.name, change.body, None, change.body["spec"].get("nodeName", "")),
        ]
    workload = stored or observed.objects.get(key)
    if key.kind not in WORKLOADS or not workload:
        return pods
    pods = [pod for pod in pods if not _belongs_to(pod, workload)]
    if not is_running(stored):
        return pods
    count = workload["spec"].get("replicas") or workload["status"][_DAEMONS]
    template = workload["spec"]["template"]
    return pods + [_ready_pod(f"{key.name}-{n}", template, key, f"{n}") for n in range(count)]


def _with_change(observed: Observed, change: Change, count_nodes: NodeCounter) -> Observed:
    if change.verb is Verb.CARRY:
        return observed
    if change.verb is Verb.SWEEP:
        return replace(observed, dead={})
    objects = {key: each for key, each in observed.objects.items() if key != change.key}
    if change.verb is not Verb.DELETE and change.key.kind != "Pod":
        objects[change.key] = _as_stored(change, observed.objects.get(change.key, {}), count_nodes)
    pods = _pods_after(change, objects.get(change.key), observed)
    return replace(observed, objects=objects, pods=tuple(pods))


def _duration(plan: Plan) -> int:
    """A drain may be longer than all the turns together."""
    predecessor = plan.record.predecessor
    if predecessor and predecessor.stage is Stage.DRAINING:
        return plan.record.settings.drain
    is_cache_leaving = plan.record.node_cache and not plan.record.node_cache.is_in_use
    return plan.record.settings.drain if is_cache_leaving else _SECONDS_A_TURN


def _selected(service: Json | None, pods: Iterable[Pod]) -> list[str]:
    selector = service["spec"].get("selector") if service else None
    ready = (pod for pod in pods if pod.ready and pod.role is not Role.CANARY)
    return [pod.name for pod in ready if manifests.selects(selector, pod.labels)]


def _after(plan: Plan, observed: Observed, count_nodes: NodeCounter) -> Observed:
    tried, wanted = (each.latest and each.latest.id for each in (observed.record, plan.record))
    is_same_canary = tried == wanted
    if plan.must_save(observed):
        metadata = {"name": names.RECORD, "uid": "to-be-given"}
        stored = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata}
        objects = observed.objects | {key_of(stored): stored}
        observed = replace(observed, record=plan.record, objects=objects)
    for change in plan.changes:
        observed = _with_change(observed, change, count_nodes)
    known = plan.record.service
    service = observed.objects.get(Key("Service", known.name if known else names.SERVICE))
    pods = tuple(pod for pod in observed.pods if not pod.is_being_deleted)
    servers = observed.objects.get(Key("Service", names.SERVERS))
    # A pod that answers wrongly goes on doing so, and each zone is taken to answer.
    zones = dict.fromkeys(plan.record.unanswered_zones, "")
    probes = replace(
        observed.probes,
        service_silent=False,
        deletion_denied=True,
        quiet=frozenset(pod.name for pod in pods),
        zones=zones,
        unmet_names={},
        comparison=(observed.probes.comparison if is_same_canary else None)
        or (None if plan.record.was_uncompared else Comparison()),
    )
    if not probes.faults:  # no pod has been asked, so nothing shows that they are out of reach
        probes = replace(probes, reaches_pods=True)
    return replace(
        observed,
        now=observed.now + _duration(plan),
        service=service,
        pods=pods,
        probes=probes,
        all_services=(),
    ).with_endpoints(_selected(service, pods), _selected(servers, pods))
