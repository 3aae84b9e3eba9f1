"""Choose the zones under which a fresh label shows whether a config's forwarders answer."""

from cluster_dns.model import spread
from cluster_dns.model.answers import facts
from cluster_dns.model.answers.check import RESERVED_DOMAINS
from cluster_dns.model.answers.fact_key import FactKey, FactKind
from cluster_dns.model.answers.facts import FORWARDERS, NAMED, OUTSIDE, Facts

LONGEST_NAME = 200  # which leaves room for a fresh label
MAX_WATCHED = 10
_MAX_NEW = 20


def outside_domain(*configs: Facts) -> str:
    """Return a domain that nothing in these configs answers, so that its names go upstream."""
    taken = {zone for each in configs for fact in each.values() for zone in fact.zones}
    taken |= {key.subject for each in configs for key in each if key.kind is FactKind.ZONE}
    return next((each for each in RESERVED_DOMAINS if each not in taken), RESERVED_DOMAINS[0])


def to_watch(config: Facts, maximum: int) -> list[FactKey]:
    """Return the outside, and one stub zone for each list of resolvers."""
    zones = [key for key in config if key.kind is FactKind.ZONE and len(key.subject) < LONGEST_NAME]
    by_resolvers = {config[zone].values: zone for zone in reversed(zones)}
    return [OUTSIDE, *spread.evenly(list(by_resolvers.values())[::-1], maximum)]


def added(old: Facts, new: Facts) -> tuple[str, ...]:
    """Return zones that a change sets up, whose servers or files may not be there yet."""
    zones = (
        zone
        for key in facts.differing(old, new)
        if key in new and key.kind not in NAMED
        for zone in ([key.subject] if key.kind in FORWARDERS else new[key].zones)
    )
    usable = [zone for zone in dict.fromkeys(zones) if "." in zone and len(zone) < LONGEST_NAME]
    return tuple(spread.evenly(usable, _MAX_NEW))
