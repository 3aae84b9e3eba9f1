"""What is found about DNS as it is, once the step is decided. The worst finding is the status."""

from collections.abc import Iterator

from cluster_dns.model.findings.messages import Message, first_few, shorten
from cluster_dns.model.findings.status import Finding
from cluster_dns.model.inputs.settings import NonePolicy
from cluster_dns.model.objects import manifests, names
from cluster_dns.model.objects.names import Key, Role
from cluster_dns.model.objects.services import addresses
from cluster_dns.model.state.observed import Observed, is_running
from cluster_dns.model.state.record import MANAGED, Phase, Record
from cluster_dns.state_machine import components, handover, health
from cluster_dns.state_machine.plan import Plan

UNDONE_SHOWN_FOR = 3600


def findings(plan: Plan, observed: Observed, pause: str) -> Iterator[Finding]:
    record = plan.record
    if _is_dns_expected(record, observed):
        yield from _outage(record, observed, pause)
    if pause:
        ours, theirs = (len(observed.serving(role)) for role in (Role.SERVER, Role.FOREIGN))
        if ours + theirs:
            yield Message.PAUSED(what=pause, ours=ours, theirs=theirs)
        elif not _is_dns_expected(record, observed):
            yield Message.PAUSED_WITHOUT_DNS(what=pause)
    if record.active and record.phase in (*MANAGED, Phase.HANDING_OVER):
        yield from components.judge_all(record, observed)
        yield from _notes(record, observed)


def _is_dns_expected(record: Record, observed: Observed) -> bool:
    """It is not on a first start, nor where the operator has had it removed or moved."""
    if record.options is None:
        return False
    if not record.settings.wants_dns and record.settings.none_policy is NonePolicy.REMOVE:
        return False
    if record.phase is Phase.OFF:
        return not handover.answers_elsewhere(record, observed)
    return bool(record.active or (record.phase is Phase.FAILED and record.predecessor))


def _outage(record: Record, observed: Observed, pause: str) -> Iterator[Finding]:
    has_service = observed.service is not None and record.address in addresses(observed.service)
    if has_service and observed.serving():
        if not observed.probes.service_silent:
            return
        if health.may_not_be_routed_yet(observed):
            yield Message.SERVICE_PENDING(address=record.address)
        else:
            cause = f"the pods answer, but {record.address} does not"
            yield Message.DOWN(cause=cause, remedy="check kube-proxy")
        return
    cause, remedy = _what_is_missing(record, observed, has_service)
    if pause:
        remedy = f"undo the pause by {pause}"
    elif record.phase in (Phase.OFF, Phase.UNMANAGED):
        remedy = "repair your DNS, or set dns-provider=auto"
    yield Message.DOWN(cause=cause, remedy=remedy)


def _what_is_missing(record: Record, observed: Observed, has_service: bool) -> tuple[str, str]:
    """Return the cause of an outage, and its remedy."""
    active, service = record.active, record.service.name if record.service else names.SERVICE
    workload = observed.workload_of(active) if active else None
    gone = [] if has_service else [Key("Service", service)]
    gone += [Key(active.kind, active.account)] if active and not workload else []
    if record.node_cache and record.node_cache.is_in_use:
        parts = (Key("Service", names.SERVERS), Key("DaemonSet", names.NODE_CACHE))
        gone += [key for key in parts if key not in observed.objects]
    if gone:
        return (
            f"{' and '.join(map(str, gone))} {'are' if gone[1:] else 'is'} gone",
            "run `reconcile`",
        )
    if not active or not workload:
        return f"nothing answers at {record.address}", "see `status` for each pod"
    if not is_running(workload):
        remedy = "scale it up, or set management-mode=reconcile"
        return f"{names.key_of(workload)} is scaled to zero", remedy
    count = health.count_pods(active, record, observed)
    reason = count.trouble or _why_no_pod_serves(record, observed)
    remedy = "see `status` for each pod"
    return f"0/{count.wanted} pods serving: {reason}", remedy


def _why_no_pod_serves(record: Record, observed: Observed) -> str:
    pods = [pod for pod in observed.with_role(Role.SERVER) if not pod.is_being_deleted]
    if reason := health.trouble(pods, observed):
        return reason
    if deaths := health.deaths(record, observed):
        return deaths.cause
    if pods and all(map(observed.is_on_dead_node, pods)):
        return f"their nodes are not ready ({first_few(sorted({pod.node for pod in pods}))})"
    if any(pod.ready for pod in pods):
        return "the Service does not select the pods that are ready"
    waiting_for = next((f" ({shorten(pod.waiting_for)})" for pod in pods if pod.waiting_for), "")
    return f"none is ready yet{waiting_for}" if pods else "none has been started"


def _notes(record: Record, observed: Observed) -> Iterator[Finding]:
    for required, answer in observed.probes.unmet_names.items():
        wanted = f", not {required.answer}" if required.answer else ""
        yield Message.REQUIRED_NAME(name=required, answer=shorten(answer, 60) + wanted)
    if record.was_uncompared:
        yield Message.UNPROBED()
    if silent := [
        f"{zone or 'outside names'} ({how})" for zone, how in observed.probes.zones.items() if how
    ]:
        yield Message.UNANSWERED(zones=first_few(silent))
    for key, manifest in observed.terminating.items():
        if key.kind != "Pod":
            yield Message.LINGERS(what=key, finalizers=manifests.finalizers(manifest))
    if record.undone and observed.now < record.undone[1] + UNDONE_SHOWN_FOR:
        yield Message.UNDID(what=record.undone[0])
    for configmap in observed.all("ConfigMap"):
        if manifests.labels(configmap).get(names.ROLE) == Role.DAMAGED_HISTORY:
            yield Message.HISTORY_DAMAGED(name=configmap["metadata"]["name"])
