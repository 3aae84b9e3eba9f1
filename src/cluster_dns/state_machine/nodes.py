"""Keep our pods off a node that kills them, until a canary shows that it has recovered."""

from cluster_dns.model.objects import manifests
from cluster_dns.model.objects.names import Json, Key, Role
from cluster_dns.model.objects.writes import DeleteFailedPods
from cluster_dns.model.state.history import HistoryEntry
from cluster_dns.model.state.observed import Node, Observed
from cluster_dns.model.state.record import Avoidance, Record
from cluster_dns.model.state.revision import Revision
from cluster_dns.state_machine import health
from cluster_dns.state_machine.plan import Context, Plan, Wait

FIRST_HOLD = 120  # seconds before the node is tried again; it doubles with each relapse
LONGEST_HOLD = 6 * 3600
STABLE_SECONDS = 10
FORGOTTEN_AFTER = 24 * 3600
_OF_EVERY_DAEMON = [  # the tolerations that its controller adds
    {"key": f"node.kubernetes.io/{name}", "operator": "Exists", "effect": effect}
    for effect, taints in (
        ("NoExecute", ("not-ready", "unreachable")),
        ("NoSchedule", ("disk-pressure", "memory-pressure", "pid-pressure", "unschedulable")),
    )
    for name in taints
]
CLEANUP_BATCH = 500  # thousands take a minute, for which nothing more urgent must wait


def _tolerated(taint: Json, tolerations: list[Json]) -> bool:
    return taint["effect"] == "PreferNoSchedule" or any(
        each.get("key") in (None, taint["key"])
        and each.get("effect") in (None, taint["effect"])
        and (each.get("operator") == "Exists" or each.get("value") == taint.get("value"))
        for each in tolerations
    )


def admits(node: Node, spec: Json) -> bool:
    """Say whether the node is ready, and suits the pod's node selector and tolerations."""
    return (
        node.ready
        and spec.get("nodeSelector", {}).items() <= node.labels.items()
        and all(_tolerated(taint, spec.get("tolerations", [])) for taint in node.taints)
    )


def _suits_term(node: Node, term: Json) -> bool:
    by_label, by_field = (
        {"matchExpressions": term.get(part, [])} for part in ("matchExpressions", "matchFields")
    )
    fields = {"metadata.name": node.name}
    return manifests.matches(by_label, node.labels) and manifests.matches(by_field, fields)


def gets_daemon(node: Node, spec: Json) -> bool:
    """Say whether a DaemonSet would make a pod for this node."""
    affinity = spec.get("affinity", {}).get("nodeAffinity", {})
    rule = affinity.get("requiredDuringSchedulingIgnoredDuringExecution", {})
    tolerant = spec | {"tolerations": [*spec.get("tolerations", []), *_OF_EVERY_DAEMON]}
    return admits(node._replace(ready=True), tolerant) and any(
        _suits_term(node, term) for term in rule.get("nodeSelectorTerms", [{}])
    )


def _fits(node: Node, spec: Json) -> bool:
    affinity = spec.get("affinity", {}).get("nodeAffinity", {})
    has_hard_rule = any(rule.startswith("required") for rule in affinity)
    return admits(node, spec) and not has_hard_rule  # such a rule is too much to second-guess


def _newest_revision(record: Record) -> Revision:
    assert record.latest
    return record.latest


def _has_room_without(bad: set[str], record: Record, observed: Observed) -> bool:
    return any(pod.node not in bad for pod in observed.serving(Role.SERVER)) or any(
        name not in bad and _fits(node, _newest_revision(record).template["spec"])
        for name, node in observed.nodes.items()
    )


def _with_recoveries(plan: Plan, observed: Observed) -> Plan:
    """Use a node again once a canary has run steadily on it, and forget it a day later."""
    now, avoided = int(observed.now), dict(plan.record.avoided)
    canaries = {pod.node: pod for pod in observed.with_role(Role.CANARY)}
    for name, known in plan.record.avoided.items():
        node, canary = observed.nodes.get(name), canaries.get(name)
        looks_healthy = (
            node and node.ready and not node.under_pressure and name not in observed.dead
        )
        if known.lifted:
            if now > known.until + FORGOTTEN_AFTER:
                del avoided[name]
        elif node is None:
            del avoided[name]
        elif now >= known.until and looks_healthy:
            if canary and canary.ready and now >= (canary.ready_since or now) + STABLE_SECONDS:
                avoided[name] = known.replace(lifted=True, until=now)
            elif not canary or not canary.failure_reason:
                is_due = not canary or canary.ready or health.is_starting(canary, observed)
                plan = plan.requeue_after(wait=Wait.EFFECT if is_due else Wait.RECHECK)
    return plan.with_record(avoided=avoided)


def _with_newly_avoided(plan: Plan, observed: Observed) -> Plan:
    """Avoid each node that kills pods, unless that would leave them nowhere to run."""
    now, avoided = int(observed.now), dict(plan.record.avoided)
    for name, dead in sorted(observed.dead.items()):
        earlier = avoided.get(name)
        is_avoided = earlier and not earlier.lifted and now < earlier.until
        if name in observed.nodes and dead.is_flood and not is_avoided:
            strikes = earlier.strikes + 1 if earlier else 1
            until = now + min(FIRST_HOLD * 2 ** (strikes - 1), LONGEST_HOLD)
            count = max(dead.count, earlier.count if earlier else 0)
            avoided[name] = Avoidance(dead.reason, count, until, strikes)
    bad = {name for name, each in avoided.items() if not each.lifted}
    if bad and not _has_room_without(bad, plan.record, observed):
        avoided = {name: each for name, each in avoided.items() if each.lifted}
    return plan.with_record(avoided=avoided)


def update_avoided_nodes(plan: Plan, context: Context) -> Plan:
    """Avoid each node that has begun to kill pods, and use again each that has recovered."""
    before = plan.record.avoided_nodes
    plan = _with_newly_avoided(_with_recoveries(plan, context.observed), context.observed)
    after = plan.record.avoided_nodes
    if before != after:
        entry = HistoryEntry("the nodes to avoid change", ",".join(before), ",".join(after))
        plan = plan.with_history(entry)
    for delay in (plan.record.avoided[name].until - context.observed.now for name in after):
        plan = plan.requeue_after(delay, Wait.RECHECK) if delay > 0 else plan
    return plan


def retry_now(plan: Plan, now: float) -> Plan:
    """Make every avoided node due for its next canary."""
    known = plan.record.avoided.items()
    return plan.with_record(avoided={n: e.replace(until=min(e.until, int(now))) for n, e in known})


def forget(plan: Plan) -> Plan:
    return plan.with_record(avoided={})


def delete_failed_pods(plan: Plan, context: Context) -> Plan:
    """Delete our failed pods.

    While pods are missing a few stay, as only their number shows a node to be bad.
    """
    observed, dead = context.observed, context.observed.dead.values()
    if not dead:
        return plan
    is_complete = health.count_pods(_newest_revision(plan.record), plan.record, observed).complete
    if not is_complete and not any(each.is_flood for each in dead):
        return plan
    count = sum(each.count for each in dead)
    is_in_progress = plan.requeue and plan.requeue.is_in_progress
    is_busy = plan.writes or is_in_progress or not observed.serving(Role.SERVER)
    if is_busy or context.intent.has_watcher:
        count = min(count, CLEANUP_BATCH)
    has_backlog = count >= CLEANUP_BATCH and is_complete  # otherwise they may be dying still
    plan = plan.requeue_after(wait=Wait.PROGRESS if has_backlog else Wait.RECHECK)
    return plan.with_writes(DeleteFailedPods(Key("Pod", ""), count)).optional_since(plan)
