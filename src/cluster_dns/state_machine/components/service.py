"""The DNS Service: made, repaired, never deleted, and never moved."""

from collections.abc import Iterable, Iterator, Sequence

from cluster_dns import templates
from cluster_dns.model.findings.messages import Message, bad_option, cannot_take_over, first_few
from cluster_dns.model.findings.status import Finding
from cluster_dns.model.inputs.settings import Mode
from cluster_dns.model.objects import manifests, names
from cluster_dns.model.objects.names import Json, Key, Role, Topology, key_of
from cluster_dns.model.objects.services import (
    STOCK,
    addresses,
    looks_like_cluster_dns,
    selector_of,
    takes_queries,
    usual_address,
)
from cluster_dns.model.objects.writes import Change, Verb
from cluster_dns.model.state.observed import Observed, node_local_caches
from cluster_dns.model.state.record import DnsService, Record
from cluster_dns.state_machine.applying import converge
from cluster_dns.state_machine.plan import Context, Plan

SECOND_NAME = "cluster-dns"  # for the old address, if a Service of the old name has a new one
SAME_NODE = "PreferSameNode"
PREFER_NODE_SINCE = (1, 34, 0)


def _render(wanted: DnsService, addresses: Sequence[str]) -> Json:
    return templates.manifests("common/service.yaml.j2", service=wanted, addresses=addresses)[0]


def describe(observed: Observed, workload: Json | None) -> DnsService:
    """Work out what the Service that is there asks of its pods."""
    service = observed.service
    if not service:
        return STOCK

    if not (selector := selector_of(service)):
        raise cannot_take_over(
            key_of(service), "it has no selector", "give it one, or set dns-provider=none"
        )
    containers = manifests.pod_spec(workload)["containers"] if workload else []
    named = {p.get("name"): p["containerPort"] for c in containers for p in c.get("ports", [])}
    numbers, port_names = set(), {}
    for port in service["spec"]["ports"]:
        target = port["targetPort"]
        if port["port"] == 53:
            numbers.add(target if isinstance(target, int) else named.get(target, 0))
        if isinstance(target, str) and (port["port"] == 53 or "metrics" in port.get("name", "")):
            port_names[port["protocol"] if port["port"] == 53 else "metrics"] = target
    if len(numbers - {0}) > 1:
        raise cannot_take_over(
            key_of(service), "it sends UDP and TCP to different ports", "make them the same"
        )
    labels = dict(selector)
    if workload:  # NodeLocal DNSCache's upstream Service, a metrics Service and the like
        theirs = manifests.labels(workload["spec"]["template"])
        for other in map(selector_of, observed.all("Service")):
            labels |= other if manifests.selects(other, theirs) else {}
    ports = tuple({k: v for k, v in p.items() if k != "nodePort"} for p in service["spec"]["ports"])
    name = key_of(service).name
    return DnsService(
        name, addresses(service), selector, ports, labels, max(numbers) or 53, port_names
    )


def _who_holds(observed: Observed, wanted: Iterable[str]) -> tuple[str, str] | None:
    for service in observed.services_in_the_way:
        for taken in set(wanted) & set(addresses(service)):
            return taken, f"{key_of(service).namespace}/{key_of(service).name}"
    return None


def _is_dns(service: Json, api_address: str) -> bool:
    at_usual_address = usual_address(api_address) in addresses(service)
    return looks_like_cluster_dns(service) or (at_usual_address and takes_queries(service))


def check(record: Record, context: Context) -> None:
    _, runtime, observed = context
    assert record.service
    known = record.service.addresses or (addresses(observed.service) if observed.service else ())
    if known and not set(runtime.service_ips) <= set(known):
        fault = (
            f"the DNS Service is at {', '.join(known)}, and every pod has that in its resolv.conf"
        )
        raise bad_option("service-ip", fault, "leave it empty")
    if not known:
        if held := _who_holds(observed, runtime.service_ips):
            fault = f"{held[0]} is taken by Service {held[1]}"
            raise bad_option("service-ip", fault, "pick a free address, or leave it empty")
        others = [
            service
            for service in observed.services_in_the_way
            if _is_dns(service, observed.api_address)
        ]
        if others and not runtime.service_ips:
            key = key_of(others[0])
            fault = f"it is in the namespace {key.namespace}, not {names.NAMESPACE}"
            remedy = "set service-ip to a free address to run beside it"
            raise cannot_take_over(key, fault, remedy)
    local = observed.service and observed.service["spec"].get("internalTrafficPolicy") == "Local"
    if local and runtime.topology is not Topology.DAEMONSET:
        fault = "the DNS Service sends queries only to a pod on the same node"
        raise bad_option("topology", fault, "use daemonset")


def is_in_place(record: Record, observed: Observed) -> bool:
    return observed.service is not None and record.address in addresses(observed.service)


def _create(plan: Plan, context: Context, stored: DnsService) -> Plan:
    _, runtime, observed = context
    wanted = stored.addresses or runtime.service_ips
    if held := _who_holds(observed, wanted):
        return plan.with_findings(Message.ADDRESS_TAKEN(address=held[0], holder=held[1]))
    if not wanted and not _who_holds(observed, [usual_address(observed.api_address)]):
        wanted = (usual_address(observed.api_address),)
    if Key("Service", stored.name) in observed.objects:
        stored = stored.replace(name=SECOND_NAME)
    service = _render(stored, wanted)
    if cache := plan.record.node_cache:
        service["spec"]["selector"][names.ROLE] = cache.selected_role
    if plan.record.prefers_node:
        service["metadata"]["annotations"] = {names.PREFERS_NODE: "true"}
        service["spec"]["trafficDistribution"] = SAME_NODE
    plan = plan.with_record(service=stored).with_wait()
    return plan.with_changes(Change(Verb.CREATE, key_of(service), service))


def _repair(plan: Plan, context: Context, stored: DnsService, service: Json) -> Plan:
    """Put back a selector or port that leads away from our pods, unless it leads to others'."""
    _, runtime, observed = context
    live = service["spec"].get("ports", [])
    lacks_port = {port["port"] for port in stored.ports} - {port["port"] for port in live}
    is_made_by_hand = lacks_port and not manifests.labels(service)  # as in an outage
    is_marked = manifests.labels(service).get(names.ROLE) == Role.SERVICE
    ours = (is_marked or is_made_by_hand) and runtime.wants_dns
    if runtime.mode is Mode.ENSURE_EXISTS or (observed.serving(Role.FOREIGN) and not ours):
        return plan
    spec: Json = {}
    has_ready_pods = any(pod.ready for pod in observed.with_role(Role.SERVER))
    can_move = has_ready_pods or not observed.serving(Role.FOREIGN)
    if can_move and not manifests.selects(selector_of(service), stored.pod_labels):
        spec["selector"] = dict.fromkeys(service["spec"].get("selector", {})) | stored.selector
    needed = [port for port in stored.ports if ours or port["port"] == 53]
    if not all(any(port.items() <= each.items() for each in live) for port in needed):
        names_used = {port.get("name") for port in needed}
        spec["ports"] = needed + [
            port
            for port in live
            if port.get("name") not in names_used
            and all(port["port"] != each["port"] for each in needed)
        ]
    if not spec:
        return plan
    key = key_of(service)
    plan = converge.undoing_edit(plan, manifests.portable(service), observed)
    labels = manifests.labels(_render(stored, ())) if ours else {}
    return plan.with_changes(
        Change(Verb.PATCH, key, {"metadata": {"labels": labels}, "spec": spec})
    )


def _prefer_own_node(plan: Plan, observed: Observed, wanted: bool) -> Plan:
    service = observed.service
    if not service or not observed.nodes:
        return plan
    versions = [node.version or (0, 0, 0) for node in observed.nodes.values()]
    wanted = wanted and min(versions, default=(0, 0, 0)) >= PREFER_NODE_SINCE
    ours = names.PREFERS_NODE in manifests.annotations(service)
    present = "trafficDistribution" in service["spec"]
    plan = plan.with_record(prefers_node=wanted and (ours or not present))
    if (wanted and present) or (not wanted and not ours):
        return plan
    patch = {
        "metadata": {"annotations": {names.PREFERS_NODE: "true" if wanted else None}},
        "spec": {"trafficDistribution": SAME_NODE if wanted else None},
    }
    return plan.with_changes(Change(Verb.PATCH, key_of(service), patch))


def keep(plan: Plan, context: Context) -> Plan:
    _, runtime, observed = context
    stored, active = plan.record.service, plan.record.active
    assert stored
    if observed.service and plan.record.address in ("", *addresses(observed.service)):
        stored = stored.replace(
            name=key_of(observed.service).name, addresses=addresses(observed.service)
        )
        plan = _repair(plan.with_record(service=stored), context, stored, observed.service)
        plan = converge.report_if_being_deleted(plan, observed.service)
        daemonset = active is not None and active.topology is Topology.DAEMONSET
        is_cached = plan.record.node_cache is not None
        return _prefer_own_node(plan, observed, is_cached or (daemonset and runtime.wants_dns))
    return _create(plan, context, stored)


def leave(plan: Plan, context: Context) -> Plan:
    return _prefer_own_node(plan, context.observed, False)


def _other_services(record: Record, observed: Observed) -> list[Key]:
    """Return the other DNS Services that pods may be sent to."""
    ours = manifests.labels(record.active.template) if record.active else {}
    return [
        key_of(service)
        for service in filter(takes_queries, observed.all("Service"))
        if service is not observed.service and not manifests.selects(selector_of(service), ours)
    ]


def judge(record: Record, observed: Observed) -> Iterator[Finding]:
    if not record.settings.wants_dns:
        return
    if others := _other_services(record, observed):
        yield Message.OUT_OF_REACH(what=first_few(others))
    for workload in node_local_caches(observed):
        yield Message.NODE_LOCAL(what=key_of(workload))
