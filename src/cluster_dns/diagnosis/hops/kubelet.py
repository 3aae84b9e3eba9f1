"""The kubelet: the address and the domain that it writes into each pod's resolv.conf."""

from collections.abc import Iterator

from cluster_dns.diagnosis import discovery, remedies
from cluster_dns.diagnosis.snapshot import Snapshot
from cluster_dns.model.findings.diagnoses import Diagnosis
from cluster_dns.model.findings.messages import first_few
from cluster_dns.model.findings.status import Finding, Severity
from cluster_dns.model.objects import manifests
from cluster_dns.model.objects.names import key_of
from cluster_dns.model.objects.services import addresses

_STARTING = 30  # seconds
_THEN = "then restart the kubelet and its pods"


def leads_to_dns(dns: Snapshot, address: str) -> bool:
    """Say whether a pod that asks this address reaches cluster DNS, perhaps through a cache."""
    of_service = addresses(dns.service) if dns.service else ()
    of_hosts = [
        a for e in dns.pods if e.manifest["spec"].get("hostNetwork") for a in e.pod.addresses
    ]
    caches = filter(discovery.is_node_local_cache, dns.neighbours)
    of_nodes = map(dns.address_given_on, dns.node_resolvers)
    return address in (*of_service, *of_hosts, *of_nodes) or any(
        address in str(each["spec"]) for each in caches
    )


def _by_share(finding: Finding, nodes: list[str], dns: Snapshot) -> Finding:
    return finding if len(nodes) == len(dns.kubelets) else finding.at_most(Severity.DEGRADED)


def _addresses(dns: Snapshot) -> Iterator[Finding]:
    wrong: dict[str, list[str]] = {}
    for node, given in dns.kubelets.items():
        if not given.addresses or not leads_to_dns(dns, given.addresses[0]):
            wrong.setdefault(next(iter(given.addresses), "no address"), []).append(node)
    for address, nodes in wrong.items():
        remedy, evidence = f"set its clusterDNS to {dns.address}, {_THEN}", f"clusterDNS: {address}"
        values = {"address": address, "nodes": first_few(nodes)}
        if address.startswith("169.254."):
            finding = Diagnosis.NODE_CACHE_MISSING(
                f"install it again, or {remedy}", evidence, **values
            )
        else:
            finding = Diagnosis.KUBELET_WRONG_ADDRESS(remedy, evidence, right=dns.address, **values)
        yield _by_share(finding, nodes, dns)


def _domains(dns: Snapshot) -> Iterator[Finding]:
    config = dns.config
    served = config.corefile.domains() if config and config.corefile else [dns.domain]
    wrong: dict[str, list[str]] = {}
    for node, given in dns.kubelets.items():
        if served and given.domain not in served and "{" not in served[0]:
            wrong.setdefault(given.domain or "of none", []).append(node)
    for domain, nodes in wrong.items():
        by_config = remedies.change(dns, f"domain={domain}", f"serve {domain}")
        remedy = f"{by_config}; or set its clusterDomain to {served[0]}, {_THEN}"
        values = {"nodes": first_few(nodes), "domain": domain, "right": served[0]}
        finding = Diagnosis.KUBELET_WRONG_DOMAIN(remedy, f"clusterDomain: {domain}", **values)
        yield _by_share(finding, nodes, dns)


def _node_local_caches(dns: Snapshot) -> Iterator[Finding]:
    for cache in filter(discovery.is_node_local_cache, dns.neighbours):
        key, words = key_of(cache), manifests.arguments(manifests.pod_spec(cache)["containers"][0])
        found = dns.unready_daemons.get(key.name, ())
        if unready := [p for p in found if p.failure_reason or dns.now - p.created > _STARTING]:
            reason = unready[0].failure_reason or unready[0].waiting_for or "it is not ready"
            yield Diagnosis.NODE_CACHE_MISSING(
                f"see `{remedies.kubectl(key.namespace, 'describe', 'pod', unready[0].name)}`",
                f"{unready[0].key}: {reason}",
                address=manifests.flag(words, "localip") or key,
                nodes=first_few([pod.node or pod.pinned_to for pod in unready]),
            ).at_most(Severity.DEGRADED)


def _node_resolvers(dns: Snapshot) -> Iterator[Finding]:
    by_node = dns.node_resolvers
    for resolver in dict.fromkeys(by_node.values()):
        nodes = first_few([node for node, each in by_node.items() if each == resolver])
        instead = ", and no pod asks the DNS Service" if dns.is_unused else ""
        yield Diagnosis.NODE_RESOLVER("", nodes=nodes, resolver=resolver.name, instead=instead)


def check(dns: Snapshot) -> Iterator[Finding]:
    yield from _node_resolvers(dns)
    if dns.address:  # or the missing Service is the cause
        yield from _addresses(dns)
    yield from _domains(dns)
    yield from _node_local_caches(dns)
