"""Replace what serves: prove a canary, start the rest beside the old pods, then let those go."""

import itertools
from collections.abc import Iterable
from typing import NamedTuple

from cluster_dns.model.findings.messages import first_few, shorten
from cluster_dns.model.objects.names import Key, Role
from cluster_dns.model.objects.services import addresses
from cluster_dns.model.objects.writes import Change, Verb
from cluster_dns.model.state.history import HistoryEntry
from cluster_dns.model.state.observed import Observed, Pod
from cluster_dns.model.state.record import Record, Revision, Rollout
from cluster_dns.options.settings import readable, settings_of
from cluster_dns.state_machine import health, nodes
from cluster_dns.state_machine.answer_checks.config_diff import ConfigDiff
from cluster_dns.state_machine.components import service
from cluster_dns.state_machine.plan import Context, Plan, Wait
from cluster_dns.state_machine.rollout import verdict

CRASH_SHOWS_WITHIN = 8
MOST_UNANSWERED = 20


class Progress(NamedTuple):
    summary: str = ""
    failure: str = ""  # why it will not get further, once that is clear
    is_complete: bool = False
    is_held: bool = False  # whether that failure is an answer that would change


def is_active(record: Record, revision: Revision) -> bool:
    return record.active is not None and record.active.id == revision.id


def set_target(plan: Plan, context: Context, target: Revision) -> Plan:
    """A check that the last target failed is put to this one too, unless it changes just that."""
    record = plan.record
    if record.incoming and record.incoming.revision.id == target.id:
        return plan
    diff = ConfigDiff(record, context, target)
    standing = diff.still_to_pass(record.hold.from_answers)
    incoming = diff.rollout_of(target)
    checks = dict.fromkeys((*incoming.checks, *(each.check for each in standing if each.check)))
    return plan.with_record(
        incoming=incoming.replace(checks=tuple(checks)), hold=record.hold.with_answers(standing)
    )


def drop_incoming(plan: Plan) -> Plan:
    return plan.with_record(incoming=None, hold=plan.record.hold.with_answers(()))


def abandon(plan: Plan, active: Revision) -> Plan:
    return drop_incoming(plan).with_record(active=active)


def promote(plan: Plan, revision: Revision) -> Plan:
    if (old := plan.record.active) and not plan.record.only_tenants_change:
        entry = HistoryEntry.of_replacing("what serves is replaced", old, str(revision))
        plan = plan.with_history(entry)
    new_zones = plan.record.incoming.new_zones if plan.record.incoming else ()
    unanswered = tuple(dict.fromkeys((*new_zones, *plan.record.unanswered_zones)))
    return drop_incoming(plan).with_record(
        active=revision,
        provider=revision.provider,
        domain=revision.domain,
        unanswered_zones=unanswered[:MOST_UNANSWERED],
    )


def advance(plan: Plan, context: Context) -> tuple[Plan, Progress]:
    _, runtime, observed = context
    record, incoming = plan.record, plan.record.incoming
    assert incoming
    if not service.is_in_place(record, observed):
        return plan, Progress("its Service is not there yet")
    if incoming.proven and would_strand_active(record, incoming.revision, observed):
        incoming = incoming.replace(proven=False)
        plan = plan.with_record(incoming=incoming)
    plan, progress = (_start_pods if incoming.proven else _prove)(plan, context, incoming)
    assert plan.record.incoming
    is_late = observed.now - plan.record.incoming.since > runtime.rollout_timeout
    if is_late and not progress.failure and not progress.is_complete:
        new = [pod for pod in observed.pods if pod.revision == incoming.revision.id]
        cause = next((f" ({shorten(pod.waiting_for)})" for pod in new if pod.waiting_for), "")
        failure = f"{progress.summary} after {runtime.rollout_timeout} s{cause}"
        progress = progress._replace(failure=failure)
    is_all_there_is = {pod.revision for pod in observed.serving()} == {incoming.revision.id}
    if progress.failure and incoming.proven and is_all_there_is:
        return plan, Progress(is_complete=True)  # it is what serves, though short of pods
    return plan, progress


def would_strand_active(record: Record, incoming: Revision, observed: Observed) -> bool:
    """Say whether their shared workload is gone, so that it must first come back as it was."""
    active = record.active
    if not active or observed.workload_of(active):
        return False
    return (active.kind, active.selector) == (incoming.kind, incoming.selector)


def _prove(plan: Plan, context: Context, incoming: Rollout) -> tuple[Plan, Progress]:
    observed, record = context.observed, plan.record
    if not incoming.has_services and observed.all_services is not None:
        added = ConfigDiff(record, context, incoming.revision).of_services(observed.all_services)
        incoming = incoming.replace(
            checks=tuple(dict.fromkeys((*incoming.checks, *added))), has_services=True
        )
        plan = plan.with_record(incoming=incoming)
        record = plan.record
    canary = observed.canary_of(incoming.revision)
    was_refused = incoming.fault or record.hold.from_answers
    has_something_to_protect = record.active or observed.endpoints or was_refused
    if not has_something_to_protect and (waiting := _keep_services_names(plan, observed)):
        return waiting, Progress("its records are checked")
    # Were its workload missing, the new template would be all that the cluster had.
    active_is_there = not record.active or observed.workload_of(record.active)
    passes = canary and active_is_there and verdict.passes(canary, record, observed)
    if passes or not has_something_to_protect:
        node = canary.node if canary else ""
        proven = incoming.replace(
            proven=True, since=int(observed.now), fit_node=node, fault="", has_services=True
        )
        plan = plan.with_record(
            incoming=proven,
            hold=record.hold.with_answers(()),
            was_uncompared=bool(canary and not observed.probes.comparison),
        )
        return plan, Progress("its pods are starting")
    if not canary:
        return plan, Progress("its canary is not ready", _why_canaries_die(plan, context))
    if canary.blocked_by_anti_affinity and (hosts := _beside_others(record, incoming, observed)):
        return bind_blocked_pods(plan, [canary], hosts), Progress("its canary is starting")
    plan = verdict.remember(plan, canary, observed)
    if canary.ready and (up_for := observed.now - (canary.ready_since or 0)) < CRASH_SHOWS_WITHIN:
        # One that answers badly may be dying, and its own last words are the better reason.
        plan = plan.with_wait(Wait.IF_CHANGED, CRASH_SHOWS_WITHIN - up_for)
    is_unasked = canary.ready and not observed.probes.comparison
    failure = health.trouble([canary], observed) or (incoming.fault if is_unasked else "")
    reasons = plan.record.hold.from_answers
    if verdict.was_asked(canary, observed) and reasons and not failure:
        return plan, Progress(failure=first_few(reasons, limit=160), is_held=True)
    return plan, Progress(
        "its answers are compared" if canary.ready else "its canary is not ready", failure
    )


def _keep_services_names(plan: Plan, observed: Observed) -> Plan | None:
    """With no old pod to show it, a record for a Service's address would take that one's PTR."""
    record, incoming = plan.record, plan.record.incoming
    assert incoming
    if not (records := settings_of(readable(incoming.revision.source.options)).rules.records):
        return None
    taken = {each for service in observed.all_services or () for each in addresses(service)}
    hiding = {name for name, found in records.items() if taken & set(found)}
    if incoming.has_services and hiding <= set(record.address_only):
        return None
    return plan.with_record(address_only=tuple(sorted({*record.address_only, *hiding})))


def _why_canaries_die(plan: Plan, context: Context) -> str:
    """A dead canary is a failure only if there is no other node to try."""
    observed = context.observed
    avoided = nodes.update_avoided_nodes(plan, context).record.avoided
    if avoided.keys() - observed.record.avoided.keys():
        return ""
    return next(
        (f"{dead.reason} on {node}" for node, dead in observed.dead.items() if dead.canary), ""
    )


def _beside_others(record: Record, incoming: Rollout, observed: Observed) -> list[str]:
    """Return the nodes where others' DNS pods run, and ours could."""
    theirs = {pod.node for pod in observed.with_role(Role.FOREIGN) if not pod.is_being_deleted}
    return [
        name
        for name in sorted(theirs & observed.nodes.keys() - set(record.avoided_nodes))
        if nodes.admits(observed.nodes[name], incoming.revision.template["spec"])
    ]


def bind_blocked_pods(plan: Plan, pods: list[Pod], hosts: Iterable[str]) -> Plan:
    """Place pods that only the outgoing pods' required anti-affinity keeps from being scheduled."""
    for pod, node in zip(pods, hosts, strict=False):
        body = {"metadata": {"name": pod.name}, "target": {"name": pod.pinned_to or node}}
        plan = plan.with_changes(Change(Verb.BIND, Key("Pod", pod.name), body))
    return plan


def _start_pods(plan: Plan, context: Context, incoming: Rollout) -> tuple[Plan, Progress]:
    _, runtime, observed = context
    count = health.count_pods(incoming.revision, plan.record, observed)
    summary = f"{count.serving}/{count.wanted} pods serving"
    blocked = [
        pod
        for pod in observed.with_role(Role.SERVER)
        if pod.revision == incoming.revision.id
        if pod.blocked_by_anti_affinity and not pod.is_being_deleted
    ]
    # An inherited placement fits where the predecessor runs; any other, where the canary did.
    is_placed_as_inherited = plan.record.inherited and not runtime.node_selector
    theirs = observed.with_role(Role.FOREIGN) if is_placed_as_inherited else []
    hosts = sorted({pod.node for pod in theirs if pod.ready}) or [incoming.fit_node]
    if blocked and all(hosts) and not count.complete:
        return bind_blocked_pods(plan, blocked, itertools.cycle(hosts)), Progress(summary)
    return plan, Progress(summary, count.trouble, count.complete)


def old_pods_remain(active: Revision, observed: Observed) -> bool:
    old = [pod for pod in observed.with_role(Role.SERVER) if pod.revision != active.id]
    old += observed.with_role(Role.DRAINING)
    return any(observed.is_leaving(pod) or observed.is_alive(pod) for pod in old)
