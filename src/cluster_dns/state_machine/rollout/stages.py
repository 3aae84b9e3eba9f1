"""The table of a rollout's stages, and every change to `Record.revisions`."""

from collections.abc import Iterable

from cluster_dns.model.state.observed import Observed, Pod
from cluster_dns.model.state.record import Revisions, Rollout, RolloutStage
from cluster_dns.model.state.revision import Revision
from cluster_dns.state_machine.plan import Plan

_SAMPLING, _CANARY, _HELD = RolloutStage.SAMPLING, RolloutStage.CANARY, RolloutStage.HELD
_CANARY_FAILED, _SCALING = RolloutStage.CANARY_FAILED, RolloutStage.SCALING
TRANSITIONS = {
    (before, after): reason
    for befores, after, reason in (
        ((_SAMPLING,), _CANARY, "the sample is over, or none is needed"),
        ((_CANARY,), _HELD, "an answer is lost, or not checked"),
        ((_SAMPLING, _CANARY, _HELD), _CANARY_FAILED, "it fails the cluster's own name"),
        ((_CANARY_FAILED,), _SAMPLING, "it answers that after all"),
        ((_HELD,), _CANARY, "that is over, or was accepted"),
        ((_CANARY, _HELD), _SCALING, "the canary passes"),
        ((_SAMPLING,), _SCALING, "nothing serves yet"),
        ((_SCALING,), _CANARY, "the workload that served is gone"),
    )
    for before in befores
}


def _with_revisions(plan: Plan, revisions: Revisions) -> Plan:
    return plan.with_record(revisions=revisions)


def with_rollout(plan: Plan, rollout: Rollout | None) -> Plan:
    """Begin, update or drop the rollout. A change of stage must be in the table."""
    known = plan.record.incoming
    if (
        known
        and rollout
        and known.revision.id == rollout.revision.id
        and known.stage != rollout.stage
    ):
        assert (known.stage, rollout.stage) in TRANSITIONS, (known.stage, rollout.stage)
    return _with_revisions(plan, plan.record.revisions.replace(incoming=rollout))


def move_to(plan: Plan, stage: RolloutStage) -> Plan:
    assert plan.record.incoming
    return with_rollout(plan, plan.record.incoming.replace(stage=stage, canary_error=""))


def begin_scaling(plan: Plan, canary: Pod | None, observed: Observed) -> Plan:
    assert plan.record.incoming
    rollout = plan.record.incoming.replace(
        stage=_SCALING,
        since=int(observed.now),
        canary_error="",
        canary_node=canary.node if canary else "",
    )
    return with_rollout(plan, rollout)


def restart_if_workload_is_gone(plan: Plan, observed: Observed) -> Plan:
    """Go back to the canary if the workload that both revisions share must be made again.

    It comes back as it served, or the untried template would be all that the cluster had.
    """
    active, incoming = plan.record.active, plan.record.incoming
    if not active or not incoming or not incoming.canary_passed or observed.workload_of(active):
        return plan
    is_shared = active.selector == incoming.revision.selector
    return with_rollout(plan, incoming.replace(stage=_CANARY)) if is_shared else plan


def with_active(plan: Plan, revision: Revision | None) -> Plan:
    revisions = plan.record.revisions.replace(active=revision)
    plan = _with_revisions(plan, revisions)
    return with_provider(plan, revision.provider, revision.domain) if revision else plan


def with_provider(plan: Plan, provider: str, domain: str) -> Plan:
    return _with_revisions(plan, plan.record.revisions.replace(provider=provider, domain=domain))


def with_address_only(plan: Plan, names: Iterable[str]) -> Plan:
    found = tuple(sorted(set(names)))
    return _with_revisions(plan, plan.record.revisions.replace(address_only=found))


def caused_by_tenants(plan: Plan, is_so: bool) -> Plan:
    return _with_revisions(plan, plan.record.revisions.replace(only_tenants_change=is_so))
