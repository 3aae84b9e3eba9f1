"""Start the node cache, repair it and take it away, each with the servers to fall back on."""

from cluster_dns.model.findings.messages import Message
from cluster_dns.model.objects import manifests, names
from cluster_dns.model.objects.names import Json, Key, Role
from cluster_dns.model.objects.services import narrowed_to
from cluster_dns.model.objects.writes import Delete
from cluster_dns.model.state.observed import Observed
from cluster_dns.model.state.record import NodeCache, Record
from cluster_dns.render import node_cache as render
from cluster_dns.state_machine.applying import additions, converge
from cluster_dns.state_machine.components.node_cache import readiness
from cluster_dns.state_machine.plan import LONGEST_POLL, Context, Plan, Wait
from cluster_dns.state_machine.routing import drain, old_pods, selectors

_SERVICE = Key("Service", names.SERVERS)


def _like(template: Json, observed: Observed) -> NodeCache:
    secrets = tuple(template["spec"].get("imagePullSecrets", ()))
    is_in_use = narrowed_to(observed.service) == Role.CACHE
    return NodeCache(readiness.labels_like(template), secrets, is_in_use=is_in_use)


def recover(plan: Plan, observed: Observed) -> Plan:
    """Read the cache back from what runs, where the record has lost it."""
    running = observed.workloads(Role.CACHE)
    if plan.record.node_cache or not running:
        return plan
    return plan.with_record(node_cache=_like(running[0]["spec"]["template"], observed))


def _new(record: Record, observed: Observed) -> NodeCache | None:
    is_retiring = record.predecessor and record.predecessor.is_being_retired
    is_alone = not is_retiring and not observed.serving(Role.FOREIGN)
    if not record.active or not is_alone or not observed.serving(Role.SERVER):
        return None
    return _like(additions.with_additions(record.active, record, observed).template, observed)


def _with_live_address(cache: NodeCache, observed: Observed) -> NodeCache:
    """Follow the servers' Service to its address. If the old one is taken, any other will do."""
    if live := observed.objects.get(_SERVICE):
        return cache.replace(address=live["spec"]["clusterIP"])
    return cache.replace(address="") if _SERVICE in observed.refused else cache


def _objects(record: Record, context: Context) -> list[Json]:
    caches = context.observed.with_role(Role.CACHE)
    running = {pod.revision for pod in caches if not pod.is_being_deleted}
    return render.render(
        record, selectors.desired_selector(names.SERVERS, record, context), running
    )


def ensure(plan: Plan, context: Context) -> Plan:
    """Start the caches and send queries to them once they answer, or take them away."""
    settings, observed = context.settings, context.observed
    if not settings.node_cache or not settings.wants_dns:
        return take_away(plan, context)
    if not (cache := plan.record.node_cache or _new(plan.record, observed)):
        return plan
    cache = _with_live_address(cache, observed)
    plan = plan.with_record(
        node_cache=cache.replace(is_in_use=readiness.is_to_be_used(cache, observed))
    )
    plan = converge.ensure(plan, context, _objects(plan.record, context))
    if readiness.servers_answer(observed) and not cache.is_in_use:
        is_under_way = observed.workloads(Role.CACHE) and readiness.may_soon_be_used(observed)
        return plan.requeue_after(2) if is_under_way else plan
    return plan if readiness.count(observed).is_settled else plan.requeue_after(2, Wait.EFFECT)


def repair(plan: Plan, context: Context) -> Plan:
    """Put back what the queries pass through, and go round the caches while they cannot forward."""
    cache, observed = plan.record.node_cache, context.observed
    if not cache or not cache.is_in_use:
        return plan
    cache = _with_live_address(cache, observed).replace(
        is_in_use=readiness.is_to_be_used(cache, observed)
    )
    plan = plan.with_record(node_cache=cache)
    is_down = not cache.is_in_use or not observed.serving()
    return converge.ensure_repaired(plan, context, _objects(plan.record, context), is_down)


def _is_part(key: Key, live: Json) -> bool:
    is_named = key == _SERVICE or key.name.startswith(names.NODE_CACHE)
    return is_named and manifests.is_ours(live)


def take_away(plan: Plan, context: Context) -> Plan:
    """Send queries to the servers again, and delete the caches once they have drained.

    What they forward to goes last.
    """
    observed, cache = context.observed, plan.record.node_cache
    if not cache:
        return plan
    parts = {key: live for key, live in observed.objects.items() if _is_part(key, live)}
    left = [key for key, live in parts.items() if not manifests.is_being_deleted(live)]
    pods = [
        p for p in observed.with_role(Role.CACHE) if observed.is_alive(p) or observed.is_leaving(p)
    ]
    if not left and not pods:
        return teardown(plan, context)
    plan = plan.with_record(node_cache=cache.replace(is_in_use=False)).keeping(*parts)
    plan = plan.with_findings(Message.CACHE_LEAVING()).requeue_after(LONGEST_POLL)
    if narrowed_to(observed.service) == Role.CACHE or not drain.has_drained(pods, plan, context):
        return plan
    if workloads := [key for key in left if key.kind == "DaemonSet"]:
        has_left = all(plan.record.left_at(pod.name) for pod in pods if pod.ready)
        leaves_pods = has_left and len(pods) <= old_pods.MAX_PODS  # for the drain to stop at once
        return plan.with_writes(*(Delete(key, leaves_pods) for key in workloads))
    return plan if pods else plan.with_writes(*map(Delete, left))


def teardown(plan: Plan, context: Context) -> Plan:
    """Forget the cache, so that whatever is left of it is pruned."""
    return plan.with_record(node_cache=None)
