"""Have the DNS Service select the caches or the servers, and any other Service the servers."""

from cluster_dns.model.objects import manifests, names
from cluster_dns.model.objects.names import Json, Role, key_of
from cluster_dns.model.objects.services import narrowed_to, selector_of
from cluster_dns.model.objects.writes import Change, Verb
from cluster_dns.model.state.drain_times import LINGER
from cluster_dns.model.state.observed import Observed
from cluster_dns.state_machine.plan import Context, Plan, Wait
from cluster_dns.state_machine.routing import selectors


def since_rerouted(observed: Observed) -> float:
    marks = manifests.annotations(observed.service) if observed.service else {}
    return abs(observed.now - manifests.number(marks.get(names.REROUTED, "")))


def _select(service: Json, role: Role, metadata: Json) -> Change:
    patch = {"metadata": metadata, "spec": {"selector": {names.ROLE: role}}}
    return Change(Verb.PATCH, key_of(service), patch)


def route(plan: Plan, context: Context) -> Plan:
    """Others' pods that serve are not cut off. The status names them."""
    cache, observed = plan.record.node_cache, context.observed
    main = observed.service
    if not cache or not main or not selector_of(main) or observed.serving(Role.FOREIGN):
        return plan
    wide = selectors.wide(selectors.services_of(cache.labels, observed))
    plan = plan.with_changes(*(_select(each, Role.SERVER, {}) for each in wide if each is not main))
    is_due, elapsed = narrowed_to(main) != cache.selected_role, since_rerouted(observed)
    others = observed.with_role(Role.SERVER if cache.is_in_use else Role.CACHE)
    left = [pod for pod in others if pod.ready_since is not None]
    has_arrived = any(
        pod.name in observed.endpoints for pod in observed.with_role(cache.selected_role)
    )
    if left and (is_due or elapsed < LINGER or not has_arrived):
        plan = selectors.keep_in_flight(plan, context, [main], left, "reroute")
        wait = Wait.YES if is_due or elapsed < LINGER else Wait.IF_CHANGED
        plan = plan.with_wait(wait, LINGER - elapsed if elapsed < LINGER else LINGER)
    if not is_due:
        return plan
    metadata = {"annotations": {names.REROUTED: f"{observed.now:.1f}"}} if left else {}
    return plan.with_changes(_select(main, cache.selected_role, metadata))
