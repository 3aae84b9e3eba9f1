"""The `resolve` action."""

from ipaddress import ip_address
from typing import NamedTuple

import dns.rdatatype

from cluster_dns.actions.result import Result
from cluster_dns.comparison.asker import Asker
from cluster_dns.dns.health_query import HealthQuery
from cluster_dns.dns.questions import CLIENT_TIMEOUT, Question
from cluster_dns.model.answers import values
from cluster_dns.model.findings.messages import InputError, bad_option, quote
from cluster_dns.model.objects.names import Role
from cluster_dns.model.objects.services import addresses
from cluster_dns.model.state.observed import Observed
from cluster_dns.reconciler.session import Session
from cluster_dns.results import AsJson, Table

OUT_OF_REACH = (
    "no DNS pod is ready, or pods can be neither reached nor port-forwarded to; see `status`"
)


class Servers(NamedTuple):
    asker: Asker
    questions: dict[str, Question]  # by pod, and for the Service
    cached: frozenset[str]  # those of them that a node cache answers
    protocols: tuple[bool, ...] = (False, True)  # whether each is TCP


def servers_of(session: Session, observed: Observed) -> Servers | None:
    """Return the Service and pods to ask.

    From outside the cluster's network, only pods can be asked, and only over TCP.
    """
    health_query = HealthQuery.of(observed)
    pods = [p for p in observed.pods if p.name in observed.endpoints and p.addresses]
    if not pods or not observed.service:
        return None
    questions = {pod.name: health_query.for_pod(pod) for pod in pods}
    caches = frozenset(pod.name for pod in pods if pod.role is Role.CACHE)
    access = session.pods(observed)
    if access.is_direct:
        service = health_query.for_service(addresses(observed.service)[0])
        return Servers(
            access.asker, {"service": service} | questions, caches and caches | {"service"}
        )
    [answer] = access.asker.ask([health_query.for_pod(pods[0])], 1).values()
    return Servers(access.asker, questions, caches, (True,)) if answer.was_asked else None


def domain_name(parameter: str, raw: str, longest: int = 253) -> str:
    try:
        if len(name := values.name(raw)) > longest:
            raise InputError(f"it has more than {longest} characters")
        return name
    except InputError as error:
        raise bad_option(parameter, str(error), "use e.g. example.com") from None


def name_and_type(name: str, type: str) -> tuple[str, str]:
    kind, name = type.strip().upper(), name.strip()
    if values.is_address(name):
        name, kind = ip_address(name).reverse_pointer, "PTR"
    name = domain_name("name", name)
    try:
        dns.rdatatype.from_text(kind)
    except (ValueError, dns.rdatatype.UnknownRdatatype):
        raise bad_option("type", f"{quote(type)} is no record type", "use e.g. A or SRV") from None
    return name, kind


def show(session: Session, name: str, type: str) -> Result:
    name, kind = name_and_type(name, type)
    servers = servers_of(session, session.observe())
    if not servers:
        return Result({}, OUT_OF_REACH)
    asked = {
        who: question._replace(name=name, kind=kind) for who, question in servers.questions.items()
    }
    replies = servers.asker.ask(asked.values(), tries=2, timeout=CLIENT_TIMEOUT)
    found = {who: replies[question] for who, question in asked.items()}
    rows = [(who, asked[who].server, a, f"{a.seconds * 1000:.1f}") for who, a in found.items()]
    machine = {who: {"outcome": a.outcome, "records": a.records} for who, a in found.items()}
    return Result(
        {
            "table": Table(("SERVER", "ADDRESS", "ANSWER", "MS"), rows),
            "answers": AsJson(machine),
            "agree": str(len({answer[:2] for answer in found.values()}) == 1).lower(),
        }
    )
