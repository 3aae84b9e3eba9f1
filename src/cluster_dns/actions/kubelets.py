"""Whether kubelets give their pods this DNS."""

import contextlib

from cluster_dns.diagnosis import node_resolvers
from cluster_dns.dns.health_query import HealthQuery
from cluster_dns.kube.client import Cluster
from cluster_dns.model.findings.messages import StatusError
from cluster_dns.model.objects.names import key_of
from cluster_dns.model.objects.services import addresses
from cluster_dns.model.state.observed import Observed

MAX_NODES, _ENOUGH_NODES = 20, 3


def check(cluster: Cluster, observed: Observed) -> tuple[list[str], list[str]]:
    """Return what is wrong, and what could not be read."""
    assert observed.service
    domain, wrong = HealthQuery.of(observed).domain, list[str]()
    nodes = cluster.first("Node", MAX_NODES + 1)
    for node in nodes[:MAX_NODES]:
        name = node["metadata"]["name"]
        try:
            config = cluster.kubelet_settings(name)
        except StatusError:
            unread = (
                f"the kubelet on {name} cannot be read (it takes nodes/proxy); no more were tried"
            )
            return wrong, [unread]
        if not set(config.get("clusterDNS") or []) & set(addresses(observed.service)):
            where = ", ".join(config.get("clusterDNS") or []) or "no address"
            wrong.append(f"the kubelet on {name} points pods at {where}")
        if (given := config.get("clusterDomain", "").rstrip(".")) != domain:
            wrong.append(f"the kubelet on {name} gives pods the domain {given or 'of none'}")
    return wrong, [f"only {MAX_NODES} kubelets were read"] if len(nodes) > MAX_NODES else []


def who_answers_instead(cluster: Cluster) -> str:
    """Say that no pod asks the DNS Service, if the first nodes all have a resolver of their own."""
    found = []
    with contextlib.suppress(StatusError):
        for node in cluster.first("Node", _ENOUGH_NODES):
            resolver = node_resolvers.of(node, "")
            given = (
                [] if resolver else cluster.kubelet_settings(key_of(node).name).get("clusterDNS")
            )
            resolver = resolver or node_resolvers.of(node, "".join((given or [])[:1]))
            if not resolver or resolver.asks_the_service:
                return ""
            found.append(resolver.name)
    return f"no pod asks the DNS Service, as pods ask {found[0]}" if found else ""
