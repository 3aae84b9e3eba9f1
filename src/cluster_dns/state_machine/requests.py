"""What an action changes in the record. The phases then do the rest."""

from cluster_dns.model.inputs.request import Request
from cluster_dns.model.objects.names import key_of
from cluster_dns.model.state.history import HistoryEntry
from cluster_dns.model.state.observed import is_running
from cluster_dns.model.state.record import Phase, PredecessorStage
from cluster_dns.state_machine import nodes
from cluster_dns.state_machine.answer_checks import hold
from cluster_dns.state_machine.applying import converge
from cluster_dns.state_machine.plan import Context, Plan
from cluster_dns.state_machine.predecessor import takeover
from cluster_dns.state_machine.rollout import sampling, stages


def carry_out(plan: Plan, context: Context) -> Plan:
    """Change the record as the action asks."""
    intent, settings, observed = context.intent, context.settings, context.observed
    predecessor = plan.record.predecessor
    if intent.request is Request.HAND_BACK and predecessor and not settings.wants_dns:
        plan = plan.with_history(HistoryEntry(f"{key_of(predecessor.workload)} is handed back"))
        return takeover.move_to(plan, PredecessorStage.RETURNING, observed.now)
    if intent.request in (Request.RETRY, Request.CONFIRM):
        return _try_again(plan, context)
    return plan


def _try_again(plan: Plan, context: Context) -> Plan:
    intent, settings, observed = context.intent, context.settings, context.observed
    record, now = plan.record, int(observed.now)
    plan = converge.forget_undone_edit(nodes.retry_now(sampling.retry_now(plan), now))
    if not settings.wants_dns:
        return plan
    if record.predecessor and is_running(observed.objects.get(key_of(record.predecessor.workload))):
        plan = takeover.move_to(plan, PredecessorStage.RUNNING, observed.now)
    if record.incoming and record.phase is Phase.FAILED:
        plan = stages.with_rollout(plan, record.incoming.replace(since=now))
    if reasons := record.hold.from_answers:
        return hold.confirm(plan, intent, observed, reasons) or plan
    return plan
