"""What an action changes in the record. The ordinary steps then do the rest."""

from cluster_dns.history import Entry
from cluster_dns.intent import Request
from cluster_dns.machine.step import Facts, Step
from cluster_dns.names import key_of
from cluster_dns.observed import is_running
from cluster_dns.record import Phase, Stage


def carry_out(step: Step, facts: Facts) -> Step:
    intent, settings, seen = facts
    record, before = step.record, step.record.predecessor
    if intent.request is Request.HAND_BACK and before and settings.provider == "none":
        step = step.logging(Entry(f"{key_of(before.workload)} is handed back"))
        return step.saving(predecessor=before.but(stage=Stage.RETURNING))
    if intent.request not in (Request.RETRY, Request.CONFIRM):
        return step
    avoided = {
        node: each.but(until=min(each.until, int(seen.now)))
        for node, each in record.avoided.items()
    }
    step = step.saving(avoided=avoided, undone=None)
    if not any(fault == "" for fault in seen.probes.faults.values()):
        step = step.saving(probers=())
    if settings.provider == "none":
        return step
    if before and is_running(seen.objects.get(key_of(before.workload))):
        step = step.saving(predecessor=before.but(stage=Stage.RUNNING))
    if record.incoming and record.phase is Phase.FAILED:
        checks = () if intent.request is Request.CONFIRM else record.incoming.checks
        incoming = record.incoming.but(since=int(seen.now), checks=checks)
        step = step.saving(incoming=incoming).moving(Phase.STARTING, "tried again")
    return step
