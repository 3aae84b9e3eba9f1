"""What an action changes in the record. The ordinary steps then do the rest."""

from cluster_dns.machine.step import Context, Step
from cluster_dns.model.history import Entry
from cluster_dns.model.intent import Request
from cluster_dns.model.names import key_of
from cluster_dns.model.observed import is_running
from cluster_dns.model.record import Phase, Stage


def carry_out(step: Step, context: Context) -> Step:
    intent, settings, observed = context
    record, before = step.record, step.record.predecessor
    if intent.request is Request.HAND_BACK and before and settings.provider == "none":
        step = step.with_history(Entry(f"{key_of(before.workload)} is handed back"))
        return step.with_record(predecessor=before.but(stage=Stage.RETURNING))
    if intent.request not in (Request.RETRY, Request.CONFIRM):
        return step
    avoided = {
        node: each.but(until=min(each.until, int(observed.now)))
        for node, each in record.avoided.items()
    }
    step = step.with_record(avoided=avoided, undone=None)
    if not any(fault == "" for fault in observed.probes.faults.values()):
        step = step.with_record(probers=())
    if settings.provider == "none":
        return step
    if before and is_running(observed.objects.get(key_of(before.workload))):
        step = step.with_record(predecessor=before.but(stage=Stage.RUNNING))
    if record.incoming and record.phase is Phase.FAILED:
        checks = () if intent.request is Request.CONFIRM else record.incoming.checks
        incoming = record.incoming.but(since=int(observed.now), checks=checks)
        step = step.with_record(incoming=incoming).transition_to(Phase.STARTING, "tried again")
    return step
