"""The table of the predecessor's stages, and every change to `Record.takeover`."""

from cluster_dns.model.state.history import HistoryEntry
from cluster_dns.model.state.record import Predecessor, PredecessorStage
from cluster_dns.model.state.revision import ServerConfig
from cluster_dns.state_machine.plan import Plan

_RETIRING = (PredecessorStage.RUNNING, PredecessorStage.DRAINING, PredecessorStage.PARKING)

TRANSITIONS = {
    (before, after): reason
    for befores, after, reason in (
        ((PredecessorStage.RUNNING,), PredecessorStage.DRAINING, "our pods can take its place"),
        ((PredecessorStage.DRAINING,), PredecessorStage.PARKING, "its queries are done"),
        (_RETIRING, PredecessorStage.DONE, "it has stopped, or its manager fights back"),
        (
            (PredecessorStage.DRAINING, PredecessorStage.PARKING),
            PredecessorStage.RUNNING,
            "our pods fail, or reconcile",
        ),
        ((PredecessorStage.DONE,), PredecessorStage.RUNNING, "reconcile or inherit, while it runs"),
        (
            (*_RETIRING, PredecessorStage.DONE, PredecessorStage.RETURNED),
            PredecessorStage.RETURNING,
            "hand-back",
        ),
        (
            (*_RETIRING, PredecessorStage.RETURNING),
            PredecessorStage.RETURNED,
            "under none, it is back",
        ),
        (
            (PredecessorStage.RETURNING, PredecessorStage.RETURNED),
            PredecessorStage.RUNNING,
            "a provider is wanted",
        ),
    )
    for before in befores
}


def move_to(plan: Plan, stage: PredecessorStage, now: float) -> Plan:
    predecessor = plan.record.predecessor
    assert predecessor
    if predecessor.stage is stage:
        return plan
    assert (predecessor.stage, stage) in TRANSITIONS, (predecessor.stage, stage)
    return with_predecessor(plan, predecessor.replace(stage=stage, since=now))


def with_predecessor(plan: Plan, predecessor: Predecessor) -> Plan:
    return plan.with_record(takeover=plan.record.takeover.replace(predecessor=predecessor))


def with_inherited(plan: Plan, inherited: ServerConfig | None, why: str) -> Plan:
    """Replace the inherited config, and save the earlier one's files in the history."""
    earlier = plan.record.inherited
    if inherited == earlier:
        return plan
    plan = plan.with_history(HistoryEntry(why, files=earlier.files if earlier else {}))
    return plan.with_record(takeover=plan.record.takeover.replace(inherited=inherited))
