"""Replace what serves: prove a canary, start the rest beside the old pods, then let those go."""

import itertools
from collections.abc import Iterable

from cluster_dns.dns.providers import PROVIDERS, inherit
from cluster_dns.machine import health, nodes
from cluster_dns.machine.step import LONGEST_RECHECK, Context, Step, Wait
from cluster_dns.model import names
from cluster_dns.model.change import Change, Verb
from cluster_dns.model.history import Entry
from cluster_dns.model.messages import InputError, Message
from cluster_dns.model.names import Key
from cluster_dns.model.observed import Observed, Pod
from cluster_dns.model.record import UNDER_NONE, Phase, Record, Revision, Rollout, Stage
from cluster_dns.model.rules import Rules
from cluster_dns.render.objects import avoided_nodes

SETTLED_AFTER_RESTART = 30  # a canary that crashed once must then stay up this long
CRASH_SHOWS_WITHIN = 8
_SAMPLE = 5


def _checks(record: Record, target: Revision) -> tuple[str, ...]:
    """Pick names that are served now and are meant to be afterwards."""
    assert record.frontend
    port, old = record.frontend.pod_port, Rules()
    try:
        if record.active:
            old = inherit.served_by(record.active, port)
        elif record.inherited:
            old = PROVIDERS[record.inherited.provider].read(record.inherited, port)
    except InputError:
        pass
    new = inherit.served_by(target, port)
    zones = sorted(
        old.stubs.keys() & new.stubs.keys(), key=lambda z: (old.stubs[z] == new.stubs[z], z)
    )
    records = sorted(old.records.keys() & new.records.keys())
    return ("*.invalid", *(f"*.{z}" for z in zones[:_SAMPLE] if len(z) < 200), *records[:_SAMPLE])


def set_target(step: Step, context: Context, target: Revision) -> Step:
    record = step.record
    if record.phase in UNDER_NONE:
        step = step.transition_to(Phase.STARTING, str(target))
    if record.active and record.active.id == target.id:
        step = step.with_record(active=target, incoming=None)
        return (
            step
            if record.phase is Phase.SERVING
            else step.transition_to(Phase.DRAINING, str(target))
        )
    if record.incoming and record.incoming.revision.id == target.id:
        return step
    incoming = Rollout(target, int(context.observed.now), checks=_checks(record, target))
    return step.with_record(incoming=incoming).transition_to(Phase.STARTING, str(target))


def _fail_or_wait(step: Step, context: Context, reason: str, progress: str) -> Step:
    _, settings, observed = context
    assert step.record.incoming
    incoming = step.record.incoming
    what = {"provider": incoming.revision.provider, "version": incoming.revision.version}
    if not reason and observed.now - incoming.since > settings.rollout_timeout:
        reason = f"{progress} after {settings.rollout_timeout} s"
    if not reason and step.record.phase is Phase.STARTING:
        return step.with_wait().with_status(Message.STARTING(**what, progress=progress))
    serves = observed.serving("server", "foreign")
    meanwhile = "the old DNS still serves" if serves else "nothing is serving"
    step = step.transition_to(Phase.FAILED, reason).with_wait(
        Wait.NO if reason else Wait.IF_CHANGED
    )
    return step.with_status(Message.FAILED(**what, reason=reason or progress, meanwhile=meanwhile))


def _beside_others(revision: Revision, record: Record, observed: Observed) -> list[str]:
    """Return the nodes where others' DNS pods run, and ours could."""
    theirs = {pod.node for pod in observed.with_role("foreign") if pod.deletion_deadline is None}
    return [
        name
        for name in sorted(theirs & observed.nodes.keys() - set(avoided_nodes(record)))
        if nodes.admits(observed.nodes[name], revision.template["spec"])
    ]


def _prove(step: Step, context: Context, incoming: Rollout) -> Step:
    observed, record = context.observed, step.record
    name = names.canary(incoming.revision.id)
    pod = next((pod for pod in observed.pods if pod.name == name), None)
    if (
        pod
        and pod.blocked_by_anti_affinity
        and (hosts := _beside_others(incoming.revision, record, observed))
    ):
        return _fail_or_wait(
            bind_blocked_pods(step, [pod], hosts), context, "", "its canary is starting"
        )
    if record.active or observed.endpoints:  # otherwise there is nothing to protect
        up_for = observed.now - pod.ready_since if pod and pod.ready and pod.ready_since else None
        steady = pod and up_for is not None and (not pod.restarts or up_for > SETTLED_AFTER_RESTART)
        # Were its workload missing, the new template would be all that the cluster had.
        anchored = not record.active or record.active.workload in observed.objects
        if not (pod and steady and anchored and not observed.fault(pod)):
            died = [
                f"{dead.reason} on {node}" for node, dead in observed.dead.items() if dead.canary
            ]
            nowhere_else = died and not step.record.avoided.keys() - observed.record.avoided.keys()
            reason = health.trouble([pod], observed) if pod else died[0] if nowhere_else else ""
            if up_for is not None and up_for < CRASH_SHOWS_WITHIN:
                # One that answers badly may be dying, and its own last words are the better reason.
                step = step.with_wait(Wait.IF_CHANGED, CRASH_SHOWS_WITHIN - up_for)
            return _fail_or_wait(step, context, reason, "its canary is not ready")
    proven = incoming.but(proven=True, since=int(observed.now), fit_node=pod.node if pod else "")
    step = step.with_record(incoming=proven, provider=record.provider or incoming.revision.provider)
    return _fail_or_wait(step.transition_to(Phase.STARTING), context, "", "its pods are starting")


def bind_blocked_pods(step: Step, pods: list[Pod], hosts: Iterable[str]) -> Step:
    """Place pods that only the outgoing pods' required anti-affinity keeps from being scheduled."""
    for pod, node in zip(pods, hosts, strict=False):
        body = {"metadata": {"name": pod.name}, "target": {"name": pod.pinned_to or node}}
        step = step.with_changes(Change(Verb.BIND, Key("Pod", pod.name), body))
    return step


def promote(step: Step, revision: Revision) -> Step:
    old = step.record.active
    if old:
        files = old.config["data"] if old.config != revision.config else {}
        step = step.with_history(
            Entry("what serves is replaced", str(old), str(revision), files=files)
        )
    return step.with_record(
        active=revision, incoming=None, provider=revision.provider, domain=revision.domain
    )


def advance(step: Step, context: Context) -> Step:
    _, settings, observed = context
    record, incoming = step.record, step.record.incoming
    if not incoming:
        return step
    revision = incoming.revision
    if incoming.proven and record.active and record.active.workload not in observed.objects:
        incoming = incoming.but(proven=record.active.workload != revision.workload)
        step = step.with_record(incoming=incoming)
    if not incoming.proven:
        return _prove(step, context, incoming)
    count = health.count_pods(revision, record, observed)
    if count.complete:
        return promote(step, revision).transition_to(Phase.DRAINING, str(revision))
    pods = [p for p in observed.with_role("server") if p.labels.get(names.REVISION) == revision.id]
    repelled = [
        pod for pod in pods if pod.blocked_by_anti_affinity and pod.deletion_deadline is None
    ]
    # An inherited placement fits where the predecessor runs; any other, where the canary did.
    inherited = record.inherited and not settings.node_selector
    hosts = sorted({p.node for p in observed.with_role("foreign") if p.ready and inherited})
    if repelled and (hosts or incoming.fit_node):
        step = bind_blocked_pods(step, repelled, itertools.cycle(hosts or [incoming.fit_node]))
        count = count._replace(trouble="")
    return _fail_or_wait(
        step, context, count.trouble, f"{count.serving}/{count.wanted} pods serving"
    )


def _old_pods_remain(record: Record, observed: Observed) -> bool:
    assert record.active
    return any(
        health.is_leaving(pod, observed)
        or (pod.deletion_deadline is None and not health.is_on_dead_node(pod, observed))
        for pod in observed.with_role("server")
        if pod.labels.get(names.REVISION) != record.active.id
    )


def finish(step: Step, context: Context) -> Step:
    record, observed = step.record, context.observed
    if record.phase is not Phase.DRAINING:
        return step
    assert record.active
    parking = record.predecessor and record.predecessor.stage is not Stage.DONE
    if not (parking or step.changes or _old_pods_remain(record, observed)):
        return step.transition_to(Phase.SERVING, str(record.active))
    leaving = any(health.is_leaving(pod, observed) for pod in observed.pods)
    return step.with_wait(Wait.YES if leaving else Wait.IF_CHANGED, LONGEST_RECHECK)
