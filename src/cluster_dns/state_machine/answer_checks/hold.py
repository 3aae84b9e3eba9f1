"""Hold a change, and let it through. Every reason is confirmed here, and only if it was shown."""

from collections.abc import Iterable, Iterator, Sequence

from cluster_dns.model.answers.fact_key import FactKey
from cluster_dns.model.answers.hold import MAX_STORED
from cluster_dns.model.answers.reasons import (
    Difference,
    LostAnswer,
    MeasuredReason,
    NotChecked,
    OtherOwner,
    Reason,
    accept_keys,
    entry_for,
)
from cluster_dns.model.findings.messages import Message, first_few
from cluster_dns.model.findings.status import Finding, Remedy
from cluster_dns.model.inputs.intent import Intent
from cluster_dns.model.inputs.request import Request
from cluster_dns.model.inputs.settings import RuntimeSettings
from cluster_dns.model.state.history import HistoryEntry
from cluster_dns.model.state.observed import Observed
from cluster_dns.model.state.record import Record
from cluster_dns.state_machine.plan import Plan


def with_answers(plan: Plan, reasons: Iterable[MeasuredReason]) -> Plan:
    """Replace the reasons that a comparison gave."""
    return plan.with_record(hold=plan.record.hold.with_answers(reasons))


def with_text(plan: Plan, reasons: Sequence[Reason], request: Request | None = None) -> Plan:
    """Replace the reasons that were read from the config, and the request that waits with them."""
    held = plan.record.hold.with_text(reasons).replace(request=request)
    return plan.replace(unstored_reasons=tuple(reasons[MAX_STORED:])).with_record(hold=held)


def with_waived(plan: Plan, losses: tuple[FactKey, ...]) -> Plan:
    return plan.with_record(hold=plan.record.hold.replace(waived=losses))


def with_confirmed(plan: Plan, keys: Iterable[str]) -> Plan:
    return plan.with_record(hold=plan.record.hold.replace(confirmed=tuple(dict.fromkeys(keys))))


def accepted(record: Record, settings: RuntimeSettings) -> frozenset[str]:
    """Return the losses that the operator has accepted, ahead of time or when they were shown."""
    return frozenset((*settings.accept_losses, *record.hold.confirmed))


def finding(reasons: Sequence[Reason], remedy: Remedy, subject: str = "") -> Finding:
    """Return the finding for a hold. `subject` is what would lose these, if that is known."""
    first, lead = reasons[0], f"{subject} would lose " if subject else ""
    more = f" and {len(reasons) - 1:,} more" if len(reasons) > 1 else ""
    briefly = f"would lose {first.key}" if subject and isinstance(first, Difference) else str(first)
    if isinstance(first, NotChecked) and first.cure:
        remedy = Remedy(first.cure)
    elif isinstance(first, LostAnswer) and first.is_stale:
        remedy = Remedy("repair its resolvers")
    return Message.CHANGE_HELD(
        remedy.to_set,
        reasons=lead + first_few(reasons, limit=240),
        briefly=briefly + more,
        remedy=remedy.advice,
    )


def confirm(
    plan: Plan, intent: Intent, observed: Observed, reasons: Sequence[Reason]
) -> Plan | None:
    """Return the plan with these reasons accepted, or None if they still hold."""
    # What was shown cannot be stored in another's record, nor before there is one.
    is_ownership = all(isinstance(each, OtherOwner) for each in reasons)
    was_shown = (
        is_ownership or observed.record.options is None or observed.record.hold.has_shown(reasons)
    )
    if intent.request is not Request.CONFIRM or not was_shown:
        return None
    held, done = plan.record.hold, set(reasons)
    # Of thousands that were read from the config, the comparison shows any that are in use.
    stored = [*reasons[:MAX_STORED], *(each for each in held.from_answers if each in done)]
    plan = with_confirmed(plan, (*held.confirmed, *accept_keys(stored)))
    plan = with_answers(plan, (each for each in held.from_answers if each not in done))
    return plan.with_history(HistoryEntry(f"confirmed: {first_few(reasons, 20, 160)}"))


def unused_entries(record: Record) -> Iterator[Finding]:
    """Yield a note for the entries of `accept-losses` that no loss needs, once no change may."""
    entries = frozenset(record.settings.accept_losses)
    if not entries or record.incoming or record.hold.reasons:
        return
    skipped = record.evidence.skipped if record.evidence else ()
    lasting: list[Reason] = [*map(Difference, record.hold.waived), *skipped]
    used = {entry_for(each, entries) for each in lasting}
    if unused := [each for each in record.settings.accept_losses if each not in used]:
        yield Message.ACCEPTED_LOSS_UNUSED(entries=first_few(unused))
