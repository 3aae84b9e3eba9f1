"""Which rule answers a name, and where it is sent."""

import re
from collections.abc import Iterator

from cluster_dns.actions.served_config import ServedConfig
from cluster_dns.kube.time_limit import OutOfTimeError, alarm
from cluster_dns.model.answers import facts
from cluster_dns.model.answers.fact_key import FactKey, FactKind
from cluster_dns.model.answers.facts import NAMED
from cluster_dns.model.answers.rules import is_under, wildcards_over, within

_MAX_REWRITES = 4


def _listing(serving: ServedConfig, name: str) -> list[FactKey]:
    """Return the block, or the records and rewrite, that take the name, by their precedence."""
    blocks = [FactKey(FactKind.BLOCK, zone) for zone in facts.with_parents(name)]
    if blocked := [key for key in blocks if key in serving.facts]:
        return blocked[:1]
    for subject in (name, *wildcards_over(name)):
        if found := [key for key in serving.facts if key.kind in NAMED and key.subject == subject]:
            return found
    return []


def _rewritten(name: str, pattern: str, replacement: str) -> str | None:
    """Return what a rewrite makes of the name: nothing if it passes it by, and None if unknown."""
    try:
        with alarm(1):  # unlike Go's, Python's patterns can take for ever
            match = re.search(pattern, f"{name}.")
    except (re.error, OutOfTimeError):
        return None
    for number, group in enumerate((match[0], *match.groups("")) if match else ()):
        replacement = replacement.replace(f"{{{number}}}", group)
    return replacement.lower().rstrip(".") if match else ""


def explain(serving: ServedConfig, name: str, rewrites_left: int = _MAX_REWRITES) -> Iterator[str]:
    listing = _listing(serving, name)
    for key in listing:
        yield f"{key}: {serving.describe(key)} ({serving.origin(key)})"
        if key.kind is FactKind.REWRITE and rewrites_left:
            prefix = name.removesuffix(key.subject.lstrip("*"))
            target = serving.facts[key].values[0].replace("*", prefix)
            yield from explain(serving, target, rewrites_left - 1)
    if any(key.kind is not FactKind.ZONE_RECORD or key.detail in ("A", "CNAME") for key in listing):
        return
    for key, fact in serving.facts.items():
        if (
            key.kind in NAMED
            or not is_under(name, fact.zones)
            or (fact.rewrite and not rewrites_left)
        ):
            continue
        rewritten = _rewritten(name, *fact.rewrite) if fact.rewrite else None
        if rewritten is None:
            yield f"{key} may answer it first ({serving.origin(key)})"
        elif rewritten:
            yield f"{key} answers it as {rewritten} ({serving.origin(key)})"
            yield from explain(serving, rewritten, 0)
            return
    yield from _explain_by_zone(serving, name)


def _explain_by_zone(serving: ServedConfig, name: str) -> Iterator[str]:
    """Say what answers a name that no record or rewrite takes."""
    for key in (FactKey(FactKind.ZONE_FILE, zone) for zone in facts.with_parents(name)):
        if key in serving.facts:
            yield f"{key} answers it"
            return
    if within(name, serving.revision.domain) and not within(
        facts.forwarder_of(name, serving.facts).subject or "-", serving.revision.domain
    ):
        yield f"it is under {serving.revision.domain}, so the cluster's Services and pods answer it"
        return
    if name.endswith(".arpa"):
        yield "the cluster answers it, if the address is a Service's or an endpoint's"
    forwarder = facts.forwarder_of(name, serving.facts)
    yield f"{forwarder}: {serving.describe(forwarder)} ({serving.origin(forwarder)})"
