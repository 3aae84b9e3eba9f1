"""Have the DNS Service select the caches or the servers, and any other Service the servers."""

from cluster_dns.machine import narrowing
from cluster_dns.machine.step import Context, Step, Wait
from cluster_dns.model import manifests, names
from cluster_dns.model.change import Change, Verb
from cluster_dns.model.drain import LINGER
from cluster_dns.model.names import Json, Role, key_of
from cluster_dns.model.observed import Observed
from cluster_dns.model.services import narrowed_to, selector_of


def since_rerouted(observed: Observed) -> float:
    marks = manifests.annotations(observed.service) if observed.service else {}
    return abs(observed.now - manifests.number(marks.get(names.REROUTED, "")))


def _select(service: Json, role: Role, metadata: Json) -> Change:
    patch = {"metadata": metadata, "spec": {"selector": {names.ROLE: role}}}
    return Change(Verb.PATCH, key_of(service), patch)


def route(step: Step, context: Context) -> Step:
    """Others' pods that serve are not cut off. The status names them."""
    cache, observed = step.record.node_cache, context.observed
    main = observed.service
    if not cache or not main or not selector_of(main) or observed.serving(Role.FOREIGN):
        return step
    wide = narrowing.wide(narrowing.services_of(cache.labels, observed))
    step = step.with_changes(*(_select(each, Role.SERVER, {}) for each in wide if each is not main))
    is_due, elapsed = narrowed_to(main) != cache.selected_role, since_rerouted(observed)
    others = observed.with_role(Role.SERVER if cache.is_in_use else Role.CACHE)
    left = [pod for pod in others if pod.ready_since is not None]
    has_arrived = any(
        pod.name in observed.endpoints for pod in observed.with_role(cache.selected_role)
    )
    if left and (is_due or elapsed < LINGER or not has_arrived):
        step = narrowing.keep_in_flight(step, context, [main], left, "reroute")
        wait = Wait.YES if is_due or elapsed < LINGER else Wait.IF_CHANGED
        step = step.with_wait(wait, LINGER - elapsed if elapsed < LINGER else LINGER)
    if not is_due:
        return step
    metadata = {"annotations": {names.REROUTED: f"{observed.now:.1f}"}} if left else {}
    return step.with_changes(_select(main, cache.selected_role, metadata))
