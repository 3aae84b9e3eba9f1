"""The DNS Service: made, repaired, never deleted, and never moved."""

import re
from collections.abc import Iterable, Iterator, Sequence

from cluster_dns import templates
from cluster_dns.model.findings.messages import Message, bad_option, cannot_take_over, first_few
from cluster_dns.model.findings.status import Finding
from cluster_dns.model.inputs.settings import Mode
from cluster_dns.model.objects import manifests, names
from cluster_dns.model.objects.names import Json, Key, Topology, key_of
from cluster_dns.model.objects.services import (
    STOCK,
    addresses,
    live_selector,
    looks_like_cluster_dns,
    selector_of,
    takes_queries,
    usual_address,
    without_role,
)
from cluster_dns.model.objects.writes import Create, Patch
from cluster_dns.model.state.observed import Observed, node_local_caches
from cluster_dns.model.state.record import Record
from cluster_dns.model.state.revision import DnsService
from cluster_dns.state_machine.applying import converge
from cluster_dns.state_machine.plan import Context, Plan
from cluster_dns.state_machine.routing import selectors

SECOND_NAME = "cluster-dns"  # for the old address, if a Service of the old name has a new one
SAME_NODE = "PreferSameNode"
PREFER_NODE_SINCE = (1, 34, 0)


def _render(wanted: DnsService, addresses: Sequence[str]) -> Json:
    """Render the Service. Helm adopts one only if it has the marks of its release."""
    [service] = templates.manifests("common/service.yaml.j2", service=wanted, addresses=addresses)
    marks = wanted.helm_release | ({names.PREFERS_NODE: "true"} if wanted.prefers_node else {})
    service["metadata"]["annotations"] = marks
    if wanted.helm_release:
        service["metadata"]["labels"]["app.kubernetes.io/managed-by"] = "Helm"
    if wanted.prefers_node:
        service["spec"]["trafficDistribution"] = SAME_NODE
    return service


def _pod_port(service: Json, workload: Json | None, observed: Observed) -> int:
    """Return the port on which the pods behind the Service take queries."""
    spec = manifests.pod_spec(workload) if workload else {"containers": []}
    declared = [port for each in spec["containers"] for port in each.get("ports", [])]
    named = {port.get("name"): port["containerPort"] for port in declared}
    targets = (port["targetPort"] for port in service["spec"]["ports"] if port["port"] == 53)
    numbers = {each if isinstance(each, int) else named.get(each, 0) for each in targets} - {0}
    # A number that appears nowhere in the pod or its config is a mistake in the Service.
    configs = [observed.configmaps.get(s["name"], {}) for _, s in manifests.configmap_sources(spec)]
    known = set(re.findall(r"\d+", str([spec["containers"], [c.get("data") for c in configs]])))
    udp = {port["containerPort"] for port in declared if port.get("protocol") == "UDP"}
    if len(udp) == 1:
        numbers = {each for each in numbers if str(each) in known} or udp
    if len(numbers) > 1:
        problem = "it sends UDP and TCP to different ports"
        raise cannot_take_over(key_of(service), problem, "make them the same")
    return max(numbers, default=53)


def _ports(service: Json, pod_port: int) -> tuple[Json, ...]:
    """Return the Service's ports, with a wrong target corrected and a missing UDP port added."""
    ports = [{k: v for k, v in p.items() if k != "nodePort"} for p in service["spec"]["ports"]]
    for port in ports:
        if port["port"] == 53 and isinstance(port["targetPort"], int):
            port["targetPort"] = pod_port
    if takes_queries(service):
        return tuple(ports)
    stock = [port | {"targetPort": pod_port} for port in STOCK.ports if port["port"] == 53]
    others = (p for p in ports if p["port"] != 53 and p.get("name") not in ("dns", "dns-tcp"))
    return (*stock, *others)


def adopt(plan: Plan, observed: Observed, workload: Json | None) -> Plan:
    """Record what the Service that is there asks of its pods, as it would if it were whole."""
    if not (service := observed.service):
        return plan.with_record(service=STOCK)
    if not (selector := selector_of(service)):
        remedy = "give it one, or set dns-provider=none"
        raise cannot_take_over(key_of(service), "it has no selector", remedy)
    labels: dict[str, str] = {}
    if workload:
        pod_labels = manifests.labels(workload["spec"]["template"])
        if not manifests.selects(selector, pod_labels):
            selector = without_role(workload["spec"]["selector"].get("matchLabels") or pod_labels)
        # NodeLocal DNSCache's upstream Service, a metrics Service and the like.
        for other in map(selector_of, observed.all("Service")):
            labels |= other if manifests.selects(other, pod_labels) else {}
    pod_port = _pod_port(service, workload, observed)
    ports = _ports(service, pod_port)
    port_names = {
        port["protocol"] if port["port"] == 53 else "metrics": port["targetPort"]
        for port in ports
        if isinstance(port["targetPort"], str)
        if port["port"] == 53 or "metrics" in port.get("name", "")
    }
    name, found = key_of(service).name, addresses(service)
    adopted = DnsService(name, found, selector, ports, selector | labels, pod_port, port_names)
    return plan.with_record(service=adopted)


def _who_holds(observed: Observed, wanted: Iterable[str]) -> tuple[str, str] | None:
    for service in observed.conflicting_services:
        for taken in set(wanted) & set(addresses(service)):
            return taken, f"{key_of(service).namespace}/{key_of(service).name}"
    return None


def _is_dns(service: Json, api_address: str) -> bool:
    at_usual_address = usual_address(api_address) in addresses(service)
    return looks_like_cluster_dns(service) or (at_usual_address and takes_queries(service))


def validate(record: Record, context: Context) -> None:
    """Raise if `service-ip` or `topology` does not suit the Service that is there."""
    settings, observed = context.settings, context.observed
    assert record.service
    known = record.service.addresses or (addresses(observed.service) if observed.service else ())
    if known and not set(settings.service_ips) <= set(known):
        problem = (
            f"the DNS Service is at {', '.join(known)}, and every pod has that in its resolv.conf"
        )
        raise bad_option("service-ip", problem, "leave it empty")
    if not known:
        if held := _who_holds(observed, settings.service_ips):
            problem = f"{held[0]} is taken by Service {held[1]}"
            raise bad_option("service-ip", problem, "pick a free address, or leave it empty")
        others = [
            service
            for service in observed.conflicting_services
            if _is_dns(service, observed.api_address)
        ]
        if others and not settings.service_ips:
            key = key_of(others[0])
            problem = f"it is in the namespace {key.namespace}, not {names.NAMESPACE}"
            remedy = "set service-ip to a free address to run beside it"
            raise cannot_take_over(key, problem, remedy)
    local = observed.service and observed.service["spec"].get("internalTrafficPolicy") == "Local"
    if local and settings.topology is not Topology.DAEMONSET:
        problem = "the DNS Service sends queries only to a pod on the same node"
        raise bad_option("topology", problem, "use daemonset")


def _create(plan: Plan, context: Context, stored: DnsService) -> Plan:
    settings, observed = context.settings, context.observed
    wanted = stored.addresses or settings.service_ips
    if held := _who_holds(observed, wanted):
        return plan.with_findings(Message.ADDRESS_TAKEN(address=held[0], holder=held[1]))
    if not wanted and not _who_holds(observed, [usual_address(observed.api_address)]):
        wanted = (usual_address(observed.api_address),)
    if Key("Service", stored.name) in observed.objects:
        stored = stored.replace(name=SECOND_NAME)
    selector = selectors.desired_selector(stored.name, plan.record, context)
    service = _render(stored.replace(selector=selector), wanted)
    plan = plan.with_record(service=stored).requeue_after()
    return plan.with_writes(Create(key_of(service), service))


def _lacks(service: Json, ports: Iterable[Json]) -> bool:
    live = service["spec"].get("ports", [])
    return not all(any(port.items() <= each.items() for each in live) for port in ports)


def has_wrong_ports(record: Record, service: Json) -> bool:
    assert record.service
    return _lacks(service, (port for port in record.service.ports if port["port"] == 53))


def _repair_ports(plan: Plan, context: Context, stored: DnsService, service: Json) -> Plan:
    is_ours = context.settings.wants_dns and selectors.is_made_by_us(service, plan.record)
    needed = [port for port in stored.ports if is_ours or port["port"] == 53]
    # A predecessor's pods, or a rescue, cannot be what a Service with no UDP port is meant for.
    is_retiring = plan.record.predecessor and plan.record.predecessor.is_being_retired
    is_dead = is_retiring or not takes_queries(service)
    may_repair = selectors.may_repair(service, plan.record, context) or (
        is_dead and context.settings.mode is Mode.RECONCILE
    )
    if not _lacks(service, needed) or not may_repair:
        return plan
    others = [
        port
        for port in service["spec"].get("ports", [])
        if all(port.get("name") != p.get("name") and port["port"] != p["port"] for p in needed)
    ]
    labels = manifests.labels(_render(stored, ())) if is_ours else {}
    patch = {"metadata": {"labels": labels}, "spec": {"ports": needed + others}}
    plan = converge.undoing_edit(plan, manifests.portable(service), context.observed)
    return plan.with_writes(Patch(key_of(service), patch))


def _prefer_own_node(plan: Plan, observed: Observed, wanted: bool) -> Plan:
    """Set or remove `trafficDistribution`, unless someone else has set it."""
    service = observed.service
    if not service or not observed.nodes or not plan.record.service:
        return plan
    versions = [node.version or (0, 0, 0) for node in observed.nodes.values()]
    ours = names.PREFERS_NODE in manifests.annotations(service)
    # Each pass sees other nodes. An older kube-proxy ignores the preference, so once set it stays.
    wanted = wanted and (ours or min(versions, default=(0, 0, 0)) >= PREFER_NODE_SINCE)
    present = "trafficDistribution" in service["spec"]
    stored = plan.record.service.replace(prefers_node=wanted and (ours or not present))
    plan = plan.with_record(service=stored)
    if (wanted and present) or (not wanted and not ours):
        return plan
    patch = {
        "metadata": {"annotations": {names.PREFERS_NODE: "true" if wanted else None}},
        "spec": {"trafficDistribution": SAME_NODE if wanted else None},
    }
    return plan.with_writes(Patch(key_of(service), patch))


def ensure(plan: Plan, context: Context) -> Plan:
    """Create the Service, or repair its ports and its preference for a client's own node."""
    settings, observed = context.settings, context.observed
    stored, active = plan.record.service, plan.record.active
    assert stored
    if observed.service and plan.record.address in ("", *addresses(observed.service)):
        marks = manifests.annotations(observed.service)
        stored = stored.replace(
            name=key_of(observed.service).name,
            addresses=addresses(observed.service),
            helm_release={k: v for k, v in marks.items() if k.startswith("meta.helm.sh/")},
        )
        plan = _repair_ports(plan.with_record(service=stored), context, stored, observed.service)
        plan = converge.report_if_being_deleted(plan, observed.service)
        daemonset = active is not None and active.topology is Topology.DAEMONSET
        is_cached = plan.record.node_cache is not None
        return _prefer_own_node(plan, observed, is_cached or (daemonset and settings.wants_dns))
    return _create(plan, context, stored)


def teardown(plan: Plan, context: Context) -> Plan:
    return _prefer_own_node(plan, context.observed, False)


def _other_services(record: Record, observed: Observed) -> list[Key]:
    """Return the other DNS Services that pods may be sent to."""
    ours = manifests.labels(record.active.template) if record.active else {}
    return [
        key_of(service)
        for service in filter(takes_queries, observed.all("Service"))
        if service is not observed.service and not manifests.selects(live_selector(service), ours)
    ]


def status(record: Record, observed: Observed) -> Iterator[Finding]:
    if not record.settings.wants_dns:
        return
    if others := _other_services(record, observed):
        yield Message.OTHER_DNS_SERVICE(what=first_few(others))
    for workload in node_local_caches(observed):
        yield Message.NODE_LOCAL_DNS_CACHE(what=key_of(workload))
