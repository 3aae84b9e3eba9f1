"""Read what only a change needs, and ask the pods."""

import contextlib
import itertools
from collections.abc import Iterable
from dataclasses import replace

from cluster_dns.dns.health_query import HealthQuery
from cluster_dns.kube.client import ANYWHERE, OURS, Cluster
from cluster_dns.kube.connection import RefusedError, TransientError
from cluster_dns.model.inputs.intent import Intent
from cluster_dns.model.inputs.request import Request
from cluster_dns.model.inputs.settings import Mode, RuntimeSettings
from cluster_dns.model.objects import installers, manifests, names
from cluster_dns.model.objects.names import Json, Key, Role, key_of
from cluster_dns.model.objects.services import STOCK, addresses, selector_of, takes_queries
from cluster_dns.model.state import drain_times, probation
from cluster_dns.model.state.observed import (
    ACCESS_KINDS,
    GUARD_KINDS,
    HPA,
    Handover,
    Node,
    Observed,
)
from cluster_dns.model.state.record import Predecessor, Record, Revision, Stage
from cluster_dns.observation import views
from cluster_dns.observation.dependencies import Dependencies
from cluster_dns.observation.for_repair import (
    others_pods,
    with_listed,
    with_others_pods,
    with_service,
)
from cluster_dns.probing import query_counts
from cluster_dns.probing.probes import examine, reaches_services
from cluster_dns.store import stored_history

_MOST_SERVICES = 5_000  # that a sample is drawn from
_MOST_NODES_BY_NAME = 20
_SECONDS_TO_START = 3  # after which a pod that is not at work is a reason to look at its node
# A change can do without these, which only optional components have.
_OPTIONAL_KINDS = ("PodDisruptionBudget", "Role", "RoleBinding", HPA, *GUARD_KINDS)


def _nodes(cluster: Cluster, observed: Observed) -> dict[str, Node]:
    """Two nodes tell the version and whether there are several. Others are read only with cause."""
    bad = {node for node, dead in observed.dead.items() if dead.is_flood}
    bad |= {node for node, avoidance in observed.record.avoided.items() if not avoidance.lifted}
    suspects = [
        pod
        for pod in observed.pods
        if pod.ready_since is None or pod.role is Role.CANARY
        if observed.now - pod.created > _SECONDS_TO_START
    ]
    if any(pod.blocked_by_anti_affinity for pod in observed.with_role(Role.CANARY)):
        suspects += observed.with_role(Role.FOREIGN)  # it will have to run beside one of these
    wanted = (bad | {pod.node or pod.pinned_to for pod in suspects}) - {""}
    nowhere_else = bad and all(pod.node in bad for pod in observed.serving(Role.SERVER))
    if nowhere_else or len(wanted) > _MOST_NODES_BY_NAME:
        found: Iterable[Json] = cluster.each("Node")
    else:
        found = cluster.first("Node", 2)
        unread = sorted(wanted - {key_of(node).name for node in found})
        found += filter(None, (cluster.get(Key("Node", name)) for name in unread))
    return {node.name: node for node in map(views.node, found)}


def _saved_dependencies(cluster: Cluster, saved: Predecessor) -> tuple[Json, ...]:
    """Return those of a predecessor's accounts, roles and HPAs that are still there."""
    keys = [
        key for key in map(key_of, saved.saved_dependencies) if key.kind in (*ACCESS_KINDS, HPA)
    ]
    return tuple(filter(None, map(cluster.get, keys)))


def _their_dependencies(cluster: Cluster, observed: Observed) -> tuple[Json, ...]:
    theirs = observed.their_workloads(selector_of(observed.service) or STOCK.selector)
    theirs += [scaler for workload in theirs for scaler in observed.autoscalers(workload)]
    accounts = {manifests.pod_spec(each).get("serviceAccountName", "default") for each in theirs}
    if not accounts:
        return ()
    own = accounts - {"default"}  # whose roles are not the DNS's alone
    bindings = [
        binding
        for binding in cluster.each("ClusterRoleBinding")
        for subject in binding.get("subjects") or []
        if subject["name"] in own and subject.get("namespace") == names.NAMESPACE
    ]
    keys = [Key("ServiceAccount", account) for account in sorted(accounts)]
    keys += [Key("ClusterRole", binding["roleRef"]["name"]) for binding in bindings]
    return (*filter(None, map(cluster.get, keys)), *bindings, *cluster.each(HPA))


def _handover(
    dependencies: Dependencies, observed: Observed, runtime: RuntimeSettings
) -> Handover | None:
    """Look at the operator's own DNS Service, the one named now or the one last published."""
    cluster, client = dependencies.cluster, dependencies.prober
    namespace, _, name = observed.record.handed_to.partition("/")
    published = Key("Service", name, namespace) if name else None
    if not (key := published if runtime.wants_dns else runtime.handover_service):
        return None
    service = cluster.get(key)
    if not service or not takes_queries(service) or manifests.is_being_deleted(service):
        return Handover(f"{key.namespace}/{key.name} is no Service with an address and port 53")
    if observed.service and key == key_of(observed.service):
        return Handover("it names the cluster's DNS Service itself")
    pods = others_pods(cluster, service, observed) if selector_of(service) else None
    address, health_query = addresses(service)[0], HealthQuery.of(observed, runtime.domain)
    question = health_query.for_service(address)
    fault = health_query.fault(question, client.ask([question])[question])
    return Handover(fault, address, pods, not fault or reaches_services(client, observed))


def _with_components(cluster: Cluster, observed: Observed) -> Observed:
    """Kinds that we cannot have made cost no request."""
    kinds, service = [], observed.service
    if Key("ServiceAccount", names.AUTOSCALER) in observed.objects:
        kinds += ["Role", "RoleBinding"]
    if observed.record.has_hpa:
        kinds.append(HPA)
    if observed.record.guarded is not None or (
        service and installers.CDK in manifests.labels(service)
    ):
        kinds += GUARD_KINDS
    observed = with_listed(cluster, observed, kinds, OURS)
    return with_listed(cluster, observed, ["PodDisruptionBudget"], None)


def _service_addresses(cluster: Cluster, runtime: RuntimeSettings) -> dict[str, str]:
    found = {key: cluster.get(key) for key in runtime.resolver_services}
    return {
        f"{key.namespace}/{key.name}": address
        for key, service in found.items()
        for address in (addresses(service)[:1] if service else ())
    }


def _lacks_priority_class(cluster: Cluster, record: Record) -> bool:
    name = record.inherited.pod.get("priorityClassName", "") if record.inherited else ""
    with contextlib.suppress(RefusedError):
        if name and not name.startswith("system-"):
            return cluster.get(Key("PriorityClass", name)) is None
    return False


def _some_services(cluster: Cluster) -> tuple[Json, ...]:
    services = itertools.islice(cluster.each("Service", namespace=ANYWHERE), _MOST_SERVICES)
    return tuple(each for each in services if not manifests.is_ours(each))


def _previous_revision(cluster: Cluster, record: Record) -> Revision | None:
    assert record.probation
    try:
        entries = stored_history.read(cluster.get(stored_history.KEY), record)
    except stored_history.DamagedError:
        return None
    found = (each for each in reversed(entries) if each.replaced == record.probation.previous)
    return next((each.replaced_revision for each in found), None)


def for_change(
    dependencies: Dependencies,
    intent: Intent,
    observed: Observed,
    runtime: RuntimeSettings,
    earlier: Observed | None,
) -> Observed:
    """Add the rest to what `for_repair` has read. `upkeep` is what the options ask for."""
    cluster, known = dependencies.cluster, observed.record
    if not known.service or (
        not observed.service and runtime.service_ips != known.settings.service_ips
    ):
        observed = with_service(cluster, observed, runtime)
    if not runtime.wants_dns:
        observed = with_others_pods(cluster, observed)
    observed = _with_components(cluster, observed)
    for kind, error in observed.unreadable.items():
        if kind not in _OPTIONAL_KINDS or isinstance(error, TransientError):
            raise error
    observed = replace(observed, nodes=_nodes(cluster, observed))
    observed = replace(observed, lacks_priority_class=_lacks_priority_class(cluster, known))
    observed = replace(observed, service_addresses=_service_addresses(cluster, runtime))
    if known.incoming and not known.incoming.has_services:
        observed = replace(observed, all_services=_some_services(cluster))
    record_was_lost = known.options is None and observed.workloads(Role.SERVER)
    saved = known.predecessor
    if (
        saved
        and (saved.stage is Stage.RETURNING or intent.request is Request.HAND_BACK)
        and not runtime.wants_dns
    ):
        observed = replace(observed, their_dependencies=_saved_dependencies(cluster, saved))
    elif intent.looks_for_predecessor(known) and (runtime.wants_dns or record_was_lost):
        observed = replace(observed, their_dependencies=_their_dependencies(cluster, observed))
    probes = examine(dependencies.prober, cluster, observed, intent.unit, runtime, earlier)
    is_recent = earlier and observed.now - earlier.now < drain_times.COUNTING
    quiet = earlier.probes.quiet if earlier and is_recent else frozenset()
    if due := [pod for pod in query_counts.due(observed, runtime.drain) if pod.name not in quiet]:
        queried = dependencies.queried(cluster, replace(observed, probes=probes), due)
        quiet |= {pod.name for pod in due} - queried
        observed = replace(observed, now=dependencies.clock.time())
    probes = replace(probes, quiet=quiet)
    service = observed.service
    guard_is_untested = known.guarded is False and observed.all(*GUARD_KINDS)
    is_lifted = service and names.ALLOW_DELETION in manifests.annotations(service)
    if service and guard_is_untested and not is_lifted and runtime.mode is not Mode.PAUSED:
        probes = replace(probes, deletion_denied=cluster.denies_deleting(key_of(service)))
    observed = replace(observed, probes=probes, handover=_handover(dependencies, observed, runtime))
    if probation.failure(observed):
        return replace(observed, previous_revision=_previous_revision(cluster, known))
    return observed
