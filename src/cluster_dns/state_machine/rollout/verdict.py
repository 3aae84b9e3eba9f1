"""What a canary's answers mean for its rollout. A failed check stands until it is passed."""

from collections.abc import Iterator

from cluster_dns.model.answers.fact_key import FactKey, FactKind
from cluster_dns.model.answers.hold import CheckKind, Difference
from cluster_dns.model.findings.messages import shorten
from cluster_dns.model.state.observed import Comparison, Observed, Pod
from cluster_dns.model.state.record import Record, RolloutStage
from cluster_dns.state_machine.answer_checks import hold
from cluster_dns.state_machine.plan import Plan
from cluster_dns.state_machine.rollout import stages

SETTLED_AFTER_RESTART = 30  # a canary that crashed once must then stay up this long
CONFIRMATION_TIMEOUT = 35  # seconds for a fresh pod to start, or for a cached answer to expire


def was_asked(canary: Pod, observed: Observed) -> bool:
    """Say whether the canary has been asked this rollout's checks, and not an earlier one's."""
    examined = observed.record.incoming
    return (
        canary.ready
        and examined is not None
        and examined.revision.id == canary.revision
        and examined.has_its_checks
    )


def _stale_answers(record: Record, observed: Observed) -> Iterator[Difference]:
    """Yield a reason to wait for each forwarder that is down while its answers are cached."""
    watch, now = record.forwarders, observed.now
    if record.incoming:
        for check in record.incoming.checks:
            zone = check.name
            is_down = check.test is CheckKind.KEEPS_CACHE and zone in observed.probes.zone_errors
            if (
                is_down
                and zone in watch.answered
                and now < watch.down_since.get(zone, now) + check.seconds
            ):
                yield Difference(
                    FactKey(FactKind.STALE_ANSWERS, zone or "outside names"), check=check
                )


def _unconfirmed(record: Record, observed: Observed) -> list[Difference]:
    checks = set(record.incoming.checks if record.incoming else ())
    found = observed.probes.comparison.differences if observed.probes.comparison else ()
    return [*(each for each in found if each.check in checks), *_stale_answers(record, observed)]


def has_failed(record: Record) -> bool:
    return bool(record.hold.from_answers or (record.incoming and record.incoming.canary_error))


def passes(canary: Pod, record: Record, observed: Observed) -> bool:
    """Say whether the canary has passed every check, and has stayed up."""
    if (
        not was_asked(canary, observed)
        or observed.answer_error(canary)
        or _unconfirmed(record, observed)
    ):
        return False
    if has_failed(record) and not observed.probes.comparison:
        return False  # readiness alone cannot overrule a wrong answer
    return not canary.restarts or observed.now - (canary.ready_since or 0) > SETTLED_AFTER_RESTART


def _is_unconfirmed(record: Record, comparison: Comparison, now: float) -> bool:
    """Say whether a difference may still be only the old pods' cache.

    A fresh pod of the old revision settles that. A takeover has none, so it waits.
    """
    assert record.incoming
    waited = now - (record.incoming.mismatch_first_seen_at or now)
    if record.active:
        return not comparison.is_with_fresh_pod and waited < CONFIRMATION_TIMEOUT
    # A TTL that counts down may have been nearly over, so the longest of a usual cache is waited.
    return comparison.ttl > 0 and waited < CONFIRMATION_TIMEOUT


def record_answers(plan: Plan, canary: Pod, observed: Observed) -> Plan:
    """Move the rollout to the stage that the canary's answers call for, short of passing."""
    record, rollout, comparison = plan.record, plan.record.incoming, observed.probes.comparison
    assert rollout
    if not rollout.has_its_checks:
        return plan
    if (error := observed.answer_error(canary)) and not has_failed(record):
        failed = rollout.replace(stage=RolloutStage.CANARY_FAILED, canary_error=shorten(error))
        return stages.with_rollout(plan, failed)
    if error or not was_asked(canary, observed) or not comparison:
        return plan
    found, address_only = _unconfirmed(record, observed), record.revisions.address_only
    # Where a record is the cause, it is served another way, which makes another revision to try.
    if hiding := {each.check.neighbour_of for each in found if each.check} - {"", *address_only}:
        return stages.with_address_only(plan, (*address_only, *hiding))
    # The first wording of each is kept, or an answer that varies would be stored on every hook.
    known = {each.check: each for each in record.hold.from_answers}
    is_new = any(each.key.kind is FactKind.ANSWER and each.check not in known for each in found)
    if is_new and _is_unconfirmed(record, comparison, observed.now):
        since = rollout.mismatch_first_seen_at or int(observed.now)
        confirming = rollout.replace(stage=RolloutStage.CONFIRMING, mismatch_first_seen_at=since)
        return stages.with_rollout(plan, confirming)
    stage = RolloutStage.HELD if found else RolloutStage.CANARY
    plan = stages.with_rollout(plan, rollout.replace(stage=stage, canary_error=""))
    return hold.with_answers(plan, (known.get(each.check, each) for each in found))
