"""The forwarders: dead, slow, failing one type, denying what exists or inventing what does not."""

import contextlib
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field

from cluster_dns.diagnosis import logs, remedies
from cluster_dns.diagnosis.hops.config import denies_outside_names, stops_outside_names
from cluster_dns.diagnosis.measurements import NO_PORT_FORWARD, Measurements
from cluster_dns.diagnosis.snapshot import DnsPod, Snapshot
from cluster_dns.dns import forwarded_zones
from cluster_dns.dns.questions import RARE_TYPES, Answer, Question, fresh_label
from cluster_dns.model.answers import values
from cluster_dns.model.answers.fact_key import FactKey
from cluster_dns.model.answers.facts import FORWARDERS, NO_FORWARDER, OUTSIDE, Fact, forwarder_of
from cluster_dns.model.answers.rules import within
from cluster_dns.model.findings.diagnoses import Diagnosis
from cluster_dns.model.findings.messages import InputError, StatusError, first_few, shorten
from cluster_dns.model.findings.status import Finding, Hop, Remedy
from cluster_dns.traffic import query_log

SLOW = 0.5  # seconds
_MAX_ZONES, _MAX_ZONES_OVER_TCP = 100, 10
_TRIES = 4  # of the upstreams, so that one of several is likely to be met
_HEALTH_CHECK = 1.6  # seconds in which CoreDNS checks a failing resolver at least once
_MANY_ERRORS = 3


@dataclass
class Zone:
    """A forwarded zone, and what the pods answer for names in it that no cache holds."""

    key: FactKey
    resolvers: list[str]  # as address:port, where they are known
    questions: dict[str, list[Question]] = field(default_factory=dict)  # by purpose
    answers: dict[str, list[Answer]] = field(default_factory=dict)

    def failed(self, purpose: str) -> list[Answer]:
        return [each for each in self.answers.get(purpose, ()) if not each.resolved]

    @property
    def seconds(self) -> float:
        times = sorted(each.seconds for each in self.answers["A"])
        return times[len(times) // 2]

    @property
    def named(self) -> str:
        return first_few(self.resolvers) or (
            "the node's resolver" if self.key == OUTSIDE else "its resolver"
        )


def _endpoints(fact: Fact) -> list[str]:
    found = []
    for written in fact.values:
        with contextlib.suppress(InputError):
            found.append(values.resolver(written).endpoint)
    return found


def _zones(dns: Snapshot, maximum: int) -> list[Zone]:
    facts = dns.config.facts if dns.config and dns.config.facts else {OUTSIDE: Fact()}
    every = [key for key in facts if key.kind in FORWARDERS and len(key.subject) < 200]
    keys = forwarded_zones.to_watch(facts, maximum) if len(every) > maximum else every
    if len({facts[key].values for key in keys}) < len({facts[key].values for key in every}):
        dns.gaps.add(Hop.FORWARDERS, f"only {len(keys)} of the {len(every):,} zones were asked")
    has_no_way_out = dns.config and (
        denies_outside_names(dns.config)
        or stops_outside_names(dns.config)
        or facts[OUTSIDE].values == (NO_FORWARDER,)
    )
    return [
        Zone(key, _endpoints(facts[key])) for key in keys if key != OUTSIDE or not has_no_way_out
    ]


def _ask(dns: Snapshot, seen: Measurements, zones: list[Zone], existing: list[str]) -> None:
    first, *others = seen.replying
    unused = forwarded_zones.outside_domain(dns.config.facts if dns.config else {})

    def fresh(each: DnsPod, domain: str, kind: str = "A") -> Question:
        return seen.question(each, f"{fresh_label()}.{domain}", kind)

    for zone in zones:
        domain = zone.key.subject or next(iter(existing), unused)
        tries = _TRIES if zone.key == OUTSIDE or len(zone.resolvers) > 1 else 1
        zone.questions["A"] = [fresh(first, domain) for _ in range(tries)]
        zone.questions["AAAA"] = [fresh(first, domain, "AAAA")]
        zone.questions["TCP"] = (
            [] if seen.is_over_tcp else [fresh(first, domain)._replace(tcp=True)]
        )
        if zone.key == OUTSIDE:
            zone.questions["other pods"] = [fresh(each, domain) for each in others]
            zone.questions["absent"] = [fresh(first, unused)]
            zone.questions["existing"] = [seen.question(first, name, "A") for name in existing]
    answers = seen.ask(q for zone in zones for asked in zone.questions.values() for q in asked)
    for zone in zones:
        zone.answers = {why: [answers[q] for q in asked] for why, asked in zone.questions.items()}


def _logged_errors(dns: Snapshot, seen: Measurements) -> dict[str, query_log.Failure]:
    """Return what the first pod has just logged about our questions, by their names."""
    with contextlib.suppress(StatusError):
        log = logs.read(seen.dependencies.cluster, seen.replying[0].manifest, lines=200)
        failures = (query_log.failure(str(line)) for line in log.lines)
        return {each.name: each for each in failures if each}
    return {}


def _remedy(dns: Snapshot, zone: Zone) -> str:
    if zone.key != OUTSIDE:
        return (
            f"repair it, or {remedies.change(dns, 'stub-domains', 'forward that zone elsewhere')}"
        )
    change = remedies.change(dns, "upstreams, to none if there is no way out", "forward to another")
    return f"repair it or the way to it, or {change}"


def _how_it_fails(answer: Answer, logged: query_log.Failure | None) -> str:
    if logged:
        reason = re.sub(r"^(read|write|dial) \w+ \S+: (connect: |read: )?", "", logged.reason)
        return f"fails ({shorten(reason, 120)})"
    if answer.outcome == "REFUSED":
        return "refuses the queries (REFUSED)"
    return "gives SERVFAIL" if answer.is_a_reply else "is silent"


def _dead(dns: Snapshot, seen: Measurements, zone: Zone, failing: set[str]) -> Finding:
    """Explain a zone of which no question was answered."""
    answer, errors = zone.failed("A")[0], _logged_errors(dns, seen)
    logged = next((errors[q.name] for q in zone.questions["A"] if q.name in errors), None)
    zone.resolvers = zone.resolvers or list(filter(None, [logged and logged.resolver]))
    evidence = f"{seen.replying[0]} gives {answer} for {zone.questions['A'][0].name}"
    evidence += f", and logs: {logged.reason}" if logged else ""
    config = seen.replying[0].config
    settings = (
        [e.words for each in config.directives("forward") for e in each.children] if config else []
    )
    is_checked = (
        config
        and config.corefile
        and any(seen.metrics.values())
        and ["max_fails", "0"] not in settings
    )
    is_unreached = not answer.is_recursive and answer.outcome != "REFUSED"
    if (
        seen.is_over_tcp
        and is_checked
        and is_unreached
        and not failing
        and ["prefer_udp"] not in settings
    ):
        return _lacks_tcp(dns, zone, evidence)  # CoreDNS's own checks of it, over UDP, pass
    works_elsewhere = any(each.resolved for each in zone.answers.get("other pods", ()))
    where = f" on {seen.replying[0].pod.node}" if works_elsewhere else ""
    values = {"zone": zone.key, "where": where, "resolvers": zone.named}
    return Diagnosis.FORWARDER_DOWN(
        _remedy(dns, zone), evidence, failure=_how_it_fails(answer, logged), **values
    )


def _lacks_tcp(dns: Snapshot, zone: Zone, evidence: str) -> Finding:
    return Diagnosis.FORWARDER_LACKS_TCP(
        "open TCP port 53 to it", evidence, zone=zone.key, resolvers=zone.named
    )


def _of_some_queries(
    dns: Snapshot, seen: Measurements, zone: Zone, failing: set[str]
) -> Iterator[Finding]:
    """Yield what is wrong with a zone for which some questions were answered."""
    values, remedy = {"zone": zone.key, "resolvers": zone.named}, _remedy(dns, zone)
    others = zip(seen.replying[1:], zone.answers.get("other pods", ()), strict=False)
    if cut_off := [(each, answer) for each, answer in others if not answer.resolved]:
        where = f" on {first_few([each.pod.node for each, _ in cut_off])}"
        evidence = f"{cut_off[0][0]} gives {cut_off[0][1]}, and {seen.replying[0]} answers"
        yield Diagnosis.FORWARDER_DOWN(
            remedy, evidence, where=where, failure="is not reached", **values
        )
    elif failing and failing >= set(zone.resolvers):
        failure = "does not answer over UDP" if seen.is_over_tcp else "answers only some queries"
        yield Diagnosis.FORWARDER_DOWN(
            remedy, "CoreDNS's health checks of it fail", where="", failure=failure, **values
        )
    elif failing:
        evidence = "CoreDNS's health checks of it fail"
        yield Diagnosis.FORWARDER_PARTLY_DOWN(
            remedy, evidence, zone=zone.key, resolvers=first_few(sorted(failing))
        )
    elif failed := zone.failed("A"):
        evidence = f"{len(failed)} of {len(zone.answers['A'])} questions got {failed[0]}"
        yield Diagnosis.FORWARDER_DOWN(
            remedy, evidence, where="", failure="answers only some queries", **values
        )
    elif failed := zone.failed("AAAA"):
        advice = Remedy(
            "repair it, or set filter-aaaa=true", {"filter-aaaa": True} if dns.is_managed else {}
        )
        yield Diagnosis.FORWARDER_FAILS_TYPE(
            advice, f"A is answered, and AAAA gets {failed[0]}", kind="AAAA", **values
        )
    elif failed := zone.failed("TCP"):
        yield _lacks_tcp(dns, zone, f"over UDP it is answered, and over TCP it gets {failed[0]}")
    elif zone.seconds > SLOW:
        yield Diagnosis.FORWARDER_SLOW(remedy, time=f"{zone.seconds * 1000:,.0f} ms", **values)


def _of_answers(dns: Snapshot, zone: Zone) -> Iterator[Finding]:
    """Yield what is wrong with what the upstreams say."""
    if (absent := zone.answers.get("absent")) and absent[0].records:
        evidence = f"{zone.questions['absent'][0].name} gives {absent[0]}"
        remedy = remedies.change(
            dns, "upstreams to a resolver that does not", "forward to a resolver that does not"
        )
        yield Diagnosis.FORWARDER_INVENTS_NAMES(remedy, evidence, resolvers=zone.named)
    existing = zone.answers.get("existing", [])
    if existing and all(each.outcome == "NXDOMAIN" for each in existing):
        names = [question.name for question in zone.questions["existing"]]
        remedy = (
            f"{_remedy(dns, zone)}. If it is meant to know only your own names, give one of them "
            "as `outside-name`"
        )
        yield Diagnosis.FORWARDER_DENIES_ALL(
            remedy, f"NXDOMAIN for {first_few(names)}", resolvers=zone.named, name=names[0]
        )


def _disagreement(
    dns: Snapshot, seen: Measurements, zone: Zone, names: list[str]
) -> Finding | None:
    """Ask often enough to meet each of a zone's resolvers, and find a name that only some know."""
    facts = dns.config.facts if dns.config else {}
    own = [n for n in names if forwarder_of(n, facts) == zone.key and not within(n, dns.domain)]
    for name in own[:2] if len(zone.resolvers) > 1 and not zone.failed("A") else ():
        answers = seen.ask(seen.question(seen.replying[0], name, kind) for kind in RARE_TYPES[:16])
        outcomes = Counter(each.outcome for each in answers.values())
        if outcomes["NXDOMAIN"] and outcomes["NOERROR"]:
            option = "stub-domains for its zone"
            remedy = remedies.change(dns, option, "forward its zone to the resolver that knows it")
            evidence = f"{outcomes['NXDOMAIN']} of {len(answers)} questions got NXDOMAIN"
            return Diagnosis.FORWARDERS_DISAGREE(remedy, evidence, name=name, resolvers=zone.named)
    return None


def _from_logs(dns: Snapshot) -> Iterator[Finding]:
    """Yield the resolvers that recent logs show to fail, where no pod can be asked."""
    lines = [line for each in dns.servers for line in each.log.recent.lines]
    failures = [
        (line, found) for line in lines if (found := query_log.failure(line.raw)) and found.resolver
    ]
    counts = Counter(found.resolver for _, found in failures)
    for resolver, count in counts.most_common(3):
        line, last = next(pair for pair in reversed(failures) if pair[1].resolver == resolver)
        key = forwarder_of(last.name, dns.config.facts if dns.config else {})
        if count >= _MANY_ERRORS or last.kind == "HINFO":  # which `loop` asks as the pod starts
            zone = Zone(key, [resolver])
            kinds = {f.kind for _, f in failures if f.resolver == resolver}
            values = {"zone": key, "resolvers": resolver}
            if kinds == {"AAAA"}:
                yield Diagnosis.FORWARDER_FAILS_TYPE(
                    "repair it, or set filter-aaaa=true", str(line), kind="AAAA", **values
                )
            else:
                failure = _how_it_fails(Answer(""), query_log.failure(str(line)))
                yield Diagnosis.FORWARDER_DOWN(
                    _remedy(dns, zone), str(line), where="", failure=failure, **values
                )


def check(
    dns: Snapshot, seen: Measurements, existing: list[str], name: str = ""
) -> tuple[list[Finding], list[Zone]]:
    """Return the findings, and each zone with its answers.

    `existing` has real outside names, and `name` is the one that the user asked about.
    """
    if not seen.replying:
        reason = (
            f"no pod could be asked, which {NO_PORT_FORWARD}"
            if seen.access.is_refused
            else "no pod replies"
        )
        dns.gaps.add(Hop.FORWARDERS, reason)
        return list(_from_logs(dns)), []
    zones = _zones(dns, _MAX_ZONES_OVER_TCP if seen.is_over_tcp else _MAX_ZONES)
    seen.read_metrics(dns.pods)
    before = seen.failed_health_checks()
    _ask(dns, seen, zones, existing)
    is_suspect = any(
        zone.failed("A") or zone.seconds > SLOW or len(zone.resolvers) > 1 for zone in zones
    )
    if before or is_suspect:
        seen.dependencies.clock.sleep(_HEALTH_CHECK)
    seen.read_metrics(seen.replying)
    failing = set(seen.failed_health_checks() - before)
    used = {to for pages in seen.metrics.values() for page in pages for to in page.values_of("to")}
    named = {
        r
        for key, fact in (dns.config.facts if dns.config else {}).items()
        if key.kind in FORWARDERS
        for r in _endpoints(fact)
    }
    found: list[Finding] = []
    for zone in zones:
        if zone.key == OUTSIDE and not zone.resolvers:  # the node's own are known only from metrics
            zone.resolvers = sorted(
                each for each in used - named if not each.startswith(tuple(_in_cluster(dns)))
            )
        own = failing & set(zone.resolvers)
        if len(zone.failed("A")) == len(zone.answers["A"]):
            found.append(_dead(dns, seen, zone, own))
        elif mixed := _disagreement(dns, seen, zone, list(filter(None, [name, *existing]))):
            found.append(mixed)
        else:
            found += [*_of_answers(dns, zone), *_of_some_queries(dns, seen, zone, own)]
    return found, zones


def _in_cluster(dns: Snapshot) -> list[str]:
    """Return where our node caches forward to, which their metrics name too."""
    cache = dns.record.node_cache
    return [f"{cache.address}:"] if cache else []
