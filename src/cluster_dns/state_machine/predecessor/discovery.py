"""Find the DNS that a cluster already has, and record what is to be inherited from it."""

import contextlib
import copy

from cluster_dns.dns.providers import inherit, scaler
from cluster_dns.model.findings.messages import StatusError, cannot_take_over
from cluster_dns.model.inputs.request import Request
from cluster_dns.model.objects import manifests, names
from cluster_dns.model.objects.names import Json, Role, key_of
from cluster_dns.model.objects.services import NODE_LOCAL, STOCK, selector_of, takes_queries
from cluster_dns.model.state.observed import Observed, is_running
from cluster_dns.model.state.record import UNDER_NONE, Predecessor, PredecessorStage, Record
from cluster_dns.model.state.revision import ServerConfig
from cluster_dns.state_machine.components import service
from cluster_dns.state_machine.plan import Context, Plan
from cluster_dns.state_machine.predecessor import takeover
from cluster_dns.state_machine.rollout import stages


def behind_service(record: Record, observed: Observed) -> list[Json]:
    """Return others' workloads that the DNS Service selects, or would if it were there."""
    return observed.foreign_workloads(
        selector_of(observed.service) or (record.service or STOCK).selector
    )


def _predecessors_of_lost_record(record: Record, observed: Observed) -> list[Json]:
    """Return what the charm took over under a record that has since been lost."""
    if record.predecessor:
        return []
    named = [
        manifests.annotations(ours).get(names.PREDECESSOR)
        for ours in observed.workloads(Role.SERVER)
    ]
    return [
        each
        for each in behind_service(record, observed)
        if str(key_of(each)) in named or names.PARKED in manifests.annotations(each)
    ]


def _looks_like_dns(workload: Json) -> bool:
    ports = (
        p for each in manifests.pod_spec(workload)["containers"] for p in each.get("ports", ())
    )
    return bool(inherit.provider_of(workload)) or any(p.get("protocol") == "UDP" for p in ports)


def _left_out_by_mistake(record: Record, observed: Observed) -> list[Json]:
    """Return running DNS servers that a wrong selector keeps from the DNS Service.

    One that has a Service of its own is not the cluster's.
    """
    if not observed.service or record.active:
        return []
    others = (s for s in observed.all("Service") if s is not observed.service and takes_queries(s))
    selectors = [selector_of(each) for each in others if key_of(each).name not in NODE_LOCAL]
    taken = [workload for each in selectors for workload in observed.foreign_workloads(each)]
    foreign = filter(is_running, observed.workloads(Role.FOREIGN))
    return [each for each in foreign if inherit.provider_of(each) and each not in taken]


def _workload_to_inherit_from(record: Record, context: Context) -> Json | None:
    """Return the predecessor's workload, or raise if it cannot be told."""
    intent, observed = context.intent, context.observed
    foreign = behind_service(record, observed)
    if not any(map(_looks_like_dns, foreign)):
        foreign = _left_out_by_mistake(record, observed) or foreign
    forgotten = _predecessors_of_lost_record(record, observed)
    running = [workload for workload in foreign if is_running(workload)]
    answering = [pod for pod in observed.with_role(Role.FOREIGN) if pod.name in observed.endpoints]
    if len(running) > 1:
        problem = f"{key_of(running[1])} is behind the same Service"
        raise cannot_take_over(key_of(running[0]), problem, "scale one of them to zero")
    if record.options is None:  # a first deploy inherits even from DNS that is down
        if answering and not running and not record.active:
            what, problem = f"Pod {answering[0].name}", "no Deployment or DaemonSet runs it"
            remedy = "take it out of the Service, or set dns-provider=none"
            raise cannot_take_over(what, problem, remedy)
        return next(iter(running + forgotten + ([] if record.active else foreign)), None)
    request = intent.inheritance_request(record)
    if running and (answering or request):
        return running[0]
    if request is Request.INHERIT and record.predecessor:
        saved = record.predecessor.workload
        return observed.objects.get(key_of(saved), saved)
    return next(iter(forgotten), None)


def _unparked(workload: Json) -> Json:
    saved = copy.deepcopy(manifests.portable(workload))
    replicas = saved["metadata"].get("annotations", {}).pop(names.PARKED, "")
    manifests.pod_spec(saved).get("nodeSelector", {}).pop(names.PARKED, None)
    if replicas.isdigit() and saved["spec"].get("replicas") == 0:
        saved["spec"]["replicas"] = int(replicas)
    return saved


def _dependencies(workload: Json, scalers: list[Json], observed: Observed) -> list[Json]:
    specs = [manifests.pod_spec(each) for each in (workload, *scalers)]
    accounts = {spec.get("serviceAccountName", "default") for spec in specs}
    configs = {source["name"] for spec in specs for _, source in manifests.configmap_sources(spec)}
    bindings = [
        each
        for each in observed.foreign_dependencies
        if any(subject["name"] in accounts for subject in each.get("subjects") or [])
    ]
    wanted = {("ServiceAccount", account) for account in accounts}
    wanted |= {("ClusterRole", binding["roleRef"]["name"]) for binding in bindings}
    wanted |= {("ConfigMap", name) for name in (*configs, *map(scaler.configmap_of, scalers))}
    found = [
        each
        for each in (*observed.foreign_dependencies, *observed.all("ConfigMap"))
        if key_of(each)[:2] in wanted
    ]
    hpas = [each for each in observed.foreign_dependencies if scaler.is_hpa_of(workload, each)]
    return [manifests.portable(each) for each in found + bindings + hpas]


def _record_predecessor(plan: Plan, workload: Json, observed: Observed) -> Plan:
    """Save a copy of the predecessor in the record.

    What has since been deleted of one that is known already is kept from the earlier copy.
    """
    known, scalers = plan.record.predecessor, observed.autoscalers(workload)
    if not known or key_of(known.workload) != key_of(workload):
        known = Predecessor(workload)
    found = (*known.saved_dependencies, *_dependencies(workload, scalers, observed))
    predecessor = Predecessor(
        _unparked(workload),
        tuple(map(_unparked, scalers)) or known.autoscalers,
        tuple({key_of(each): each for each in found}.values()),
        PredecessorStage.RUNNING
        if is_running(observed.objects.get(key_of(workload)))
        else PredecessorStage.DONE,
    )
    return takeover.with_predecessor(plan, predecessor)


def _settings_of(record: Record, workload: Json, observed: Observed) -> ServerConfig:
    predecessor, earlier = record.predecessor, record.inherited
    assert predecessor
    assert record.service
    # A DaemonSet has no replicas, and once it is parked it has no pods either.
    pods = workload.get("status", {}).get("desiredNumberScheduled", 0)
    size = predecessor.workload["spec"].get(
        "replicas", pods or (earlier.replicas if earlier else 0)
    )
    try:
        return inherit.from_predecessor(
            predecessor, observed.configmaps, size, record.service.pod_port
        )
    except inherit.UnreadableError as error:
        remedy = "run `inherit clear=true` to replace it with stock DNS"
        raise cannot_take_over(key_of(workload), str(error), remedy) from None


def discover_predecessor(plan: Plan, context: Context) -> Plan:
    """Find the DNS that is there, and record its Service, its copy and its settings."""
    intent, observed = context.intent, context.observed
    record = plan.record
    if not intent.looks_for_predecessor(record):
        return plan
    workload = _workload_to_inherit_from(record, context)
    if not record.service or (workload and observed.service and record.phase in UNDER_NONE):
        plan = service.adopt(plan, observed, workload)
    if workload:
        if manifests.pod_spec(workload).get("hostNetwork"):
            problem = "clients may use it on the host's network"
            raise cannot_take_over(
                key_of(workload), problem, "move it to the pod network, or set dns-provider=none"
            )
        plan = _record_predecessor(plan, workload, observed)
    elif record.predecessor and record.predecessor.stage in (
        PredecessorStage.RETURNING,
        PredecessorStage.RETURNED,
    ):
        plan = takeover.move_to(plan, PredecessorStage.RUNNING, observed.now)

    if intent.inheritance_request(record) is Request.FORGET:
        return takeover.with_inherited(plan, None, "inherited settings are forgotten")
    if not workload or not plan.record.predecessor:
        return plan
    inherited = _settings_of(plan.record, workload, observed)
    if record.phase in UNDER_NONE and (is_running(workload) or not record.active):
        plan = stages.with_provider(plan, inherited.provider, inherited.domain)
    return takeover.with_inherited(
        plan, inherited, f"settings are inherited from {key_of(workload)}"
    )


def recover_lost_predecessor(plan: Plan, context: Context) -> Plan:
    """Find again the predecessor that a lost record had.

    Under `none` nothing is taken over, but `hand-back` needs it.
    """
    record, observed = plan.record, context.observed
    rebuilt = record.options is None
    stopped = not any(map(is_running, behind_service(record, observed)))
    if rebuilt or (stopped and _predecessors_of_lost_record(record, observed)):
        with contextlib.suppress(StatusError):  # `auto` reports it, and `none` must still work
            return discover_predecessor(plan, context)
    return plan
