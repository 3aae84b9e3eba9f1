"""Start the node cache, keep it, and take it away, each with the servers there to fall back on."""

from cluster_dns.model.findings.messages import Message
from cluster_dns.model.objects import manifests, names
from cluster_dns.model.objects.names import Json, Key, Role, key_of
from cluster_dns.model.objects.services import narrowed_to
from cluster_dns.model.objects.writes import Change, Verb
from cluster_dns.model.state.observed import Observed
from cluster_dns.model.state.record import NodeCache, Record
from cluster_dns.render import node_cache as render
from cluster_dns.state_machine.applying import additions, converge
from cluster_dns.state_machine.components.node_cache import fitness, routing
from cluster_dns.state_machine.plan import LONGEST_POLL, Context, Plan, Wait
from cluster_dns.state_machine.predecessor.retirement import is_being_retired

_SERVICE = Key("Service", names.SERVERS)


def labels_from(server: Json) -> dict[str, str]:
    """NetworkPolicies go by labels, so a cache has all of a server's that are not the charm's."""
    return {k: v for k, v in manifests.labels(server).items() if not k.startswith("cluster-dns/")}


def _like(template: Json, observed: Observed) -> NodeCache:
    secrets = tuple(template["spec"].get("imagePullSecrets", ()))
    is_in_use = narrowed_to(observed.service) == Role.CACHE
    return NodeCache(labels_from(template), secrets, is_in_use=is_in_use)


def _known(record: Record, observed: Observed) -> NodeCache | None:
    """Where the record was lost, what runs says as much."""
    running = (_like(each["spec"]["template"], observed) for each in observed.workloads(Role.CACHE))
    cache, live = record.node_cache or next(running, None), observed.objects.get(_SERVICE)
    return cache.replace(address=live["spec"]["clusterIP"]) if cache and live else cache


def _new(record: Record, observed: Observed) -> NodeCache | None:
    is_alone = not is_being_retired(record) and not observed.serving(Role.FOREIGN)
    if not record.active or not is_alone or not observed.serving(Role.SERVER):
        return None
    return _like(additions.with_additions(record.active, record, observed).template, observed)


def _objects(record: Record, observed: Observed) -> list[Json]:
    running = {pod.revision for pod in observed.with_role(Role.CACHE) if not pod.is_being_deleted}
    return render.render(record, running)


def keep(plan: Plan, context: Context) -> Plan:
    _, settings, observed = context
    if not settings.node_cache or not settings.wants_dns:
        return take_away(plan, context)
    if not (cache := _known(plan.record, observed) or _new(plan.record, observed)):
        return plan
    plan = plan.with_record(
        node_cache=cache.replace(is_in_use=fitness.is_to_be_used(cache, observed))
    )
    plan = routing.route(plan, context)
    plan = converge.ensure(plan, context, _objects(plan.record, observed))
    if fitness.servers_answer(observed) and not cache.is_in_use:
        is_under_way = observed.workloads(Role.CACHE) and fitness.may_soon_be_used(observed)
        return plan.with_wait(Wait.YES if is_under_way else Wait.NO, 2)
    return plan.with_wait(Wait.NO if fitness.count(observed).is_settled else Wait.IF_CHANGED, 2)


def repair(plan: Plan, context: Context) -> Plan:
    """Put back what the queries pass through, and go round it while no cache is ready."""
    cache, observed = plan.record.node_cache, context.observed
    if cache and cache.is_in_use:
        wanted = _objects(plan.record, observed)
        missing = [each for each in wanted if key_of(each) not in observed.objects]
        plan = converge.ensure(plan, context, missing if observed.serving() else wanted)
        has_cache = any(pod.ready for pod in observed.with_role(Role.CACHE))
        if not has_cache and fitness.servers_answer(observed):
            plan = plan.with_record(node_cache=cache.replace(is_in_use=False))
    return routing.route(plan, context)


def _is_part(key: Key, live: Json) -> bool:
    is_named = key == _SERVICE or key.name.startswith(names.NODE_CACHE)
    return is_named and manifests.is_ours(live)


def take_away(plan: Plan, context: Context) -> Plan:
    """The caches leave the Service and drain by themselves. What they forward to goes last."""
    _, settings, observed = context
    if not (cache := _known(plan.record, observed)):
        return plan
    parts = {key: live for key, live in observed.objects.items() if _is_part(key, live)}
    pods, before = observed.with_role(Role.CACHE), plan.changes
    left = [key for key, live in parts.items() if not manifests.is_being_deleted(live)]
    if not left and not any(observed.is_alive(pod) or observed.is_leaving(pod) for pod in pods):
        return plan.with_record(node_cache=None)
    plan = routing.route(plan.with_record(node_cache=cache.replace(is_in_use=False)), context)
    plan = plan.keeping(*parts).with_findings(Message.CACHE_LEAVING())
    to_wait = settings.drain - routing.since_rerouted(observed) if pods else 0
    endpoints_lag = narrowed_to(observed.service) and observed.serving(Role.CACHE)
    if plan.changes != before or to_wait > 0 or endpoints_lag:
        return plan.with_wait(recheck_after=to_wait)
    owner_is_deleted = [key for key in left if key.kind == "DaemonSet"]
    owner_is_deleted += [Key("Pod", pod.name) for pod in pods if observed.is_orphan(pod)]
    if not owner_is_deleted and not any(
        observed.is_alive(pod) or observed.is_leaving(pod) for pod in pods
    ):
        owner_is_deleted = left
    deletions = (Change(Verb.DELETE, key) for key in owner_is_deleted)
    return plan.with_changes(*deletions).with_wait(recheck_after=LONGEST_POLL)


def forget(plan: Plan, context: Context) -> Plan:
    """Where the servers go at once, so does all of it, by pruning."""
    return plan.with_record(node_cache=None)
