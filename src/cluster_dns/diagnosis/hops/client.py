"""The client: why one pod does not ask cluster DNS, or gets no query through to it."""

import json
from collections.abc import Iterator
from typing import NamedTuple

from cluster_dns.diagnosis import discovery, network_policies, remedies
from cluster_dns.diagnosis.gaps import Gaps
from cluster_dns.diagnosis.hops import policies
from cluster_dns.diagnosis.hops.kubelet import leads_to_dns
from cluster_dns.diagnosis.hops.service import PROTOCOLS
from cluster_dns.diagnosis.network_policies import (
    NO_ADDRESS,
    Peer,
    Port,
    denying,
    named,
    namespace_labels,
)
from cluster_dns.diagnosis.rates import Tally
from cluster_dns.diagnosis.snapshot import Snapshot
from cluster_dns.kube.client import Cluster
from cluster_dns.model.findings.diagnoses import Diagnosis
from cluster_dns.model.findings.messages import bad_option, first_few
from cluster_dns.model.findings.status import Finding, Hop, Severity
from cluster_dns.model.objects import installers, manifests
from cluster_dns.model.objects.names import Json, Key, key_of
from cluster_dns.model.state import summaries


class Client(NamedTuple):
    manifest: Json
    policies: list[Json]  # of its namespace
    namespace_labels: dict[str, str]

    def __str__(self) -> str:
        key = key_of(self.manifest)
        return f"Pod {key.namespace}/{key.name}"

    @property
    def spec(self) -> Json:
        return dict(self.manifest["spec"])

    @property
    def ndots(self) -> int:
        options = self.spec.get("dnsConfig", {}).get("options", ())
        written = next((str(each.get("value")) for each in options if each["name"] == "ndots"), "")
        return int(written) if written.isdecimal() else 1 if self.spec["dnsPolicy"] == "None" else 5

    def searches(self, domain: str) -> list[str]:
        own = [f"{key_of(self.manifest).namespace}.svc.{domain}", f"svc.{domain}", domain]
        added = [each.rstrip(".") for each in self.spec.get("dnsConfig", {}).get("searches", ())]
        return (own if self.spec["dnsPolicy"].startswith("ClusterFirst") else []) + added

    def names_tried(self, name: str, domain: str) -> list[str]:
        """Return the names that the pod's resolver would ask for, in order."""
        searched = [f"{name}.{each}" for each in self.searches(domain) if len(name + each) < 250]
        return [name, *searched] if name.count(".") >= self.ndots else [*searched, name]


def read(cluster: Cluster, gaps: Gaps, key: Key) -> Client | None:
    found = gaps.read(Hop.CLIENT, f"get pods in {key.namespace}", lambda: [cluster.get(key)])
    if not found:
        return None
    if not (manifest := found[0]):
        remedy = f"see `{remedies.kubectl(key.namespace, 'get', 'pods')}`"
        raise bad_option("pod", f"there is no pod {key.namespace}/{key.name}", remedy)
    own = gaps.read(
        Hop.CLIENT,
        f"list networkpolicies in {key.namespace}",
        lambda: list(cluster.iterate("NetworkPolicy", None, key.namespace)),
    )
    namespace = gaps.read(
        Hop.CLIENT, "get namespaces", lambda: cluster.get(Key("Namespace", key.namespace))
    )
    return Client(manifest, own or [], namespace_labels(key.namespace, filter(None, [namespace])))


def _set(client: Client, fields: Json) -> str:
    """Return how to give the pod these fields, which cannot be changed while it runs."""
    controller = summaries.pod(client.manifest, ()).controller
    workload = controller and summaries.workload_of(controller)
    if workload and workload.kind in ("DaemonSet", "Deployment", "StatefulSet"):
        return remedies.run(remedies.patch(workload, {"spec": {"template": {"spec": fields}}}))
    return f"make the pod again with {json.dumps(fields)}"


def _resolv_conf(dns: Snapshot, client: Client) -> Iterator[Finding]:
    spec, policy = client.spec, client.spec["dnsPolicy"]
    right = {"dnsPolicy": "ClusterFirstWithHostNet" if spec.get("hostNetwork") else "ClusterFirst"}
    servers = spec.get("dnsConfig", {}).get("nameservers", [])
    others = [each for each in servers if not leads_to_dns(dns, each)]
    mounts = (
        mount["mountPath"] for each in spec["containers"] for mount in each.get("volumeMounts", ())
    )
    without_servers = _set(client, right | {"dnsConfig": {"nameservers": None}})
    if "/etc/resolv.conf" in mounts:
        setting = "a volume mounted over /etc/resolv.conf"
        yield Diagnosis.CLIENT_BYPASSES_DNS("take that mount out", pod=client, setting=setting)
    elif policy == "ClusterFirst" and spec.get("hostNetwork"):
        yield Diagnosis.CLIENT_ON_HOST_NETWORK(_set(client, right), "hostNetwork: true", pod=client)
    elif policy == "Default":
        setting = "dnsPolicy Default, which means the node's resolvers"
        yield Diagnosis.CLIENT_BYPASSES_DNS(_set(client, right), pod=client, setting=setting)
    elif policy == "None" and servers[:1] == others[:1]:
        setting = f"dnsPolicy None, and dnsConfig names {first_few(servers)}"
        yield Diagnosis.CLIENT_BYPASSES_DNS(
            without_servers, f"cluster DNS is at {dns.address}", pod=client, setting=setting
        )
    elif f"svc.{dns.domain}" not in client.searches(dns.domain):
        setting = f"dnsPolicy None, and no svc.{dns.domain} in dnsConfig's searches"
        yield Diagnosis.CLIENT_SEARCH_PATH(without_servers, pod=client, setting=setting)
    elif client.ndots == 0:
        remedy = _set(client, {"dnsConfig": {"options": [{"name": "ndots", "value": "2"}]}})
        yield Diagnosis.CLIENT_SEARCH_PATH(
            remedy, "musl then never searches", pod=client, setting="ndots 0"
        )
    elif others:
        evidence = "musl asks all name servers at once, and glibc the next when one is slow"
        yield Diagnosis.CLIENT_OTHER_RESOLVERS(
            without_servers, evidence, pod=client, addresses=first_few(others)
        )


def _asked_by(dns: Snapshot, client: Client) -> Peer:
    """Return where the pod's queries go, as its policies see that."""
    given = dns.address_given_on(client.spec.get("nodeName", ""))
    caches = filter(discovery.is_node_local_cache, dns.neighbours)
    words = (manifests.arguments(manifests.pod_spec(each)["containers"][0]) for each in caches)
    local = [a for each in words for a in (manifests.flag(each, "localip") or "").split(",") if a]
    if given in local or client.spec.get("nodeName") in dns.node_resolvers:
        return Peer(address=given)
    if local and not dns.kubelets:
        return Peer(address=local[0])
    labels = policies.server_labels(dns)
    address = next((a for pod in dns.all_pods for a in pod.addresses), None)
    if labels is None:
        return Peer(address=address)
    address = NO_ADDRESS if dns.other_policies.has_cilium else address
    return Peer(namespace_labels(dns.namespace, dns.namespaces), labels, address)


def _policies(dns: Snapshot, client: Client) -> Iterator[Finding]:
    labels, key = manifests.labels(client.manifest), key_of(client.manifest)
    of_servers = policies.server_labels(dns)
    server, own_address = _asked_by(dns, client), client.manifest.get("status", {}).get("podIP")
    itself = Peer(client.namespace_labels, labels, own_address)
    is_on_node = server.namespace_labels is None and of_servers is not None
    ports = [Port(53, each) if is_on_node else policies.dns_port(dns, each) for each in PROTOCOLS]
    for port in ports:
        severity = Severity.DOWN if port.protocol == "UDP" else Severity.PROBLEM
        if found := denying(client.policies, "Egress", labels, server, port):
            own = {k: v for k, v in installers.portable_marks(labels).items() if "hash" not in k}
            opened = [Port(each.number, each.protocol) for each in ports]
            remedy = remedies.run(network_policies.allowing(key.namespace, "Egress", own, opened))
            where = server.address if is_on_node else f"the DNS pods in {dns.namespace}"
            evidence = f"no egress rule has port {port.number}/{port.protocol} of {where}"
            yield Diagnosis.CLIENT_EGRESS_DENIED(
                remedy, evidence, policy=named(found), pod=client, protocol=port.protocol
            ).at_most(severity)
            return
        if (
            of_servers is not None
            and not is_on_node
            and (found := denying(dns.policies, "Ingress", of_servers, itself, port))
        ):
            values = {
                "policy": named(found),
                "protocol": port.protocol,
                "source": f" from {client}",
            }
            yield Diagnosis.INGRESS_DENIED(policies.allow(dns, "Ingress", ports), **values).at_most(
                severity
            )
            return


def check(dns: Snapshot, client: Client, measured: Tally | None) -> Iterator[Finding]:
    """Read the pod's settings and policies. `measured` is how a probe beside it has fared."""
    yield from _resolv_conf(dns, client)
    denials = [] if client.spec.get("hostNetwork") else list(_policies(dns, client))
    if measured and measured.is_a_symptom:
        address = dns.address_given_on(client.spec["nodeName"])
        kinds = first_few(dns.other_policies.present or dns.other_policies.unread)
        remedy = (
            f"check the policies that select it{f' among {kinds}' if kinds else ''}, and its node"
        )
        values = {"pod": client, "rate": measured.rate, "address": address}
        yield from denials or [Diagnosis.CLIENT_QUERIES_FAIL(remedy, str(measured), **values)]
        return
    for each in denials:  # of which the probe, which asks over UDP, shows nothing for TCP
        yield policies.overruled(dns, each, bool(measured) and each.severity is Severity.DOWN)
