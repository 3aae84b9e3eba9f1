"""What an action changes in the record. The phases then do the rest."""

from cluster_dns.machine.contract import hold
from cluster_dns.machine.predecessor.stages import move_to
from cluster_dns.machine.step import Context, Step
from cluster_dns.model.history import HistoryEntry
from cluster_dns.model.names import key_of
from cluster_dns.model.observed import is_running
from cluster_dns.model.record import Phase, Stage
from cluster_dns.model.request import Request


def carry_out(step: Step, context: Context) -> Step:
    intent, upkeep, observed = context
    predecessor = step.record.predecessor
    if intent.request is Request.HAND_BACK and predecessor and not upkeep.wants_dns:
        step = step.with_history(HistoryEntry(f"{key_of(predecessor.workload)} is handed back"))
        return move_to(step, Stage.RETURNING, observed.now)
    if intent.request in (Request.RETRY, Request.CONFIRM):
        return _try_again(step, context)
    return step


def _try_again(step: Step, context: Context) -> Step:
    intent, upkeep, observed = context
    record, now = step.record, int(observed.now)
    avoided = {node: each.but(until=min(each.until, now)) for node, each in record.avoided.items()}
    step = step.with_record(avoided=avoided, undone=None)
    if "" not in observed.probes.faults.values():  # perhaps this unit has lost its way to the pods
        step = step.with_record(probers=())
    if not upkeep.wants_dns:
        return step
    if record.predecessor and is_running(observed.objects.get(key_of(record.predecessor.workload))):
        step = move_to(step, Stage.RUNNING, observed.now)
    if record.incoming and record.phase is Phase.FAILED:
        step = step.with_record(incoming=record.incoming.but(since=now))
    if reasons := record.hold.from_answers:
        return hold.confirm(step, intent, observed, reasons) or step
    return step
