"""`plan canary=true`: run the machine for real, but only as far as its canary, and clean up."""

from collections.abc import Iterator
from dataclasses import replace

from lightkube import operators

from cluster_dns.model.inputs.intent import Intent
from cluster_dns.model.objects import names
from cluster_dns.model.objects.names import Json, Key, Role, key_of
from cluster_dns.model.objects.writes import Change, Verb
from cluster_dns.model.state.observed import ACCESS_KINDS, Observed
from cluster_dns.model.state.record import Phase
from cluster_dns.observation import for_repair
from cluster_dns.reconciler.driver import look_further
from cluster_dns.reconciler.session import Session
from cluster_dns.state_machine.applying import drift
from cluster_dns.state_machine.decide import decide
from cluster_dns.state_machine.plan import Plan

LONGEST, _GONE_WITHIN = 80, 15  # seconds


def _is_for_canary(change: Change, observed: Observed) -> bool:
    """Its role may need more rights. Nothing else that is there is touched."""
    if change.key.kind == "Pod":
        return change.verb in (Verb.CREATE, Verb.BIND)
    is_new = change.key not in observed.objects or change.key.kind == "ClusterRole"
    return change.verb is Verb.APPLY and change.key.kind in ("ConfigMap", *ACCESS_KINDS) and is_new


def _undo(session: Session, made: dict[Key, Json | None]) -> None:
    """All of it carries the ownership label, so the next hook tidies up if this is killed."""
    for key, before in reversed(made.items()):
        applied = before and drift.last_applied(before)
        for change in (
            drift.compare(applied, None, False)[0] if applied else [Change(Verb.DELETE, key)]
        ):
            session.cluster.make(change)
    clock = session.dependencies.clock
    deadline, labels = clock.monotonic() + _GONE_WITHIN, {names.ROLE: operators.equal(Role.CANARY)}
    while clock.monotonic() < deadline:
        if made.keys().isdisjoint(map(key_of, session.cluster.each("Pod", labels, follow=True))):
            return
        session.cluster.wait_for_change("Pod", 1)


def _is_decided(plan: Plan) -> bool:
    record = plan.record
    return not record.incoming or record.incoming.proven or record.phase is Phase.FAILED


def _turns(session: Session, intent: Intent, made: dict[Key, Json | None]) -> Iterator[Plan]:
    """The record moves on in memory alone."""
    dependencies, record, earlier = session.dependencies, None, None
    while True:
        session.wait_for_lock()  # or a hook would take the canary for litter
        observed = for_repair.for_repair(dependencies, intent, earlier)
        observed = replace(observed, record=record) if record else observed
        observed = earlier = look_further(dependencies, intent, observed, earlier)
        yield (plan := decide(intent, observed))
        session.show_progress("trying a canary")
        changes = [each for each in plan.changes if _is_for_canary(each, observed)]
        for change in changes:
            if change.verb is not Verb.BIND:
                made.setdefault(change.key, observed.objects.get(change.key))
            session.cluster.make(change)
        if not changes and plan.record == record:
            session.cluster.wait_for_change("Pod", 1)
        record = plan.record


def run(session: Session, intent: Intent) -> Plan:
    """Return the step at which the canary has passed or failed, or the time is up."""
    clock, made = session.dependencies.clock, dict[Key, Json | None]()
    deadline = clock.monotonic() + LONGEST
    try:
        turns = _turns(session, intent, made)
        return next(plan for plan in turns if _is_decided(plan) or clock.monotonic() > deadline)
    finally:
        _undo(session, made)
