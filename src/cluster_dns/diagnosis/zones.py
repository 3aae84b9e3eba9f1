"""Ask the pods for names in each forwarded zone, and see which resolvers CoreDNS finds to fail."""

import contextlib
from dataclasses import dataclass, field

from cluster_dns.diagnosis.hops.config import denies_outside_names, stops_outside_names
from cluster_dns.diagnosis.measurements import Measurements
from cluster_dns.diagnosis.rates import SLOW
from cluster_dns.diagnosis.snapshot import DnsPod, Snapshot
from cluster_dns.dns import forwarded_zones
from cluster_dns.dns.questions import Answer, Question, fresh_label
from cluster_dns.model.answers import values
from cluster_dns.model.answers.fact_key import FactKey
from cluster_dns.model.answers.facts import FORWARDERS, NO_FORWARDER, OUTSIDE, Fact
from cluster_dns.model.findings.messages import InputError, first_few
from cluster_dns.model.findings.status import Hop

_MAX_ZONES, _MAX_ZONES_OVER_TCP = 100, 10
_TRIES = 4  # of the upstreams, so that one of several is likely to be met
_TO_CONFIRM, _MAX_CONFIRMED = 6, 6  # more questions, for so many that have failed
_HEALTH_CHECK = 1.6  # seconds in which CoreDNS checks a failing resolver at least once


@dataclass
class Zone:
    """A forwarded zone, and what the pods answer for names in it that no cache holds."""

    key: FactKey
    resolvers: list[str]  # as address:port, where they are known
    questions: dict[str, list[Question]] = field(default_factory=dict)  # by purpose, or by pod
    answers: dict[str, list[Answer]] = field(default_factory=dict)
    domain: str = ""  # under which the names are
    failing: set[str] = field(default_factory=set)  # the resolvers whose health checks fail

    def failed(self, purpose: str) -> list[Answer]:
        """Return the answers for this purpose, if all of them are failures."""
        asked = [each for each in self.answers.get(purpose, ()) if each.was_asked]
        return [] if any(each.resolved for each in asked) else asked

    @property
    def is_slow(self) -> bool:
        return all(each.seconds > SLOW for each in self.answers["A"] if each.resolved)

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
        zone.domain = domain = zone.key.subject or next(iter(existing), unused)
        tries = _TRIES if zone.key == OUTSIDE or len(zone.resolvers) > 1 else 1
        zone.questions["A"] = [fresh(first, domain) for _ in range(tries)]
        zone.questions["AAAA"] = [fresh(first, domain, "AAAA")]
        zone.questions["TCP"] = (
            [] if seen.is_over_tcp else [fresh(first, domain)._replace(tcp=True)]
        )
        if zone.key == OUTSIDE:
            zone.questions |= {each.pod.name: [fresh(each, domain)] for each in others}
            zone.questions["absent"] = [fresh(first, unused)]
            zone.questions["existing"] = [seen.question(first, name, "A") for name in existing]
    _add_answers(seen, [(z, why, asked) for z in zones for why, asked in z.questions.items()])


def _add_answers(seen: Measurements, asked: list[tuple[Zone, str, list[Question]]]) -> None:
    answers = seen.ask(each for _, _, questions in asked for each in questions)
    for zone, purpose, questions in asked:
        for answer in map(answers.__getitem__, questions):
            seconds = max(answer.seconds - seen.way_there, 0)
            zone.answers.setdefault(purpose, []).append(answer._replace(seconds=seconds))


def _confirm(seen: Measurements, zones: list[Zone]) -> None:
    """Ask again for what has failed or been slow, unless its zone is wholly silent."""
    doubtful = [
        (
            zone,
            purpose,
            [asked[0]._replace(name=f"{fresh_label()}.{zone.domain}") for _ in range(_TO_CONFIRM)],
        )
        for zone in zones
        if any(e.resolved or e.seconds < SLOW for each in zone.answers.values() for e in each)
        for purpose, asked in zone.questions.items()
        if purpose not in ("absent", "existing")
        if zone.failed(purpose) or (purpose == "A" and zone.is_slow)
    ]
    _add_answers(seen, doubtful[:_MAX_CONFIRMED])


def _name_the_nodes_resolvers(dns: Snapshot, seen: Measurements, zone: Zone) -> None:
    """Take them from the metrics, which alone show them."""
    facts, cache = dns.config.facts if dns.config else {}, dns.record.node_cache
    used = {to for pages in seen.metrics.values() for page in pages for to in page.values_of("to")}
    named = {r for key, fact in facts.items() if key.kind in FORWARDERS for r in _endpoints(fact)}
    servers = (f"{cache.address}:",) if cache else ()  # which our node caches forward to
    zone.resolvers = sorted(each for each in used - named if not each.startswith(servers))


def ask(dns: Snapshot, seen: Measurements, existing: list[str]) -> list[Zone]:
    """Return each zone with its answers. `existing` has real outside names."""
    if not seen.replying:
        return []
    zones = _zones(dns, _MAX_ZONES_OVER_TCP if seen.is_over_tcp else _MAX_ZONES)
    seen.read_metrics(dns.pods)
    before = seen.failed_health_checks()
    _ask(dns, seen, zones, existing)
    _confirm(seen, zones)
    if before or any(zone.is_slow or len(zone.resolvers) > 1 for zone in zones):
        seen.dependencies.clock.sleep(_HEALTH_CHECK)
    seen.read_metrics(seen.replying)
    failing = set(seen.failed_health_checks() - before)
    for zone in zones:
        if zone.key == OUTSIDE and not zone.resolvers:
            _name_the_nodes_resolvers(dns, seen, zone)
        zone.failing = failing & set(zone.resolvers)
    return zones
