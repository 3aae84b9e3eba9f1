"""Read Services, and tell which one is the cluster's DNS, whatever it is called."""

from collections.abc import Iterable
from ipaddress import ip_address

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


def _is_meant_for_dns(service: Json, api_address: str) -> bool:
    has_dns_name = key_of(service).name in (names.SERVICE, "coredns")
    has_port_53 = any(port["port"] == 53 for port in service["spec"].get("ports", ()))
    is_at_usual_address = usual_address(api_address) in addresses(service)
    is_marked = is_at_usual_address or manifests.labels(service).get("k8s-app") in _DNS_APPS
    is_local = key_of(service).name in NODE_LOCAL
    return (
        bool(addresses(service)) and not is_local and (has_dns_name or (is_marked and has_port_53))
    )


def find_dns(
    services: Iterable[Json], record: Record, settings: RuntimeSettings, api: str
) -> Json | None:
    """Return the cluster's DNS Service, or raise if several could be it."""
    services = [service for service in services if not manifests.is_ours(service)]
    if record.service:
        known = record.service
        here = [s for s in services if record.address in addresses(s) and takes_queries(s)]
        return next(iter(here + [s for s in services if key_of(s).name == known.name]), None)
    found = [s for s in services if takes_queries(s) and key_of(s).name not in NODE_LOCAL]
    # The one that pods are sent to is the cluster's DNS even if it has lost its port.
    found += [s for s in services if not takes_queries(s) and _is_meant_for_dns(s, api)]
    for likely in (
        [s for s in found if set(settings.service_ips) & set(addresses(s))],
        [s for s in found if key_of(s).name == names.SERVICE],
        [s for s in found if usual_address(api) in addresses(s)],
        [s for s in found if looks_like_cluster_dns(s)],
        found,
    ):
        if len(likely) == 1:
            return likely[0]
    if found and settings.wants_dns:
        what = f"one of the Services {first_few([key_of(s).name for s in found])}"
        remedy = "set service-ip to the address that pods use"
        raise cannot_take_over(what, "each could be the cluster's DNS", remedy)
    return None


def narrowed_to(service: Json | None) -> str:
    """Return the role of the only pods that it selects, if it selects by role."""
    return live_selector(service).get(names.ROLE, "")
