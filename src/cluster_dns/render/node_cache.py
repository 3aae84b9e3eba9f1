"""The node cache's objects. They depend on no revision of the servers."""

from cluster_dns import templates
from cluster_dns.dns.providers import PROVIDERS
from cluster_dns.dns.providers.base import READINESS_TIMEOUT
from cluster_dns.model.objects import images, manifests, names
from cluster_dns.model.objects.names import Json, Role, key_of
from cluster_dns.model.state.drain_times import (
    IN_FLIGHT_SECONDS,
    KUBELET_EXTRA_GRACE,
    MAX_DRAIN_SECONDS,
)
from cluster_dns.model.state.record import NodeCache, Record
from cluster_dns.model.state.revision import DnsService
from cluster_dns.render import placement, server

_SIZE = {"requests": {"cpu": "25m", "memory": "60Mi"}}
_PORTS = {"metrics": names.METRICS_PORT, "ready": 8181, "ready_path": "/ready", "health": 8080}


def _service(cache: NodeCache, service: DnsService, selector: dict[str, str]) -> Json:
    return templates.manifests(
        "node-cache/service.yaml.j2",
        address=cache.address,
        selector=selector,
        port=service.pod_port,
    )[0]


def _config(cache: NodeCache, service: DnsService, domain: str) -> Json:
    corefile = templates.text(
        "node-cache/Corefile.j2",
        domain=domain,
        port=service.pod_port,
        address=cache.address,
        lameduck=MAX_DRAIN_SECONDS - IN_FLIGHT_SECONDS,
    )
    return server.configmap(names.NODE_CACHE, {"Corefile": corefile}, {})


def _template(cache: NodeCache, service: DnsService, record: Record, config: Json) -> Json:
    settings, pinned = record.settings, PROVIDERS["coredns"].images["coredns"]
    [template] = templates.manifests(
        "node-cache/pod.yaml.j2",
        labels=cache.labels | {names.OWNED: "true", names.ROLE: Role.CACHE},
        pull_secrets=cache.pull_secrets,
        config=key_of(config).name,
        image=images.choose(pinned, "", "", settings.registry, record.accepted.cluster_registry),
        resources=placement.resources(_SIZE, settings.resources.get("cache", {})),
        port=service.pod_port,
        port_names=server.PORT_NAMES | service.port_names,
        ports=_PORTS,
        other_ports=[],
        launch=None,
        grace=MAX_DRAIN_SECONDS + KUBELET_EXTRA_GRACE,
        in_flight_seconds=IN_FLIGHT_SECONDS,
        timeout=READINESS_TIMEOUT,
    )
    template["metadata"]["labels"][names.REVISION] = manifests.digest(template)
    return template


def render(record: Record, selector: dict[str, str], running: set[str]) -> list[Json]:
    """Return the cache's objects, its Service first.

    `running` has the revisions of the caches that are there.
    """
    cache, service = record.node_cache, record.service
    assert cache
    assert service
    if not cache.address:  # which the API server gives it
        return [_service(cache, service, selector)]
    config = _config(cache, service, record.revisions.domain)
    template = _template(cache, service, record, config)
    [workload] = templates.manifests(
        "node-cache/workload.yaml.j2",
        replaces_pods=bool(running - {manifests.labels(template)[names.REVISION]}),
        template=placement.avoiding(template, record.avoided_nodes),
    )
    return [_service(cache, service, selector), config, workload]
