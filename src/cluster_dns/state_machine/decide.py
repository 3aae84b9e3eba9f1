"""The second half of a turn: consider a change. Whatever goes wrong here is a finding."""

from dataclasses import replace

from cluster_dns.model.findings.messages import HeldError, Message, StatusError, finding_of
from cluster_dns.model.inputs.intent import Intent
from cluster_dns.model.inputs.request import Request
from cluster_dns.model.state.history import HistoryEntry
from cluster_dns.model.state.observed import Observed
from cluster_dns.model.state.record import Phase, Revision
from cluster_dns.state_machine import handover, ownership, phases, requests, status, validation
from cluster_dns.state_machine.plan import Context, Plan
from cluster_dns.state_machine.repair import paused_by, repair

_MOST_PROBERS = 16


def decide(intent: Intent, observed: Observed) -> Plan:
    """Return the next step, with all that is found about the cluster as it is."""
    pause = paused_by(intent, observed)
    try:
        if blocking_error := intent.blocking_error or observed.blocking_error:
            raise StatusError(blocking_error)
        plan = _next_step(intent, observed, bool(pause))
        return plan.with_findings(*status.findings(plan, observed, pause))
    except Exception as error:
        return _only_repairing(intent, observed, error)


def _only_repairing(intent: Intent, observed: Observed, error: Exception) -> Plan:
    """The first half has made its changes, so this only tells how they turn out."""
    repaired = repair(intent, observed)
    plan = Plan(observed.record, findings=(finding_of(error), *repaired.findings), read_only=True)
    reasons = error.reasons if isinstance(error, HeldError) else ()
    plan = replace(plan, unstored_reasons=reasons).with_wait(repaired.wait)
    try:
        return plan.with_findings(*status.findings(plan, observed, paused_by(intent, observed)))
    except Exception as second_error:
        return plan.with_findings(finding_of(second_error))


def _next_step(intent: Intent, observed: Observed, is_paused: bool) -> Plan:
    if intent.request is Request.RELEASE:
        is_ours = observed.stored and observed.record.owner == intent.owner and not is_paused
        record = observed.record.replace(released=True) if is_ours else observed.record
        return Plan(record, findings=(Message.UNMANAGED(),), read_only=True)
    plan, intent = ownership.claim(intent, observed)
    plan, context, target = validation.admit(plan, intent, observed)
    if is_paused:
        reasons = (*plan.record.hold.from_text, *plan.unstored_reasons)
        return Plan(
            observed.record, findings=plan.findings, unstored_reasons=reasons, read_only=True
        )
    # The command may be run from anywhere, so that it once reached pods says nothing.
    is_new = intent.unit not in plan.record.probers and not intent.is_command
    if observed.probes.reaches_pods and is_new:
        plan = plan.with_record(probers=(*plan.record.probers, intent.unit)[-_MOST_PROBERS:])
    plan = requests.carry_out(plan, context)
    return _run_phases(plan if target else handover.prepare(plan, context), context, target)


def _run_phases(plan: Plan, context: Context, target: Revision | None) -> Plan:
    """Run the phase's function, and the next phase's too if it hands over.

    This is the only place where the phase changes.
    """
    for _ in phases.TRANSITIONS:
        phase = plan.record.phase
        result = phases.FUNCTIONS[phase](plan, context, target)
        if isinstance(result, Plan):
            return result
        why = ": ".join(filter(None, (phases.TRANSITIONS[phase, result.phase], result.detail)))
        entry = HistoryEntry(why, phase, result.phase)
        plan = (
            result.plan
            if result.plan.record.only_tenants_change
            else result.plan.with_history(entry)
        )
        is_over = result.phase is Phase.SERVING
        plan = plan.with_record(
            phase=result.phase, only_tenants_change=plan.record.only_tenants_change and not is_over
        )
    raise AssertionError("the phases hand over to each other without end")
