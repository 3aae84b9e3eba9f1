"""The DNS Service, and the EndpointSlices that drain others' pods from it."""

from collections.abc import Sequence

from cluster_dns import templates
from cluster_dns.model.names import Json, key_of
from cluster_dns.model.observed import Pod
from cluster_dns.model.record import Frontend

_MOST_ENDPOINTS = 1000  # in one EndpointSlice


def dns_service(frontend: Frontend, addresses: Sequence[str]) -> Json:
    return templates.manifests("common/service.yaml.j2", frontend=frontend, addresses=addresses)[0]


def drain_slices(services: list[Json], pods: list[Pod], pod_port: int) -> list[Json]:
    found = []
    for service in services:
        udp = [port for port in service["spec"]["ports"] if port["protocol"] == "UDP"]
        for family in service["spec"]["ipFamilies"]:
            found += templates.manifests(
                "common/drain.yaml.j2",
                service=key_of(service).name,
                family=family,
                ports=[
                    {"name": p.get("name", ""), "port": pod_port, "protocol": "UDP"} for p in udp
                ],
                pods=[
                    (address, pod.node)
                    for pod in pods
                    for address in pod.addresses
                    if (":" in address) == (family == "IPv6")
                ][:_MOST_ENDPOINTS],
            )
    return [each for each in found if each["endpoints"]]
