"""Hold a change, and let it through. Every reason is confirmed here, and only if it was shown."""

from collections.abc import Iterable, Sequence

from cluster_dns.model.answers.fact_key import FactKey, FactKind
from cluster_dns.model.answers.hold import MAX_STORED, CheckKind, Difference
from cluster_dns.model.findings.messages import Message, first_few
from cluster_dns.model.findings.status import Finding, Remedy
from cluster_dns.model.inputs.intent import Intent
from cluster_dns.model.inputs.request import Request
from cluster_dns.model.state.history import HistoryEntry
from cluster_dns.model.state.observed import Observed
from cluster_dns.model.state.record import RolloutStage
from cluster_dns.state_machine.plan import Plan
from cluster_dns.state_machine.rollout import stages


def with_answers(plan: Plan, reasons: Iterable[Difference]) -> Plan:
    """Replace the reasons that a canary showed."""
    return plan.with_record(hold=plan.record.hold.with_answers(reasons))


def with_text(plan: Plan, reasons: Sequence[Difference], request: Request | None = None) -> Plan:
    """Replace the reasons that were read from the config, and the request that waits with them."""
    held = plan.record.hold.with_text(reasons).replace(request=request)
    return plan.replace(unstored_reasons=tuple(reasons[MAX_STORED:])).with_record(hold=held)


def with_waived(plan: Plan, losses: tuple[FactKey, ...]) -> Plan:
    return plan.with_record(hold=plan.record.hold.replace(waived=losses))


def finding(reasons: Sequence[Difference], remedy: Remedy, subject: str = "") -> Finding:
    """Return the finding for a hold. `subject` is what would lose these, if that is known."""
    if all(each.key.kind is FactKind.STALE_ANSWERS for each in reasons):
        return Message.WAITING_FOR_FORWARDER(reasons=first_few(reasons, 1))
    lead = f"{subject} would lose " if subject else ""
    more = f" and {len(reasons) - 1:,} more" if len(reasons) > 1 else ""
    briefly = f"would lose {reasons[0].key}{more}" if subject else f"{reasons[0]}{more}"
    return Message.CHANGE_HELD(
        remedy.to_set,
        reasons=lead + first_few(reasons, limit=160),
        briefly=briefly,
        remedy=remedy.advice,
    )


def confirm(
    plan: Plan, intent: Intent, observed: Observed, reasons: Sequence[Difference]
) -> Plan | None:
    """Return the plan with these reasons waived, or None if they still hold."""
    # What was shown cannot be stored in another's record, nor before there is one.
    is_ownership = all(each.key.kind is FactKind.OWNER for each in reasons)
    was_shown = (
        is_ownership or observed.record.options is None or observed.record.hold.has_shown(reasons)
    )
    if intent.request is not Request.CONFIRM or not was_shown:
        return None
    record, checks = plan.record, {each.check for each in reasons}
    if incoming := record.incoming:
        # Each name in use that is lost has been shown, or the dead resolver that loses it has.
        others = (each for each in incoming.checks if each.test is not CheckKind.IN_USE)
        remaining = tuple(each for each in others if each not in checks)
        stage = RolloutStage.CANARY if incoming.stage is RolloutStage.HELD else incoming.stage
        plan = stages.with_rollout(plan, incoming.replace(checks=remaining, stage=stage))
    plan = with_answers(plan, (e for e in record.hold.from_answers if e.check not in checks))
    return plan.with_history(HistoryEntry(f"confirmed: {first_few(reasons, 20, 160)}"))
