"""Replace what serves: prove a canary, start the rest beside the old pods, then let those go."""

import itertools
from collections.abc import Iterable

from cluster_dns import names
from cluster_dns.changes import Change, Verb
from cluster_dns.history import Entry
from cluster_dns.machine import health, nodes
from cluster_dns.machine.step import LONGEST_QUIET, Facts, Step, Wait
from cluster_dns.messages import Say
from cluster_dns.names import Key
from cluster_dns.observed import Observed, Pod
from cluster_dns.parsing.text import InputError
from cluster_dns.providers import PROVIDERS, inherit
from cluster_dns.record import UNDER_NONE, Phase, Record, Revision, Rollout, Stage
from cluster_dns.render.objects import avoided_nodes
from cluster_dns.rules import Rules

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


def aim(step: Step, facts: Facts, target: Revision) -> Step:
    record = step.record
    if record.phase in UNDER_NONE:
        step = step.moving(Phase.STARTING, str(target))
    if record.active and record.active.id == target.id:
        step = step.saving(active=target, incoming=None)
        return step if record.phase is Phase.SERVING else step.moving(Phase.DRAINING, str(target))
    if record.incoming and record.incoming.revision.id == target.id:
        return step
    incoming = Rollout(target, int(facts.seen.now), checks=_checks(record, target))
    return step.saving(incoming=incoming).moving(Phase.STARTING, str(target))


def _fail_or_wait(step: Step, facts: Facts, reason: str, progress: str) -> Step:
    _, settings, seen = facts
    assert step.record.incoming
    incoming = step.record.incoming
    what = {"provider": incoming.revision.provider, "version": incoming.revision.version}
    if not reason and seen.now - incoming.since > settings.rollout_timeout:
        reason = f"{progress} after {settings.rollout_timeout} s"
    if not reason and step.record.phase is Phase.STARTING:
        return step.waiting().saying(Say.STARTING(**what, progress=progress))
    serves = seen.serving("server", "foreign")
    meanwhile = "the old DNS still serves" if serves else "nothing is serving"
    step = step.moving(Phase.FAILED, reason).waiting(Wait.NO if reason else Wait.IF_CHANGED)
    return step.saying(Say.FAILED(**what, reason=reason or progress, meanwhile=meanwhile))


def _beside_others(revision: Revision, record: Record, seen: Observed) -> list[str]:
    """Return the nodes where others' DNS pods run, and ours could."""
    theirs = {pod.node for pod in seen.with_role("foreign") if pod.ends is None}
    return [
        name
        for name in sorted(theirs & seen.nodes.keys() - set(avoided_nodes(record)))
        if nodes.admits(seen.nodes[name], revision.template["spec"])
    ]


def _prove(step: Step, facts: Facts, incoming: Rollout) -> Step:
    seen, record = facts.seen, step.record
    name = names.canary(incoming.revision.id)
    pod = next((pod for pod in seen.pods if pod.name == name), None)
    if pod and pod.repelled and (hosts := _beside_others(incoming.revision, record, seen)):
        return _fail_or_wait(bind_repelled(step, [pod], hosts), facts, "", "its canary is starting")
    if record.active or seen.endpoints:  # otherwise there is nothing to protect
        up_for = seen.now - pod.ready_since if pod and pod.ready and pod.ready_since else None
        steady = pod and up_for is not None and (not pod.restarts or up_for > SETTLED_AFTER_RESTART)
        # Were its workload missing, the new template would be all that the cluster had.
        anchored = not record.active or record.active.workload in seen.objects
        if not (pod and steady and anchored and not seen.fault(pod)):
            died = [f"{dead.reason} on {node}" for node, dead in seen.dead.items() if dead.canary]
            nowhere_else = died and not step.record.avoided.keys() - seen.record.avoided.keys()
            reason = health.trouble([pod], seen) if pod else died[0] if nowhere_else else ""
            if up_for is not None and up_for < CRASH_SHOWS_WITHIN:
                # One that answers badly may be dying, and its own last words are the better reason.
                step = step.waiting(Wait.IF_CHANGED, CRASH_SHOWS_WITHIN - up_for)
            return _fail_or_wait(step, facts, reason, "its canary is not ready")
    proven = incoming.but(proven=True, since=int(seen.now), fit_node=pod.node if pod else "")
    step = step.saving(incoming=proven, provider=record.provider or incoming.revision.provider)
    return _fail_or_wait(step.moving(Phase.STARTING), facts, "", "its pods are starting")


def bind_repelled(step: Step, pods: list[Pod], hosts: Iterable[str]) -> Step:
    """Place pods that only the outgoing pods' required anti-affinity keeps from being scheduled."""
    for pod, node in zip(pods, hosts, strict=False):
        body = {"metadata": {"name": pod.name}, "target": {"name": pod.pinned_to or node}}
        step = step.doing(Change(Verb.BIND, Key("Pod", pod.name), body))
    return step


def promote(step: Step, revision: Revision) -> Step:
    old = step.record.active
    if old:
        files = old.config["data"] if old.config != revision.config else {}
        step = step.logging(Entry("what serves is replaced", str(old), str(revision), files=files))
    return step.saving(
        active=revision, incoming=None, provider=revision.provider, domain=revision.domain
    )


def advance(step: Step, facts: Facts) -> Step:
    _, settings, seen = facts
    record, incoming = step.record, step.record.incoming
    if not incoming:
        return step
    revision = incoming.revision
    if incoming.proven and record.active and record.active.workload not in seen.objects:
        incoming = incoming.but(proven=record.active.workload != revision.workload)
        step = step.saving(incoming=incoming)
    if not incoming.proven:
        return _prove(step, facts, incoming)
    count = health.tally(revision, record, seen)
    if count.complete:
        return promote(step, revision).moving(Phase.DRAINING, str(revision))
    pods = [p for p in seen.with_role("server") if p.labels.get(names.REVISION) == revision.id]
    repelled = [pod for pod in pods if pod.repelled and pod.ends is None]
    # An inherited placement fits where the predecessor runs; any other, where the canary did.
    inherited = record.inherited and not settings.node_selector
    hosts = sorted({p.node for p in seen.with_role("foreign") if p.ready and inherited})
    if repelled and (hosts or incoming.fit_node):
        step = bind_repelled(step, repelled, itertools.cycle(hosts or [incoming.fit_node]))
        count = count._replace(trouble="")
    return _fail_or_wait(step, facts, count.trouble, f"{count.serving}/{count.wanted} pods serving")


def _old_pods_remain(record: Record, seen: Observed) -> bool:
    assert record.active
    return any(
        health.is_leaving(pod, seen) or (pod.ends is None and not health.is_lost(pod, seen))
        for pod in seen.with_role("server")
        if pod.labels.get(names.REVISION) != record.active.id
    )


def finish(step: Step, facts: Facts) -> Step:
    record, seen = step.record, facts.seen
    if record.phase is not Phase.DRAINING:
        return step
    assert record.active
    parking = record.predecessor and record.predecessor.stage is not Stage.DONE
    if not (parking or step.changes or _old_pods_remain(record, seen)):
        return step.moving(Phase.SERVING, str(record.active))
    leaving = any(health.is_leaving(pod, seen) for pod in seen.pods)
    return step.waiting(Wait.YES if leaving else Wait.IF_CHANGED, LONGEST_QUIET)
