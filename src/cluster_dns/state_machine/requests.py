"""What an action changes in the record. The phases then do the rest."""

from cluster_dns.model.inputs.request import Request
from cluster_dns.model.objects.names import key_of
from cluster_dns.model.state.history import HistoryEntry
from cluster_dns.model.state.observed import is_running
from cluster_dns.model.state.record import Phase, Stage
from cluster_dns.state_machine.answer_checks import hold
from cluster_dns.state_machine.plan import Context, Plan
from cluster_dns.state_machine.predecessor.stages import move_to


def carry_out(plan: Plan, context: Context) -> Plan:
    intent, settings, observed = context
    predecessor = plan.record.predecessor
    if intent.request is Request.HAND_BACK and predecessor and not settings.wants_dns:
        plan = plan.with_history(HistoryEntry(f"{key_of(predecessor.workload)} is handed back"))
        return move_to(plan, Stage.RETURNING, observed.now)
    if intent.request in (Request.RETRY, Request.CONFIRM):
        return _try_again(plan, context)
    return plan


def _try_again(plan: Plan, context: Context) -> Plan:
    intent, settings, observed = context
    record, now = plan.record, int(observed.now)
    avoided = {
        node: each.replace(until=min(each.until, now)) for node, each in record.avoided.items()
    }
    plan = plan.with_record(avoided=avoided, undone=None)
    if "" not in observed.probes.faults.values():  # perhaps this unit has lost its way to the pods
        plan = plan.with_record(probers=())
    if not settings.wants_dns:
        return plan
    if record.predecessor and is_running(observed.objects.get(key_of(record.predecessor.workload))):
        plan = move_to(plan, Stage.RUNNING, observed.now)
    if record.incoming and record.phase is Phase.FAILED:
        plan = plan.with_record(incoming=record.incoming.replace(since=now))
    if reasons := record.hold.from_answers:
        return hold.confirm(plan, intent, observed, reasons) or plan
    return plan
