"""One name: what it is answered with, and why it has no address."""

from collections.abc import Iterator

from lightkube import operators

from cluster_dns.diagnosis import remedies
from cluster_dns.diagnosis.hops import config
from cluster_dns.diagnosis.hops.client import Client
from cluster_dns.diagnosis.measurements import Measurements
from cluster_dns.diagnosis.snapshot import Snapshot
from cluster_dns.dns.questions import Answer
from cluster_dns.kube.client import ANYWHERE, Cluster
from cluster_dns.model.findings.diagnoses import Diagnosis
from cluster_dns.model.findings.status import Finding, Hop
from cluster_dns.model.objects import names
from cluster_dns.model.objects.names import Json, Key, key_of


def look_up(seen: Measurements, tried: list[str], kind: str) -> dict[str, Answer]:
    """Return the answer to each name that a resolver would try, up to the one that it takes."""
    asked = {name: seen.question(pod, name, kind) for name in tried for pod in seen.replying[:1]}
    answers, found = seen.ask(asked.values(), timeout=5), {}
    for name, question in asked.items():
        found[name] = answers[question]
        if answers[question].records:
            break
    return found


def _service_named(cluster: Cluster, dns: Snapshot, name: str) -> Json | None:
    """Return the Service that a name stands for, or that holds the pod which it stands for."""
    labels = name.removesuffix(f".svc.{dns.domain}").split(".")
    if not name.endswith(f".svc.{dns.domain}") or len(labels) not in (2, 3):
        return None
    key = Key("Service", labels[-2], labels[-1])
    return dns.gaps.read(Hop.CLIENT, f"get services in {key.namespace}", lambda: cluster.get(key))


def _has_no_endpoint(cluster: Cluster, dns: Snapshot, service: Key) -> bool:
    own = {names.SLICE_OF: operators.equal(service.name)}
    slices = dns.gaps.read(
        Hop.CLIENT,
        f"list endpointslices in {service.namespace}",
        lambda: [*cluster.iterate("EndpointSlice", own, service.namespace)],
    )
    endpoints = (endpoint for each in slices or () for endpoint in each.get("endpoints") or ())
    return slices is not None and not any(e["conditions"].get("ready", True) for e in endpoints)


def _of_service(
    cluster: Cluster, dns: Snapshot, name: str, service: Json, was_asked: bool
) -> Finding | None:
    """Explain why a Service that exists has no address in DNS."""
    key, is_headless = key_of(service), service["spec"].get("clusterIP") == "None"
    suspects = [*(["noendpoints"] if is_headless else ()), *(config.LIMITS if was_asked else ())]
    if dns.config and (setting := config.kubernetes_setting(dns.config, *suspects)):
        remedy = remedies.change(dns, "corefile without it", "take that setting out")
        return Diagnosis.CLUSTER_NAMES_NOT_SERVED(
            remedy, f"{key} exists", source=dns.config.source, reason=setting
        )
    if is_headless and _has_no_endpoint(cluster, dns, key):
        remedy = "make a pod that it selects ready, or give it publishNotReadyAddresses: true"
        return Diagnosis.NAME_HAS_NO_ENDPOINTS(
            remedy, name=name, service=f"{key.namespace}/{key.name}"
        )
    if was_asked and (target := service["spec"].get("externalName")):
        reason = f", as {key} is an alias of {target}, which has none"
        return Diagnosis.NAME_FAILS(
            "correct its externalName", name=name, answer="no address", reason=reason
        )
    return None


def _in_no_search_domain(cluster: Cluster, dns: Snapshot, client: Client, name: str) -> Finding:
    same = {"metadata.name": name.partition(".")[0]}
    services = dns.gaps.read(
        Hop.CLIENT,
        "list services in all namespaces",
        lambda: [*map(key_of, cluster.iterate("Service", None, ANYWHERE, fields=same))],
    )
    elsewhere = [
        key for key in services or () if key.namespace != key_of(client.manifest).namespace
    ]
    if elsewhere and "." not in name:
        key = elsewhere[0]
        return Diagnosis.NAME_IN_OTHER_NAMESPACE(
            f"use {key.name}.{key.namespace}",
            name=f"Service {name}",
            pod=client,
            namespace=key.namespace,
        )
    reason = f" under any search domain of {client}"
    return Diagnosis.NAME_FAILS("correct the name", name=name, answer="no address", reason=reason)


def check(
    seen: Measurements, client: Client | None, name: str, answers: dict[str, Answer]
) -> Iterator[Finding]:
    """Explain a name that has no address. Without a client, a plain denial is no fault."""
    cluster, dns = seen.dependencies.cluster, seen.dns
    if failed := [(asked, answer) for asked, answer in answers.items() if not answer.resolved]:
        remedy = "see below which rule answers it"
        yield Diagnosis.NAME_FAILS(remedy, name=failed[0][0], answer=failed[0][1], reason="")
        return
    if any(each.records for each in answers.values()):
        return
    tried = client.names_tried(name, dns.domain) if client else [name]
    service = next(filter(None, (_service_named(cluster, dns, each) for each in tried)), None)
    if service and (found := _of_service(cluster, dns, name, service, bool(answers))):
        yield found
    elif client and answers:
        yield _in_no_search_domain(cluster, dns, client, name)
