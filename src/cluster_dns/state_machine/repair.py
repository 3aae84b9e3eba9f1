"""The first half of a turn: put back what served, from the stored record alone.

It reads no relation data, and of the options only whether it is told to stand back. It changes no
phase and deletes no workload, so it is safe to run before anything else has been considered.
"""

from dataclasses import replace

from cluster_dns.model.inputs.intent import Intent
from cluster_dns.model.inputs.request import Request
from cluster_dns.model.inputs.settings import Mode, NonePolicy, RuntimeSettings
from cluster_dns.model.objects import manifests, names
from cluster_dns.model.objects.names import Key, Role, key_of
from cluster_dns.model.state.observed import ACCESS_KINDS, Observed
from cluster_dns.model.state.record import MANAGED, Phase, Record, Revision
from cluster_dns.options.settings import with_orders_to_stand_back
from cluster_dns.state_machine import health, ownership
from cluster_dns.state_machine.applying import converge
from cluster_dns.state_machine.components import node_cache, server, service
from cluster_dns.state_machine.plan import Context, Plan
from cluster_dns.state_machine.rollout import progress


def paused_by(intent: Intent, observed: Observed) -> str:
    marks = manifests.annotations(observed.stored) if observed.stored else {}
    if marks.get(names.PAUSED, "false").lower() != "false":
        return f"the annotation {names.PAUSED}"
    return "management-mode" if _orders(intent, observed.record).mode is Mode.PAUSED else ""


def _orders(intent: Intent, record: Record) -> RuntimeSettings:
    stored = record.settings
    return (
        stored if intent.options_are_unknown else with_orders_to_stand_back(intent.options, stored)
    )


def _is_to_serve(record: Record, context: Context) -> bool:
    intent, runtime, observed = context
    if record.owner != intent.owner or record.options is None or paused_by(intent, observed):
        return False
    if runtime.wants_dns and record.phase in MANAGED:
        return True
    is_handing_over = runtime.wants_dns or runtime.none_policy is NonePolicy.HANDOVER
    has_pods = record.phase in (*MANAGED, Phase.HANDING_OVER)
    return has_pods and is_handing_over and not observed.serving(Role.FOREIGN)


def _lacks_an_object(active: Revision, observed: Observed) -> bool:
    keys = [Key(kind, active.account) for kind in ACCESS_KINDS if kind not in observed.unreadable]
    keys += [key_of(active.config), observed.workload_key(active)]
    return not all(key in observed.objects for key in keys)


def repair(intent: Intent, observed: Observed) -> Plan:
    """Make what is missing. The options may now allow an edit, so only an outage undoes one."""
    if intent.request is Request.RELEASE:
        return Plan(observed.record, read_only=True)
    record = ownership.corrected_by_what_runs(observed.record, observed)
    plan, context = Plan(record), Context(intent, _orders(intent, record), observed)
    if not record.active or not record.service or not _is_to_serve(record, context):
        return Plan(observed.record, read_only=True)
    is_down = not service.is_in_place(record, observed) or not observed.serving()
    plan = node_cache.repair(plan, context)
    plan = service.keep(plan, context)
    if is_down or _lacks_an_object(record.active, observed):
        if record.incoming and progress.would_strand_active(
            record, record.incoming.revision, observed
        ):
            plan = plan.with_record(incoming=record.incoming.replace(proven=False))
        wanted = server.render(plan.record, context)
        missing = [each for each in wanted if key_of(each) not in observed.objects]
        plan = converge.ensure(plan, context, missing if observed.serving() else wanted)
    optional = tuple(change._replace(is_optional=True) for change in plan.changes)
    return health.wait_for_recovery(replace(plan, changes=optional), observed)
