"""A backend for `plan`: a copy of what was observed, on which every write works at once."""

from collections.abc import Callable
from typing import Any

from cluster_dns.kube.clock import Clock
from cluster_dns.model.answers.reasons import Gap, LostAnswer, NotChecked
from cluster_dns.model.answers.verdict import Verdict
from cluster_dns.model.inputs.intent import Intent
from cluster_dns.model.objects import manifests, names
from cluster_dns.model.objects.names import Json, Key, key_of
from cluster_dns.model.objects.writes import (
    Apply,
    Bind,
    Create,
    Delete,
    DeleteFailedPods,
    OpenGate,
    Patch,
    Write,
)
from cluster_dns.model.state.observed import WORKLOADS, Observed, Pod, Probes, Route, is_running
from cluster_dns.model.state.record import Record
from cluster_dns.model.state.traffic import Sampled, SampleRequest
from cluster_dns.reconciler.reconcile import Written
from cluster_dns.state_machine.plan import LONGEST_POLL, ComparisonRequest, Plan

_SECONDS_A_PASS = 4
_DAEMONS = "desiredNumberScheduled"
NodeCounter = Callable[[Json], int]  # the nodes that would get a DaemonSet's pod with this spec
# These stand in for addresses that the API server would pick.
_FREE_ADDRESS, _SECOND_FREE_ADDRESS = "192.0.2.53", "192.0.2.54"


class _Clock(Clock):
    seconds = 0.0

    def monotonic(self) -> float:
        return self.seconds

    def sleep(self, seconds: float) -> None:
        self.seconds += seconds


class SimulatedBackend:
    """A cluster in memory, in which pods start at once and answer as they should."""

    refused: frozenset[Key] = frozenset()

    def __init__(self, observed: Observed, count_nodes: NodeCounter) -> None:
        self.observed, self._count_nodes = observed, count_nodes
        self._tried = observed.record.latest
        self.clock: Clock = _Clock()
        self.saved_record: Record | None = None
        self.plans: list[Plan] = []  # those that were written

    def observe_for_repair(self, intent: Intent) -> Observed:
        return self.observed

    def observe_for_change(self, intent: Intent, observed: Observed) -> Observed:
        return observed

    def ask_through_service(self, intent: Intent, observed: Observed, is_at_rest: bool) -> Observed:
        return observed

    def measure(self, wanted: SampleRequest | ComparisonRequest, observed: Observed) -> Observed:
        """Take no sample, and find no loss but those that a real canary has shown."""
        if isinstance(wanted, SampleRequest):
            return observed.replace(sampled=Sampled(failure=observed.record.traffic.failure))
        is_tried = observed.record.latest == self._tried
        shown = observed.record.hold.from_answers if is_tried else ()
        lost = tuple(each for each in shown if isinstance(each, LostAnswer))
        gaps = tuple(e for e in shown if isinstance(e, NotChecked) and e.gap is not Gap.TRAFFIC)
        self.observed = observed.replace(verdict=Verdict(lost, gaps, 1, wanted.id))
        return self.observed

    def write(self, plan: Plan, observed: Observed) -> Written:
        if not plan.writes and (plan.is_repair or not plan.must_save(observed)):
            return Written()
        self.plans.append(plan)
        self.observed = _after(plan, observed, self._count_nodes)
        self._advance(_SECONDS_A_PASS)
        return Written(has_changed=True)

    def wait(self, observed: Observed, seconds: float) -> None:
        """Skip to the end of a drain, which may last for minutes."""
        self.observed = _after(
            Plan(observed.record, is_read_only=True), observed, self._count_nodes
        )
        is_in_flight = any(key.kind == "EndpointSlice" for key in observed.objects)
        is_draining = observed.record.draining and not is_in_flight
        self._advance(observed.record.settings.drain if is_draining else LONGEST_POLL)

    def _advance(self, seconds: float) -> None:
        self.observed = self.observed.replace(now=self.observed.now + seconds)
        self.clock.sleep(_SECONDS_A_PASS)


def _merge_patched(old: Any, patch: Any) -> Any:
    if not isinstance(patch, dict):
        return patch
    kept = old if isinstance(old, dict) else {}
    merged = kept | {key: _merge_patched(kept.get(key), value) for key, value in patch.items()}
    return {key: value for key, value in merged.items() if value is not None}


def _as_applied(manifest: Json) -> Json:
    """Return the object that applying this would leave: one whose every field is ours."""
    fields: Json = {f"f:{name}": {} for name in manifest}
    fields["f:metadata"] = {"f:labels": {}, "f:annotations": {}}
    entry = {"manager": names.FIELD_MANAGER, "operation": "Apply", "fieldsV1": fields}
    return manifest | {"metadata": manifest["metadata"] | {"managedFields": [entry]}}


def _as_stored(write: Apply | Create | Patch, old: Json, count_nodes: NodeCounter) -> Json:
    """Fill in what the API server and the controllers would."""
    if isinstance(write, Patch):
        new = _merge_patched(old, write.patch)
        if "selector" in write.patch.get("spec", {}):
            ours = {
                "manager": names.FIELD_MANAGER,
                "operation": "Update",
                "fieldsV1": {"f:spec": {"f:selector": {}}},
            }
            new["metadata"] = new["metadata"] | {"managedFields": [ours]}
    else:
        new = _as_applied(write.manifest)
    generation = old.get("metadata", {}).get("generation", 0) + 1
    new = _merge_patched(new, {"metadata": {"generation": generation, "uid": "to-be-given"}})
    if write.key.kind == "Deployment":
        new["spec"] = {"replicas": old.get("spec", {}).get("replicas", 1)} | new["spec"]
    if write.key.kind == "Service":
        address = _FREE_ADDRESS if write.key.name != names.SERVERS else _SECOND_FREE_ADDRESS
        given = {"clusterIP": address, "clusterIPs": [address], "ipFamilies": ["IPv4"]}
        new["spec"] = given | new["spec"]
    status = {"observedGeneration": generation}
    if write.key.kind == "DaemonSet":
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


def _pods_after(write: Write, stored: Json | None, observed: Observed) -> list[Pod]:
    key, pods = write.key, list(observed.pods)
    if isinstance(write, Create) and key.kind == "Pod":
        node = write.manifest["spec"].get("nodeName", "")
        return [*pods, _ready_pod(key.name, write.manifest, None, node)]
    if key.kind in ("Pod", "ReplicaSet"):
        return [pod for pod in pods if key not in (Key("Pod", pod.name), pod.controller)]
    workload = stored or observed.objects.get(key)
    if key.kind not in WORKLOADS or not workload:
        return pods
    replaced = {pod.name for pod in observed.pods_of(workload)}
    pods = [pod for pod in pods if pod.name not in replaced]
    if not is_running(stored):
        return pods
    count = workload["spec"].get("replicas") or workload["status"][_DAEMONS]
    template = workload["spec"]["template"]
    return pods + [_ready_pod(f"{key} {n}", template, key, f"{n}") for n in range(count)]


def _with_write(observed: Observed, write: Write, count_nodes: NodeCounter) -> Observed:
    if isinstance(write, DeleteFailedPods):
        return observed.replace(dead={})
    is_ours = not isinstance(write, Apply) or write.field_manager == names.FIELD_MANAGER
    if isinstance(write, Bind | OpenGate) or not is_ours:
        return observed
    objects = {key: each for key, each in observed.objects.items() if key != write.key}
    if not isinstance(write, Delete) and write.key.kind != "Pod":
        objects[write.key] = _as_stored(write, observed.objects.get(write.key, {}), count_nodes)
    pods = _pods_after(write, objects.get(write.key), observed)
    return observed.replace(objects=objects, pods=tuple(pods))


def _after(plan: Plan, observed: Observed, count_nodes: NodeCounter) -> Observed:
    record, probes = plan.record, observed.probes
    if plan.must_save(observed):
        metadata = {"name": names.RECORD, "uid": "to-be-given"}
        stored = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata}
        observed = observed.replace(
            record=record, objects=observed.objects | {key_of(stored): stored}
        )
    for planned in plan.writes:
        observed = _with_write(observed, planned.write, count_nodes)
    service = observed.objects.get(
        Key("Service", record.service.name if record.service else names.SERVICE)
    )
    pods = tuple(pod for pod in observed.pods if not pod.is_being_deleted)
    # A pod that answers wrongly goes on doing so, and each zone is taken to answer.
    probes = Probes(
        route=Route.DIRECT if probes.route is Route.UNKNOWN else probes.route,
        errors=probes.errors,
        quiet=frozenset(pod.name for pod in pods),
        deletion_denied=True,
    )
    observed = observed.replace(service=service, pods=pods, probes=probes, all_services=())
    observed = observed.replace(sampled=None)
    return observed.with_endpoints(observed.selected_pods())
