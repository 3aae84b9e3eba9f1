"""Read the cluster. An ordinary look takes twelve requests, however large the cluster is."""

import time
from collections.abc import Iterable
from dataclasses import replace

from cluster_dns.dns import prober
from cluster_dns.kube import examine, views
from cluster_dns.kube.client import ANYWHERE, Cluster
from cluster_dns.kube.connection import TransientError
from cluster_dns.model import managers, manifests, names, record
from cluster_dns.model.intent import Intent
from cluster_dns.model.messages import Message, StatusError
from cluster_dns.model.names import Json, Key, key_of
from cluster_dns.model.observed import (
    GUARD_KINDS,
    WORKLOADS,
    DeadPods,
    Handover,
    Node,
    Observed,
    Pod,
)
from cluster_dns.model.record import Record, Stage
from cluster_dns.model.services import (
    STOCK,
    addresses,
    find_dns,
    looks_like_cluster_dns,
    selector_of,
    takes_queries,
    usual_address,
)
from cluster_dns.options.settings import Settings

_MOST_NODES_BY_NAME = 20
_KUBE_SYSTEM = Key("Namespace", names.NAMESPACE)
_API_SERVICE = Key("Service", "kubernetes", "default")


def _pods(
    cluster: Cluster, labels: str, namespace: str
) -> tuple[tuple[Pod, ...], dict[str, DeadPods]]:
    pods, dead = [], dict[str, DeadPods]()
    for manifest in cluster.each("Pod", labels, namespace, follow=labels == names.OWNED):
        phase = manifest.get("status", {}).get("phase")
        # A kubelet also calls a pod failed if it had to be killed as it was being deleted.
        if phase == "Failed" and "deletionTimestamp" not in manifest["metadata"]:
            node = manifest["spec"].get("nodeName", "")
            dead[node] = views.with_dead(dead.get(node), manifest)
        elif phase not in ("Failed", "Succeeded"):
            pods.append(views.pod(manifest))
    return tuple(pods), dead


def _others_pods(cluster: Cluster, selector: dict[str, str], namespace: str) -> tuple[Pod, ...]:
    labels = ",".join(f"{key}={value}" for key, value in selector.items())
    return _pods(cluster, f"{labels},!{names.OWNED}", namespace)[0]


def _slices(
    cluster: Cluster, services: list[Json], main: Json | None
) -> tuple[list[Json], frozenset[str]]:
    """Return our own EndpointSlices, and the pods that are ready behind the main Service."""
    wanted = [key_of(s).name for s in services if s is main or takes_queries(s)]
    query = f"{names.SLICE_OF} in ({','.join(wanted)})"
    found = list(cluster.each("EndpointSlice", query, follow=True)) if wanted else []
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
    late = [p for p in observed.pods if p.ready_since is None and observed.now - p.created > 3]
    suspects = (bad | {pod.node or pod.pinned_to for pod in late}) - {""}
    if any(pod.blocked_by_anti_affinity for pod in observed.with_role("canary")):
        suspects |= {pod.node for pod in observed.with_role("foreign")} - {""}
    nowhere_else = bad and all(pod.node in bad for pod in observed.serving("server"))
    if nowhere_else or len(suspects) > _MOST_NODES_BY_NAME:
        found = map(views.node, cluster.each("Node"))
    else:
        named = filter(None, (cluster.get(Key("Node", name)) for name in sorted(suspects)))
        found = map(views.node, [*cluster.page("Node", limit=2)["items"], *named])
    return {node.name: node for node in found}


def _in_the_way(cluster: Cluster, observed: Observed, settings: Settings) -> tuple[Json, ...]:
    wanted = {usual_address(observed.api_address), *settings.service_ips}
    wanted |= set(observed.record.frontend.addresses if observed.record.frontend else ())
    return tuple(
        service
        for service in cluster.each("Service", namespace=ANYWHERE)
        if wanted & set(addresses(service))
        or (looks_like_cluster_dns(service) and key_of(service).namespace != names.NAMESPACE)
    )


def _foreign_rbac(cluster: Cluster, observed: Observed) -> tuple[Json, ...]:
    selector = selector_of(observed.service) or STOCK.selector
    theirs = observed.their_workloads(selector)
    theirs += [scaler for workload in theirs for scaler in observed.autoscalers(workload)]
    accounts = {manifests.pod_spec(each).get("serviceAccountName", "default") for each in theirs}
    if not (accounts := accounts - {"default"}):
        return ()
    bindings = [
        binding
        for binding in cluster.each("ClusterRoleBinding")
        for subject in binding.get("subjects") or []
        if subject["name"] in accounts and subject.get("namespace") == names.NAMESPACE
    ]
    keys = [Key("ServiceAccount", account) for account in sorted(accounts)]
    keys += [Key("ClusterRole", binding["roleRef"]["name"]) for binding in bindings]
    return (*filter(None, map(cluster.get, keys)), *bindings)


def _handover(cluster: Cluster, observed: Observed, settings: Settings) -> Handover | None:
    """Look at the operator's own DNS Service, the one named now or the one last published."""
    namespace, _, name = observed.record.handed_to.partition("/")
    published = Key("Service", name, namespace) if name else None
    if not (key := settings.handover_service if settings.provider == "none" else published):
        return None
    service = cluster.get(key)
    if not service or not takes_queries(service):
        return Handover(f"{key.namespace}/{key.name} is no Service with an address and port 53")
    if service["metadata"]["uid"] == (observed.service or {}).get("metadata", {}).get("uid"):
        return Handover("it names the cluster's DNS Service itself")
    selector = selector_of(service)
    pods = _others_pods(cluster, selector, key.namespace) if selector else None
    address, judge = addresses(service)[0], examine.examiner(observed, settings.domain)
    question = judge.of_service(address)
    fault = judge.fault(question, prober.ask([question])[question])
    return Handover(fault, address, pods, in_reach=not fault or examine.reaches_services(observed))


def _required(cluster: Cluster, key: Key) -> Json:
    if found := cluster.get(key):
        return found
    raise TransientError(f"{key} is not there")


def _listed(cluster: Cluster, kinds: Iterable[str], labels: str = "") -> dict[Key, Json]:
    return {key_of(each): each for kind in kinds for each in cluster.each(kind, labels)}


def _access(cluster: Cluster, service: Json | None, known: Record) -> dict[Key, Json]:
    """Read our accounts, roles and policy. Kinds that we cannot have made cost no request."""
    accounts = _listed(cluster, ["ServiceAccount"], names.OWNED)
    kinds = ["ClusterRole", "ClusterRoleBinding"]
    if Key("ServiceAccount", names.AUTOSCALER) in accounts:
        kinds += ["Role", "RoleBinding"]
    if known.guarded is not None or (service and managers.CDK in manifests.labels(service)):
        kinds += GUARD_KINDS
    return accounts | _listed(cluster, kinds, names.OWNED)


def _always(cluster: Cluster, intent: Intent, uid: str) -> Observed:
    """Read what every hook needs."""
    objects = _listed(cluster, ["ConfigMap"], f"{names.ROLE}!=history")
    stored = objects.get(Key("ConfigMap", names.RECORD))
    if not stored:
        record.refuse_newer("the deleted record's mirror", intent.mirror_format)
    known = record.from_configmap(stored) if stored else intent.mirror or Record()
    settings = intent.settings_or_last(known)
    api_address = known.api_address if known.cluster == uid else ""
    api_address = api_address or _required(cluster, _API_SERVICE)["spec"]["clusterIP"]

    objects |= _listed(cluster, ["Service", *WORKLOADS, "PodDisruptionBudget"])
    services = [each for key, each in objects.items() if key.kind == "Service"]
    service = find_dns(services, known, settings, api_address)
    objects |= _access(cluster, service, known)
    pods, dead = _pods(cluster, names.OWNED, names.NAMESPACE)
    slices, endpoints = _slices(cluster, services, service)
    objects |= {key_of(each): each for each in slices}
    return Observed(time.time(), uid, known, objects, service, pods, endpoints, dead, api_address)


def observe(cluster: Cluster, intent: Intent, earlier: Observed | None = None) -> Observed:
    uid = earlier.cluster if earlier else _required(cluster, _KUBE_SYSTEM)["metadata"]["uid"]
    if intent.mirror and intent.mirror.cluster not in ("", uid):
        raise StatusError(Message.OTHER_CLUSTER())
    observed = _always(cluster, intent, uid)
    known, service = observed.record, observed.service
    settings = intent.settings_or_last(known)

    retiring = known.predecessor and known.predecessor.stage is not Stage.DONE
    strangers = observed.endpoints - {pod.name for pod in observed.pods}
    if selector_of(service) and (retiring or strangers or settings.provider == "none"):
        theirs = _others_pods(cluster, selector_of(service), names.NAMESPACE)
        observed = replace(observed, pods=observed.pods + theirs)
    observed = replace(observed, nodes=_nodes(cluster, observed))
    if not service or known.address not in ("", *addresses(service)):
        observed = replace(observed, elsewhere=_in_the_way(cluster, observed, settings))
    forgotten = known.options is None and observed.our_workloads()
    if intent.surveys(known) and (settings.provider != "none" or forgotten):
        observed = replace(observed, foreign_rbac=_foreign_rbac(cluster, observed))

    probes = examine.examine(intent, observed, settings.domain)
    if (
        service
        and known.guarded is False
        and observed.all(*GUARD_KINDS)
        and settings.mode != "paused"
    ):
        probes = replace(probes, deletion_denied=cluster.denies_deleting(key_of(service)))
    return replace(observed, probes=probes, handover=_handover(cluster, observed, settings))
