"""Facts: who answers which names, and with what, in terms that two configs can be compared in."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from cluster_dns.model.answers.fact_key import FactKey, FactKind
from cluster_dns.model.answers.reasons import Difference
from cluster_dns.model.findings.messages import first_few

NODE_RESOLVERS = "the node's resolvers"
NO_FORWARDER = "no resolver"
RECORD_TYPES = ("A", "AAAA", "CNAME", "MX", "PTR", "SRV", "TXT")
OUTSIDE = FactKey(FactKind.UPSTREAMS)
FORWARDERS = (FactKind.UPSTREAMS, FactKind.ZONE)
NAMED = (FactKind.RECORD, FactKind.REWRITE, FactKind.ZONE_RECORD, FactKind.BLOCK)
POD_PARTS = (FactKind.POD_ANNOTATION, FactKind.POD_LABEL, FactKind.PULL_SECRET, FactKind.VOLUME)


class ExampleQuestion(NamedTuple):
    """A question whose answer shows that a fact holds. In its name, * is a fresh label."""

    name: str
    kind: str = "A"
    is_local: bool = False  # whether the answer is known to come from no forwarder
    rewritten_to: str = ""


class Fact(NamedTuple):
    """One thing that a config does, with the names that it can affect."""

    values: tuple[str, ...] = ()  # it is kept while each of these is
    zones: tuple[str, ...] = ()  # it may act on any name in these; the root is the empty one
    names: tuple[str, ...] = ()  # and on exactly these
    examples: tuple[ExampleQuestion, ...] = ()
    only_forwards: str | None = None  # the zone, if it is a forwarder and no more
    problem: str = ""  # why it cannot be read, if it is a zone file
    applies_to: tuple[str, ...] = ()  # the zones of a forward policy, which are only shown
    rewrite: tuple[str, str] | None = None  # the pattern and its replacement, if it is a rewrite

    def joined_with(self, other: "Fact") -> "Fact":
        return self._replace(
            values=self.values + other.values,
            zones=self.zones + other.zones,
            names=self.names + other.names,
            examples=self.examples + other.examples,
        )


Facts = dict[FactKey, Fact]


def add(facts: Facts, key: FactKey, fact: Fact) -> None:
    """Add the fact, joining it with any that has the same key."""
    facts[key] = facts[key].joined_with(fact) if key in facts else fact


def with_parents(name: str) -> list[str]:
    """Return the name and each zone above it, down to the root, which is empty."""
    labels = name.split(".")
    return [".".join(labels[start:]) for start in range(len(labels) + 1)]


def is_kept(key: FactKey, old: Facts, new: Facts) -> bool:
    """Say whether the new config still has every value that the old one has for this key."""
    return key in new and (old[key] == new[key] or set(old[key].values) <= set(new[key].values))


def differing(old: Facts, new: Facts) -> Iterator[FactKey]:
    """Yield each fact that comes, goes or changes."""
    yield from (key for key in old if key not in new or old[key].values != new[key].values)
    yield from (key for key in new if key not in old)


def forwarder_of(name: str, facts: Facts) -> FactKey:
    """Return the key of the narrowest stub domain that holds the name, or of the upstreams."""
    zones = (FactKey(FactKind.ZONE, zone) for zone in with_parents(name))
    return next((zone for zone in zones if zone in facts), OUTSIDE)


def _without_entry(name: str, facts: Facts) -> str:
    """Say what becomes of a name that has no entry, if a zone file takes it."""
    keys = (FactKey(FactKind.ZONE_FILE, zone) for zone in with_parents(name))
    file = next((facts[key] for key in keys if key in facts), None)
    return "" if not file else f"unknown, as {file.problem}" if file.problem else "NXDOMAIN"


def served_as(key: FactKey, facts: Facts) -> str:
    """Describe what a fact does with its names."""
    fact = facts[key]
    values = ", ".join(fact.values)
    if fact.applies_to:
        return f"for {', '.join(fact.applies_to)}"
    if key.kind in FORWARDERS:
        return "nothing answers them" if values == NO_FORWARDER else f"sent to {values}"
    return f"answered as {values}" if key.kind is FactKind.REWRITE else values


def _wording(key: FactKey, facts: Facts) -> str:
    """Describe how this config answers the key's name."""
    if key not in facts:
        others = (FactKey(kind, key.subject) for kind in NAMED if key.kind in NAMED)
        other = next((each for each in others if each in facts), None)
        if not other and key.kind is FactKind.ZONE_RECORD:
            if any(FactKey(key.kind, key.subject, kind) in facts for kind in RECORD_TYPES):
                return "no record"
            if wording := _without_entry(key.subject, facts):
                return wording
        key = other or forwarder_of(key.subject, facts)
    values = first_few(facts[key].values) if key in facts else NODE_RESOLVERS
    if key.kind in FORWARDERS:
        return f"sent to {values}"
    return f"answered as {values}" if key.kind is FactKind.REWRITE else values


def _fate(fact: Fact) -> str:
    return f"unknown, as {fact.problem}" if fact.problem else "served"


def describe(key: FactKey, old: Facts, new: Facts) -> Difference:
    """Return the difference for this key, with what it was and would be where that is known."""
    if key.kind in (*FORWARDERS, *NAMED):
        return Difference(key, _wording(key, old), _wording(key, new))
    if key in old and key in new:
        was, would_be = old[key].values, new[key].values
        return Difference(key, _only_in(was, would_be), _only_in(would_be, was))
    return Difference(key) if key in old else Difference(key, "absent", _fate(new[key]))


def _only_in(these: Iterable[str], others: Iterable[str]) -> str:
    known = set(others)
    return first_few([f"`{value}`" for value in these if value not in known]) or "without it"
