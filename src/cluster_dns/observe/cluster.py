"""Read the cluster. An ordinary look takes twelve requests, however large the cluster is."""

import time
from dataclasses import replace

from cluster_dns import manifests, names, record
from cluster_dns.intent import Intent
from cluster_dns.kube import probe
from cluster_dns.kube.client import ANYWHERE, Cluster, TransientError
from cluster_dns.machine import frontend, guard, handover, nodes, survey
from cluster_dns.messages import Say, StatusError
from cluster_dns.names import Json, Key, key_of
from cluster_dns.observe import answers, views
from cluster_dns.observed import WORKLOADS, Dead, Node, Observed, Pod, selector_of
from cluster_dns.options.settings import Settings
from cluster_dns.record import Record, Stage

_MOST_NODES_BY_NAME = 20


def _query(selector: dict[str, str]) -> str:
    return ",".join(f"{key}={value}" for key, value in selector.items())


def _pods(cluster: Cluster, labels: str, namespace: str) -> tuple[list[Pod], dict[str, Dead]]:
    pods, dead = [], dict[str, Dead]()
    for manifest in cluster.each("Pod", labels, namespace, follow=labels == names.OWNED):
        if manifest.get("status", {}).get("phase") == "Failed":
            node = manifest["spec"].get("nodeName", "")
            dead[node] = views.with_dead(dead.get(node), manifest)
        elif manifest.get("status", {}).get("phase") != "Succeeded":
            pods.append(views.pod(manifest))
    return pods, dead


def _slices(
    cluster: Cluster, services: list[Json], main: Json | None
) -> tuple[list[Json], set[str]]:
    """Return our own EndpointSlices, and the pods that are ready behind the main Service."""
    wanted = [key_of(s).name for s in services if s is main or frontend.takes_queries(s)]
    label = "kubernetes.io/service-name"
    query = f"{label} in ({','.join(wanted)})"
    found = list(cluster.each("EndpointSlice", query, follow=True)) if wanted else []
    ready = {
        endpoint.get("targetRef", {}).get("name", "")
        for each in found
        if main and manifests.labels(each)[label] == key_of(main).name
        for endpoint in each.get("endpoints") or []
        if endpoint["conditions"].get("ready", True)
    }
    return list(filter(manifests.is_ours, found)), ready


def _nodes(cluster: Cluster, seen: Observed) -> dict[str, Node]:
    """Two nodes tell the version and whether there are several. Others are read only with cause."""
    bad = {node for node, dead in seen.dead.items() if nodes.is_flood(dead)}
    bad |= {node for node, avoidance in seen.record.avoided.items() if not avoidance.lifted}
    late = [p for p in seen.pods if p.ready_since is None and seen.now - p.created > 3]
    suspects = (bad | {pod.node or pod.pinned_to for pod in late}) - {""}
    nowhere_else = bad and all(pod.node in bad for pod in seen.serving("server"))
    if nowhere_else or len(suspects) > _MOST_NODES_BY_NAME:
        found = map(views.node, cluster.each("Node"))
    else:
        named = filter(None, (cluster.get(Key("Node", name)) for name in sorted(suspects)))
        found = map(views.node, [*cluster.page("Node", limit=2)["items"], *named])
    return {node.name: node for node in found}


def _in_the_way(cluster: Cluster, seen: Observed, settings: Settings) -> tuple[Json, ...]:
    wanted = {frontend.usual_address(seen.api_address), *settings.service_ips}
    wanted |= set(seen.record.frontend.addresses if seen.record.frontend else ())
    return tuple(
        service
        for service in cluster.each("Service", namespace=ANYWHERE)
        if wanted & set(frontend.addresses(service))
        or (
            frontend.looks_like_cluster_dns(service)
            and key_of(service).namespace != names.NAMESPACE
        )
    )


def _estate(cluster: Cluster, seen: Observed) -> tuple[Json, ...]:
    selector = selector_of(seen.service) or frontend.STOCK.selector
    theirs = seen.their_workloads(selector)
    theirs += [scaler for workload in theirs for scaler in survey.autoscalers(workload, seen)]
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


def _handover(cluster: Cluster, seen: Observed, settings: Settings) -> Observed:
    """Look at the operator's own DNS Service, the one named now or the one last published."""
    namespace, _, name = seen.record.handed_to.partition("/")
    key = Key("Service", name, namespace) if name else None
    if not (key := settings.handover_service if settings.provider == "none" else key):
        return seen
    service = cluster.get(key)
    if not service or not frontend.takes_queries(service):
        service, fault = (
            None,
            f"{key.namespace}/{key.name} is no Service with an address and port 53",
        )
    elif service["metadata"]["uid"] == (seen.service or {}).get("metadata", {}).get("uid"):
        service, fault = None, "it names the cluster's DNS Service itself"
    else:
        selector = _query(selector_of(service))
        pods = _pods(cluster, f"{selector},!{names.OWNED}", key.namespace)[0] if selector else []
        judge = answers.examiner(seen, settings.domain)
        question = judge.of_service(frontend.addresses(service)[0])
        fault = judge.fault(question, probe.ask([question])[question])
        if fault and not probe.accepts_connections({seen.api_address: 443}):
            fault = handover.doubt(pods, seen)[0]  # no Service is in reach, so readiness decides
        elif not fault and selector and not any(pod.managed for pod in pods):
            fault = "no controller runs its pods"
    return replace(seen, handover=service, probes=replace(seen.probes, handover_fault=fault))


def observe(cluster: Cluster, intent: Intent, earlier: Observed | None = None) -> Observed:
    objects: dict[Key, Json] = {}

    def read(kind: str, labels: str = "") -> list[Json]:
        found = list(cluster.each(kind, labels))
        objects.update({key_of(manifest): manifest for manifest in found})
        return found

    def required(key: Key) -> Json:
        if found := cluster.get(key):
            return found
        raise TransientError(f"{key} is not there")

    uid = (
        earlier.cluster
        if earlier
        else required(Key("Namespace", names.NAMESPACE))["metadata"]["uid"]
    )
    if intent.mirror and intent.mirror.cluster not in ("", uid):
        raise StatusError(Say.OTHER_CLUSTER())
    read("ConfigMap", f"{names.ROLE}!=history")
    stored = objects.get(Key("ConfigMap", names.RECORD))
    known = record.from_configmap(stored) if stored else intent.mirror or Record()
    settings = intent.settings_or_last(known)
    api_address = known.api_address if known.cluster == uid else ""
    api_address = (
        api_address or required(Key("Service", "kubernetes", "default"))["spec"]["clusterIP"]
    )

    services = read("Service")
    service = frontend.find(services, known, settings, api_address)
    for kind in (*WORKLOADS, "PodDisruptionBudget"):
        read(kind)
    kinds = ["ClusterRole", "ClusterRoleBinding"]
    scaled = Key("ServiceAccount", names.AUTOSCALER) in map(
        key_of, read("ServiceAccount", names.OWNED)
    )
    kinds += ["Role", "RoleBinding"] if scaled else []
    kinds += guard.KINDS if guard.is_relevant(service, known.guarded) else []
    for kind in kinds:
        read(kind, names.OWNED)

    pods, dead = _pods(cluster, names.OWNED, names.NAMESPACE)
    slices, endpoints = _slices(cluster, services, service)
    objects |= {key_of(each): each for each in slices}
    retiring = known.predecessor and known.predecessor.stage is not Stage.DONE
    strangers = endpoints - {pod.name for pod in pods}
    if (selector := selector_of(service)) and (
        retiring or strangers or settings.provider == "none"
    ):
        pods += _pods(cluster, f"{_query(selector)},!{names.OWNED}", names.NAMESPACE)[0]
    seen = Observed(
        time.time(), uid, known, objects, service, tuple(pods), frozenset(endpoints), dead
    )
    seen = replace(seen, api_address=api_address)
    seen = replace(seen, nodes=_nodes(cluster, seen))
    if not service or frontend.address(known) not in ("", *frontend.addresses(service)):
        seen = replace(seen, elsewhere=_in_the_way(cluster, seen, settings))
    if settings.provider != "none" and survey.is_due(intent, known):
        seen = replace(seen, estate=_estate(cluster, seen))
    probes = answers.examine(intent, seen, settings.domain)
    if service and known.guarded is False and seen.all(*guard.KINDS) and settings.mode != "paused":
        probes = replace(probes, deletion_denied=cluster.denies_deleting(key_of(service)))
    return _handover(cluster, replace(seen, probes=probes), settings)
