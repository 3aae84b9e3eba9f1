"""The `resolve` action."""

import json
from ipaddress import ip_address

import dns.rdatatype

from cluster_dns.actions.result import Result, table
from cluster_dns.kube import probe
from cluster_dns.kube.probe import Question
from cluster_dns.messages import bad_option
from cluster_dns.observe import answers
from cluster_dns.observe.cluster import observe
from cluster_dns.observed import Observed
from cluster_dns.parsing import values
from cluster_dns.parsing.text import InputError, quote
from cluster_dns.services import addresses
from cluster_dns.session import Session

OUT_OF_REACH = "no DNS pod is ready, or this unit cannot reach the pod network; see `status`"


def servers_of(seen: Observed) -> dict[str, Question]:
    judge = answers.examiner(seen)
    pods = [p for p in seen.pods if p.name in seen.endpoints and p.addresses]
    if not pods or not seen.service or not (seen.probes.reaches_pods or not seen.record.domain):
        return {}
    service = judge.of_service(addresses(seen.service)[0])
    return {"service": service} | {pod.name: judge.of_pod(pod) for pod in pods}


def domain_name(parameter: str, typed: str) -> str:
    try:
        return values.name(typed)
    except InputError as error:
        raise bad_option(parameter, str(error), "use e.g. example.com") from None


def show(session: Session, name: str, type: str) -> Result:
    kind, name = type.strip().upper(), name.strip()
    if values.is_address(name):
        name, kind = ip_address(name).reverse_pointer, "PTR"
    name = domain_name("name", name)
    try:
        dns.rdatatype.from_text(kind)
    except (ValueError, dns.rdatatype.UnknownRdatatype):
        raise bad_option("type", f"{quote(type)} is no record type", "use e.g. A or SRV") from None
    servers = servers_of(observe(session.cluster, session.intent))
    if not servers:
        return Result({}, OUT_OF_REACH)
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
