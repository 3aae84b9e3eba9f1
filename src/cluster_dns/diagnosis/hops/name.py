"""One name: what it is answered with, and why it has no address."""

from collections.abc import Iterable, Iterator

from lightkube import operators

from cluster_dns.diagnosis import remedies
from cluster_dns.diagnosis.hops import config
from cluster_dns.diagnosis.hops.client import Client
from cluster_dns.diagnosis.measurements import Measurements
from cluster_dns.diagnosis.snapshot import Snapshot
from cluster_dns.dns.questions import CLIENT_TIMEOUT, Answer
from cluster_dns.kube.client import ANYWHERE, Cluster
from cluster_dns.model.findings.diagnoses import Diagnosis
from cluster_dns.model.findings.status import Finding, Hop
from cluster_dns.model.objects import names
from cluster_dns.model.objects.names import Json, Key, key_of

_MAX_PODS = 6


def names_tried(name: str, client: Client | None, domain: str) -> list[str]:
    """Return what a resolver would ask for. With no pod, a short name is taken for a Service's."""
    if client:
        return client.names_tried(name, domain)
    is_short = name.count(".") < 2 or name.endswith(".svc")
    searches = (f"default.svc.{domain}", f"svc.{domain}", domain) if is_short else ()
    return [name, *(f"{name}.{each}" for each in searches if len(name + each) < 250)]


def look_up(seen: Measurements, tried: list[str], kind: str) -> dict[str, Answer]:
    """Return the answer to each name that a resolver would try, up to the one that it takes."""
    asked = {name: seen.question(pod, name, kind) for name in tried for pod in seen.replying[:1]}
    answers, found = seen.ask(asked.values(), timeout=CLIENT_TIMEOUT), {}
    for name, question in asked.items():
        found[name] = answers[question]
        if answers[question].records or answers[question].other_owner:
            break
    return found


def _fails_for_musl(name: str, ipv6: Answer) -> Finding:
    clients = "musl, as in Alpine" if ipv6.is_a_reply else "musl, and is slow for glibc"
    reason = f"AAAA gives {ipv6} beside its A record"
    remedy = "have AAAA answered with NOERROR and no record"
    return Diagnosis.NAME_FAILS_FOR_SOME(remedy, name=name, clients=clients, reason=reason)


def denied_for_ipv6(seen: Measurements, known: list[str]) -> Iterator[Finding]:
    """Yield the first of these names that has an address, and is denied for AAAA."""
    asked = [
        (seen.question(pod, name, "A"), seen.question(pod, name, "AAAA"))
        for name in known[:2]
        for pod in seen.answering[:1]
    ]
    answers = seen.ask(each for pair in asked for each in pair)
    for ipv4, ipv6 in asked:
        if answers[ipv4].records and answers[ipv6].outcome == "NXDOMAIN":
            yield _fails_for_musl(ipv4.name, answers[ipv6])
            return


def _for_some_clients(seen: Measurements, name: str, kind: str, answer: Answer) -> Finding | None:
    """Explain why a name that one pod has just answered still fails for some."""
    remedy = "see below which rule answers it"
    if answer.other_owner:
        reason = f"its answer is for another name, {answer.other_owner}"
        remedy = "have the rewrite put the name back, with `answer auto`"
        return Diagnosis.NAME_FAILS_FOR_SOME(
            remedy, name=name, clients="glibc and Go", reason=reason
        )
    others = {each.pod.name: seen.question(each, name, kind) for each in seen.replying[1:_MAX_PODS]}
    ipv6 = [seen.question(seen.replying[0], name, "AAAA")] if kind == "A" else []
    answers = seen.ask([*others.values(), *ipv6], timeout=CLIENT_TIMEOUT)
    for pod, question in others.items():
        if answers[question].was_asked and not answers[question].records:
            reason, clients = f"that gives {answers[question]}", f"the clients that reach Pod {pod}"
            return Diagnosis.NAME_FAILS_FOR_SOME(remedy, name=name, clients=clients, reason=reason)
    for each in (
        answers[q] for q in ipv6 if answers[q].was_asked and answers[q].outcome != "NOERROR"
    ):
        return _fails_for_musl(name, each)
    return None


def _has_only_ipv6(seen: Measurements, tried: Iterable[str]) -> bool:
    answers = seen.ask(seen.question(seen.replying[0], name, "AAAA") for name in tried)
    return any(each.records for each in answers.values())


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
    seen: Measurements, client: Client | None, name: str, kind: str, answers: dict[str, Answer]
) -> Iterator[Finding]:
    """Explain a name that some client would not resolve."""
    cluster, dns, remedy = seen.dependencies.cluster, seen.dns, "see below which rule answers it"
    if failed := [(asked, answer) for asked, answer in answers.items() if not answer.resolved]:
        yield Diagnosis.NAME_FAILS(remedy, name=failed[0][0], answer=failed[0][1], reason="")
        return
    for asked, answer in answers.items():
        if answer.records or answer.other_owner:
            yield from filter(None, [_for_some_clients(seen, asked, kind, answer)])
            return
    if answers and kind == "A" and _has_only_ipv6(seen, answers):
        return
    tried = names_tried(name, client, dns.domain)
    service = next(filter(None, (_service_named(cluster, dns, each) for each in tried)), None)
    if service and (found := _of_service(cluster, dns, name, service, bool(answers))):
        yield found
    elif client and answers:
        yield _in_no_search_domain(cluster, dns, client, name)
    elif answers:
        yield Diagnosis.NAME_FAILS(remedy, name=name, answer=answers[name], reason="")
