"""Say which rule of a config answers a name, and where the name is sent."""

import re
from collections.abc import Callable, Iterator

from cluster_dns.kube.time_limit import OutOfTimeError, alarm
from cluster_dns.model.answers.fact_key import FactKey, FactKind
from cluster_dns.model.answers.facts import NAMED, Facts, forwarder_of, served_as, with_parents
from cluster_dns.model.answers.rules import is_under, wildcards_over, within

_MAX_REWRITES = 4
Origin = Callable[[FactKey], str]  # says where a fact came from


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


def _by_zone(facts: Facts, domain: str, name: str, origin: Origin) -> Iterator[str]:
    """Say what answers a name that no record or rewrite takes."""
    files = (FactKey(FactKind.ZONE_FILE, zone) for zone in with_parents(name))
    forwarder = forwarder_of(name, facts)
    if file := next((key for key in files if key in facts), None):
        yield f"{file} answers it"
    elif within(name, domain) and not (forwarder.subject and within(forwarder.subject, domain)):
        yield f"it is under {domain}, so the cluster's Services and pods answer it"
    elif forwarder in facts:
        if name.endswith(".arpa"):
            yield "the cluster answers it, if the address is a Service's or an endpoint's"
        yield f"{forwarder}: {served_as(forwarder, facts)} ({origin(forwarder)})"
    else:
        yield "the config could not be read"


def explain(
    facts: Facts, domain: str, name: str, origin: Origin, rewrites_left: int = _MAX_REWRITES
) -> Iterator[str]:
    """Yield a line for each rule that the name meets, in order."""
    listing = _listing(facts, name)
    for key in listing:
        yield f"{key}: {served_as(key, facts)} ({origin(key)})"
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
            yield f"{key} may answer it first ({origin(key)})"
        elif target != name:
            yield f"{key} answers it as {target} ({origin(key)})"
            yield from explain(facts, domain, target, origin, 0)
            return
    yield from _by_zone(facts, domain, name, origin)
