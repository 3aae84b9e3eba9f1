"""What an action changes in the record. The phases then do the rest."""

from cluster_dns.machine import verdict
from cluster_dns.machine.stages import move_to
from cluster_dns.machine.step import Context, Step
from cluster_dns.model.history import Entry
from cluster_dns.model.messages import first_few
from cluster_dns.model.names import key_of
from cluster_dns.model.observed import is_running
from cluster_dns.model.record import Phase, Request, Stage


def carry_out(step: Step, context: Context) -> Step:
    intent, settings, observed = context
    predecessor = step.record.predecessor
    if intent.request is Request.HAND_BACK and predecessor and not settings.wants_dns:
        step = step.with_history(Entry(f"{key_of(predecessor.workload)} is handed back"))
        return move_to(step, Stage.RETURNING, observed.now)
    if intent.request in (Request.RETRY, Request.CONFIRM):
        return _try_again(step, context)
    return step


def _try_again(step: Step, context: Context) -> Step:
    intent, settings, observed = context
    record, now = step.record, int(observed.now)
    avoided = {node: each.but(until=min(each.until, now)) for node, each in record.avoided.items()}
    step = step.with_record(avoided=avoided, undone=None)
    if "" not in observed.probes.faults.values():  # perhaps this unit has lost its way to the pods
        step = step.with_record(probers=())
    if not settings.wants_dns:
        return step
    if record.predecessor and is_running(observed.objects.get(key_of(record.predecessor.workload))):
        step = move_to(step, Stage.RUNNING, observed.now)
    if record.incoming and record.phase is Phase.FAILED:
        incoming = record.incoming.but(since=now)
        if intent.request is Request.CONFIRM and not observed.record.held:  # or it was for that
            if incoming.differences:
                lost = first_few(incoming.differences, 20, 160)
                step = step.with_history(Entry(f"a loss is confirmed: {lost}"))
            incoming = verdict.confirmed(incoming)
        step = step.with_record(incoming=incoming)
    return step
