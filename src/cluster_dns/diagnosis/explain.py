"""Say which rule of a config answers a name, and where the name is sent."""

import re
from collections.abc import Callable, Iterator
from typing import NamedTuple

from cluster_dns.kube.time_limit import OutOfTimeError, alarm
from cluster_dns.model.answers.fact_key import FactKey, FactKind
from cluster_dns.model.answers.facts import NAMED, Facts, forwarder_of, served_as, with_parents
from cluster_dns.model.answers.rules import is_under, wildcards_over, within

_MAX_REWRITES = 4
Origin = Callable[[FactKey], str]  # says where a fact came from


class Step(NamedTuple):
    """One rule that a name meets."""

    outcome: str
    rule: str = ""  # unless the outcome names it
    origin: str = ""
    is_clusters: bool = False  # whether the cluster's Services and pods answer the name

    def __str__(self) -> str:
        said = f"{self.rule}: {self.outcome}" if self.rule else self.outcome
        return f"{said} ({self.origin})" if self.origin else said


def _listing(facts: Facts, name: str) -> list[FactKey]:
    """Return the block, or the records and rewrite, that take the name, by their precedence."""
    blocks = [FactKey(FactKind.BLOCK, zone) for zone in with_parents(name)]
    if blocked := [key for key in blocks if key in facts]:
        return blocked[:1]
    for subject in (name, *wildcards_over(name)):
        if found := [key for key in facts if key.kind in NAMED and key.subject == subject]:
            return found
    return []


def _rewritten(name: str, pattern: str, replacement: str) -> str:
    """Return what a rewrite makes of the name, which is the name itself if it does not match."""
    with alarm(1):  # unlike Go's, Python's patterns can take for ever
        match = re.search(pattern, f"{name}.")
    if not match:
        return name
    for number, group in enumerate((match[0], *match.groups(""))):
        replacement = replacement.replace(f"{{{number}}}", group)
    return replacement.lower().rstrip(".")


def _by_zone(facts: Facts, domain: str, name: str, origin: Origin) -> Iterator[Step]:
    """Say what answers a name that no record or rewrite takes."""
    files = (FactKey(FactKind.ZONE_FILE, zone) for zone in with_parents(name))
    forwarder = forwarder_of(name, facts)
    if file := next((key for key in files if key in facts), None):
        yield Step(f"{file} answers it")
    elif within(name, domain) and not (forwarder.subject and within(forwarder.subject, domain)):
        outcome = f"it is under {domain}, so the cluster's Services and pods answer it"
        yield Step(outcome, is_clusters=True)
    elif forwarder in facts:
        if name.endswith(".arpa"):
            yield Step("the cluster answers it, if the address is a Service's or an endpoint's")
        yield Step(served_as(forwarder, facts), str(forwarder), origin(forwarder))
    else:
        yield Step("the config could not be read")


def explain(
    facts: Facts, domain: str, name: str, origin: Origin, rewrites_left: int = _MAX_REWRITES
) -> Iterator[Step]:
    """Yield each rule that the name meets, in order."""
    listing = _listing(facts, name)
    for key in listing:
        yield Step(served_as(key, facts), str(key), origin(key))
        if key.kind is FactKind.REWRITE and rewrites_left:
            target = facts[key].values[0].replace("*", name.removesuffix(key.subject.lstrip("*")))
            yield from explain(facts, domain, target, origin, rewrites_left - 1)
    if any(key.kind is not FactKind.ZONE_RECORD or key.detail in ("A", "CNAME") for key in listing):
        return
    others = (
        key for key, fact in facts.items() if key.kind not in NAMED and is_under(name, fact.zones)
    )
    for key in (key for key in others if rewrites_left or not facts[key].rewrite):
        try:
            rule = facts[key].rewrite
            target = _rewritten(name, *rule) if rule else ""
        except (re.error, OutOfTimeError):
            target = ""
        if not target:
            yield Step(f"{key} may answer it first", origin=origin(key))
        elif target != name:
            yield Step(f"{key} answers it as {target}", origin=origin(key))
            yield from explain(facts, domain, target, origin, 0)
            return
    yield from _by_zone(facts, domain, name, origin)
