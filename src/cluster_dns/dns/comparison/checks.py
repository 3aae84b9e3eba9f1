"""Pick the questions that a canary is asked, from the facts of what serves and of the target."""

import itertools
from collections.abc import Iterable, Iterator, Sequence
from typing import TypeVar

from cluster_dns.dns.questions import record_type
from cluster_dns.model.answers import facts
from cluster_dns.model.answers.fact_key import FactKey, FactKind
from cluster_dns.model.answers.facts import (
    FORWARDERS,
    NAMED,
    NO_FORWARDER,
    OUTSIDE,
    ExampleQuestion,
    Facts,
)
from cluster_dns.model.answers.hold import Check, CheckKind
from cluster_dns.model.answers.rules import NO_UPSTREAM, RequiredName, is_under, is_wildcard

_RESERVED = ("invalid", "example", "test", "alt", "internal")  # no name in these is on the internet
_WELL_KNOWN = "example.com"  # which shows a resolver that denies every outside name
MAX_FORWARDERS = 10  # each of these questions leaves the cluster
MAX_OF_A_KIND = 60
_LONGEST_ZONE = 200  # which leaves room for a fresh label
_LONGEST_ANSWER = 600  # characters; a longer one may be cut short over UDP
T = TypeVar("T")


def sample(items: Sequence[T], maximum: int) -> list[T]:
    """Return at most this many items, spread evenly from the first to the last."""
    if len(items) <= maximum:
        return list(items)
    return [items[step * (len(items) - 1) // (maximum - 1)] for step in range(maximum)]


def _can_be_asked(example: ExampleQuestion) -> bool:
    return max(len(example.name), len(example.rewritten_to)) < _LONGEST_ZONE


def outside_domain(*configs: Facts) -> str:
    """Return a domain that nothing in these configs answers, so that its names go upstream."""
    taken = {zone for each in configs for fact in each.values() for zone in fact.zones}
    taken |= {key.subject for each in configs for key in each if key.kind is FactKind.ZONE}
    return next((each for each in _RESERVED if each not in taken), _RESERVED[0])


def name_under(forwarder: FactKey, outside: str) -> str:
    """Return a name that goes to this forwarder, with * for a fresh label."""
    return f"*.{outside if forwarder == OUTSIDE else forwarder.subject}"


def _has_way_out(config: Facts) -> bool:
    """Say whether outside names are forwarded. If not, the operator has asked for that."""
    return OUTSIDE in config and config[OUTSIDE].values not in (
        (str(NO_UPSTREAM),),
        (NO_FORWARDER,),
    )


def _forwarder_checks(old: Facts, new: Facts, changed: set[FactKey]) -> Iterator[Check]:
    """Yield a check for the upstreams and for a sample of the stub domains.

    A resolver that is new must answer, whatever the old one does.
    """
    outside = outside_domain(old, new)
    yield Check(name_under(OUTSIDE, outside), required=OUTSIDE in changed and OUTSIDE in old)
    if OUTSIDE in changed and OUTSIDE in old and _has_way_out(new):
        yield Check(_WELL_KNOWN, test=CheckKind.KEEPS_RECORDS, forwarder_changes=True)
    zones = [key for key in old if key.kind is FactKind.ZONE and key in new]
    zones = [zone for zone in zones if len(zone.subject) < _LONGEST_ZONE]
    for is_changed in (True, False):
        chosen = sample([z for z in zones if (z in changed) == is_changed], MAX_FORWARDERS)
        yield from (Check(name_under(zone, outside), required=is_changed) for zone in chosen)


def _sampled(examples: dict[FactKey, list[ExampleQuestion]]) -> Iterator[ExampleQuestion]:
    """Yield a sample of the questions.

    Each kind of fact has its own share, and each fact gets one question before any gets two.
    """
    for kind in FactKind:
        chosen = sample([w for key, w in examples.items() if key.kind is kind], MAX_OF_A_KIND)
        in_turn = filter(None, itertools.chain.from_iterable(itertools.zip_longest(*chosen)))
        yield from itertools.islice(in_turn, 2 * MAX_OF_A_KIND)


def _is_pattern(key: FactKey) -> bool:
    return key.kind in NAMED and is_wildcard(key.subject)


def _same_answer_checks(
    old: Facts, new: Facts, changed: set[FactKey], set_by_options: set[FactKey]
) -> Iterator[Check]:
    """Yield checks that the facts which did not change still give their answers.

    A changed fact was asked for or confirmed, so the names that it may act on are left out.
    """
    altered = [(key, each[key]) for key in changed for each in (old, new) if key in each]
    names = {name for _, fact in altered for name in fact.names}
    zones = {zone for _, fact in altered for zone in fact.zones}
    # The operator's wildcard does not ask for the names that are listed by themselves under it.
    whole = (fact for key, fact in altered if not (_is_pattern(key) and key in set_by_options))
    zones_with_listed_names = {zone for fact in whole for zone in fact.zones}

    def may_change(key: FactKey, example: ExampleQuestion) -> bool:
        is_listed = key.kind in NAMED and not _is_pattern(key)
        if example.name in names or is_under(
            example.name, zones_with_listed_names if is_listed else zones
        ):
            return True
        target = example.rewritten_to
        return bool(target) and (target in names or is_under(target, zones))

    unaffected = {
        key: [each for each in fact.examples if _can_be_asked(each) and not may_change(key, each)]
        for key, fact in old.items()
        if key not in changed
    }
    outside = outside_domain(old, new)
    for example in _sampled({key: each for key, each in unaffected.items() if each}):
        sent = example.rewritten_to or example.name
        was, will_be = facts.forwarder_of(sent, old), facts.forwarder_of(sent, new)
        yield Check(
            example.name,
            kind=example.kind,
            test=CheckKind.SAME_AS_BEFORE,
            control="" if example.is_local else name_under(was, outside),
            forwarder_changes=was != will_be or was in changed,
        )


def _as_set_checks(new: Facts, changed: set[FactKey], asked_for: set[FactKey]) -> Iterator[Check]:
    """Yield checks that a sample of the new entries are served as they were set."""
    entries = [key for key in new if key in changed and key in asked_for]
    for key in sample(entries, MAX_OF_A_KIND):
        for example in filter(_can_be_asked, new[key].examples):
            check = Check(example.name, kind=example.kind, test=CheckKind.AS_SET)
            expected = new[key].values
            if key.kind is FactKind.RECORD:
                expected = tuple(each for each in expected if record_type(each) == example.kind)
            if key.kind is FactKind.REWRITE:
                yield check.replace(control=example.rewritten_to)
            elif len("".join(expected)) < _LONGEST_ANSWER:
                yield check.replace(expected=tuple(sorted(expected)))


def choose(old: Facts, new: Facts, set_by_options: set[FactKey]) -> tuple[Check, ...]:
    """Return the checks for a canary of the new config."""
    changed = set(facts.differing(old, new))
    checks = (
        *_forwarder_checks(old, new, changed),
        *_same_answer_checks(old, new, changed, set_by_options),
        *_as_set_checks(new, changed, set_by_options),
    )
    return tuple(dict.fromkeys(checks))


def new_zones(old: Facts, new: Facts) -> tuple[str, ...]:
    """Return zones that the target sets up, whose servers or files may not be there yet."""
    zones = (
        zone
        for key in facts.differing(old, new)
        if key in new
        for zone in ([key.subject] if key.kind in FORWARDERS else new[key].zones)
        if key.kind not in NAMED
    )
    usable = [z for z in dict.fromkeys(zones) if "." in z and len(z) < _LONGEST_ZONE]
    return tuple(sample(usable, 2 * MAX_FORWARDERS))


def zones_to_watch(facts: Facts, maximum: int) -> list[FactKey]:
    """Return the outside, and one stub zone for each list of resolvers."""
    zones = (key for key in facts if key.kind is FactKind.ZONE and len(key.subject) < _LONGEST_ZONE)
    by_resolvers = {facts[zone].values: zone for zone in reversed(list(zones))}
    return [OUTSIDE, *sample(list(by_resolvers.values())[::-1], maximum)]


def unresolved(name: str) -> FactKey:
    """Return the key under which a name that the canary cannot resolve is held."""
    is_outside = name.removeprefix("*.") in _RESERVED
    return FactKey(FactKind.UNRESOLVED, "an outside name" if is_outside else name)


def of_required_names(required: Iterable[RequiredName]) -> list[Check]:
    return [
        Check(each.name, kind=each.kind, test=CheckKind.REQUIRED, expected=(each.answer,))
        for each in required
    ]


def of_stale_answers(old: Facts, new: Facts, zones: Iterable[str]) -> list[Check]:
    """Return a check for each forwarder whose cached answers would go with the old pods.

    A change to where names are sent, or to how they are answered, may be the remedy for an
    outage. It gets none, so that it never waits for one to end.
    """
    if any(key.kind in (*FORWARDERS, *NAMED) for key in facts.differing(old, new)):
        return []
    keys = {zone: FactKey(FactKind.ZONE, zone) if zone else OUTSIDE for zone in zones}
    return [
        Check(zone, test=CheckKind.KEEPS_CACHE, seconds=old[key].stale_for)
        for zone, key in keys.items()
        if key in old and key in new and old[key].stale_for
    ]


def untouched(checks: Iterable[Check], old: Facts, new: Facts) -> list[Check]:
    """Return the checks that ask about nothing which differs between two configs."""
    changed = set(facts.differing(old, new))
    altered = [each[key] for key in changed for each in (old, new) if key in each]
    names = {name for fact in altered for name in fact.names}
    # A fact that may act on any name is no sign that the operator meant this one.
    zones = {zone for fact in altered for zone in fact.zones} - {""}
    return [
        check
        for check in checks
        if check.name not in names and not is_under(check.name, zones)
        if check.test not in (CheckKind.KEEPS_CACHE, CheckKind.REQUIRED, CheckKind.IN_USE)
        and check.neighbour_of not in names
        if changed.isdisjoint(facts.forwarder_of(check.name, each) for each in (old, new))
    ]
