"""Choose which of a sample's names to keep."""

import itertools
import re
from collections import Counter
from collections.abc import Callable, Iterable

from cluster_dns.model import spread
from cluster_dns.model.answers.rules import within
from cluster_dns.model.state.traffic import MAX_NAMES, NameInUse, Sample
from cluster_dns.traffic.sample import UNUSUAL

_KINDS = (
    "A",
    "AAAA",
    "SRV",
    "PTR",
    "TXT",
    "MX",
    "CNAME",
    "NS",
    "SOA",
    "HTTPS",
    "SVCB",
    "NAPTR",
    "CAA",
)
_MAX_KINDS = 4  # of one name
_MAX_DENIED = 300
_FOR_CLUSTER_NAMES = 100  # places that other names cannot take
_CHARACTERS_A_NAME = 48  # on average, which bounds the record


def _prefixes(name: str) -> list[str]:
    return list(itertools.accumulate(name.split("."), "{}.{}".format))


def _leads_on(resolved: Iterable[str], domain: str) -> Callable[[str], bool]:
    """Return a test for a denied name that a search goes on from, to one of these names."""
    whole = set(resolved)
    # As it was written, a name is the start of the one that resolved. A Service's has two labels.
    written = {prefix for name in whole for prefix in _prefixes(name)[within(name, domain) :]}
    under_cluster = re.compile(rf"(.+?)(?:(?:\.([^.]+))?\.svc)?\.{re.escape(domain)}")

    def leads_on(name: str) -> bool:
        if match := re.fullmatch(under_cluster, name):
            bases = (name.removesuffix(f".svc.{domain}"), name.removesuffix(f".{domain}"))
            if not written.isdisjoint((match[1], *bases)):
                return True
        return not whole.isdisjoint(_prefixes(name)[1:-1])  # under a search domain of the node's

    return leads_on


def _seen(sample: Sample, now: int) -> dict[str, NameInUse]:
    kinds: dict[str, Counter[str]] = {}
    denied: Counter[str] = Counter()
    for client in sample.clients.values():
        denied.update(client.denied)
        for (name, kind), count in client.resolved.items():
            if kind in _KINDS and name != UNUSUAL:
                kinds.setdefault(name, Counter())[kind] += count
    return {name: NameInUse(name, ("A",), count, now, True) for name, count in denied.items()} | {
        name: NameInUse(name, tuple(k for k, _ in each.most_common(_MAX_KINDS)), each.total(), now)
        for name, each in kinds.items()
    }


def _joined(earlier: NameInUse | None, seen: NameInUse, since: int) -> NameInUse:
    """Add what an earlier sample knew of the name. The count is of this sample alone."""
    if not earlier or earlier.is_denied != seen.is_denied:
        return earlier if earlier and seen.is_denied else seen  # it may resolve only at times
    kinds = tuple(dict.fromkeys((*seen.kinds, *earlier.kinds)))[:_MAX_KINDS]
    return seen.replace(
        kinds=kinds, count=seen.count + earlier.count * (earlier.last_seen >= since)
    )


def _fitting(names: list[str], maximum: int) -> list[str]:
    sizes = itertools.accumulate(map(len, names[:maximum]))
    return [
        n for n, size in zip(names, sizes, strict=False) if size <= maximum * _CHARACTERS_A_NAME
    ]


def merged(
    stored: Iterable[NameInUse], sample: Sample, domain: str, since: int, now: int
) -> tuple[NameInUse, ...]:
    """Return the names to keep, the busiest first, with more of the sample that began `since`.

    Names that were asked again come before those that were asked once. Within each group the
    clients take turns, and so do the earlier samples, so no client can push the others' out.
    Cluster names come last, as the list of Services covers most of them.
    """
    earlier = {each.name: each for each in stored}
    seen = {n: _joined(earlier.get(n), each, since) for n, each in _seen(sample, now).items()}
    known = earlier | seen

    def is_asked_once(name: str) -> bool:
        each = known[name]  # a resolver asks for A and AAAA at once, which is no repeat
        return not (name in earlier and name in seen) and each.count <= len(each.kinds)

    by_client = (
        {*client.denied, *(name for name, _ in client.resolved)} & seen.keys()
        for client in sample.clients.values()
    )
    lists = [sorted(names, key=lambda name: (-seen[name].count, name)) for names in by_client]
    unseen = [name for name in earlier if name not in seen]
    ranked = sorted(dict.fromkeys(spread.in_turn([unseen, *lists])), key=is_asked_once)
    inside, outside = (
        [n for n in ranked if not known[n].is_denied and within(n, domain) == is_inside]
        for is_inside in (True, False)
    )
    room = MAX_NAMES - min(len(inside), _FOR_CLUSTER_NAMES)
    kept = _fitting([*outside[:room], *inside], MAX_NAMES)
    leads_on = _leads_on(kept, domain)
    denied = _fitting([n for n in ranked if known[n].is_denied and leads_on(n)], _MAX_DENIED)
    return tuple(
        sorted(map(known.__getitem__, kept + denied), key=lambda e: (e.is_denied, -e.count))
    )
