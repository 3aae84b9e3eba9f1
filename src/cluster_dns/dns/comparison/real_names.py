"""Questions that do not depend on our reading of a config: what it misses, these still ask.

A change asks for exactly the names and types that it lists. Around those are their neighbours,
the names that depend on them, and the cluster's real Services.
"""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from ipaddress import ip_address

from cluster_dns.dns.comparison.checks import sample
from cluster_dns.dns.questions import record_type
from cluster_dns.model.answers import facts
from cluster_dns.model.answers.fact_key import FactKey, FactKind
from cluster_dns.model.answers.facts import NAMED, Facts, with_parents
from cluster_dns.model.answers.hold import Check, CheckKind
from cluster_dns.model.answers.rules import is_under, is_wildcard, wildcards_over
from cluster_dns.model.objects.names import Json, key_of
from cluster_dns.model.objects.services import addresses

MAX_CHANGED = 20  # names whose neighbours are asked
MAX_DEPENDENTS = 60
MAX_SERVICES = 80
_WITH_SRV_AND_PTR = 20
_COMMON_TYPES = ("A", "AAAA", "MX", "TXT", "SRV", "SOA", "NS", "CAA")
_LONGEST = 200


class ConfigChange:
    """What differs between two configs, and so which answers the operator has asked to change."""

    def __init__(self, old: Facts, new: Facts, is_switch: bool) -> None:
        self.old, self.new, self.is_switch = old, new, is_switch
        self.keys = dict.fromkeys(facts.differing(old, new))
        opaque = [
            each[key]
            for key in self.keys
            if key.kind not in NAMED
            for each in (old, new)
            if key in each
        ]
        self._zones = {zone for fact in opaque for zone in fact.zones}
        self._listed: dict[str, list[FactKey]] = {}
        for key in (key for key in self.keys if key.kind in NAMED):
            self._listed.setdefault(key.subject, []).append(key)

    def _lists(self, name: str, kind: str) -> bool:
        """Say whether the change sets or removes this name and type."""
        if any(FactKey(FactKind.BLOCK, zone) in self.keys for zone in with_parents(name)):
            return True
        keys = (
            key for owner in (name, *wildcards_over(name)) for key in self._listed.get(owner, ())
        )
        return any(kind in _types_of(key) or "CNAME" in _types_of(key) for key in keys)

    def asks_for(self, name: str, kind: str) -> bool:
        """Say whether the operator has asked for this answer to change.

        A directive that could act on any name is no sign that they meant this one.
        """
        forwarders = {facts.forwarder_of(name, each) for each in (self.old, self.new)}
        return self._lists(name, kind) or is_under(name, self._zones - {""}) or len(forwarders) > 1

    def diverts(self, name: str) -> bool:
        """Say whether the name may take another way. If not, its upstream is to blame."""
        moves = any(facts.forwarder_of(name, each) in self.keys for each in (self.old, self.new))
        return self.is_switch or moves or is_under(name, self._zones) or self._lists(name, "A")

    def keeping(
        self, name: str, kind: str, neighbour_of: str = "", way: str = ""
    ) -> Iterator[Check]:
        """Yield a check that the name keeps its records, unless the change is about it."""
        if len(name) < _LONGEST and not self.asks_for(name, kind):
            is_diverted = self.diverts(way or name) and (bool(way) or not self._lists(name, "A"))
            yield Check(
                name,
                kind=kind,
                test=CheckKind.KEEPS_RECORDS,
                forwarder_changes=is_diverted,
                neighbour_of=neighbour_of,
            )


def _types_of(key: FactKey) -> tuple[str, ...]:
    if key.kind is FactKind.RECORD:
        return ("A", "AAAA")
    return (key.detail,) if key.kind is FactKind.ZONE_RECORD else ("CNAME",)


def _neighbours(
    change: ConfigChange, key: FactKey, domain: str, known: set[str]
) -> Iterator[Check]:
    """Yield checks for the names and types around a changed entry.

    `known` holds the addresses that had records before.
    """
    name = key.subject
    cause = name if key.kind is FactKind.RECORD and not is_wildcard(name) else ""
    for kind in _COMMON_TYPES:
        yield from change.keeping(name, kind, cause)
    below = name if is_wildcard(name) else f"*.{name}"
    for other in (name.partition(".")[2], below, f"{name}.svc.{domain}"):
        yield from change.keeping(other, "A") if other else ()
    if cause:
        for address in change.new[key].values[:2]:
            if address not in known:
                yield from change.keeping(ip_address(address).reverse_pointer, "PTR", cause)


def _aliases(config: Facts) -> Iterator[tuple[FactKey, str]]:
    for key, fact in config.items():
        if key.kind is FactKind.REWRITE or (key.kind, key.detail) == (
            FactKind.ZONE_RECORD,
            "CNAME",
        ):
            yield key, fact.values[0].removesuffix(".")


def _dependents(change: ConfigChange, rewrites: Mapping[str, str]) -> Iterator[Check]:
    """Yield checks for the rewrites, CNAMEs and zones that depend on what changes.

    An alias must not stop resolving, whatever becomes of its target.
    """
    aliases = {
        key.subject: target for key, target in _aliases(change.old) if key not in change.keys
    }
    gone = [key.subject for key in change.keys if key.kind in NAMED and key in change.old]
    for name, target in list(aliases.items()):
        if is_wildcard(name) and is_wildcard(target):  # only its targets' names are known
            under = (each for each in gone if each.endswith(target[1:]) and not is_wildcard(each))
            aliases |= {each.removesuffix(target[1:]) + name[1:]: each for each in under}
    diverted = [(name, target) for name, target in aliases.items() if change.diverts(target)]
    for name, target in sample(diverted, MAX_DEPENDENTS):
        yield from change.keeping(name, "A", way=target)
    # A rewrite to a record is read as a record, and so seems to change when that record goes.
    for name in sample(
        [name for name in rewrites if FactKey(FactKind.RECORD, name) in change.keys],
        MAX_DEPENDENTS,
    ):
        if FactKey(FactKind.RECORD, name) in change.old:
            yield Check(name, test=CheckKind.KEEPS_RECORDS, forwarder_changes=True)
    moved = [
        key
        for key in change.keys
        if key.kind is FactKind.ZONE and key in change.old and key in change.new
    ]
    for zone in sample(moved, MAX_CHANGED):
        yield Check(zone.subject, kind="SOA", test=CheckKind.STILL_EXISTS)


def around(change: ConfigChange, domain: str, kept_rewrites: Mapping[str, str]) -> list[Check]:
    """Return checks for the neighbours and dependents of what changes.

    `kept_rewrites` holds those that the operator has set, and left as they were.
    """
    listed = [key for key in change.keys if key.kind in NAMED and key in change.new]
    known = {
        value
        for key, fact in change.old.items()
        if key.kind is FactKind.RECORD
        for value in fact.values
    }
    neighbours = (
        check
        for key in sample(listed, MAX_CHANGED)
        for check in _neighbours(change, key, domain, known)
    )
    return [*neighbours, *_dependents(change, kept_rewrites)] if change.old else []


def _spread(services: Iterable[Json], words: set[str]) -> list[Json]:
    """Take one of each namespace in turn, and first those that a changed directive names."""
    seen: Counter[tuple[str, str]] = Counter()

    def rank(service: Json) -> tuple[int, bool]:
        key, kind = key_of(service), service["spec"].get("type", "")
        group = (
            "" if kind == "ExternalName" else key.namespace,
            service["spec"].get("externalName", ""),
        )
        seen[group] += 1
        return seen[group], words.isdisjoint((key.name, key.namespace)) and kind != "ExternalName"

    return sorted(services, key=rank)[:MAX_SERVICES]


def of_services(change: ConfigChange, services: Iterable[Json], domain: str) -> Iterator[Check]:
    """Yield checks that a sample of the cluster's Services keep their answers."""
    words = {
        w
        for key in change.keys
        if key.kind not in NAMED
        for w in re.findall("[a-z0-9-]+", key.subject)
    }
    for number, service in enumerate(_spread(services, words)):
        key, spec = key_of(service), service["spec"]
        name, wanted = f"{key.name}.{key.namespace}.svc.{domain}", []
        if target := spec.get("externalName", "").lower().removesuffix("."):
            yield from change.keeping(name, "A", way=target)
        for address in addresses(service)[:1]:
            wanted.append((name, record_type(address)))
            if number < _WITH_SRV_AND_PTR:
                ports = (port for port in spec.get("ports", [])[:1] if "name" in port)
                wanted += [
                    (f"_{p['name']}._{p.get('protocol', 'TCP').lower()}.{name}", "SRV")
                    for p in ports
                ]
                wanted.append((ip_address(address).reverse_pointer, "PTR"))
        if spec.get("clusterIP") == "None":
            yield from change.keeping(name, "A")
        for asked, kind in wanted:
            if not change.asks_for(asked, kind):
                yield Check(asked, kind=kind, test=CheckKind.SAME_AS_BEFORE)
