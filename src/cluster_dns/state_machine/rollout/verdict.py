"""Decide whether a canary's revision may serve. Nothing else lets a rollout past its canary."""

from collections.abc import Iterator, Sequence

from cluster_dns.model.answers.reasons import Gap, LostAnswer, MeasuredReason, entry_for
from cluster_dns.model.answers.verdict import Evidence, Verdict
from cluster_dns.model.findings.messages import Message, first_few, shorten
from cluster_dns.model.findings.status import Finding
from cluster_dns.model.objects import manifests
from cluster_dns.model.objects.names import Role
from cluster_dns.model.state.history import HistoryEntry
from cluster_dns.model.state.observed import Observed, Pod, is_running
from cluster_dns.model.state.record import Record, RolloutStage
from cluster_dns.state_machine import health
from cluster_dns.state_machine.answer_checks import hold
from cluster_dns.state_machine.answer_checks.config_diff import ConfigDiff
from cluster_dns.state_machine.plan import ComparisonRequest, Context, Plan, Wait
from cluster_dns.state_machine.rollout import sampling, stages

SETTLED_AFTER_RESTART = 30  # a canary that crashed once must then stay up this long
_CACHED_FOR = 60  # seconds for which a difference may be no more than the old pods' cache


def has_failed(record: Record) -> bool:
    return bool(record.hold.from_answers or (record.incoming and record.incoming.canary_error))


def forget(plan: Plan) -> Plan:
    return plan.with_record(evidence=None)


def start_unprotected(plan: Plan, canary: Pod | None, observed: Observed) -> Plan:
    """Start the pods with no comparison, as nothing serves that one would protect."""
    plan = hold.with_answers(forget(plan), ())
    return stages.begin_scaling(plan, canary, observed)


def _old_pods_are_coming_back(record: Record, observed: Observed) -> bool:
    active, servers = record.active, filter(observed.is_alive, observed.with_role(Role.SERVER))
    if not active or not is_running(observed.workload_of(active)):
        return False
    is_failing = health.count_pods(active, record, observed).failure_reason
    return not is_failing and all(health.is_starting(pod, observed) for pod in servers)


def _request(plan: Plan, context: Context, canary: Pod, old: list[Pod]) -> ComparisonRequest:
    record, accepted = plan.record, hold.accepted(plan.record, context.settings)
    assert record.incoming
    basis = (sorted(accepted), context.settings.required_names, record.traffic.names)
    inputs = ConfigDiff(record, context, record.incoming.revision).comparison_inputs
    return ComparisonRequest(
        manifests.digest([canary.name, canary.restarts, basis]), canary, old, inputs
    )


def _held(plan: Plan, context: Context, reasons: Sequence[MeasuredReason]) -> Plan:
    """Store the reasons, and look again later if they may end with no change to any object."""
    rollout, shown = plan.record.incoming, plan.record.hold.from_answers
    assert rollout
    # While a loss that was shown stands, the list only shrinks, or each hook might store another.
    if rollout.stage is RolloutStage.HELD and any(
        isinstance(r, LostAnswer) for r in set(shown) & set(reasons)
    ):
        reasons = [each for each in shown if each in reasons]
    may_pass = any(not isinstance(each, LostAnswer) or each.is_failure for each in reasons)
    if may_pass or context.observed.now < rollout.since + _CACHED_FOR:
        plan = plan.requeue_after(sampling.RETRY_AFTER, Wait.RECHECK)
    return hold.with_answers(stages.move_to(plan, RolloutStage.HELD), reasons)


def _with_verdict(plan: Plan, context: Context, canary: Pod, verdict: Verdict) -> Plan:
    record, observed = plan.record, context.observed
    # Where a record is the cause, it is served another way, which makes another revision to try.
    known = record.revisions.address_only
    if hiding := {each.check.neighbour_of for each in verdict.lost} - {"", *known}:
        return stages.with_address_only(plan, (*known, *hiding))
    verdict, entries = (
        verdict.with_gap(record.traffic.failure),
        hold.accepted(record, context.settings),
    )
    # Readiness alone cannot overrule an answer that was seen to be lost.
    earlier = [each for each in record.hold.from_answers if isinstance(each, LostAnswer)]
    found = [*([] if verdict.names else earlier), *verdict.reasons]
    accepted = [each for each in found if entry_for(each, entries)]
    evidence = Evidence.of(verdict, record.traffic, entries)
    if reasons := [each for each in found if not entry_for(each, entries)]:
        is_known = set(reasons) & set(record.hold.from_answers) and record.evidence
        return _held(plan if is_known else plan.with_record(evidence=evidence), context, reasons)
    plan = hold.with_answers(plan.with_record(evidence=evidence), ())
    has_settled = (
        not canary.restarts or observed.now - (canary.ready_since or 0) > SETTLED_AFTER_RESTART
    )
    # Were its workload missing, the new template would be all that the cluster had.
    if not has_settled or (record.active and not observed.workload_of(record.active)):
        return stages.move_to(plan, RolloutStage.CANARY)
    ahead = [e for e in accepted if not entry_for(e, frozenset(record.hold.confirmed))]
    if ahead and not record.revisions.only_tenants_change:
        plan = plan.with_history(HistoryEntry(f"accepted: {first_few(ahead, 20, 160)}"))
    return stages.begin_scaling(plan, canary, observed)


def on_canary(plan: Plan, context: Context, canary: Pod) -> Plan:
    """Ask for the comparison of a canary that is ready, and move the rollout on by its verdict."""
    record, observed = plan.record, context.observed
    rollout = record.incoming
    assert rollout
    if error := observed.answer_error(canary):
        if has_failed(record):
            return plan
        failed = rollout.replace(stage=RolloutStage.CANARY_FAILED, canary_error=shorten(error))
        return stages.with_rollout(plan, failed)
    if rollout.stage is RolloutStage.CANARY_FAILED:  # which readiness alone cannot overrule
        is_cured = canary.name in observed.probes.answering
        return stages.move_to(plan, RolloutStage.SAMPLING) if is_cured else plan
    if not (old := [pod for pod in observed.behind_service() if pod.revision != canary.revision]):
        if record.hold.from_answers and _old_pods_are_coming_back(record, observed):
            return plan
        return _with_verdict(hold.with_answers(plan, ()), context, canary, Verdict())
    request = _request(plan, context, canary, old)
    if not observed.verdict or observed.verdict.request != request.id:
        return plan.replace(measurement=request)
    return _with_verdict(plan, context, canary, observed.verdict)


def notes(record: Record) -> Iterator[Finding]:
    """Yield what the last change was rolled out without, as the operator accepted."""
    for each in record.evidence.skipped if record.evidence and not record.incoming else ():
        is_traffic = each.gap is Gap.TRAFFIC
        message = Message.TRAFFIC_NOT_CHECKED if is_traffic else Message.ANSWERS_NOT_COMPARED
        yield message(cause=each.cause, cure=each.cure)


def summary(record: Record) -> str:
    """Return the last comparison's verdict, with what it rests on."""
    if not record.evidence:
        return ""
    return f"{'held' if record.hold.from_answers else 'passed'}: {record.evidence}"
