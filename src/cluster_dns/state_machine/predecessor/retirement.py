"""Retire the predecessor without losing a query, and bring it back when asked.

Its pods may die the moment they are told to, so they leave the Service first.
"""

from cluster_dns.dns.providers import inherit, scaler
from cluster_dns.model.findings.messages import Message
from cluster_dns.model.objects import installers, manifests, names
from cluster_dns.model.objects.names import Json, Key, Role, key_of
from cluster_dns.model.objects.services import live_selector
from cluster_dns.model.objects.writes import Create, Delete, Patch
from cluster_dns.model.state.drain_times import MIN_DRAIN_SECONDS
from cluster_dns.model.state.history import HistoryEntry
from cluster_dns.model.state.observed import HPA, WORKLOADS, Observed, is_running
from cluster_dns.model.state.record import Predecessor, PredecessorStage, Record
from cluster_dns.state_machine import health
from cluster_dns.state_machine.plan import LONGEST_POLL, Context, Plan
from cluster_dns.state_machine.predecessor import discovery, takeover
from cluster_dns.state_machine.routing import drain

LONGEST_PARKING = 30  # seconds for which a stopped workload's pods are expected to go


def is_being_retired(record: Record) -> bool:
    return record.predecessor is not None and record.predecessor.is_being_retired


def ready_to_be_parked(record: Record, observed: Observed) -> Key | None:
    """Return the predecessor's workload, if it runs and our pods can take its place."""
    if not record.predecessor or not record.active or not is_being_retired(record):
        return None
    key = key_of(record.predecessor.workload)
    count = health.count_pods(record.active, record, observed)
    can_replace = count.complete or (record.predecessor.is_leaving and count.serving)
    return key if can_replace and is_running(observed.objects.get(key)) else None


def give_way(plan: Plan, observed: Observed) -> Plan:
    """Stop retiring a predecessor whose manager has put its pods back in the Service."""
    predecessor = plan.record.predecessor
    if not predecessor or not predecessor.is_leaving or not observed.service:
        return plan
    selector = live_selector(observed.service)
    is_put_back = any(
        plan.record.left_at(pod.name) and manifests.selects(selector, pod.labels)
        for pod in observed.pods_of(predecessor.workload)
    )
    return takeover.move_to(plan, PredecessorStage.DONE, observed.now) if is_put_back else plan


def retire(plan: Plan, context: Context) -> Plan:
    """Take the predecessor one stage further."""
    observed, predecessor = context.observed, plan.record.predecessor
    if not predecessor or predecessor.stage is PredecessorStage.DONE:
        return _report_foreign_dns(_delete_its_hpa(plan, observed), observed)
    if not predecessor.is_being_retired:  # a removed application had given it back
        return takeover.move_to(plan, PredecessorStage.RUNNING, observed.now)
    live = observed.objects.get(key_of(predecessor.workload))
    if not live or not is_running(live):
        return _wait_for_its_pods(_delete_its_hpa(plan, observed), observed, predecessor, live)
    if not ready_to_be_parked(plan.record, observed):
        return takeover.move_to(plan, PredecessorStage.RUNNING, observed.now)
    return _STAGES[predecessor.stage](plan.requeue_after(LONGEST_POLL), context, predecessor, live)


def _running(plan: Plan, context: Context, predecessor: Predecessor, live: Json) -> Plan:
    """Stop its autoscalers, and then begin the drain."""
    scalers = (context.observed.objects.get(key_of(each)) for each in predecessor.autoscalers)
    if running := [_park(each) for each in scalers if each and is_running(each)]:
        return plan.with_writes(*running, stops_serving=True)
    return takeover.move_to(plan, PredecessorStage.DRAINING, context.observed.now)


def _draining(plan: Plan, context: Context, predecessor: Predecessor, live: Json) -> Plan:
    """Park it once its pods have drained."""
    if not drain.has_drained(context.observed.pods_of(live), plan, context):
        return plan
    plan = takeover.with_predecessor(
        plan, predecessor.replace(generation=live["metadata"]["generation"])
    )
    plan = plan.with_history(HistoryEntry(f"{key_of(live)} is parked; `hand-back` restores it"))
    plan = takeover.move_to(plan, PredecessorStage.PARKING, context.observed.now)
    return plan.with_writes(_park(live), stops_serving=True)


def _parking(plan: Plan, context: Context, predecessor: Predecessor, live: Json) -> Plan:
    """Park it if a hook died before doing so, and give up if someone has started it again."""
    if live["metadata"]["generation"] != predecessor.generation:
        return takeover.move_to(plan, PredecessorStage.DONE, context.observed.now)
    is_drained = drain.has_drained(context.observed.pods_of(live), plan, context)
    return plan.with_writes(_park(live), stops_serving=True) if is_drained else plan


_STAGES = {
    PredecessorStage.RUNNING: _running,
    PredecessorStage.DRAINING: _draining,
    PredecessorStage.PARKING: _parking,
}


def _delete_its_hpa(plan: Plan, observed: Observed) -> Plan:
    """Delete a parked predecessor's HPA, which `hand-back` makes again.

    Its selector takes our pods too, and pods that two HPAs select are scaled by neither.
    """
    before, saved = plan, plan.record.predecessor
    if not saved or is_running(observed.objects.get(key_of(saved.workload))):
        return plan
    for live in (each for each in observed.all(HPA) if scaler.is_hpa_of(saved.workload, each)):
        others = (each for each in saved.saved_dependencies if key_of(each) != key_of(live))
        saved = saved.replace(saved_dependencies=(*others, manifests.portable(live)))
        plan = takeover.with_predecessor(plan, saved).with_writes(Delete(key_of(live)))
    return plan.optional_since(before)


def _wait_for_its_pods(
    plan: Plan, observed: Observed, predecessor: Predecessor, live: Json | None
) -> Plan:
    """End the retirement once the parked workload's pods are gone.

    The Service stays narrow until then, but not for ever: some pods never go.
    """
    selector, elapsed = predecessor.workload["spec"]["selector"], observed.now - predecessor.since
    pods_remain = any(
        observed.is_alive(pod) and pod.controller and manifests.matches(selector, pod.labels)
        for pod in observed.with_role(Role.FOREIGN)
    )
    is_still_counted = live is not None and _counts_pods(live)
    timeout = LONGEST_PARKING if pods_remain else MIN_DRAIN_SECONDS if is_still_counted else 0
    if 0 <= elapsed < timeout:
        return plan.requeue_after()
    return takeover.move_to(plan, PredecessorStage.DONE, observed.now)


def _counts_pods(live: Json) -> bool:
    """Say whether the workload's controller still counts any pod.

    It shares a cache of pods with the controller that would put them back in a Service.
    """
    status = live.get("status", {})
    counted = status.get("replicas") or status.get("numberMisscheduled")
    return bool(counted) or not manifests.is_seen_by_controller(live)


def _report_foreign_dns(plan: Plan, observed: Observed) -> Plan:
    """Report others' DNS that runs behind the Service. Fighting it would only make DNS flap."""
    record = plan.record
    retired = key_of(record.predecessor.workload) if record.predecessor else None
    for workload in filter(is_running, discovery.behind_service(record, observed)):
        if key_of(workload) == retired:
            manager, remedy = installers.who_changed(workload)
            finding = Message.PREDECESSOR_RESTARTED(
                manager=manager, workload=retired, remedy=remedy
            )
        elif key_of(workload).name == names.RESCUE:
            if not observed.serving(Role.SERVER):
                continue  # it is still needed
            finding = Message.RESCUE_STILL_RUNNING()
        else:
            finding = Message.OTHER_DNS_SERVING(workload=key_of(workload))
        plan = plan.with_findings(finding) if record.active else plan
    if inherited := record.inherited:
        source = observed.objects.get(Key("ConfigMap", inherited.source))
        if source and inherit.source_digest(source) != inherited.source_digest:
            plan = plan.with_findings(Message.PREDECESSOR_EDITED(name=inherited.source))
    return plan


def give_back(plan: Plan, observed: Observed) -> Plan:
    """Undo a takeover that is under way, or one that `hand-back` names."""
    before, predecessor = plan, plan.record.predecessor
    if not predecessor or predecessor.stage in (PredecessorStage.DONE, PredecessorStage.RETURNED):
        return plan
    others = {key_of(each): each for each in observed.foreign_dependencies}
    for saved in (*predecessor.saved_dependencies, *predecessor.autoscalers, predecessor.workload):
        live = observed.objects.get(key_of(saved)) or others.get(key_of(saved))
        is_wanted = predecessor.stage is PredecessorStage.RETURNING or saved["kind"] == HPA
        if live is None and is_wanted:
            labels = manifests.labels(saved) | names.OUTLIVES_APPLICATION
            restored = saved | {"metadata": saved["metadata"] | {"labels": labels}}
            added = plan.with_writes(Create(key_of(saved), restored))
            # One may not create a role that grants more than one has, and it may start without.
            plan = (
                added if saved["kind"] in (*WORKLOADS, "ConfigMap") else added.optional_since(plan)
            )
        elif live and names.PARKED in manifests.annotations(live):
            mark = {"annotations": {names.PARKED: None}}
            patch = {"metadata": mark, "spec": _size(saved, parked=False)}
            plan = plan.with_writes(Patch(key_of(saved), patch))
    if any(
        not each.is_optional or each.write.key not in observed.refused
        for each in plan.writes[len(before.writes) :]
    ):
        return plan.requeue_after()
    return takeover.move_to(plan, PredecessorStage.RETURNED, observed.now)


def _size(workload: Json, parked: bool) -> Json:
    if workload["kind"] == "DaemonSet":
        selector = {names.PARKED: "true" if parked else None}
        return {"template": {"spec": {"nodeSelector": selector}}}
    return {"replicas": 0 if parked else workload["spec"].get("replicas") or 1}


def _park(live: Json) -> Patch:
    mark = {names.PARKED: str(live["spec"].get("replicas", "true"))}
    patch = {"metadata": {"annotations": mark}, "spec": _size(live, parked=True)}
    return Patch(key_of(live), patch)
