"""Report on DNS as it was observed, and on what has been written."""

from collections.abc import Iterable, Iterator

from cluster_dns.model.findings.messages import Message, finding_of, first_few, shorten
from cluster_dns.model.findings.status import Finding, Severity, State, worst_first
from cluster_dns.model.inputs.intent import Intent
from cluster_dns.model.inputs.settings import NonePolicy
from cluster_dns.model.objects import manifests, names
from cluster_dns.model.objects.names import Key, Role, key_of
from cluster_dns.model.objects.services import addresses
from cluster_dns.model.state.observed import Observed, Route, is_running
from cluster_dns.model.state.record import MANAGED, Phase, Record
from cluster_dns.state_machine import components, handover, health
from cluster_dns.state_machine.answer_checks import hold
from cluster_dns.state_machine.components import service
from cluster_dns.state_machine.plan import Plan, Requeue, Wait
from cluster_dns.state_machine.repair import paused_by
from cluster_dns.state_machine.rollout import rollback, verdict

UNDONE_SHOWN_FOR = 3600


def report(intent: Intent, plan: Plan, observed: Observed, is_written: bool) -> tuple[Finding, ...]:
    """Return all findings. Until a plan is written, nothing that it only decided is reported."""
    record, found = (plan.record if is_written else observed.record), list(plan.findings)
    if _position(record) != _position(plan.record):
        found = [
            each for each in found if each.severity not in (Severity.IN_PROGRESS, Severity.HEALTHY)
        ]
        found.append(Message.NOT_APPLIED())
    if (edit := plan.record.undone_edit) and edit != record.undone_edit:
        found.append(Message.OBJECT_EDITED(what=edit.what))
    try:
        if (standing := rollback.in_force(record, intent)) and record.phase in MANAGED:
            found.insert(0, rollback.finding(standing, intent, record))
        found += _of_dns(record, observed, paused_by(intent, observed))
        is_down = any(each.severity is Severity.DOWN for each in found)
        return tuple(each for each in found if not is_down or each.code != Message.SERVING.code)
    except Exception as error:
        return (*found, finding_of(error))


def of_split_answers(intent: Intent, observed: Observed | None) -> tuple[Finding, ...]:
    """Return a finding if two revisions answer. Under Juju it is a note, as a hook ends that."""
    if not observed or len(revisions := observed.serving_revisions) < 2:
        return ()
    finding = Message.ANSWERS_SPLIT(revisions=" and ".join(revisions))
    return (finding if intent.is_command else finding.at_most(Severity.NOTE).with_remedy(""),)


def state_of(findings: Iterable[Finding], requeue: Requeue | None) -> State:
    """Return whether a pass that ended like this has more to do, or else how it came out."""
    worst = worst_first(findings)[0]
    is_waiting = worst.severity is Severity.IN_PROGRESS and not worst.remedy.otherwise
    if is_waiting or (requeue and requeue.wait > Wait.RECHECK):
        return State.RECONCILING
    return State.READY if worst.severity >= Severity.HEALTHY else State.STALLED


def _position(record: Record) -> tuple[object, ...]:
    """Return how far a record has come: its phase, its target, and whether that takes queries."""
    is_scaling = record.incoming and record.incoming.canary_passed
    return record.phase, record.latest and record.latest.id, is_scaling


def _of_dns(record: Record, observed: Observed, pause: str | None) -> Iterator[Finding]:
    if _is_dns_expected(record, observed):
        yield from _outage(record, observed, pause)
    if pause:
        ours, foreign = (len(observed.serving(role)) for role in (Role.SERVER, Role.FOREIGN))
        if ours + foreign:
            yield Message.PAUSED(what=pause, ours=ours, foreign=foreign)
        elif not _is_dns_expected(record, observed):
            yield Message.PAUSED_WITHOUT_DNS(what=pause)
    if record.active and record.phase in (*MANAGED, Phase.HANDING_OVER):
        yield from components.status(record, observed)
        yield from _notes(record, observed)


def _is_dns_expected(record: Record, observed: Observed) -> bool:
    """Say whether having no DNS would be an outage.

    It is none on a first start, nor where the operator has had DNS removed or moved.
    """
    if record.options is None:
        return False
    if not record.settings.wants_dns and record.settings.none_policy is NonePolicy.REMOVE:
        return False
    if record.phase is Phase.OFF:
        return not handover.answers_elsewhere(record, observed)
    return bool(record.active or (record.phase in MANAGED and record.revisions.provider))


def _outage(record: Record, observed: Observed, pause: str | None) -> Iterator[Finding]:
    live, probes = observed.service, observed.probes
    has_service = live is not None and record.address in addresses(live)
    may_be_silent = probes.service_silent or probes.route is not Route.DIRECT
    if live and may_be_silent and record.phase in MANAGED and service.has_wrong_ports(record, live):
        yield Message.SERVICE_PORTS_WRONG(service=key_of(live), remedy="correct its ports")
    elif not has_service or not observed.serving():
        finding = _what_is_missing(record, observed, has_service)
        if pause:
            finding = finding.with_remedy(f"undo the pause by {pause}")
        elif record.phase in (Phase.OFF, Phase.UNMANAGED):
            finding = finding.with_remedy("repair your DNS, or set dns-provider=auto")
        yield finding
    elif probes.service_silent and health.may_not_be_routed_yet(observed):
        yield Message.SERVICE_PENDING(address=record.address)
    elif probes.service_silent:
        yield Message.SERVICE_NOT_ROUTED(address=record.address, remedy="check kube-proxy")


def _what_is_missing(record: Record, observed: Observed, has_service: bool) -> Finding:
    """Return the cause of an outage in which the Service is gone, or no pod serves."""
    active, name = record.active, record.service.name if record.service else names.SERVICE
    workload = observed.workload_of(active) if active else None
    gone = [] if has_service else [Key("Service", name)]
    gone += [Key(active.kind, active.account)] if active and not workload else []
    if record.node_cache and record.node_cache.is_in_use:
        parts = (Key("Service", names.SERVERS), Key("DaemonSet", names.NODE_CACHE))
        gone += [key for key in parts if key not in observed.objects]
    if gone:
        objects, are = " and ".join(map(str, gone)), "are" if len(gone) > 1 else "is"
        return Message.OBJECTS_MISSING(objects=objects, are=are, remedy="run `reconcile`")
    is_starting = not active and record.phase is Phase.STARTING
    remedy = "wait for the new pods" if is_starting else "run `diagnose`"
    if not active or not workload:
        return Message.NOTHING_ANSWERS(address=record.address, remedy=remedy)
    if not is_running(workload):
        remedy = "scale it up, or set management-mode=reconcile"
        return Message.SCALED_TO_ZERO(workload=key_of(workload), remedy=remedy)
    count = health.count_pods(active, record, observed)
    reason = count.failure_reason or _why_no_pod_serves(record, observed)
    return Message.NO_POD_SERVING(wanted=count.wanted, reason=reason, remedy=remedy)


def _why_no_pod_serves(record: Record, observed: Observed) -> str:
    pods = [pod for pod in observed.with_role(Role.SERVER) if not pod.is_being_deleted]
    if reason := health.failure_reason(pods, observed):
        return reason
    if dying_pods := health.dying_pods(record, observed):
        return dying_pods.cause
    if pods and all(map(observed.is_on_dead_node, pods)):
        return f"their nodes are not ready ({first_few(sorted({pod.node for pod in pods}))})"
    if any(pod.ready for pod in pods):
        return "the Service does not select the pods that are ready"
    waiting_for = next((f" ({shorten(pod.waiting_for)})" for pod in pods if pod.waiting_for), "")
    return f"none is ready yet{waiting_for}" if pods else "none has been started"


def _notes(record: Record, observed: Observed) -> Iterator[Finding]:
    for required, answer in observed.probes.unmet_names.items():
        wanted = f", not {required.answer}" if required.answer else ""
        yield Message.REQUIRED_NAME_FAILS(name=required, answer=shorten(answer, 60) + wanted)
    yield from verdict.notes(record)
    yield from hold.unused_entries(record)
    errors = observed.probes.zone_errors
    if silent := [f"{zone or 'outside names'} ({how})" for zone, how in errors.items()]:
        yield Message.FORWARDER_SILENT(zones=first_few(silent))
    for name in record.avoided_nodes[:3]:
        known = record.avoided[name]
        yield Message.NODE_AVOIDED(node=name, count=known.count, reason=known.reason)
    for key, manifest in observed.terminating.items():
        if key.kind != "Pod":
            yield Message.DELETION_PENDING(what=key, finalizers=manifests.finalizers(manifest))
    if (edit := record.undone_edit) and observed.now < edit.when + UNDONE_SHOWN_FOR:
        message = Message.SELECTOR_RESET if edit.manager else Message.EDIT_UNDONE
        yield message(what=edit.what, manager=edit.manager)
    for configmap in observed.all("ConfigMap"):
        if manifests.labels(configmap).get(names.ROLE) == Role.DAMAGED_HISTORY:
            yield Message.HISTORY_DAMAGED(name=configmap["metadata"]["name"])
