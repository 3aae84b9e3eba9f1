"""`decide`: the one entrance to the state machine."""

from cluster_dns.machine import admission, handover, ownership, phases, requests, status
from cluster_dns.machine.step import Context, Step
from cluster_dns.model import manifests, names
from cluster_dns.model.history import Entry
from cluster_dns.model.intent import Intent
from cluster_dns.model.messages import Message, StatusError
from cluster_dns.model.observed import Observed
from cluster_dns.model.record import Request, Revision
from cluster_dns.model.settings import Mode
from cluster_dns.options import settings

_MOST_PROBERS = 16


def paused_by(intent: Intent, observed: Observed) -> str:
    marks = manifests.annotations(observed.stored) if observed.stored else {}
    if marks.get(names.PAUSED, "false").lower() != "false":
        return f"the annotation {names.PAUSED} on ConfigMap {names.RECORD}"
    try:
        mode = settings.mode(intent.options)  # which holds even if another option is wrong
    except StatusError:
        mode = settings.mode(observed.record.options or {})
    return "management-mode" if mode is Mode.PAUSED else ""


def decide(intent: Intent, observed: Observed) -> Step:
    """Return the next step, with all that is found about the cluster as it is."""
    pause = paused_by(intent, observed)
    try:
        step = _next_step(intent, observed, bool(pause))
    except StatusError as error:  # nothing at all may be done
        step = Step(observed.record, findings=(error.finding,), read_only=True)
    return step.with_findings(*status.findings(step, observed, pause))


def _next_step(intent: Intent, observed: Observed, is_paused: bool) -> Step:
    if intent.request is Request.RELEASE:
        is_ours = observed.stored and observed.record.owner == intent.owner and not is_paused
        record = observed.record.but(released=True) if is_ours else observed.record
        return Step(record, findings=(Message.UNMANAGED(),), read_only=True)
    step, intent = ownership.claim(intent, observed)
    step, context, target = admission.admit(step, intent, observed)
    if is_paused:
        return Step(observed.record, findings=step.findings, read_only=True)
    if observed.probes.reaches_pods and intent.unit not in step.record.probers:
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
        entry = Entry(why, phase, result.phase)
        step = result.step.with_history(entry).with_record(phase=result.phase)
    raise AssertionError("the phases hand over to each other without end")
