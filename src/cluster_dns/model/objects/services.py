"""Read Services, and tell which one is the cluster's DNS, whatever it is called."""

from collections.abc import Collection, Iterable
from ipaddress import ip_address
from typing import NamedTuple

from cluster_dns.model.findings.messages import cannot_take_over, first_few
from cluster_dns.model.inputs.settings import RuntimeSettings
from cluster_dns.model.objects import manifests, names
from cluster_dns.model.objects.names import Json, key_of
from cluster_dns.model.state.record import Record
from cluster_dns.model.state.revision import DnsService

STOCK = DnsService(
    selector={"k8s-app": "kube-dns"},
    pod_labels={"k8s-app": "kube-dns"},
    ports=(
        {"name": "dns", "port": 53, "protocol": "UDP", "targetPort": 53},
        {"name": "dns-tcp", "port": 53, "protocol": "TCP", "targetPort": 53},
        {"name": "metrics", "port": names.METRICS_PORT, "protocol": "TCP", "targetPort": "metrics"},
    ),
)
_DNS_APPS = ("kube-dns", "coredns")
_USUAL_NAMES = (names.SERVICE, "coredns", "dns-default", "rke2-coredns-rke2-coredns")
NODE_LOCAL = ("kube-dns-upstream", "node-local-dns")


def addresses(service: Json) -> tuple[str, ...]:
    return tuple(ip for ip in service["spec"].get("clusterIPs", []) if ip != "None")


def live_selector(service: Json | None) -> dict[str, str]:
    return dict((service or {}).get("spec", {}).get("selector") or {})


def selector_of(service: Json | None) -> dict[str, str]:
    """Return a Service's selector without the role that may narrow it."""
    return without_role(live_selector(service))


def without_role(selector: dict[str, str]) -> dict[str, str]:
    return {key: value for key, value in selector.items() if key != names.ROLE}


def takes_queries(service: Json) -> bool:
    """Say whether the Service has an address and UDP port 53."""
    ports = service["spec"].get("ports", [])
    return bool(addresses(service)) and any(
        (p["port"], p["protocol"]) == (53, "UDP") for p in ports
    )


def looks_like_cluster_dns(service: Json) -> bool:
    labels = manifests.labels(service)
    marked = labels.get("k8s-app") in _DNS_APPS
    return takes_queries(service) and (marked or "kubernetes.io/cluster-service" in labels)


def usual_address(api_address: str) -> str:
    """Return the tenth address of the Service range, where most installers put DNS."""
    return str(ip_address(api_address) + 9)  # the API server has the first of the range


class Signs(NamedTuple):
    """The signs that a Service is the cluster's DNS, the surest first."""

    is_pointed_at: bool = False  # by kubelets, or by `service-ip`
    has_stored_address: bool = False
    has_stored_name: bool = False
    has_usual_address: bool = False
    is_labelled: bool = False
    has_usual_name: bool = False
    takes_queries: bool = False


def signs_of(service: Json, record: Record, pointed_at: Collection[str], api: str) -> Signs:
    """Return the signs that this is the cluster's DNS, which it may be though it lacks a port."""
    key, own = key_of(service), set(addresses(service))
    has_port = any(port["port"] == 53 for port in service["spec"].get("ports", ()))
    is_here, is_marked = (
        key.namespace == names.NAMESPACE,
        manifests.labels(service).get("k8s-app") in _DNS_APPS,
    )
    if key.name in NODE_LOCAL or manifests.is_ours(service):
        return Signs()
    return Signs(
        has_port and not own.isdisjoint(pointed_at),
        is_here and record.address in own and takes_queries(service),
        is_here and key.name == (record.service.name if record.service else names.SERVICE),
        has_port and bool(api) and usual_address(api) in own,
        is_here and ((has_port and is_marked) or looks_like_cluster_dns(service)),
        key.name in _USUAL_NAMES and (is_here or (has_port and "dns" in key.namespace)),
        is_here and takes_queries(service),
    )


def likeliest(
    services: Iterable[Json], record: Record, pointed_at: Collection[str], api: str
) -> list[Json]:
    """Return the Service that is the cluster's DNS, or each that is as likely to be."""
    every = ((signs_of(each, record, pointed_at, api), each) for each in services)
    rated = [(signs, each) for signs, each in every if any(signs)]
    best = max((signs for signs, _ in rated), default=Signs())
    return [each for signs, each in rated if signs == best]


def find_dns(
    services: Iterable[Json], record: Record, settings: RuntimeSettings, api: str
) -> Json | None:
    """Return the DNS Service to manage, or raise if several could be it. A stored one stays it."""
    if known := record.service:
        own = (
            s for s in services if record.address in addresses(s) or key_of(s).name == known.name
        )
        found = likeliest(own, record, (), "")
    else:
        found = likeliest(filter(addresses, services), record, settings.service_ips, api)
    if found[1:] and settings.wants_dns:
        what = f"one of the Services {first_few([key_of(s).name for s in found])}"
        remedy = "set service-ip to the address that pods use"
        raise cannot_take_over(what, "each could be the cluster's DNS", remedy)
    return found[0] if len(found) == 1 else None


def narrowed_to(service: Json | None) -> str:
    """Return the role of the only pods that it selects, if it selects by role."""
    return live_selector(service).get(names.ROLE, "")
