"""Read the cluster: first what repair needs, and then what a change does.

An ordinary look takes twelve requests, however large the cluster is.
"""

import functools
import itertools
import time
from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import NamedTuple, Protocol

from lightkube import operators

from cluster_dns.dns.questions import Prober
from cluster_dns.dns.witness import Examiner
from cluster_dns.kube import examine, prober, traffic, views
from cluster_dns.kube.client import ANYWHERE, OURS, Cluster, Selector
from cluster_dns.kube.connection import TransientError
from cluster_dns.kube.lock import Lock
from cluster_dns.model import managers, manifests, names, probation
from cluster_dns.model.intent import Intent
from cluster_dns.model.messages import Message, StatusError
from cluster_dns.model.names import Json, Key, Role, key_of
from cluster_dns.model.observed import (
    ACCESS_KINDS,
    GUARD_KINDS,
    WORKLOADS,
    DeadPods,
    Handover,
    Node,
    Observed,
    Pod,
)
from cluster_dns.model.record import UNDER_NONE, Predecessor, Record, Revision, Stage
from cluster_dns.model.request import Request
from cluster_dns.model.services import (
    STOCK,
    addresses,
    find_dns,
    looks_like_cluster_dns,
    selector_of,
    takes_queries,
    usual_address,
)
from cluster_dns.model.settings import Mode, Upkeep
from cluster_dns.store import packing, stored_history, stored_record

_MOST_SERVICES = 5_000  # that a sample is drawn from
_MOST_NODES_BY_NAME = 20
_SECONDS_TO_START = 3  # after which a pod that is not at work is a reason to look at its node
# A change can do without these, which only optional components have.
_OPTIONAL_KINDS = ("PodDisruptionBudget", "Role", "RoleBinding", *GUARD_KINDS)
_KUBE_SYSTEM = Key("Namespace", names.NAMESPACE)
_API_SERVICE = Key("Service", "kubernetes", "default")


class Clock(Protocol):
    def time(self) -> float: ...

    def monotonic(self) -> float: ...

    def sleep(self, seconds: float, /) -> None: ...


class Surroundings(NamedTuple):
    """All that a hook senses and touches."""

    cluster: Cluster
    may_write: Callable[[], bool]  # whether this is still the one that is to write
    prober: Prober = prober
    clock: Clock = time
    queried: Callable[[Cluster, Observed, list[Pod]], frozenset[str]] = traffic.queried
    lock: Lock | None = None


class _Pods(NamedTuple):
    living: tuple[Pod, ...]
    dead: dict[str, DeadPods]
    lingering: dict[Key, Json]


def _pods(cluster: Cluster, labels: Selector, namespace: str, doomed: set[Key]) -> _Pods:
    """`doomed` holds the workloads that are being deleted."""
    living, dead, lingering = [], dict[str, DeadPods](), {}
    for manifest in cluster.each("Pod", labels, namespace, follow=labels is OURS):
        phase = manifest.get("status", {}).get("phase")
        if phase not in ("Failed", "Succeeded"):
            living.append(views.pod(manifest, doomed))
        elif manifests.is_being_deleted(manifest):
            # A kubelet also calls a pod failed if it had to be killed as it was being deleted.
            lingering[key_of(manifest)] = manifest
        elif phase == "Failed":
            node = manifest["spec"].get("nodeName", "")
            dead[node] = views.with_dead(dead.get(node), manifest)
    return _Pods(tuple(living), dead, lingering)


def _being_deleted(objects: dict[Key, Json]) -> set[Key]:
    return {key for key, each in objects.items() if manifests.is_being_deleted(each)}


def _others(cluster: Cluster, service: Json, doomed: set[Key]) -> _Pods:
    labels = {key: operators.equal(value) for key, value in selector_of(service).items()}
    theirs: Selector = {**labels, names.OWNED: operators.not_exists()}
    return _pods(cluster, theirs, key_of(service).namespace, doomed)


def _others_pods(cluster: Cluster, service: Json, observed: Observed) -> tuple[Pod, ...]:
    return _others(cluster, service, _being_deleted(observed.objects)).living


def others_dead_pods(cluster: Cluster, service: Json) -> dict[str, DeadPods]:
    return _others(cluster, service, set()).dead if selector_of(service) else {}


def _slices(
    cluster: Cluster, services: list[Json], main: Json | None
) -> tuple[list[Json], frozenset[str]]:
    """Return our own EndpointSlices, and the pods that are ready behind the main Service."""
    wanted = [key_of(each).name for each in services if each is main or takes_queries(each)]
    selector = {names.SLICE_OF: operators.in_(wanted)}
    found = list(cluster.each("EndpointSlice", selector, follow=True)) if wanted else []
    ready = {
        endpoint.get("targetRef", {}).get("name", "")
        for each in found
        if main and manifests.labels(each)[names.SLICE_OF] == key_of(main).name
        for endpoint in each.get("endpoints") or []
        if endpoint["conditions"].get("ready", True)
    }
    return list(filter(manifests.is_ours, found)), frozenset(ready)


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


def _services_in_the_way(cluster: Cluster, observed: Observed, asked: Upkeep) -> tuple[Json, ...]:
    wanted = {usual_address(observed.api_address), *asked.service_ips}
    wanted |= set(observed.record.service.addresses if observed.record.service else ())
    return tuple(
        service
        for service in cluster.each("Service", namespace=ANYWHERE)
        if wanted & set(addresses(service))
        or (looks_like_cluster_dns(service) and key_of(service).namespace != names.NAMESPACE)
    )


def _saved_rbac(cluster: Cluster, saved: Predecessor) -> tuple[Json, ...]:
    """Return those of a predecessor's accounts and roles that are still there."""
    keys = [key for key in map(key_of, saved.saved_dependencies) if key.kind in ACCESS_KINDS]
    return tuple(filter(None, map(cluster.get, keys)))


def _foreign_rbac(cluster: Cluster, observed: Observed) -> tuple[Json, ...]:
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
    return (*filter(None, map(cluster.get, keys)), *bindings)


def _handover(surroundings: Surroundings, observed: Observed, upkeep: Upkeep) -> Handover | None:
    """Look at the operator's own DNS Service, the one named now or the one last published."""
    cluster, asker = surroundings.cluster, surroundings.prober
    namespace, _, name = observed.record.handed_to.partition("/")
    published = Key("Service", name, namespace) if name else None
    if not (key := published if upkeep.wants_dns else upkeep.handover_service):
        return None
    service = cluster.get(key)
    if not service or not takes_queries(service) or manifests.is_being_deleted(service):
        return Handover(f"{key.namespace}/{key.name} is no Service with an address and port 53")
    if observed.service and key == key_of(observed.service):
        return Handover("it names the cluster's DNS Service itself")
    pods = _others_pods(cluster, service, observed) if selector_of(service) else None
    address, examiner = addresses(service)[0], Examiner.of(observed, upkeep.domain)
    question = examiner.for_service(address)
    fault = examiner.fault(question, asker.ask([question])[question])
    return Handover(fault, address, pods, not fault or examine.reaches_services(asker, observed))


def _required(cluster: Cluster, key: Key) -> Json:
    if found := cluster.get(key):
        return found
    raise TransientError(f"{key} is not there")


def _listed(cluster: Cluster, kinds: Iterable[str], labels: Selector | None) -> dict[Key, Json]:
    return {key_of(each): each for kind in kinds for each in cluster.each(kind, labels)}


def _if_readable(observed: Observed, kind: str, read: Callable[[], Observed]) -> Observed:
    """Repair can do without this, so a fault is only noted."""
    try:
        return read()
    except StatusError as error:
        return replace(observed, unseen=observed.unseen | {kind: error})


def _with_listed(
    cluster: Cluster, observed: Observed, kinds: Iterable[str], labels: Selector | None
) -> Observed:
    def read(before: Observed, kind: str) -> Observed:
        return replace(before, objects=before.objects | _listed(cluster, [kind], labels))

    for kind in kinds:
        observed = _if_readable(observed, kind, functools.partial(read, observed, kind))
    return observed


def _with_others_pods(cluster: Cluster, observed: Observed) -> Observed:
    service = observed.service
    if not service or not selector_of(service) or observed.has_others_pods:
        return observed
    pods = observed.pods + _others_pods(cluster, service, observed)
    return replace(observed, pods=pods, has_others_pods=True)


def _with_service(cluster: Cluster, observed: Observed, upkeep: Upkeep) -> Observed:
    """Find the DNS Service and what is behind it, or else what has its address."""
    known, services = observed.record, observed.all("Service")
    service = find_dns(services, known, upkeep, observed.api_address)
    found = replace(observed, service=service)

    def with_slices() -> Observed:
        slices, endpoints = _slices(cluster, services, service)
        objects = found.objects | {key_of(each): each for each in slices}
        return replace(found, objects=objects, endpoints=endpoints)

    def with_services_in_the_way() -> Observed:
        return replace(found, services_in_the_way=_services_in_the_way(cluster, found, upkeep))

    found = _if_readable(found, "EndpointSlice", with_slices)
    is_blind = "EndpointSlice" in found.unseen
    retiring = known.predecessor and known.predecessor.stage is not Stage.DONE
    strangers = found.endpoints - {pod.name for pod in found.pods}
    if retiring or strangers or is_blind or known.phase in UNDER_NONE:
        found = _with_others_pods(cluster, found)
    if is_blind and service:
        selected = (p for p in found.pods if manifests.selects(selector_of(service), p.labels))
        ready = (pod.name for pod in selected if pod.ready and pod.role is not Role.CANARY)
        found = replace(found, endpoints=frozenset(ready))
    if not service or known.address not in ("", *addresses(service)):
        found = _if_readable(found, "Service elsewhere", with_services_in_the_way)
    return found


def for_repair(surroundings: Surroundings, intent: Intent, earlier: Observed | None) -> Observed:
    """No option is read, and no query is sent."""
    cluster = surroundings.cluster
    uid = earlier.cluster if earlier else _required(cluster, _KUBE_SYSTEM)["metadata"]["uid"]
    if intent.mirror and intent.mirror.cluster not in ("", uid):
        raise StatusError(Message.OTHER_CLUSTER())
    objects = _listed(cluster, ["ConfigMap"], {names.ROLE: operators.not_equal(Role.HISTORY)})
    objects |= _listed(cluster, ["Service", *WORKLOADS], None)
    if not (stored := objects.get(stored_record.KEY)):
        packing.refuse_newer(
            "the stored record's mirror", intent.mirror_format, stored_record.FORMAT
        )
    known = stored_record.read(stored, objects) if stored else intent.mirror or Record()
    api_address = known.api_address if known.cluster == uid else ""
    api_address = api_address or _required(cluster, _API_SERVICE)["spec"]["clusterIP"]
    doomed = {key for key in _being_deleted(objects) if key.kind in WORKLOADS}
    pods = _pods(cluster, OURS, names.NAMESPACE, doomed)
    servers = [key for key in doomed if manifests.role_of(objects[key]) is Role.SERVER]
    lingering = pods.lingering | {key: objects.pop(key) for key in servers}
    observed = Observed(
        now=surroundings.clock.time(),
        cluster=uid,
        record=known,
        objects=objects,
        pods=pods.living,
        dead=pods.dead,
        api_address=api_address,
        lingering=lingering,
    )
    observed = _with_listed(cluster, observed, ACCESS_KINDS, OURS)
    if known.service:
        observed = _with_service(cluster, observed, known.upkeep)
    return observed


def _with_components(cluster: Cluster, observed: Observed) -> Observed:
    """Kinds that we cannot have made cost no request."""
    kinds, service = [], observed.service
    if Key("ServiceAccount", names.AUTOSCALER) in observed.objects:
        kinds += ["Role", "RoleBinding"]
    if observed.record.guarded is not None or (
        service and managers.CDK in manifests.labels(service)
    ):
        kinds += GUARD_KINDS
    observed = _with_listed(cluster, observed, kinds, OURS)
    return _with_listed(cluster, observed, ["PodDisruptionBudget"], None)


def _service_addresses(cluster: Cluster, upkeep: Upkeep) -> dict[str, str]:
    found = {key: cluster.get(key) for key in upkeep.resolver_services}
    return {
        f"{key.namespace}/{key.name}": address
        for key, service in found.items()
        for address in (addresses(service)[:1] if service else ())
    }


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
    surroundings: Surroundings,
    intent: Intent,
    observed: Observed,
    upkeep: Upkeep,
    earlier: Observed | None,
) -> Observed:
    """Add the rest to what `for_repair` has read. `upkeep` is what the options ask for."""
    cluster, known = surroundings.cluster, observed.record
    if not known.service or (
        not observed.service and upkeep.service_ips != known.upkeep.service_ips
    ):
        observed = _with_service(cluster, observed, upkeep)
    if not upkeep.wants_dns:
        observed = _with_others_pods(cluster, observed)
    observed = _with_components(cluster, observed)
    for kind, error in observed.unseen.items():
        if kind not in _OPTIONAL_KINDS or isinstance(error, TransientError):
            raise error
    observed = replace(observed, nodes=_nodes(cluster, observed))
    observed = replace(observed, service_addresses=_service_addresses(cluster, upkeep))
    if known.incoming and not known.incoming.has_services:
        observed = replace(observed, all_services=_some_services(cluster))
    record_was_lost = known.options is None and observed.workloads(Role.SERVER)
    saved = known.predecessor
    if (
        saved
        and (saved.stage is Stage.RETURNING or intent.request is Request.HAND_BACK)
        and not upkeep.wants_dns
    ):
        observed = replace(observed, foreign_rbac=_saved_rbac(cluster, saved))
    elif intent.looks_for_predecessor(known) and (upkeep.wants_dns or record_was_lost):
        observed = replace(observed, foreign_rbac=_foreign_rbac(cluster, observed))
    probes = examine.examine(surroundings.prober, cluster, observed, intent.unit, upkeep, earlier)
    if due := traffic.due(observed, upkeep.drain):
        queried = surroundings.queried(cluster, replace(observed, probes=probes), due)
        probes = replace(probes, quiet=frozenset(pod.name for pod in due) - queried)
    service = observed.service
    guard_is_untested = known.guarded is False and observed.all(*GUARD_KINDS)
    is_lifted = service and names.ALLOW_DELETION in manifests.annotations(service)
    if service and guard_is_untested and not is_lifted and upkeep.mode is not Mode.PAUSED:
        probes = replace(probes, deletion_denied=cluster.denies_deleting(key_of(service)))
    observed = replace(observed, probes=probes, handover=_handover(surroundings, observed, upkeep))
    if probation.failure(observed):
        return replace(observed, previous_revision=_previous_revision(cluster, known))
    return observed
