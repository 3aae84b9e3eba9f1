"""The second half of a turn: consider a change. Whatever goes wrong here is a finding."""

from dataclasses import replace

from cluster_dns.machine import admission, handover, ownership, phases, requests, status
from cluster_dns.machine.repair import paused_by, repair
from cluster_dns.machine.step import Context, Step
from cluster_dns.model.history import HistoryEntry
from cluster_dns.model.intent import Intent
from cluster_dns.model.messages import HeldError, Message, StatusError, finding_of
from cluster_dns.model.observed import Observed
from cluster_dns.model.record import Phase, Revision
from cluster_dns.model.request import Request

_MOST_PROBERS = 16


def decide(intent: Intent, observed: Observed) -> Step:
    """Return the next step, with all that is found about the cluster as it is."""
    pause = paused_by(intent, observed)
    try:
        if obstacle := intent.obstacle or observed.obstacle:
            raise StatusError(obstacle)
        step = _next_step(intent, observed, bool(pause))
        return step.with_findings(*status.findings(step, observed, pause))
    except Exception as error:
        return _only_repairing(intent, observed, error)


def _only_repairing(intent: Intent, observed: Observed, error: Exception) -> Step:
    """The first half has made its changes, so this only tells how they turn out."""
    repaired = repair(intent, observed)
    step = Step(observed.record, findings=(finding_of(error), *repaired.findings), read_only=True)
    reasons = error.reasons if isinstance(error, HeldError) else ()
    step = replace(step, unstored_reasons=reasons).with_wait(repaired.wait)
    try:
        return step.with_findings(*status.findings(step, observed, paused_by(intent, observed)))
    except Exception as second_error:
        return step.with_findings(finding_of(second_error))


def _next_step(intent: Intent, observed: Observed, is_paused: bool) -> Step:
    if intent.request is Request.RELEASE:
        is_ours = observed.stored and observed.record.owner == intent.owner and not is_paused
        record = observed.record.but(released=True) if is_ours else observed.record
        return Step(record, findings=(Message.UNMANAGED(),), read_only=True)
    step, intent = ownership.claim(intent, observed)
    step, context, target = admission.admit(step, intent, observed)
    if is_paused:
        reasons = (*step.record.hold.from_text, *step.unstored_reasons)
        return Step(
            observed.record, findings=step.findings, unstored_reasons=reasons, read_only=True
        )
    # The command may be run from anywhere, so that it once reached pods says nothing.
    is_new = intent.unit not in step.record.probers and not intent.is_command
    if observed.probes.reaches_pods and is_new:
        step = step.with_record(probers=(*step.record.probers, intent.unit)[-_MOST_PROBERS:])
    step = requests.carry_out(step, context)
    return _run_phases(step if target else handover.prepare(step, context), context, target)


def _run_phases(step: Step, context: Context, target: Revision | None) -> Step:
    """Run the phase's function, and the next phase's too if it hands over.

    This is the only place where the phase changes.
    """
    for _ in phases.TRANSITIONS:
        phase = step.record.phase
        result = phases.FUNCTIONS[phase](step, context, target)
        if isinstance(result, Step):
            return result
        why = ": ".join(filter(None, (phases.TRANSITIONS[phase, result.phase], result.detail)))
        entry = HistoryEntry(why, phase, result.phase)
        step = (
            result.step
            if result.step.record.only_tenants_change
            else result.step.with_history(entry)
        )
        is_over = result.phase is Phase.SERVING
        step = step.with_record(
            phase=result.phase, only_tenants_change=step.record.only_tenants_change and not is_over
        )
    raise AssertionError("the phases hand over to each other without end")
