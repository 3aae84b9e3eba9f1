"""Retire the predecessor without losing a query, and bring it back when asked.

Its pods may die the moment they are told to, so they leave the Service first: its selector is
narrowed to our pods, while an EndpointSlice of ours keeps their queries in flight alive.
"""

from cluster_dns import templates
from cluster_dns.dns.providers import inherit
from cluster_dns.dns.providers.base import DRAIN
from cluster_dns.machine import converge, health, survey
from cluster_dns.machine.step import Context, Step
from cluster_dns.model import managers, manifests, names
from cluster_dns.model.change import Change, Verb
from cluster_dns.model.history import Entry
from cluster_dns.model.messages import Message
from cluster_dns.model.names import Json, Key, key_of
from cluster_dns.model.observed import Observed, Pod, is_running
from cluster_dns.model.record import Phase, Predecessor, Stage
from cluster_dns.model.services import selector_of, takes_queries

HOLD = DRAIN - 3  # then kube-proxy is left to forget the old pods, while they still answer


def _is_narrowed(service: Json) -> bool:
    return names.ROLE in service["spec"].get("selector", {}) and not manifests.is_ours(service)


def _select(service: Json, role: str | None) -> Change:
    patch = {"spec": {"selector": {names.ROLE: role}}}
    return Change(Verb.PATCH, key_of(service), patch, takes_away=role is not None)


def widen(step: Step, observed: Observed) -> Step:
    return step.with_changes(
        *(_select(s, None) for s in observed.all("Service") if _is_narrowed(s))
    )


def _services(workload: Json, observed: Observed) -> list[Json]:
    labels = manifests.labels(workload["spec"]["template"])
    return [
        service
        for service in observed.all("Service")
        if takes_queries(service) and manifests.selects(selector_of(service), labels)
    ]


def _slices(services: list[Json], pods: list[Pod], port: int) -> list[Json]:
    found = []
    for service in services:
        udp = [p for p in service["spec"]["ports"] if p["protocol"] == "UDP"]
        for family in service["spec"]["ipFamilies"]:
            found += templates.manifests(
                "common/drain.yaml.j2",
                service=key_of(service).name,
                family=family,
                ports=[{"name": p.get("name", ""), "port": port, "protocol": "UDP"} for p in udp],
                pods=[
                    (address, pod.node)
                    for pod in pods
                    for address in pod.addresses
                    if (":" in address) == (family == "IPv6")
                ][:1000],
            )
    return [each for each in found if each["endpoints"]]


def _size(workload: Json, parked: bool) -> Json:
    if workload["kind"] == "DaemonSet":
        selector = {names.PARKED: "true" if parked else None}
        return {"template": {"spec": {"nodeSelector": selector}}}
    return {"replicas": 0 if parked else workload["spec"].get("replicas") or 1}


def _park(live: Json) -> Change:
    mark = {names.PARKED: str(live["spec"].get("replicas", "true"))}
    patch = {"metadata": {"annotations": mark}, "spec": _size(live, parked=True)}
    return Change(Verb.PATCH, key_of(live), patch, takes_away=True)


def _drain(
    step: Step, context: Context, before: Predecessor, live: Json
) -> tuple[Step, list[Json]]:
    observed, record = context.observed, step.record
    assert record.frontend
    services, elapsed = _services(live, observed), observed.now - before.since
    narrowed = all(map(_is_narrowed, services))
    if before.stage is Stage.PARKING:
        if live["metadata"]["generation"] == before.generation and narrowed:
            return step.with_changes(_park(live)), []
        return step.with_record(predecessor=before.but(stage=Stage.DONE)), []
    if before.stage is Stage.DRAINING and not narrowed:
        return step.with_record(predecessor=before.but(stage=Stage.DONE)), []
    pods = [p for p in observed.with_role("foreign") if p.ready]
    pods = [p for p in pods if manifests.matches(live["spec"]["selector"], p.labels)]
    holding = before.stage is Stage.RUNNING or 0 <= elapsed < HOLD
    slices = _slices(services, pods, record.frontend.pod_port) if holding else []
    due_in = (HOLD if holding else DRAIN) - elapsed
    step = converge.ensure(step, context, slices).with_wait(recheck_after=due_in)
    if before.stage is Stage.RUNNING:
        scalers = [observed.objects.get(key_of(each)) for each in before.autoscalers]
        step = step.with_changes(*(_park(each) for each in scalers if each and is_running(each)))
        if narrowed:
            step = step.with_record(
                predecessor=before.but(stage=Stage.DRAINING, since=observed.now)
            )
        return step.with_changes(
            *(_select(s, "server") for s in services if not _is_narrowed(s))
        ), slices
    held = any(map(manifests.is_ours, observed.all("EndpointSlice")))
    if not held and not 0 <= elapsed < DRAIN:
        generation = live["metadata"]["generation"]
        parking = before.but(stage=Stage.PARKING, since=observed.now, generation=generation)
        step = step.with_history(Entry(f"{key_of(live)} is parked; `hand-back` restores it"))
        step = step.with_record(predecessor=parking).with_changes(_park(live))
    return step, slices


def _counts_pods(live: Json) -> bool:
    """Its controller shares a cache of pods with the one that would put them back in a Service."""
    status = live.get("status", {})
    counted = status.get("replicas") or status.get("numberMisscheduled")
    return bool(counted) or not manifests.is_seen_by_controller(live)


def retire(step: Step, context: Context) -> tuple[Step, list[Json]]:
    """Return the step, and the EndpointSlices that are not to be pruned yet."""
    observed, record, before = context.observed, step.record, step.record.predecessor
    if not before or before.stage is Stage.DONE:
        return _watch(widen(step, observed), observed), []
    live = observed.objects.get(key_of(before.workload))
    if not live or not is_running(live):
        selector = before.workload["spec"]["selector"]
        staying = [
            p
            for p in observed.with_role("foreign")
            if p.deletion_deadline is None and p.has_controller
        ]
        # Not for ever, since a DaemonSet goes on counting a pod on a dead node.
        lagging = live and _counts_pods(live) and 0 <= observed.now - before.since < DRAIN
        if lagging or any(manifests.matches(selector, pod.labels) for pod in staying):
            return step.with_wait(), []
        return step.with_record(predecessor=before.but(stage=Stage.DONE)).with_wait(), []
    count = record.active and health.count_pods(record.active, record, observed)
    begun = before.stage is not Stage.RUNNING
    if not count or not (count.complete or (begun and count.serving)):
        return widen(step, observed).with_record(predecessor=before.but(stage=Stage.RUNNING)), []
    if record.phase is Phase.SERVING:
        step = step.transition_to(Phase.DRAINING, str(key_of(live)))
    return _drain(step, context, before, live)


def _watch(step: Step, observed: Observed) -> Step:
    """Report others' DNS that runs behind the Service. Fighting it would only make DNS flap."""
    record, before = step.record, step.record.predecessor
    theirs = survey.behind_service(record, observed)
    for workload in filter(is_running, theirs if record.active else []):
        if before and key_of(before.workload) == key_of(workload):
            manager, cure = managers.blame(workload)
            step = step.with_status(
                Message.CONTESTED(manager=manager, workload=key_of(workload), cure=cure)
            )
        else:
            step = step.with_status(Message.RIVAL(workload=key_of(workload)))
    if inherited := record.inherited:
        source = observed.objects.get(Key("ConfigMap", inherited.source))
        if source and inherit.source_digest(source) != inherited.source_digest:
            step = step.with_status(Message.PREDECESSOR_EDITED(name=inherited.source))
    return step


def give_back(step: Step, observed: Observed) -> Step:
    """Under `none`: undo a takeover that is under way, or one that `hand-back` names."""
    step, before = widen(step, observed), step.record.predecessor
    if not before or before.stage in (Stage.DONE, Stage.RETURNED):
        return step
    changes = []
    for saved in (*before.belongings, *before.autoscalers, before.workload):
        live = observed.objects.get(key_of(saved))
        if live is None and before.stage is Stage.RETURNING:
            labels = manifests.labels(saved) | names.OUTLIVES_APPLICATION
            restored = saved | {"metadata": saved["metadata"] | {"labels": labels}}
            changes.append(Change(Verb.CREATE, key_of(saved), restored))
        elif live and names.PARKED in manifests.annotations(live):
            mark = {"annotations": {names.PARKED: None}}
            patch = {"metadata": mark, "spec": _size(saved, parked=False)}
            changes.append(Change(Verb.PATCH, key_of(saved), patch))
    # Its accounts and roles are not watched, so the workload, which comes last, marks the end.
    if any(change.key.kind in ("Deployment", "DaemonSet", "ConfigMap") for change in changes):
        return step.with_changes(*changes).with_wait()
    return step.with_record(predecessor=before.but(stage=Stage.RETURNED))
