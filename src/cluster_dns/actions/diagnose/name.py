"""Which rule answers a name, and where it is sent."""

from collections.abc import Iterator

from cluster_dns.actions.serving import Serving
from cluster_dns.model import facts
from cluster_dns.model.facts import NAMED
from cluster_dns.model.loss import Loss, LossKind
from cluster_dns.model.redaction import redact
from cluster_dns.model.rules import is_under, wildcards_over, within

_MOST_REWRITES = 4


def _listing(serving: Serving, name: str) -> list[Loss]:
    """Return the block, or the records and rewrite, that take the name, by their precedence."""
    blocks = [Loss(LossKind.BLOCK, zone) for zone in facts.with_parents(name)]
    if blocked := [key for key in blocks if key in serving.facts]:
        return blocked[:1]
    for subject in (name, *wildcards_over(name)):
        if found := [key for key in serving.facts if key.kind in NAMED and key.subject == subject]:
            return found
    return []


def explain(serving: Serving, name: str, rewrites_left: int = _MOST_REWRITES) -> Iterator[str]:
    listing = _listing(serving, name)
    for key in listing:
        yield f"{key}: {serving.describe(key)} ({serving.origin(key)})"
        if key.kind is LossKind.REWRITE and rewrites_left:
            prefix = name.removesuffix(key.subject.lstrip("*"))
            target = serving.facts[key].values[0].replace("*", prefix)
            yield from explain(serving, target, rewrites_left - 1)
    if any(key.kind is not LossKind.ZONE_RECORD or key.detail in ("A", "CNAME") for key in listing):
        return
    for key, fact in serving.facts.items():
        if key.kind not in NAMED and is_under(name, fact.zones):
            yield f"{redact(str(key))} may answer it first ({serving.origin(key)})"
    if within(name, serving.revision.domain) and not within(
        facts.forwarder_of(name, serving.facts).subject or "-", serving.revision.domain
    ):
        yield f"it is under {serving.revision.domain}, so the cluster's Services and pods answer it"
        return
    if name.endswith(".arpa"):
        yield "the cluster answers it, if the address is a Service's or an endpoint's"
    forwarder = facts.forwarder_of(name, serving.facts)
    yield f"{forwarder}: {serving.describe(forwarder)} ({serving.origin(forwarder)})"
