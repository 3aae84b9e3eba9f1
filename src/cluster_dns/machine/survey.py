"""Find the DNS that a cluster already has, and record what is to be inherited from it."""

import contextlib
import copy

from cluster_dns.dns.providers import inherit
from cluster_dns.machine import frontend
from cluster_dns.machine.step import Context, Step
from cluster_dns.model import manifests, names
from cluster_dns.model.history import Entry
from cluster_dns.model.intent import Request
from cluster_dns.model.messages import Message, StatusError
from cluster_dns.model.names import Json, key_of
from cluster_dns.model.observed import Observed, is_running
from cluster_dns.model.record import UNDER_NONE, Inherited, Predecessor, Record, Stage
from cluster_dns.model.services import STOCK, selector_of


def _refuse(workload: Json, fault: str, cure: str) -> StatusError:
    return StatusError(Message.CANNOT_TAKE_OVER(what=key_of(workload), fault=fault, cure=cure))


def behind_service(record: Record, observed: Observed) -> list[Json]:
    """Return others' workloads that the DNS Service selects, or would if it were there."""
    return observed.their_workloads(
        selector_of(observed.service) or (record.frontend or STOCK).selector
    )


def _forgotten(record: Record, observed: Observed) -> list[Json]:
    """Return what the charm took over under a record that has since been lost."""
    if record.predecessor:
        return []
    named = [
        manifests.annotations(ours).get(names.PREDECESSOR) for ours in observed.our_workloads()
    ]
    return [
        each
        for each in behind_service(record, observed)
        if str(key_of(each)) in named or names.PARKED in manifests.annotations(each)
    ]


def _candidate(record: Record, context: Context) -> Json | None:
    intent, _, observed = context
    theirs = behind_service(record, observed)
    forgotten = _forgotten(record, observed)
    running = [workload for workload in theirs if is_running(workload)]
    answering = [pod for pod in observed.with_role("foreign") if pod.name in observed.endpoints]
    if len(running) > 1:
        fault = f"{key_of(running[1])} is behind the same Service"
        raise _refuse(running[0], fault, "scale one of them to zero")
    if record.options is None:  # a first deploy inherits even from DNS that is down
        if answering and not running and not record.active:
            what, fault = f"Pod {answering[0].name}", "no Deployment or DaemonSet runs it"
            cure = "take it out of the Service, or set dns-provider=none"
            raise StatusError(Message.CANNOT_TAKE_OVER(what=what, fault=fault, cure=cure))
        return next(iter(running + forgotten + ([] if record.active else theirs)), None)
    asked = intent.request in (Request.INHERIT, Request.FORGET)
    if running and (answering or asked):
        return running[0]
    if intent.request is Request.INHERIT and record.predecessor:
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


def _belongings(workloads: list[Json], observed: Observed) -> list[Json]:
    specs = [manifests.pod_spec(workload) for workload in workloads]
    accounts = {spec.get("serviceAccountName") for spec in specs}
    configs = {source["name"] for spec in specs for _, source in manifests.configmap_sources(spec)}
    bindings = [
        each
        for each in observed.foreign_rbac
        if any(subject["name"] in accounts for subject in each.get("subjects") or [])
    ]
    wanted = {("ServiceAccount", account) for account in accounts}
    wanted |= {("ClusterRole", binding["roleRef"]["name"]) for binding in bindings}
    wanted |= {("ConfigMap", name) for name in configs}
    found = [
        each
        for each in (*observed.foreign_rbac, *observed.all("ConfigMap"))
        if key_of(each)[:2] in wanted
    ]
    return [manifests.portable(each) for each in found + bindings]


def _predecessor(workload: Json, record: Record, observed: Observed) -> Predecessor:
    scalers = observed.autoscalers(workload)
    before = record.predecessor
    same = before and key_of(before.workload) == key_of(workload)
    belongings = {key_of(each): each for each in (before.belongings if before and same else ())}
    belongings |= {key_of(each): each for each in _belongings([workload, *scalers], observed)}
    live = observed.objects.get(key_of(workload))
    return Predecessor(
        _unparked(workload),
        tuple(map(_unparked, scalers)) or (before.autoscalers if before and same else ()),
        tuple(belongings.values()),
        Stage.RUNNING if is_running(live) else Stage.DONE,
    )


def _settings_of(predecessor: Predecessor, workload: Json, earlier: Inherited | None) -> Inherited:
    configmaps = {key_of(m).name: m for m in predecessor.belongings if m["kind"] == "ConfigMap"}
    # A DaemonSet has no replicas, and once it is parked it has no pods either.
    pods = workload.get("status", {}).get("desiredNumberScheduled", 0)
    size = predecessor.workload["spec"].get(
        "replicas", pods or (earlier.replicas if earlier else 0)
    )
    try:
        return inherit.read(manifests.pod_spec(predecessor.workload), configmaps, size)
    except inherit.UnreadableError as error:
        cure = "run `inherit clear=true` to replace it with stock DNS"
        raise _refuse(workload, str(error), cure) from None


def _inheriting(step: Step, inherited: Inherited | None, why: str) -> Step:
    before = step.record.inherited
    if inherited == before:
        return step
    return step.with_history(Entry(why, files=before.files if before else {})).with_record(
        inherited=inherited
    )


def _fill_in(step: Step) -> Step:
    """An older record says neither how the image started, nor which empty ConfigMap was its own."""
    inherited, predecessor = step.record.inherited, step.record.predecessor
    if not inherited or not predecessor or inherited.launch:
        return step
    with contextlib.suppress(StatusError):
        again = _settings_of(predecessor, predecessor.workload, inherited)
        return step.with_record(inherited=again.but(replicas=inherited.replicas))
    return step


def discover_predecessor(step: Step, context: Context) -> Step:
    intent, _, observed = context
    step = _fill_in(step)
    record, before = step.record, step.record.predecessor
    if not intent.surveys(record):
        return step
    workload = _candidate(record, context)
    if not record.frontend or (workload and observed.service and record.phase in UNDER_NONE):
        step = step.with_record(frontend=frontend.describe(observed, workload))
    if workload:
        if manifests.pod_spec(workload).get("hostNetwork"):
            fault = "it runs on the host's network, where clients may use the node's address"
            raise _refuse(workload, fault, "move it to the pod network, or set dns-provider=none")
        step = step.with_record(predecessor=_predecessor(workload, record, observed))
    elif before and before.stage in (Stage.RETURNING, Stage.RETURNED):
        step = step.with_record(predecessor=before.but(stage=Stage.RUNNING))

    if intent.request is Request.FORGET:
        return _inheriting(step, None, "inherited settings are forgotten")
    if not workload or not step.record.predecessor:
        return step
    inherited = _settings_of(step.record.predecessor, workload, record.inherited)
    if record.phase in UNDER_NONE and (is_running(workload) or not record.active):
        step = step.with_record(provider=inherited.provider, domain=inherited.domain)
    return _inheriting(step, inherited, f"settings are inherited from {key_of(workload)}")


def recall(step: Step, context: Context) -> Step:
    """Under `none` nothing is taken over, but what a lost record said of a takeover is needed."""
    record, observed = step.record, context.observed
    rebuilt = record.options is None
    stopped = not any(map(is_running, behind_service(record, observed)))
    if rebuilt or (stopped and _forgotten(record, observed)):
        with contextlib.suppress(StatusError):  # `auto` reports it, and `none` must still work
            return discover_predecessor(step, context)
    return step
