"""The search path: a wildcard that captures outside names on it, and the queries that it wastes."""

import contextlib
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path

from cluster_dns.diagnosis import explain
from cluster_dns.diagnosis.measurements import Measurements
from cluster_dns.diagnosis.snapshot import Snapshot
from cluster_dns.dns.questions import fresh_label
from cluster_dns.model.answers import values
from cluster_dns.model.findings.diagnoses import Diagnosis
from cluster_dns.model.findings.messages import InputError
from cluster_dns.model.findings.status import Finding
from cluster_dns.traffic.query_log import Query

_MAX_DOMAINS = 6
_ENOUGH_QUERIES, _MUCH_WASTE = 20, 0.3


def searched(queries: Iterable[Query], domain: str) -> Counter[str]:
    """Count the names with dots of their own that were tried with the cluster's domain."""
    denied = (each.name for each in queries if each.is_searched(domain))
    return Counter(name.removesuffix(f".{domain}") for name in denied)


def _from_queries(queries: list[Query], domain: str) -> dict[str, str]:
    """Return each search domain under which an outside name was answered, with that name."""
    tried, found = searched(queries, domain), dict[str, str]()
    for query in queries:
        if query.outcome == "NOERROR" and not query.name.endswith(f".{domain}"):
            labels = query.name.split(".")
            cuts = (n for n in range(2, len(labels)) if ".".join(labels[:n]) in tried)
            found |= {".".join(labels[n:]): query.name for n in cuts}
    return found


def _of_nodes(dns: Snapshot, seen: Measurements) -> Iterator[str]:
    """Yield what may be the nodes' search domains, which a kubelet adds to each pod's."""
    for node in dns.nodes.values():  # whose own names need not be under one
        for each in node.get("status", {}).get("addresses", ()):
            if each["type"] == "InternalDNS" and not values.is_address(each["address"]):
                yield each["address"].partition(".")[2]
    for each in dns.servers[:1]:
        yield from each.manifest["spec"].get("dnsConfig", {}).get("searches", ())
    if seen.has_asked_service:  # so this machine is a node or a pod
        with contextlib.suppress(OSError):
            lines = map(
                str.split, Path("/etc/resolv.conf").read_text(errors="replace").splitlines()
            )
            yield from (word for words in lines if words[:1] == ["search"] for word in words[1:])


def _valid(domains: Iterable[str]) -> Iterator[str]:
    for domain in domains:
        with contextlib.suppress(InputError):
            yield values.name(domain[:150])


def _captured(dns: Snapshot, domain: str, name: str, evidence: str) -> Finding:
    facts = dns.config.facts if dns.config else {}
    source = next(explain.explain(facts, dns.domain, name, lambda _: "the config"))
    remedy = (
        f"remove or narrow the wildcard ({source}), take {domain} out of the nodes' search list, "
        "or lower the pods' ndots"
    )
    return Diagnosis.SEARCH_PATH_CAPTURED(remedy, evidence, domain=domain)


def captures(
    dns: Snapshot, seen: Measurements, queries: list[Query], more: Iterable[str]
) -> Iterator[Finding]:
    """Ask for an outside name under each search domain, as a client first would."""
    logged = _from_queries(queries, dns.domain)
    if not seen.replying:
        for domain in list(_valid(logged))[:1]:
            yield _captured(dns, domain, logged[domain], f"{logged[domain]} was answered")
        return
    own = [f"default.svc.{dns.domain}", f"svc.{dns.domain}", dns.domain]
    others = list(dict.fromkeys(_valid([*logged, *more, *_of_nodes(dns, seen)])))[:_MAX_DOMAINS]
    name = f"{fresh_label()}.example.com"
    asked = {
        domain: seen.question(seen.replying[0], f"{name}.{domain}", "A")
        for domain in (*own, *others)
    }
    answers = seen.ask(asked.values())
    for domain, question in asked.items():
        if answers[question].records:
            yield _captured(
                dns, domain, question.name, f"{question.name} gives {answers[question]}"
            )
            return


def waste(dns: Snapshot, queries: list[Query]) -> Iterator[Finding]:
    """Yield the share of queries that only search, by the logs or else by the last sample."""
    total, wasted = len(queries), searched(queries, dns.domain).total()
    if total < _ENOUGH_QUERIES:
        total, wasted = dns.record.traffic.queries, dns.record.traffic.searched
    if total >= _ENOUGH_QUERIES and wasted > _MUCH_WASTE * total:
        remedy = "run `top`, which names the workloads that would gain from a lower ndots"
        yield Diagnosis.SEARCH_PATH_WASTE(
            remedy if dns.is_managed else "give the busiest workloads ndots 2 in their dnsConfig",
            share=f"{wasted / total:.0%}",
            count=f"{total:,}",
        )
