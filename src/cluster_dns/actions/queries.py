"""The `resolve` and `verify` actions."""

import contextlib
import json
import time
from collections.abc import Iterator
from ipaddress import ip_address
from typing import NamedTuple

import dns.rdatatype

from cluster_dns import names, templates
from cluster_dns.actions.result import Result, table
from cluster_dns.changes import Change, Verb
from cluster_dns.kube import probe
from cluster_dns.kube.client import TransientError
from cluster_dns.kube.probe import Answer, Question
from cluster_dns.machine.decide import paused_by
from cluster_dns.messages import StatusError, bad_option, first_few
from cluster_dns.names import Key, key_of
from cluster_dns.observe import answers
from cluster_dns.observe.cluster import observe
from cluster_dns.observed import Observed
from cluster_dns.options import values
from cluster_dns.options.text import InputError, quote
from cluster_dns.services import addresses, selector_of
from cluster_dns.session import Session

_SPREAD = 20  # seconds that DNS pods get to learn of a new Service
_OUT_OF_REACH = "no DNS pod is ready, or this unit cannot reach the pod network; see `status`"


class Check(NamedTuple):
    label: str
    name: str
    kind: str
    expected: str = ""  # part of a record; empty takes any


def _servers(seen: Observed) -> dict[str, Question]:
    judge = answers.examiner(seen)
    pods = [p for p in seen.pods if p.name in seen.endpoints and p.addresses]
    if not pods or not seen.service or not (seen.probes.reaches_pods or not seen.record.domain):
        return {}
    service = judge.of_service(addresses(seen.service)[0])
    return {"service": service} | {pod.name: judge.of_pod(pod) for pod in pods}


def _name(parameter: str, typed: str) -> str:
    try:
        return values.name(typed)
    except InputError as error:
        raise bad_option(parameter, str(error), "use e.g. example.com") from None


def resolve(session: Session, name: str, type: str) -> Result:
    kind, name = type.strip().upper(), name.strip()
    if values.is_address(name):
        name, kind = ip_address(name).reverse_pointer, "PTR"
    name = _name("name", name)
    try:
        dns.rdatatype.from_text(kind)
    except (ValueError, dns.rdatatype.UnknownRdatatype):
        raise bad_option("type", f"{quote(type)} is no record type", "use e.g. A or SRV") from None
    servers = _servers(observe(session.cluster, session.intent))
    if not servers:
        return Result({}, _OUT_OF_REACH)
    asked = {who: question._replace(name=name, kind=kind) for who, question in servers.items()}
    replies = probe.ask(asked.values())
    found = {who: replies[question] for who, question in asked.items()}
    rows = [(who, asked[who].server, a, f"{a.seconds * 1000:.1f}") for who, a in found.items()]
    machine = {who: {"outcome": a.outcome, "records": a.records} for who, a in found.items()}
    return Result(
        {
            "table": table(("SERVER", "ADDRESS", "ANSWER", "MS"), rows),
            "answers": json.dumps(machine),
            "agree": str(len({answer[:2] for answer in found.values()}) == 1).lower(),
        }
    )


@contextlib.contextmanager
def _test_services(session: Session, seen: Observed, target: str) -> Iterator[list[Check]]:
    """They carry the ownership label, so the next hook removes them if this is killed."""
    name = f"cluster-dns-verify-{time.time_ns() % 16**8:08x}"  # no cache has heard of it
    services = templates.manifests(
        "common/verify.yaml.j2", name=name, selector=selector_of(seen.service), target=target
    )
    zone = f"{names.NAMESPACE}.svc.{answers.examiner(seen).domain}"
    try:
        for service in services:
            session.cluster.create(service)
        yield [
            Check("headless", f"{name}.{zone}", probe.record_type(seen.api_address)),
            Check("headless SRV", f"_probe._tcp.{name}.{zone}", "SRV", f"{name}.{zone}"),
            Check("ExternalName", f"{name}-alias.{zone}", "CNAME", target),
        ]
    finally:
        for service in services:
            session.cluster.make(Change(Verb.DELETE, key_of(service)))


def _kubelet_warnings(session: Session, seen: Observed, domain: str) -> list[str]:
    assert seen.service
    found: list[str] = []
    for node in session.cluster.page("Node", limit=20)["items"]:
        name = node["metadata"]["name"]
        try:
            reply = session.cluster.get(Key("Node", name), "proxy/configz") or {}
        except (StatusError, TransientError):
            return [
                *found,
                f"the kubelet on {name} cannot be read (it takes nodes/proxy); no more were tried",
            ]
        config = reply.get("kubeletconfig", {})
        if not set(config.get("clusterDNS") or []) & set(addresses(seen.service)):
            where = ", ".join(config.get("clusterDNS") or []) or "no address"
            found.append(f"the kubelet on {name} points pods at {where}")
        if (theirs := config.get("clusterDomain", "").rstrip(".")) != domain:
            found.append(f"the kubelet on {name} gives pods the domain {theirs or 'of none'}")
    return found


def _passes(check: Check, answer: Answer) -> bool:
    return any(check.expected in record for record in answer.records)


def verify(session: Session, outside_name: str) -> Result:
    outside = _name("outside-name", outside_name) if outside_name.strip() else ""
    seen = observe(session.cluster, session.intent)
    if not (servers := _servers(seen)):
        return Result({}, _OUT_OF_REACH)
    assert seen.service
    domain = answers.examiner(seen).domain
    api, own = f"kubernetes.default.svc.{domain}", key_of(seen.service).name
    checks = [
        Check(
            probe.record_type(ip),
            f"{own}.{names.NAMESPACE}.svc.{domain}",
            probe.record_type(ip),
            ip,
        )
        for ip in addresses(seen.service)
    ]
    checks += [
        Check("SRV", f"_https._tcp.{api}", "SRV", f"443 {api}"),
        Check("PTR", ip_address(seen.api_address).reverse_pointer, "PTR", api),
        Check("dns-version", f"dns-version.{domain}", "TXT", '"1.'),
    ]
    if outside:
        checks.append(Check("outside", outside, "A"))
    warnings = _kubelet_warnings(session, seen, domain)
    with contextlib.ExitStack() as stack:
        if paused_by(session.intent, seen):
            warnings.append("paused, so no headless or ExternalName Service was made and checked")
        else:
            checks += stack.enter_context(_test_services(session, seen, api))
            time.sleep(1)  # an early question would put "no such name" into their caches
        asked = {
            (who, check, tcp): question._replace(name=check.name, kind=check.kind, tcp=tcp)
            for who, question in servers.items()
            for check in checks
            for tcp in (False, True)
        }
        replies, deadline = probe.ask(asked.values()), time.monotonic() + _SPREAD
        while time.monotonic() < deadline and (
            early := [
                q
                for (_, c, _), q in asked.items()
                if "-verify-" in c.name and not _passes(c, replies[q])
            ]
        ):
            time.sleep(1)
            replies |= probe.ask(early, tries=1)
    rows = [
        (
            who,
            check.label,
            "tcp" if tcp else "udp",
            "ok" if _passes(check, replies[q]) else "FAILED",
            round(replies[q].seconds * 1000, 1),
            str(replies[q]),
        )
        for (who, check, tcp), q in asked.items()
    ]
    heading = ("server", "check", "protocol", "result", "ms", "answer")
    failed = [f"{row[1]} on {row[0]} over {row[2]}" for row in rows if row[3] != "ok"]
    rows.sort(key=lambda row: row[3] == "ok")
    results = {
        "passed": str(len(rows) - len(failed)),
        "failed": str(len(failed)),
        "table": table([word.upper() for word in heading], rows[:300]),
        "checks": json.dumps([dict(zip(heading, row, strict=True)) for row in rows[:300]]),
        "warnings": "\n".join(warnings),
    }
    return Result(results, f"failed: {first_few(failed)}" if failed else "")
