"""Whether the caches can take the queries, and what to tell the operator of them."""

from collections.abc import Iterator
from typing import NamedTuple

from cluster_dns.model.findings.messages import Message, StatusError, bad_option, shorten
from cluster_dns.model.findings.status import Finding
from cluster_dns.model.objects import manifests, names
from cluster_dns.model.objects.names import Json, Key, Role, key_of
from cluster_dns.model.objects.services import narrowed_to
from cluster_dns.model.state.observed import Observed, Pod, node_local_caches
from cluster_dns.model.state.record import NodeCache, Record
from cluster_dns.state_machine import health
from cluster_dns.state_machine.applying import drift
from cluster_dns.state_machine.components import service
from cluster_dns.state_machine.plan import Context

_REMEDY = "or set node-cache=false"


class CacheCount(NamedTuple):
    answering: int
    wanted: int
    failing: list[Pod]  # ready, so that they would get queries, but they give no right answer
    failure_reason: str  # why a node has no cache that answers
    is_settled: bool  # none is still expected to start


def count(observed: Observed) -> CacheCount:
    workload = next(iter(observed.workloads(Role.CACHE)), None)
    pods = [pod for pod in observed.with_role(Role.CACHE) if observed.is_alive(pod)]
    ready = [pod for pod in pods if pod.ready]
    failing = [pod for pod in ready if observed.probes.errors.get(pod.name)]
    nodes = len({pod.node or pod.pinned_to for pod in observed.with_role(Role.CACHE)})
    wanted, is_settled, refusal = nodes, False, ""
    if workload:
        wanted = max(nodes, workload.get("status", {}).get("desiredNumberScheduled", 0))
        age = observed.now - manifests.seconds(workload["metadata"].get("creationTimestamp"))
        has_every_pod = manifests.is_seen_by_controller(workload) and 0 < nodes == wanted
        is_settled = has_every_pod or age > health.STARTUP_TIMEOUT
        refusal = "" if pods else "none of its pods has been started"
    is_starting = any(not pod.ready and health.is_starting(pod, observed) for pod in pods)
    unready = (pod.waiting_for or "a pod is not ready" for pod in pods if not pod.ready)
    problems = (observed.probes.errors[pod.name] for pod in failing)
    failure_reason = (
        next(problems, "") or health.failure_reason(pods, observed) or next(unready, refusal)
    )
    answering = len({pod.node for pod in ready if pod not in failing})
    return CacheCount(
        answering, wanted, failing, shorten(failure_reason), is_settled and not is_starting
    )


def servers_answer(observed: Observed) -> bool:
    return any(
        pod.ready and not observed.answer_error(pod) for pod in observed.with_role(Role.SERVER)
    )


def _forwards_elsewhere(observed: Observed) -> bool:
    """Say whether the API shows that a cache's queries would not reach the servers."""
    live = observed.objects.get(Key("Service", names.SERVERS))
    if not live or not observed.endpoints_of.get(names.SERVERS) or drift.is_edited(live):
        return True
    ready = (pod for pod in observed.with_role(Role.CACHE) if pod.ready)
    configs = filter(None, map(observed.configmaps.get, {name for p in ready for name in p.uses}))
    corefiles = (each.get("data", {}).get("Corefile", "") for each in configs)
    return any(text and live["spec"]["clusterIP"] not in text.split() for text in corefiles)


def is_to_be_used(cache: NodeCache, observed: Observed) -> bool:
    """Say whether the DNS Service is to select the caches.

    While no server answers, their stale answers are all there is.
    """
    if not servers_answer(observed):
        return cache.is_in_use
    found = count(observed)
    works = bool(found.answering) and not _forwards_elsewhere(observed)
    return works and (cache.is_in_use or (found.is_settled and not found.failing))


def may_soon_be_used(observed: Observed) -> bool:
    """Say whether the caches are still worth waiting for.

    kube-proxy may not have heard of the servers' Service when the first cache asks it.
    """
    found = count(observed)
    newest = max((pod.ready_since or 0 for pod in observed.with_role(Role.CACHE)), default=0)
    return not found.is_settled or observed.now - newest < health.ROUTING_TIMEOUT


def labels_like(server: Json) -> dict[str, str]:
    """Return a cache's labels. NetworkPolicies go by labels, so it has a server's, less our own."""
    return {k: v for k, v in manifests.labels(server).items() if not k.startswith("cluster-dns/")}


def _budgets_over(labels: dict[str, str], observed: Observed) -> list[Json]:
    foreign = (each for each in observed.all("PodDisruptionBudget") if not manifests.is_ours(each))
    of_cache = labels | {names.ROLE: Role.CACHE}
    return [each for each in foreign if manifests.matches(each["spec"].get("selector"), of_cache)]


def _problems_of_service(record: Record, live: Json | None) -> Iterator[tuple[str, str]]:
    if live and live["spec"].get("trafficDistribution", service.SAME_NODE) != service.SAME_NODE:
        yield "the DNS Service has another trafficDistribution", "remove that"
    marks = manifests.annotations(live) if live else {}
    if marks.get("service.kubernetes.io/topology-mode", "").lower() == "auto":
        yield "the DNS Service has a topology-mode", "remove that annotation"
    ports = record.service.ports if record.service else ()
    for number, name in ((port["port"], port.get("name", "")) for port in ports):
        if number not in (53, names.METRICS_PORT) and "metrics" not in name:
            yield f"no cache serves the DNS Service's port {number}", "do without one"


def _blocking_problems(
    record: Record, observed: Observed, labels: dict[str, str]
) -> Iterator[tuple[str, str]]:
    """Yield each reason why this cluster should have no node cache, with its remedy."""
    for node in observed.nodes.values():
        if node.version and node.version < service.PREFER_NODE_SINCE:
            version = ".".join(map(str, node.version[:2]))
            yield f"Kubernetes {version} cannot prefer a node's own pod", "upgrade to 1.34"
    for workload in node_local_caches(observed):
        yield f"{key_of(workload)}, a NodeLocal DNSCache, answers first", "remove it"
    if observed.cilium and observed.cilium.ignores_node_preference:
        yield "Cilium prefers no node's own pod", "enable its loadBalancer.serviceTopology"
    yield from _problems_of_service(record, observed.service)
    # Any other kind of budget needs a controller with replicas, or it allows no eviction at all.
    for budget in _budgets_over(labels, observed):
        if not isinstance(budget["spec"].get("minAvailable"), int):
            problem = f"{key_of(budget)} would block drains with caches"
            yield problem, "delete it"


def _blocking_error(
    record: Record, observed: Observed, labels: dict[str, str]
) -> StatusError | None:
    """Return why this cluster should have no node cache, if there is a reason."""
    found = _blocking_problems(record, observed, labels)
    return next(
        (bad_option("node-cache", problem, f"{remedy}, {_REMEDY}") for problem, remedy in found),
        None,
    )


def validate(record: Record, context: Context) -> None:
    """Refuse to turn the cache on where it cannot work."""
    assert record.service
    labels = {"k8s-app": "kube-dns"} | record.service.pod_labels
    labels = (
        labels_like(record.latest.template)
        if record.latest
        else labels | (record.inherited.labels if record.inherited else {})
    )
    is_new = context.settings.node_cache and not record.settings.node_cache
    if is_new and (error := _blocking_error(record, context.observed, labels)):
        raise error


def status(record: Record, observed: Observed) -> Iterator[Finding]:
    cache = record.node_cache
    if not cache or not record.settings.node_cache or not record.settings.wants_dns:
        return
    if error := _blocking_error(record, observed, cache.labels):
        yield error.finding
        return
    for budget in _budgets_over(cache.labels, observed):
        yield Message.BUDGET_COUNTS_CACHES(what=key_of(budget))
    found = count(observed)
    if not servers_answer(observed):
        return
    if cache.is_in_use and narrowed_to(observed.service) == Role.CACHE:
        for pod in found.failing[:3]:
            yield Message.CACHE_FAILING(node=pod.node, reason=observed.probes.errors[pod.name])
        reason = (
            f" ({found.failure_reason})"
            if found.failure_reason and found.answering < found.wanted
            else ""
        )
        yield Message.CACHED(serving=found.answering, wanted=found.wanted, reason=reason)
    elif cache.is_in_use or may_soon_be_used(observed):
        yield Message.CACHE_STARTING(serving=found.answering, wanted=found.wanted)
    elif found.failing:
        yield Message.CACHE_UNUSED(reason=f"it gets no answer from Service {names.SERVERS}")
    else:
        yield Message.CACHE_UNUSED(
            reason=found.failure_reason or f"Service {names.SERVERS} leads nowhere"
        )
