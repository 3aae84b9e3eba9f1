"""The table of the predecessor's stages, and the one place that moves it between them."""

from cluster_dns.model.state.record import Stage
from cluster_dns.state_machine.plan import Plan

_RETIRING = (Stage.RUNNING, Stage.DRAINING, Stage.PARKING)

TRANSITIONS = {
    (before, after): reason
    for befores, after, reason in (
        ((Stage.RUNNING,), Stage.DRAINING, "it is out of the Service"),
        ((Stage.DRAINING,), Stage.PARKING, "its queries are done"),
        (_RETIRING, Stage.DONE, "it has stopped, or its manager fights back"),
        ((Stage.DRAINING, Stage.PARKING), Stage.RUNNING, "our pods fail, or reconcile"),
        ((Stage.DONE,), Stage.RUNNING, "reconcile or inherit, while it runs"),
        ((*_RETIRING, Stage.DONE, Stage.RETURNED), Stage.RETURNING, "hand-back"),
        ((*_RETIRING, Stage.RETURNING), Stage.RETURNED, "under none, it is back"),
        ((Stage.RETURNING, Stage.RETURNED), Stage.RUNNING, "a provider is wanted"),
    )
    for before in befores
}


def move_to(plan: Plan, stage: Stage, now: float) -> Plan:
    predecessor = plan.record.predecessor
    assert predecessor
    if predecessor.stage is stage:
        return plan
    assert (predecessor.stage, stage) in TRANSITIONS, (predecessor.stage, stage)
    return plan.with_record(predecessor=predecessor.replace(stage=stage, since=now))
