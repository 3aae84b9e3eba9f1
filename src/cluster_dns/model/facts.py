"""Facts: who answers which names, and with what, in terms that two configs can be compared in."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from cluster_dns.model.loss import Loss, LossKind
from cluster_dns.model.messages import first_few

NODE_RESOLVERS = "the node's resolvers"
OUTSIDE = Loss(LossKind.UPSTREAMS)
FORWARDERS = (LossKind.UPSTREAMS, LossKind.ZONE)
NAMED = (LossKind.RECORD, LossKind.REWRITE, LossKind.ZONE_RECORD, LossKind.BLOCK)


class Witness(NamedTuple):
    """A question whose answer shows a fact at work. In its name, * stands for a fresh label."""

    name: str
    kind: str = "A"
    is_local: bool = False  # whether the answer is known to come from no forwarder
    rewritten_to: str = ""


class Fact(NamedTuple):
    values: tuple[str, ...] = ()  # it is kept while each of these is
    zones: tuple[str, ...] = ()  # it may act on any name in these; the root is the empty one
    names: tuple[str, ...] = ()  # and on exactly these
    witnesses: tuple[Witness, ...] = ()
    only_forwards: str | None = None  # the zone, if it is a forwarder and no more

    def joined_with(self, other: "Fact") -> "Fact":
        return self._replace(
            values=self.values + other.values,
            zones=self.zones + other.zones,
            names=self.names + other.names,
            witnesses=self.witnesses + other.witnesses,
        )


Facts = dict[Loss, Fact]  # each under the loss that it would be to go without it


def add(facts: Facts, key: Loss, fact: Fact) -> None:
    facts[key] = facts[key].joined_with(fact) if key in facts else fact


def with_parents(name: str) -> list[str]:
    labels = name.split(".")
    return [".".join(labels[start:]) for start in range(len(labels) + 1)]


def is_kept(key: Loss, old: Facts, new: Facts) -> bool:
    return key in new and (old[key] == new[key] or set(old[key].values) <= set(new[key].values))


def differing(old: Facts, new: Facts) -> Iterator[Loss]:
    """Yield each fact that comes, goes or changes."""
    yield from (key for key in old if key not in new or old[key].values != new[key].values)
    yield from (key for key in new if key not in old)


def forwarder_of(name: str, facts: Facts) -> Loss:
    zones = (Loss(LossKind.ZONE, zone) for zone in with_parents(name))
    return next((zone for zone in zones if zone in facts), OUTSIDE)


def _wording(key: Loss, facts: Facts) -> str:
    if key not in facts:
        others = (Loss(kind, key.subject) for kind in NAMED if key.kind in NAMED)
        key = next((each for each in others if each in facts), forwarder_of(key.subject, facts))
    values = first_few(facts[key].values) if key in facts else NODE_RESOLVERS
    if key.kind in FORWARDERS:
        return f"sent to {values}"
    return f"answered as {values}" if key.kind is LossKind.REWRITE else values


def describe(key: Loss, old: Facts, new: Facts) -> Loss:
    """Add what was and what would be, where that can be read."""
    if key.kind in (*FORWARDERS, *NAMED):
        return key.with_change(_wording(key, old), _wording(key, new))
    if key in old and key in new:
        was, would_be = (
            _only_in(a[key].values, b[key].values) for a, b in ((old, new), (new, old))
        )
        return key.with_change(was, would_be)
    return key if key in old else key.with_change("absent", "served")


def _only_in(these: Iterable[str], others: Iterable[str]) -> str:
    known = set(others)
    return first_few([f"`{value}`" for value in these if value not in known]) or "without it"
