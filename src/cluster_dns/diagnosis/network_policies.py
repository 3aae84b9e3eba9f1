"""Work out what NetworkPolicies allow, as the Kubernetes API defines them."""

from collections.abc import Iterable
from ipaddress import ip_address, ip_network
from typing import NamedTuple

from cluster_dns.diagnosis import remedies
from cluster_dns.model.objects import manifests
from cluster_dns.model.objects.names import Json, key_of

NAMESPACE_LABEL = "kubernetes.io/metadata.name"
NO_ADDRESS = ""  # of a pod under Cilium, where no `ipBlock` takes one


class Peer(NamedTuple):
    """One end of a connection. What is None may be anything."""

    namespace_labels: dict[str, str] | None = None  # None for what is no pod
    labels: dict[str, str] | None = None
    address: str | None = None


class Port(NamedTuple):
    number: int
    protocol: str
    names: tuple[str, ...] = ()  # that the receiving pod gives it


def namespace_labels(name: str, namespaces: Iterable[Json]) -> dict[str, str]:
    found = (manifests.labels(each) for each in namespaces if key_of(each).name == name)
    return next(found, {}) | {NAMESPACE_LABEL: name}


def _in_block(address: str | None, block: Json) -> bool:
    if not address:
        return address is None
    inside = [
        ip_address(address) in ip_network(cidr, False)
        for cidr in (block["cidr"], *block.get("except", ()))
    ]
    return inside[0] and not any(inside[1:])


def _takes_peer(term: Json, peer: Peer, own_namespace: str) -> bool:
    if "ipBlock" in term:
        return _in_block(peer.address, term["ipBlock"])
    if peer.namespace_labels is None:
        return False
    namespaces = term.get("namespaceSelector", {"matchLabels": {NAMESPACE_LABEL: own_namespace}})
    is_selected = peer.labels is None or manifests.matches(term.get("podSelector", {}), peer.labels)
    return is_selected and manifests.matches(namespaces, peer.namespace_labels)


def _takes_port(term: Json, port: Port) -> bool:
    first = term.get("port")
    if term.get("protocol", "TCP") != port.protocol:
        return False
    if isinstance(first, int):
        return bool(first <= port.number <= term.get("endPort", first))
    return first is None or first in port.names


def denying(
    policies: Iterable[Json], direction: str, labels: dict[str, str], peer: Peer | None, port: Port
) -> list[Json]:
    """Return the policies that isolate a pod with these labels, if none of them allows the traffic.

    `direction` is Ingress or Egress. With no peer, a rule for any peer at all will do.
    """
    isolating = [
        each
        for each in policies
        if direction in each["spec"]["policyTypes"]
        if manifests.matches(each["spec"].get("podSelector", {}), labels)
    ]
    for policy in isolating:
        for rule in policy["spec"].get(direction.lower()) or ():
            peers, ports = rule.get("from") or rule.get("to"), rule.get("ports")
            own = key_of(policy).namespace
            has_peer = not peers or not peer or any(_takes_peer(each, peer, own) for each in peers)
            if has_peer and (not ports or any(_takes_port(each, port) for each in ports)):
                return []
    return isolating


def named(policies: list[Json]) -> str:
    key = key_of(policies[0])
    others = (
        f" (with {', '.join(key_of(each).name for each in policies[1:4])})" if policies[1:] else ""
    )
    return f"NetworkPolicy {key.namespace}/{key.name}{others}"


def allowing(namespace: str, direction: str, labels: dict[str, str], ports: list[Port]) -> str:
    """Return a command that adds a policy which opens these ports for pods with these labels."""
    rule = {"ports": [{"port": port.number, "protocol": port.protocol} for port in ports]}
    spec = {
        "podSelector": {"matchLabels": labels},
        "policyTypes": [direction],
        direction.lower(): [rule],
    }
    metadata = {"generateName": f"allow-dns-{direction.lower()}-", "namespace": namespace}
    policy = {"apiVersion": "networking.k8s.io/v1", "kind": "NetworkPolicy", "metadata": metadata}
    return remedies.create(policy | {"spec": spec})
