"""Put back what served, from the stored record and what the API alone shows.

Repair reads no relation data, and of the options only whether it is told to stand back. It changes
no phase and deletes no workload, so it is safe to run before anything else has been considered.
"""

from cluster_dns.model.inputs.intent import Intent
from cluster_dns.model.inputs.request import Request
from cluster_dns.model.inputs.settings import Mode, NonePolicy, RuntimeSettings
from cluster_dns.model.objects import manifests, names
from cluster_dns.model.objects.names import Role, key_of
from cluster_dns.model.objects.services import live_selector
from cluster_dns.model.state.observed import Observed
from cluster_dns.model.state.record import MANAGED, Phase, Record
from cluster_dns.options.settings import with_pause_and_none
from cluster_dns.state_machine import components, health, ownership
from cluster_dns.state_machine.plan import Context, Plan
from cluster_dns.state_machine.routing import drain, old_pods, selectors


def paused_by(intent: Intent, observed: Observed) -> str | None:
    """Name what has paused all writing, if anything has."""
    marks = manifests.annotations(observed.record_configmap) if observed.record_configmap else {}
    if marks.get(names.PAUSED, "false").lower() != "false":
        return f"the annotation {names.PAUSED}"
    return "management-mode" if _settings(intent, observed.record).mode is Mode.PAUSED else None


def _settings(intent: Intent, record: Record) -> RuntimeSettings:
    if intent.options_are_unknown:
        return record.settings
    return with_pause_and_none(intent.options, record.settings)


def is_wanted(intent: Intent, record: Record) -> bool:
    """Say whether there is DNS to repair, and the options neither pause it nor give it up."""
    settings = _settings(intent, record)
    is_kept_up = settings.wants_dns or settings.none_policy is NonePolicy.HANDOVER
    return bool(record.active) and is_kept_up and settings.mode is not Mode.PAUSED


def _is_to_serve(record: Record, context: Context) -> bool:
    intent, settings, observed = context.intent, context.settings, context.observed
    is_ours = record.ownership.owner == intent.owner and record.options is not None
    if not is_ours or not record.service or not is_wanted(intent, record):
        return False
    if paused_by(intent, observed):
        return False
    if settings.wants_dns and record.phase in MANAGED:
        return True
    return record.phase in (*MANAGED, Phase.HANDING_OVER) and not observed.serving(Role.FOREIGN)


def _selects_wrong_pods(record: Record, context: Context) -> bool:
    """Say whether the DNS Service selects none of the ready pods that it should."""
    service, pods = context.observed.service, context.observed.pods
    if not service:
        return False
    live = live_selector(service)
    desired = selectors.desired_selector(key_of(service).name, record, context)
    right = (pod for pod in pods if pod.ready and manifests.selects(desired, pod.labels))
    return live != desired and not any(manifests.selects(live, pod.labels) for pod in right)


def repair(intent: Intent, observed: Observed) -> Plan:
    """Return the writes that bring DNS back, each of which goes ahead though another fails."""
    start = ownership.start_plan(observed)
    context = Context(intent, _settings(intent, start.record), observed)
    if intent.request is Request.RELEASE or not _is_to_serve(start.record, context):
        return Plan(observed.record, is_read_only=True, is_repair=True)
    plan = old_pods.put_back(components.repair(start, context), observed)
    if _selects_wrong_pods(plan.record, context):
        plan = drain.route(plan, context)
    return health.wait_for_recovery(plan, observed).optional_since(start).replace(is_repair=True)
