"""Retire the predecessor without losing a query, and bring it back when asked.

Its pods may die the moment they are told to, so they leave the Service first.
"""

from cluster_dns.dns.providers import inherit
from cluster_dns.model.findings.messages import Message
from cluster_dns.model.objects import installers, manifests, names
from cluster_dns.model.objects.names import Json, Key, Role, key_of
from cluster_dns.model.objects.writes import Change, Verb
from cluster_dns.model.state import drain_times
from cluster_dns.model.state.drain_times import DRAIN
from cluster_dns.model.state.history import HistoryEntry
from cluster_dns.model.state.observed import WORKLOADS, Observed, Pod, is_running
from cluster_dns.model.state.record import Predecessor, Record, Stage
from cluster_dns.state_machine import health
from cluster_dns.state_machine.plan import Context, Plan
from cluster_dns.state_machine.predecessor import survey
from cluster_dns.state_machine.predecessor.stages import move_to
from cluster_dns.state_machine.routing import selectors

HOLD = DRAIN - 3  # then kube-proxy is left to forget the old pods, while they still answer
LONGEST_PARKING = 30  # seconds for which a stopped workload's pods are expected to go


def is_being_retired(record: Record) -> bool:
    return record.predecessor is not None and record.predecessor.stage is not Stage.DONE


def ready_to_be_parked(record: Record, observed: Observed) -> Key | None:
    """Return the predecessor's workload, if it runs and our pods can take its place."""
    if not record.predecessor or not record.active or not is_being_retired(record):
        return None
    key = key_of(record.predecessor.workload)
    count = health.count_pods(record.active, record, observed)
    has_begun = record.predecessor.stage is not Stage.RUNNING
    can_replace = count.complete or (has_begun and count.serving)
    return key if can_replace and is_running(observed.objects.get(key)) else None


def retire(plan: Plan, context: Context) -> Plan:
    observed, predecessor = context.observed, plan.record.predecessor
    if not predecessor or predecessor.stage is Stage.DONE:
        return _report_others(plan, observed)
    live = observed.objects.get(key_of(predecessor.workload))
    if not live or not is_running(live):
        return _wait_for_its_pods(plan, observed, predecessor, live)
    if not ready_to_be_parked(plan.record, observed):
        return move_to(selectors.widen(plan, observed), Stage.RUNNING, observed.now)
    return _STAGES[predecessor.stage](plan, context, predecessor, live)


def _running(plan: Plan, context: Context, predecessor: Predecessor, live: Json) -> Plan:
    """Stop its autoscalers, hold on to its pods, and take them out of the Services."""
    observed = context.observed
    plan = _hold_its_pods(plan, context, live)
    scalers = (observed.objects.get(key_of(each)) for each in predecessor.autoscalers)
    plan = plan.with_changes(*(_park(each) for each in scalers if each and is_running(each)))
    if wide := selectors.wide(_services(live, observed)):
        return selectors.narrow(plan, wide).with_wait()
    return move_to(plan, Stage.DRAINING, observed.now).with_wait()


def _draining(plan: Plan, context: Context, predecessor: Predecessor, live: Json) -> Plan:
    """Let the queries in flight finish, then let kube-proxy forget its pods, then park it."""
    observed, elapsed = context.observed, context.observed.now - predecessor.since
    if selectors.wide(_services(live, observed)):  # its manager has put the selector back
        return move_to(plan, Stage.DONE, observed.now)
    if 0 <= elapsed < HOLD:
        return _hold_its_pods(plan.with_wait(recheck_after=HOLD - elapsed), context, live)
    least = context.settings.drain
    plan = plan.with_wait(recheck_after=least - drain_times.COUNTING - elapsed)
    if 0 <= elapsed < least or any(map(manifests.is_ours, observed.all("EndpointSlice"))):
        return plan
    is_quiet = {pod.name for pod in _ready_pods(live, observed)} <= observed.probes.quiet
    if not is_quiet and 0 <= elapsed < drain_times.longest(least):
        return plan
    plan = plan.with_record(
        predecessor=predecessor.replace(generation=live["metadata"]["generation"])
    )
    plan = plan.with_history(HistoryEntry(f"{key_of(live)} is parked; `hand-back` restores it"))
    return move_to(plan, Stage.PARKING, observed.now).with_changes(_park(live))


def _parking(plan: Plan, context: Context, predecessor: Predecessor, live: Json) -> Plan:
    """It still runs. Either the hook died before parking it, or someone has started it again."""
    is_untouched = live["metadata"]["generation"] == predecessor.generation
    if is_untouched and not selectors.wide(_services(live, context.observed)):
        return plan.with_changes(_park(live))
    return move_to(plan, Stage.DONE, context.observed.now)


_STAGES = {Stage.RUNNING: _running, Stage.DRAINING: _draining, Stage.PARKING: _parking}


def _wait_for_its_pods(
    plan: Plan, observed: Observed, predecessor: Predecessor, live: Json | None
) -> Plan:
    """The Service stays narrow until they are gone, but not for ever: some pods never go."""
    selector, elapsed = predecessor.workload["spec"]["selector"], observed.now - predecessor.since
    pods_remain = any(
        observed.is_alive(pod) and pod.controller and manifests.matches(selector, pod.labels)
        for pod in observed.with_role(Role.FOREIGN)
    )
    is_still_counted = live is not None and _counts_pods(live)
    patience = LONGEST_PARKING if pods_remain else DRAIN if is_still_counted else 0
    if 0 <= elapsed < patience:
        return plan.with_wait()
    return move_to(plan, Stage.DONE, observed.now).with_wait()


def _counts_pods(live: Json) -> bool:
    """Its controller shares a cache of pods with the one that would put them back in a Service."""
    status = live.get("status", {})
    counted = status.get("replicas") or status.get("numberMisscheduled")
    return bool(counted) or not manifests.is_seen_by_controller(live)


def _report_others(plan: Plan, observed: Observed) -> Plan:
    """Report others' DNS that runs behind the Service. Fighting it would only make DNS flap."""
    record = plan.record
    retired = key_of(record.predecessor.workload) if record.predecessor else None
    for workload in filter(is_running, survey.behind_service(record, observed)):
        if key_of(workload) == retired:
            manager, remedy = installers.who_changed(workload)
            finding = Message.CONTESTED(manager=manager, workload=retired, remedy=remedy)
        elif key_of(workload).name == names.RESCUE:
            if not observed.serving(Role.SERVER):
                continue  # it is still needed
            finding = Message.RESCUE()
        else:
            finding = Message.RIVAL(workload=key_of(workload))
        plan = plan.with_findings(finding) if record.active else plan
    if inherited := record.inherited:
        source = observed.objects.get(Key("ConfigMap", inherited.source))
        if source and inherit.source_digest(source) != inherited.source_digest:
            plan = plan.with_findings(Message.PREDECESSOR_EDITED(name=inherited.source))
    return plan


def give_back(plan: Plan, observed: Observed) -> Plan:
    """Under `none`: undo a takeover that is under way, or one that `hand-back` names."""
    plan, predecessor = selectors.widen(plan, observed), plan.record.predecessor
    if not predecessor or predecessor.stage in (Stage.DONE, Stage.RETURNED):
        return plan
    changes, access = [], {key_of(each): each for each in observed.their_dependencies}
    for saved in (*predecessor.saved_dependencies, *predecessor.autoscalers, predecessor.workload):
        live = observed.objects.get(key_of(saved)) or access.get(key_of(saved))
        if live is None and predecessor.stage is Stage.RETURNING:
            labels = manifests.labels(saved) | names.OUTLIVES_APPLICATION
            restored = saved | {"metadata": saved["metadata"] | {"labels": labels}}
            # One may not create a role that grants more than one has, and it may start without.
            is_access = saved["kind"] not in (*WORKLOADS, "ConfigMap")
            changes.append(Change(Verb.CREATE, key_of(saved), restored, is_optional=is_access))
        elif live and names.PARKED in manifests.annotations(live):
            mark = {"annotations": {names.PARKED: None}}
            patch = {"metadata": mark, "spec": _size(saved, parked=False)}
            changes.append(Change(Verb.PATCH, key_of(saved), patch))
    if not all(change.is_optional for change in changes):
        return plan.with_changes(*changes).with_wait()
    return move_to(plan, Stage.RETURNED, observed.now)


def _services(workload: Json, observed: Observed) -> list[Json]:
    return selectors.services_of(manifests.labels(workload["spec"]["template"]), observed)


def _ready_pods(workload: Json, observed: Observed) -> list[Pod]:
    theirs, selector = observed.with_role(Role.FOREIGN), workload["spec"]["selector"]
    return [pod for pod in theirs if pod.ready and manifests.matches(selector, pod.labels)]


def _hold_its_pods(plan: Plan, context: Context, live: Json) -> Plan:
    observed = context.observed
    services, pods = _services(live, observed), _ready_pods(live, observed)
    return selectors.keep_in_flight(plan, context, services, pods)


def _size(workload: Json, parked: bool) -> Json:
    if workload["kind"] == "DaemonSet":
        selector = {names.PARKED: "true" if parked else None}
        return {"template": {"spec": {"nodeSelector": selector}}}
    return {"replicas": 0 if parked else workload["spec"].get("replicas") or 1}


def _park(live: Json) -> Change:
    mark = {names.PARKED: str(live["spec"].get("replicas", "true"))}
    patch = {"metadata": {"annotations": mark}, "spec": _size(live, parked=True)}
    return Change(Verb.PATCH, key_of(live), patch, takes_away=True)
