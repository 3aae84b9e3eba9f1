"""Whether each upstream and stub zone answers, and how fast."""

import contextlib

from cluster_dns.actions.report import Report, Urgency
from cluster_dns.actions.served_config import ServedConfig
from cluster_dns.dns.comparison import checks, compare_answers
from cluster_dns.dns.questions import Answer, Question
from cluster_dns.model.answers import values
from cluster_dns.model.answers.fact_key import FactKey, FactKind
from cluster_dns.model.answers.facts import FORWARDERS, NODE_RESOLVERS, OUTSIDE
from cluster_dns.model.answers.rules import NO_UPSTREAM, Resolver
from cluster_dns.model.findings.messages import InputError, first_few
from cluster_dns.probing import network
from cluster_dns.probing.pod_access import PodAccess
from cluster_dns.results import Table

SLOW = 0.5  # seconds
MAX_ZONES = 100
MAX_ROWS = 12


def _milliseconds(answer: Answer) -> str:
    return f"{answer.seconds * 1000:,.0f} ms" if answer.resolved else answer.outcome


def _resolvers(serving: ServedConfig, zone: FactKey, seen_in_metrics: set[str]) -> list[Resolver]:
    """Return the zone's resolvers. The node's own are known only from the pods' metrics."""
    raw = list(serving.facts[zone].values)
    if raw == [NODE_RESOLVERS]:
        named = {
            v for key, fact in serving.facts.items() if key.kind in FORWARDERS for v in fact.values
        }
        others = {
            values.resolver(each).endpoint for each in named - {NODE_RESOLVERS, str(NO_UPSTREAM)}
        }
        raw = sorted(seen_in_metrics - others)
    found = []
    for each in raw:
        with contextlib.suppress(InputError):
            found.append(values.resolver(each))
    return found


def _evaluate(
    report: Report, zone: FactKey, origin: str, answer: Answer, direct: dict[Resolver, Answer]
) -> None:
    dead = [f"{each} ({reply.outcome})" for each, reply in direct.items() if not reply.resolved]
    where = f"check {first_few(list(direct)) or 'its resolvers'}, or change {origin}"
    if not answer.resolved:
        cause = f"; from this unit, {first_few(dead)} fails too" if dead else ""
        if direct and not dead:
            cause = "; its resolvers answer this unit, so the pods may have no way to them"
        report.found(Urgency.FAILING, f"no answer for {zone} ({answer.outcome}){cause}", where)
    elif answer.seconds > SLOW:
        report.found(Urgency.SLOW, f"an answer for {zone} takes {_milliseconds(answer)}", where)
    if answer.resolved and dead and len(dead) < len(direct):
        what = f"of the resolvers for {zone}, {first_few(dead)} does not answer this unit"
        report.found(Urgency.SLOW, what, f"repair it, or take it out of {origin}")


def examine(
    report: Report,
    access: PodAccess,
    serving: ServedConfig,
    pod: Question,
    seen_in_metrics: set[str],
) -> None:
    every = [key for key in serving.facts if key.kind in FORWARDERS]
    zones = checks.zones_to_watch(serving.facts, MAX_ZONES) if len(every) > MAX_ZONES else every
    if len(zones) < len(every):
        report.unreadable.append(
            f"{len(every) - len(zones):,} stub zones: one was asked for each list of resolvers"
        )
    label = compare_answers.fresh_label()
    names = {
        zone: checks.name_under(zone, checks.outside_domain(serving.facts)).replace("*", label)
        for zone in zones
    }
    through = {zone: pod._replace(name=names[zone], kind="A") for zone in zones}
    direct = {
        zone: {
            each: Question(each.address, f"direct-{names[zone]}", port=each.port, tcp=each.is_tcp)
            for each in _resolvers(serving, zone, seen_in_metrics)
            if access.is_direct
            and not each.tls_name
            and not each.address.startswith(("127.", "::1"))
        }
        for zone in zones
    }
    questions = [*through.values(), *(each for asked in direct.values() for each in asked.values())]
    answers = access.client.ask(questions, tries=1, timeout=network.CLIENT_TIMEOUT)
    rows = []
    for zone in zones:
        answer, origin = answers[through[zone]], serving.origin(zone)
        replies = {each: answers[question] for each, question in direct[zone].items()}
        option = "upstreams" if zone == OUTSIDE else "stub-domains"
        _evaluate(
            report, zone, origin if "option" in origin else f"the option {option}", answer, replies
        )
        each_one = [f"{each} ({_milliseconds(reply)})" for each, reply in replies.items()]
        resolvers = first_few(each_one or serving.facts[zone].values)
        rows.append(
            (
                (answer.resolved, -answer.seconds),
                (zone.subject or ".", _milliseconds(answer), resolvers),
            )
        )
    worst = [row for _, row in sorted(rows)[:MAX_ROWS]]
    report.sections["forwarders"] = str(
        Table(("ZONE", "THROUGH A POD", "RESOLVERS, FROM THIS UNIT"), worst)
    )


def examine_zone_files(
    report: Report, access: PodAccess, serving: ServedConfig, pod: Question
) -> None:
    zones = checks.sample(
        [key for key in serving.facts if key.kind is FactKind.ZONE_FILE], MAX_ZONES
    )
    asked = {zone: pod._replace(name=zone.subject, kind="SOA") for zone in zones}
    answers = access.client.ask(asked.values(), tries=1)
    for zone, question in asked.items():
        if answers[question].outcome == "SERVFAIL":
            cause = serving.facts[zone].problem or "its file was not loaded"
            report.found(
                Urgency.FAILING,
                f"the zone {zone.subject} gives SERVFAIL: {cause}",
                "correct that file",
            )
