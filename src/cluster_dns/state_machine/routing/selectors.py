"""Take pods out of the Service while they run on.

Its selector is narrowed to our servers, while an EndpointSlice of ours keeps the queries in flight
to the other pods alive.
"""

from cluster_dns import templates
from cluster_dns.model.objects import manifests, names
from cluster_dns.model.objects.names import Json, Role, key_of
from cluster_dns.model.objects.services import narrowed_to, selector_of, takes_queries
from cluster_dns.model.objects.writes import Change, Verb
from cluster_dns.model.state.observed import Observed, Pod
from cluster_dns.state_machine.applying import converge
from cluster_dns.state_machine.plan import Context, Plan

_MOST_ENDPOINTS = 1000  # in one EndpointSlice


def services_of(labels: dict[str, str], observed: Observed) -> list[Json]:
    """Return those that send queries to a server with these labels, unless they are narrowed."""
    services = (each for each in observed.all("Service") if narrowed_to(each) != Role.CACHE)
    return [s for s in services if takes_queries(s) and manifests.selects(selector_of(s), labels)]


def wide(services: list[Json]) -> list[Json]:
    return [service for service in services if not narrowed_to(service)]


def _select(service: Json, role: Role | None) -> Change:
    patch: Json = {"spec": {"selector": {names.ROLE: role}}}
    if names.REROUTED in manifests.annotations(service):
        patch["metadata"] = {"annotations": {names.REROUTED: None}}
    return Change(Verb.PATCH, key_of(service), patch, takes_away=role is not None)


def narrow(plan: Plan, services: list[Json]) -> Plan:
    return plan.with_changes(*(_select(service, Role.SERVER) for service in wide(services)))


def widen(plan: Plan, observed: Observed) -> Plan:
    """While there are node caches, each Service must choose between them and the servers."""
    if plan.record.node_cache or observed.workloads(Role.CACHE):
        return plan
    narrowed = (s for s in observed.all("Service") if narrowed_to(s) and not manifests.is_ours(s))
    return plan.with_changes(*(_select(service, None) for service in narrowed))


def keep_in_flight(
    plan: Plan, context: Context, services: list[Json], pods: list[Pod], purpose: str = "drain"
) -> Plan:
    assert plan.record.service
    found, port = [], plan.record.service.pod_port
    for service in services:
        udp = [each for each in service["spec"]["ports"] if each["protocol"] == "UDP"]
        for family in service["spec"]["ipFamilies"]:
            found += templates.manifests(
                "common/drain.yaml.j2",
                service=key_of(service).name,
                purpose=purpose,
                family=family,
                ports=[{"name": p.get("name", ""), "port": port, "protocol": "UDP"} for p in udp],
                pods=[
                    (address, pod.node)
                    for pod in pods
                    for address in pod.addresses
                    if (":" in address) == (family == "IPv6")
                ][:_MOST_ENDPOINTS],
            )
    return converge.ensure(plan, context, [each for each in found if each["endpoints"]])
