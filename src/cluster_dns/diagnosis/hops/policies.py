"""Network policies: ingress to the DNS pods, and their egress to the API server and resolvers."""

from collections.abc import Collection, Iterator

from cluster_dns.diagnosis import network_policies, remedies
from cluster_dns.diagnosis.hops.service import PROTOCOLS, pod_ports
from cluster_dns.diagnosis.network_policies import Peer, Port, denying, named, namespace_labels
from cluster_dns.diagnosis.snapshot import Snapshot
from cluster_dns.model.answers import values
from cluster_dns.model.answers.facts import FORWARDERS, NODE_RESOLVERS
from cluster_dns.model.findings.diagnoses import Diagnosis
from cluster_dns.model.findings.messages import InputError, first_few
from cluster_dns.model.findings.status import Finding, Hop, Severity
from cluster_dns.model.objects import manifests
from cluster_dns.model.objects.names import Json, key_of
from cluster_dns.model.objects.services import selector_of

_EVIDENCE = "it isolates the DNS pods for {}, and no policy has a rule for {}"


def server_labels(dns: Snapshot) -> dict[str, str] | None:
    """Return the labels of a DNS pod, or None if policies do not apply to those."""
    templates = [each.manifest for each in dns.servers] or [
        w["spec"]["template"] for w in dns.workloads
    ]
    return (
        manifests.labels(templates[0])
        if templates and not templates[0]["spec"].get("hostNetwork")
        else None
    )


def dns_port(dns: Snapshot, protocol: str) -> Port:
    number = next(iter(pod_ports(dns)), 53)
    declared = (
        p for e in dns.pods for c in e.manifest["spec"]["containers"] for p in c.get("ports", ())
    )
    alike = (p for p in declared if (p["containerPort"], p["protocol"]) == (number, protocol))
    return Port(number, protocol, tuple(port.get("name", "") for port in alike))


def isolates_ingress(dns: Snapshot) -> bool:
    """Say whether a policy may keep this machine from the pods, though it lets other pods in."""
    labels = server_labels(dns)
    return labels is not None and bool(
        denying(dns.policies, "Ingress", labels, Peer(), dns_port(dns, "UDP"))
    )


def allow(dns: Snapshot, direction: str, ports: list[Port]) -> str:
    labels = selector_of(dns.service) or server_labels(dns) or {}
    return remedies.run(network_policies.allowing(dns.namespace, direction, labels, ports))


def _shut_out(dns: Snapshot, labels: dict[str, str], port: Port) -> tuple[list[Json], str]:
    """Return the policies that keep queries out, and whose those are if they are not everyone's."""
    if policies := denying(dns.policies, "Ingress", labels, None, port):
        return policies, ""
    address = next((a for pod in dns.all_pods for a in pod.addresses), None)  # in the pods' range
    by_namespace = {
        name: denying(
            dns.policies,
            "Ingress",
            labels,
            Peer(namespace_labels(name, dns.namespaces), None, address),
            port,
        )
        for name in [key_of(each).name for each in dns.namespaces] or ["default"]
        if not name.startswith("kube-") or name == "kube-system"
    }
    names = [name for name, policies in by_namespace.items() if policies]
    return (
        (by_namespace[names[0]], f" from the namespace {first_few(names)}") if names else ([], "")
    )


def _ingress(dns: Snapshot, labels: dict[str, str]) -> Iterator[Finding]:
    ports = [dns_port(dns, protocol) for protocol in PROTOCOLS]
    for port in ports:
        policies, source = _shut_out(dns, labels, port)
        if policies:
            evidence = _EVIDENCE.format("ingress", f"port {port.number}/{port.protocol}{source}")
            values = {"policy": named(policies), "protocol": port.protocol, "source": source}
            finding = Diagnosis.INGRESS_DENIED(allow(dns, "Ingress", ports), evidence, **values)
            is_total = port.protocol == "UDP" and not source
            yield finding if is_total else finding.at_most(Severity.DEGRADED)
            return


def _resolvers(dns: Snapshot) -> Iterator[tuple[str, Peer, Port]]:
    facts = dns.config.facts if dns.config else {}
    for written in dict.fromkeys(
        v for k, f in facts.items() if k.kind in FORWARDERS for v in f.values
    ):
        try:
            resolver = None if written == NODE_RESOLVERS else values.resolver(written)
        except InputError:
            continue
        if not resolver:
            yield written, Peer(), Port(53, "UDP")
        # A policy sees the pod behind a Service's address, and that is not known here.
        elif (
            not resolver.address.startswith("127.")
            and resolver.address not in dns.service_addresses
        ):
            protocol = "TCP" if resolver.is_tcp or resolver.tls_name else "UDP"
            yield written, Peer(address=resolver.address), Port(resolver.port, protocol)


def _egress(dns: Snapshot, labels: dict[str, str]) -> Iterator[Finding]:
    to_api = {
        Port(port, "TCP"): denying(
            dns.policies, "Egress", labels, Peer(address=address), Port(port, "TCP")
        )
        for address, port in dns.api_endpoints
    }
    denied = [
        (name, port, policies)
        for name, peer, port in _resolvers(dns)
        if (policies := denying(dns.policies, "Egress", labels, peer, port))
    ]
    needed = [
        *to_api,
        *(Port(port.number, protocol) for _, port, _ in denied for protocol in PROTOCOLS),
    ]
    remedy = allow(dns, "Egress", list(dict.fromkeys(needed)))
    if to_api and all(to_api.values()):
        port, policies = next(iter(to_api.items()))
        evidence = _EVIDENCE.format("egress", f"port {port.number}/TCP")
        yield Diagnosis.API_EGRESS_DENIED(remedy, evidence, policy=named(policies))
    if denied:
        _, port, policies = denied[0]
        evidence = _EVIDENCE.format("egress", f"port {port.number}/{port.protocol} there")
        resolvers = first_few([name for name, _, _ in denied])
        yield Diagnosis.UPSTREAM_EGRESS_DENIED(
            remedy, evidence, policy=named(policies), resolvers=resolvers
        )


def overruled(dns: Snapshot, finding: Finding, is_contradicted: bool) -> Finding:
    """Return a denial that was only read as a note, if queries get through or may well do so."""
    if not is_contradicted and not dns.other_policies.present:
        return finding
    but = "queries get through" if is_contradicted else "another kind of policy may allow it"
    return finding._replace(cause=f"{finding.cause}, as it is written; but {but}").at_most(
        Severity.NOTE
    )


def check(dns: Snapshot, works: Collection[Diagnosis]) -> Iterator[Finding]:
    """Read the policies. `works` has the denials that measurements contradict."""
    others = dns.other_policies
    if kinds := others.present or others.unread:
        measure = "`diagnose pod=namespace/name nodes=true` measures what they do to a pod"
        dns.gaps.add(Hop.POLICIES, f"{first_few(kinds, 2)} are not read; {measure}")
    if dns.policies and (labels := server_labels(dns)) is not None:
        codes = {each.code for each in works}
        for each in (*_ingress(dns, labels), *_egress(dns, labels)):
            yield overruled(dns, each, each.code in codes)
