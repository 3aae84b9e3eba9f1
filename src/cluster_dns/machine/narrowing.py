"""Take pods out of the Service while they run on.

Its selector is narrowed to our servers, while an EndpointSlice of ours keeps the queries in flight
to the other pods alive.
"""

from cluster_dns import templates
from cluster_dns.machine import converge
from cluster_dns.machine.step import Context, Step
from cluster_dns.model import manifests, names
from cluster_dns.model.change import Change, Verb
from cluster_dns.model.names import Json, Role, key_of
from cluster_dns.model.observed import Observed, Pod
from cluster_dns.model.services import narrowed_to, selector_of, takes_queries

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


def narrow(step: Step, services: list[Json]) -> Step:
    return step.with_changes(*(_select(service, Role.SERVER) for service in wide(services)))


def widen(step: Step, observed: Observed) -> Step:
    """While there are node caches, each Service must choose between them and the servers."""
    if step.record.node_cache or observed.workloads(Role.CACHE):
        return step
    narrowed = (s for s in observed.all("Service") if narrowed_to(s) and not manifests.is_ours(s))
    return step.with_changes(*(_select(service, None) for service in narrowed))


def keep_in_flight(
    step: Step, context: Context, services: list[Json], pods: list[Pod], purpose: str = "drain"
) -> Step:
    assert step.record.service
    found, port = [], step.record.service.pod_port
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
    return converge.ensure(step, context, [each for each in found if each["endpoints"]])
