"""Choose the questions of a comparison. Each function here is the one source of its kind."""

import itertools
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from ipaddress import ip_address

from cluster_dns.comparison.change import Asked, Change
from cluster_dns.dns import forwarded_zones
from cluster_dns.dns.forwarded_zones import LONGEST_NAME
from cluster_dns.dns.questions import record_type
from cluster_dns.model import spread
from cluster_dns.model.answers.check import Check, Why
from cluster_dns.model.answers.fact_key import FactKey, FactKind
from cluster_dns.model.answers.facts import NAMED, NO_FORWARDER, OUTSIDE, ExampleQuestion, Fact
from cluster_dns.model.answers.rules import NO_UPSTREAM, RequiredName, is_wildcard
from cluster_dns.model.objects.names import Json, key_of
from cluster_dns.model.objects.services import addresses
from cluster_dns.model.state.traffic import NameInUse

MAX_FORWARDERS = 10  # each of these questions leaves the cluster
MAX_OF_A_KIND = 60
MAX_CHANGED = 20  # names whose neighbours are asked
MAX_SERVICES = 80
_WITH_SRV_AND_PTR = 20
_WELL_KNOWN = "example.com"  # which shows a resolver that denies every outside name
_COMMON_TYPES = ("A", "AAAA", "MX", "TXT", "SOA", "NS", "CAA")
_LONGEST_ANSWER = 600  # characters


def _forwarders(change: Change) -> Iterator[Check]:
    """Yield a fresh label for the upstreams, and for a sample of the stub domains."""
    old, new = change.old.facts, change.new.facts
    yield Check(f"*.{forwarded_zones.outside_domain(old, new)}", "A", Why.FORWARDER)
    zones = [key for key in old if key.kind is FactKind.ZONE and key in new]
    moved = spread.evenly([key for key in zones if key in change.keys], MAX_FORWARDERS)
    others = spread.evenly([key for key in zones if key not in change.keys], MAX_FORWARDERS)
    yield from (Check(f"*.{key.subject}", "A", Why.FORWARDER) for key in moved + others)
    yield from (Check(key.subject, "SOA", Why.NEIGHBOUR) for key in moved)
    if new.get(OUTSIDE, Fact()).values not in ((str(NO_UPSTREAM),), (NO_FORWARDER,)):
        yield Check(_WELL_KNOWN, "A", Why.NEIGHBOUR)


def _in_use(names: Iterable[NameInUse]) -> Iterator[Check]:
    for each in names:
        why = Why.SEARCHED if each.is_denied else Why.IN_USE
        yield from (Check(each.name, kind, why) for kind in each.kinds)


def _search_path(domain: str) -> Iterator[Check]:
    """Yield names that any pod's search path tries, whether or not a sample has seen them."""
    for name in (_WELL_KNOWN, "kubernetes.default"):
        yield Check(f"{name}.default.svc.{domain}", "A", Why.SEARCHED)
    yield from (Check(f"{_WELL_KNOWN}.{z}", "A", Why.SEARCHED) for z in (f"svc.{domain}", domain))


def _spread_over_namespaces(services: Iterable[Json], change: Change) -> list[Json]:
    """Take one of each namespace in turn, and first those that a changed directive names."""
    directives = " ".join(key.subject for key in change.keys if key.kind not in NAMED)
    words, seen = set(re.findall("[a-z0-9-]+", directives)), Counter[str]()

    def rank(service: Json) -> tuple[int, bool]:
        key, alias = key_of(service), service["spec"].get("externalName", "")
        seen[alias or key.namespace] += 1
        return seen[alias or key.namespace], not alias and words.isdisjoint(key[1:])

    return sorted(services, key=rank)[:MAX_SERVICES]


def _services(services: Iterable[Json], change: Change, domain: str) -> Iterator[Check]:
    for number, service in enumerate(_spread_over_namespaces(services, change)):
        key, spec = key_of(service), service["spec"]
        name, is_local = f"{key.name}.{key.namespace}.svc.{domain}", "externalName" not in spec
        yield from (Check(name, kind, Why.SERVICE, is_local=is_local) for kind in ("A", "AAAA"))
        for address in addresses(service)[:1] if number < _WITH_SRV_AND_PTR else ():
            yield Check(ip_address(address).reverse_pointer, "PTR", Why.SERVICE, is_local=True)
            for port in (port for port in spec.get("ports", [])[:1] if "name" in port):
                prefix = f"_{port['name']}._{port.get('protocol', 'TCP').lower()}"
                yield Check(f"{prefix}.{name}", "SRV", Why.SERVICE, is_local=True)


def _examples(change: Change) -> Iterator[Check]:
    """Yield questions for the facts that stay. Each kind has its share, and each fact its turn."""
    by_kind: dict[FactKind, list[tuple[ExampleQuestion, ...]]] = {}
    for key, fact in change.old.facts.items():
        if fact.examples and key not in change.keys:
            by_kind.setdefault(key.kind, []).append(fact.examples)
    for examples in by_kind.values():
        chosen = spread.in_turn(spread.evenly(examples, MAX_OF_A_KIND))
        for each in itertools.islice(chosen, 2 * MAX_OF_A_KIND):
            yield Check(each.name, each.kind, Why.EXAMPLE, is_local=each.is_local)


def _as_set(change: Change) -> Iterator[Check]:
    """Yield questions for a sample of the entries that the options add or alter."""
    new = change.new.facts
    entries = [key for key in change.keys if key in new and key in change.listed]
    for key in spread.evenly(entries, MAX_OF_A_KIND):
        for example in new[key].examples:
            check, expected = Check(example.name, example.kind, Why.AS_SET), new[key].values
            if key.kind is FactKind.RECORD:
                expected = tuple(each for each in expected if record_type(each) == example.kind)
            if key.kind is FactKind.REWRITE:
                yield check.replace(rewritten_to=example.rewritten_to)
            elif len("".join(expected)) < _LONGEST_ANSWER:
                yield check.replace(expected=tuple(sorted(expected)))


def _neighbours(change: Change) -> Iterator[Check]:
    """Yield the names and types around each new entry, which it may hide."""
    old, new = change.old.facts, change.new.facts
    known = {a for key, fact in old.items() if key.kind is FactKind.RECORD for a in fact.values}
    entries = [key for key in change.keys if key.kind in NAMED and key in new]
    for key in spread.evenly(entries, MAX_CHANGED):
        name = key.subject
        cause = name if key.kind is FactKind.RECORD and not is_wildcard(name) else ""
        kinds = (*_COMMON_TYPES, *(["SRV"] if name.startswith("_") else []))
        yield from (Check(name, kind, Why.NEIGHBOUR, neighbour_of=cause) for kind in kinds)
        below = name if is_wildcard(name) else f"*.{name}"
        others = filter(None, (name.partition(".")[2], below, f"{name}.svc.{change.new.domain}"))
        yield from (Check(other, "A", Why.NEIGHBOUR) for other in others)
        for address in (a for a in new[key].values[:2] if cause and a not in known):
            reverse_name = ip_address(address).reverse_pointer
            yield Check(reverse_name, "PTR", Why.NEIGHBOUR, neighbour_of=cause)


def _dependents(change: Change) -> Iterator[Check]:
    """Yield the aliases whose targets may change."""
    aliases = dict(change.aliases)
    gone = [key.subject for key in change.keys if key.kind in NAMED and key in change.old.facts]
    for name, target in change.aliases.items():
        if is_wildcard(name) and is_wildcard(target):  # only its targets' names are known
            under = (each for each in gone if each.endswith(target[1:]) and not is_wildcard(each))
            aliases |= {each.removesuffix(target[1:]) + name[1:]: each for each in under}
    names = [name for name, target in aliases.items() if change.asked_of(target, "A")]
    # A rewrite to a record is read as a record, and as a rewrite again once that is gone.
    names += [name for name in gone if FactKey(FactKind.REWRITE, name) in change.new.facts]
    yield from (Check(name, "A", Why.NEIGHBOUR) for name in spread.evenly(names, MAX_OF_A_KIND))


def choose(
    change: Change,
    required: Iterable[RequiredName],
    names: Iterable[NameInUse],
    services: Iterable[Json],
) -> list[Check]:
    """Return the checks, the most telling first, but none whose answer the operator has set."""
    domain = change.old.domain or change.new.domain
    checks = (
        *_forwarders(change),
        *(each.check for each in required),
        *_in_use(names),
        *_as_set(change),
        *_examples(change),
        *_services(services, change, domain),
        *_search_path(domain),
        *_neighbours(change),
        *_dependents(change),
    )
    return [
        check
        for check in dict.fromkeys(checks)
        if "*" not in check.name + check.rewritten_to or _has_room_for_label(check)
        if len(check.name) <= 253 and change.asked(check) is not Asked.ANYTHING
    ]


def _has_room_for_label(check: Check) -> bool:
    return max(len(check.name), len(check.rewritten_to)) < LONGEST_NAME
