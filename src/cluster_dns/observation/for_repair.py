"""Read what repair needs of the cluster.

With what a change needs besides, an ordinary pass takes twelve requests, however large the cluster
is.
"""

import functools
from collections.abc import Callable, Iterable
from typing import NamedTuple

from lightkube import operators

from cluster_dns.kube.client import ANYWHERE, OURS, Cluster, Selector
from cluster_dns.kube.connection import TransientError
from cluster_dns.model.findings.messages import Message, StatusError
from cluster_dns.model.inputs.intent import Intent
from cluster_dns.model.inputs.settings import RuntimeSettings
from cluster_dns.model.objects import manifests, names
from cluster_dns.model.objects.names import Json, Key, Role, key_of
from cluster_dns.model.objects.services import (
    addresses,
    find_dns,
    looks_like_cluster_dns,
    selector_of,
    takes_queries,
    usual_address,
)
from cluster_dns.model.state import summaries
from cluster_dns.model.state.observed import ACCESS_KINDS, WORKLOADS, DeadPods, Observed, Pod
from cluster_dns.model.state.record import UNDER_NONE, PredecessorStage, Record
from cluster_dns.store import packing, stored_record

_KUBE_SYSTEM = Key("Namespace", names.NAMESPACE)
_API_SERVICE = Key("Service", "kubernetes", "default")


class _Pods(NamedTuple):
    living: tuple[Pod, ...]
    dead: dict[str, DeadPods]
    terminating: dict[Key, Json]


def _pods(cluster: Cluster, labels: Selector, namespace: str, owner_is_deleted: set[Key]) -> _Pods:
    """List pods. `owner_is_deleted` holds the workloads that are being deleted."""
    living, dead, terminating = [], dict[str, DeadPods](), {}
    for manifest in cluster.iterate("Pod", labels, namespace, follow=labels is OURS):
        phase = manifest.get("status", {}).get("phase")
        if phase not in ("Failed", "Succeeded"):
            living.append(summaries.pod(manifest, owner_is_deleted))
        elif manifests.is_being_deleted(manifest):
            # A kubelet also calls a pod failed if it had to be killed as it was being deleted.
            terminating[key_of(manifest)] = manifest
        elif phase == "Failed":
            node = manifest["spec"].get("nodeName", "")
            dead[node] = summaries.with_dead(dead.get(node), manifest)
    return _Pods(tuple(living), dead, terminating)


def _being_deleted(objects: dict[Key, Json]) -> set[Key]:
    return {key for key, each in objects.items() if manifests.is_being_deleted(each)}


def _foreign(cluster: Cluster, service: Json, owner_is_deleted: set[Key]) -> _Pods:
    labels = {key: operators.equal(value) for key, value in selector_of(service).items()}
    foreign: Selector = labels | dict.fromkeys((names.OWNED, names.PROBE), operators.not_exists())
    return _pods(cluster, foreign, key_of(service).namespace, owner_is_deleted)


def foreign_pods(cluster: Cluster, service: Json, observed: Observed) -> tuple[Pod, ...]:
    return _foreign(cluster, service, _being_deleted(observed.objects)).living


def _ready_behind(service: str, slices: list[Json]) -> frozenset[str]:
    """Return the Service's ready pods. A relay only passes their answers on, and does not count."""
    ready = (
        endpoint.get("targetRef", {}).get("name", "")
        for each in slices
        if manifests.labels(each)[names.SLICE_OF] == service
        for endpoint in each.get("endpoints") or []
        if endpoint["conditions"].get("ready", True)
    )
    return frozenset(name for name in ready if not name.startswith(names.RELAY))


def _with_slices(cluster: Cluster, observed: Observed) -> Observed:
    """Add our own EndpointSlices, and the pods that get each DNS Service's queries."""
    main, services = observed.service, observed.all("Service")
    wanted = [key_of(each).name for each in services if each is main or takes_queries(each)]
    selector = {names.SLICE_OF: operators.in_(wanted)}
    found = list(cluster.iterate("EndpointSlice", selector, follow=True)) if wanted else []
    # Kubernetes copies a Service's labels to its own slices, that of ownership too.
    ours = (s for s in found if manifests.labels(s).get(names.SLICE_MANAGER) == names.FIELD_MANAGER)
    observed = observed.replace(objects=observed.objects | {key_of(each): each for each in ours})
    return observed.with_endpoints({name: _ready_behind(name, found) for name in wanted})


def _conflicting_services(
    cluster: Cluster, observed: Observed, asked: RuntimeSettings
) -> tuple[Json, ...]:
    """Return the Services that have the DNS address, or are DNS in another namespace."""
    wanted = {usual_address(observed.api_address), *asked.service_ips}
    wanted |= set(observed.record.service.addresses if observed.record.service else ())
    return tuple(
        service
        for service in cluster.iterate("Service", namespace=ANYWHERE)
        if wanted & set(addresses(service))
        or (looks_like_cluster_dns(service) and key_of(service).namespace != names.NAMESPACE)
    )


def _required(cluster: Cluster, key: Key) -> Json:
    if found := cluster.get(key):
        return found
    raise TransientError(f"{key} is not there")


def _listed(cluster: Cluster, kinds: Iterable[str], labels: Selector | None) -> dict[Key, Json]:
    return {key_of(each): each for kind in kinds for each in cluster.iterate(kind, labels)}


def _if_readable(observed: Observed, kind: str, read: Callable[[], Observed]) -> Observed:
    """Return what `read` gives, or note that the kind is unreadable. Repair can do without it."""
    try:
        return read()
    except StatusError as error:
        return observed.replace(unreadable=observed.unreadable | {kind: error})


def with_listed(
    cluster: Cluster, observed: Observed, kinds: Iterable[str], labels: Selector | None
) -> Observed:
    """Add the objects of these kinds."""

    def read(before: Observed, kind: str) -> Observed:
        return before.replace(objects=before.objects | _listed(cluster, [kind], labels))

    for kind in kinds:
        observed = _if_readable(observed, kind, functools.partial(read, observed, kind))
    return observed


def with_foreign_pods(cluster: Cluster, observed: Observed) -> Observed:
    """Add the pods that the DNS Service selects and that are not ours."""
    service = observed.service
    if not service or not selector_of(service) or observed.has_foreign_pods:
        return observed
    pods = observed.pods + foreign_pods(cluster, service, observed)
    return observed.replace(pods=pods, has_foreign_pods=True)


def with_service(cluster: Cluster, observed: Observed, settings: RuntimeSettings) -> Observed:
    """Find the DNS Service and what is behind it, or else what has its address."""
    known, services = observed.record, observed.all("Service")
    service = find_dns(services, known, settings, observed.api_address)
    found = observed.replace(service=service)

    def with_conflicting_services() -> Observed:
        return found.replace(conflicting_services=_conflicting_services(cluster, found, settings))

    found = _if_readable(found, "EndpointSlice", lambda: _with_slices(cluster, found))
    is_blind = "EndpointSlice" in found.unreadable
    retiring = known.predecessor and known.predecessor.stage is not PredecessorStage.DONE
    strangers = found.endpoints - {pod.name for pod in found.pods}
    if retiring or strangers or is_blind or known.phase in UNDER_NONE:
        found = with_foreign_pods(cluster, found)
    if is_blind:
        found = found.with_endpoints(found.selected_pods())
    if not service or known.address not in ("", *addresses(service)):
        found = _if_readable(found, "Service elsewhere", with_conflicting_services)
    return found


def _our_configmaps(cluster: Cluster, is_only_repair: bool) -> dict[Key, Json]:
    """Return the record, and for a change all others of ours but the history.

    Others' may be many and large. They are read only by name, and a repair spares the API server
    even the search among them.
    """
    not_history = {names.ROLE: operators.not_equal(Role.HISTORY)}
    ours = {label: operators.exists() for label in names.OUTLIVES_APPLICATION}  # owned or not
    found = {} if is_only_repair else _listed(cluster, ["ConfigMap"], {**ours, **not_history})
    stored = found.get(stored_record.KEY) or cluster.get(stored_record.KEY)
    if stored and packing.format_of(stored) < stored_record.SELF_CONTAINED_SINCE:
        return _listed(cluster, ["ConfigMap"], not_history)
    return found | ({stored_record.KEY: stored} if stored else {})


def _configs_in_use(observed: Observed) -> set[str]:
    """Return the names of the ConfigMaps that our revisions, workloads and pods are made with."""
    revisions = filter(None, (observed.record.active, observed.record.latest))
    specs = map(manifests.pod_spec, filter(manifests.is_ours, observed.all(*WORKLOADS)))
    found = {key_of(each.config).name for each in revisions}
    found |= {source["name"] for spec in specs for _, source in manifests.configmap_sources(spec)}
    found |= {name for pod in observed.with_role(Role.CACHE) for name in pod.uses}
    return {name for name in found if name.startswith(f"{names.FIELD_MANAGER}-")}


def with_configmaps(cluster: Cluster, observed: Observed, wanted: Iterable[str]) -> Observed:
    """Add the ConfigMaps of these names that have not been read yet."""
    keys = {Key("ConfigMap", name) for name in wanted if name} - observed.objects.keys()
    found = {key: each for key in sorted(keys) if (each := cluster.get(key))}
    return observed.replace(objects=observed.objects | found)


def observe(
    cluster: Cluster, intent: Intent, earlier: Observed | None, unsaved: Record | None = None
) -> Observed:
    """Read the record and what serves DNS. `unsaved` stands in for the stored record."""
    uid = earlier.cluster if earlier else _required(cluster, _KUBE_SYSTEM)["metadata"]["uid"]
    if intent.peer_copy and intent.peer_copy.ownership.cluster not in ("", uid):
        raise StatusError(Message.CLUSTER_CHANGED())
    objects = _our_configmaps(cluster, is_only_repair=intent.blocking_error is not None)
    objects |= _listed(cluster, ["Service", *WORKLOADS], None)
    if not (stored := objects.get(stored_record.KEY)):
        packing.refuse_newer(
            "the stored record's mirror", intent.peer_copy_format, stored_record.FORMAT
        )
    known = stored_record.read(stored, objects) if stored else intent.peer_copy or Record()
    known = unsaved or known
    api_address = known.ownership.api_address if known.ownership.cluster == uid else ""
    api_address = api_address or _required(cluster, _API_SERVICE)["spec"]["clusterIP"]
    owner_is_deleted = {key for key in _being_deleted(objects) if key.kind in WORKLOADS}
    pods = _pods(cluster, OURS, names.NAMESPACE, owner_is_deleted)
    servers = [key for key in owner_is_deleted if manifests.role_of(objects[key]) is Role.SERVER]
    terminating = pods.terminating | {key: objects.pop(key) for key in servers}
    observed = Observed(
        now=cluster.now(),
        cluster=uid,
        record=known,
        objects=objects,
        pods=pods.living,
        dead=pods.dead,
        api_address=api_address,
        terminating=terminating,
    )
    observed = with_configmaps(cluster, observed, _configs_in_use(observed))
    observed = with_listed(cluster, observed, ACCESS_KINDS, OURS)
    if known.service:
        observed = with_service(cluster, observed, known.settings)
    return observed
