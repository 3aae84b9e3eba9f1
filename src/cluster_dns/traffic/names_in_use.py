"""Choose which names to keep, and which of them a change must not break."""

import itertools
from collections import Counter
from collections.abc import Iterable, Iterator

from cluster_dns.dns.comparison.real_names import ConfigChange
from cluster_dns.model.answers.fact_key import FactKey, FactKind
from cluster_dns.model.answers.facts import FORWARDERS, NAMED, with_parents
from cluster_dns.model.answers.hold import Check, CheckKind
from cluster_dns.model.answers.rules import is_wildcard
from cluster_dns.model.state.traffic import KEPT_FOR, MAX_NAMES, NameInUse, Sample
from cluster_dns.traffic.sample import UNUSUAL

_KINDS = ("A", "AAAA", "SRV", "PTR", "TXT", "MX", "CNAME", "NS", "SOA", "HTTPS", "SVCB", "NAPTR")
_MAX_KINDS = 3  # of one name
_MAX_CHARACTERS = 24_000  # of all names, which the record holds and a rollout copies


def _in_turn(lists: Iterable[list[str]]) -> Iterator[str]:
    return filter(None, itertools.chain.from_iterable(itertools.zip_longest(*lists)))


def _counts_by_name(sample: Sample) -> dict[str, Counter[str]]:
    """Return each name that resolved, with the count of each type."""
    found: dict[str, Counter[str]] = {}
    for client in sample.clients.values():
        for (name, kind), count in client.resolved.items():
            if kind in _KINDS and name != UNUSUAL:
                found.setdefault(name, Counter())[kind] += count
    return found


def unexpired(stored: Iterable[NameInUse], now: float) -> tuple[NameInUse, ...]:
    return tuple(each for each in stored if now < each.last_seen + KEPT_FOR)


def merged(stored: Iterable[NameInUse], sample: Sample, now: int) -> tuple[NameInUse, ...]:
    """Return the names to keep, the busiest first.

    Names that were asked again come before those that were asked once. Within each group the
    clients take turns, and so do the earlier samples, so no client can push the others' out.
    """
    earlier, counts = {each.name: each for each in stored}, _counts_by_name(sample)
    seen = {
        name: NameInUse(
            name, tuple(k for k, _ in kinds.most_common(_MAX_KINDS)), kinds.total(), now
        )
        for name, kinds in counts.items()
    }
    known = earlier | seen

    def is_regular(name: str) -> bool:
        each = known[name]  # a resolver asks for A and AAAA at once, which is no repeat
        return (name in earlier and name in seen) or each.count > len(each.kinds)

    lists = [
        sorted(
            {name for name, _ in client.resolved} & seen.keys(), key=lambda n: (-seen[n].count, n)
        )
        for client in sample.clients.values()
    ]
    lists.insert(0, [name for name in earlier if name not in seen])
    ranked = sorted(dict.fromkeys(_in_turn(lists)), key=lambda name: not is_regular(name))
    sizes = itertools.accumulate(map(len, ranked[:MAX_NAMES]))
    kept = (known[n] for n, size in zip(ranked, sizes, strict=False) if size <= _MAX_CHARACTERS)
    return tuple(sorted(kept, key=lambda each: -each.count))


def is_risky(change: ConfigChange) -> bool:
    """Say whether the change can affect names that it does not list."""

    def reaches_further(key: FactKey) -> bool:
        if key.kind in NAMED:
            return key.kind is FactKind.BLOCK or is_wildcard(key.subject)
        has_zones = any(each[key].zones for each in (change.old, change.new) if key in each)
        return key.kind in FORWARDERS or has_zones

    return bool(change.old) and (change.is_switch or any(map(reaches_further, change.keys)))


def is_blocked(name: str, change: ConfigChange) -> bool:
    return any(FactKey(FactKind.BLOCK, zone) in change.new for zone in with_parents(name))


def checks_of(names: Iterable[NameInUse], change: ConfigChange) -> Iterator[Check]:
    """Yield a check for each name and type, unless the change lists that name or blocks it."""
    listed = {key.subject for key in change.keys if key.kind in NAMED}
    filters_aaaa = FactKey(FactKind.AAAA_FILTER) in change.new
    for each in names:
        if each.name not in listed and not is_blocked(each.name, change):
            kinds = (kind for kind in each.kinds if kind != "AAAA" or not filters_aaaa)
            yield from (
                Check(each.name, kind=kind, test=CheckKind.IN_USE, count=each.count)
                for kind in kinds
            )
