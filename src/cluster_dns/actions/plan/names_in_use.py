"""For `plan`: which of the stored names in use a change would answer in another way."""

from cluster_dns.diagnosis import explain
from cluster_dns.model.answers.fact_key import FactKind
from cluster_dns.model.answers.facts import NAMED, Facts, with_parents
from cluster_dns.model.answers.rules import wildcards_over
from cluster_dns.model.state.record import Record
from cluster_dns.model.state.traffic import Traffic
from cluster_dns.state_machine.answer_checks.config_diff import ConfigDiff

_MAX_LISTED = 10


def _age(seconds: float) -> str:
    units = ((86_400, "days"), (3600, "hours"), (60, "minutes"))
    found = (f"{seconds // size:.0f} {unit}" for size, unit in units if seconds >= 2 * size)
    return next(found, f"{max(seconds, 0):.0f} s")


def _about(facts: Facts, traffic: Traffic) -> Facts:
    """Leave out the records and blocks of other names, of which there may be thousands."""
    related = {
        z for each in traffic.names for z in (*with_parents(each.name), *wildcards_over(each.name))
    }
    return {
        key: fact
        for key, fact in facts.items()
        if key.kind not in NAMED or key.kind is FactKind.REWRITE or key.subject in related
    }


def _way(facts: Facts, domain: str, name: str) -> str:
    steps = explain.explain(facts, domain, name, lambda _: "")
    return ", then ".join(step.outcome for step in steps)


def describe(record: Record, diff: ConfigDiff, now: float, was_tried: bool) -> str:
    """Return the sample's size and age, and a line for each name whose way would change."""
    traffic = record.traffic.replace(
        names=tuple(n for n in record.traffic.names if not n.is_denied)
    )
    domain = record.revisions.domain
    seconds = record.settings.sample_seconds
    if not traffic.sampled_at:
        if was_tried or not seconds or not diff.old or diff.lists_all_it_affects:
            return ""
        return f"none are known yet; if clients are asking, they are first sampled for {seconds} s"
    old, new = _about(diff.old, traffic), _about(diff.new, traffic)
    ways = (
        (each, _way(old, domain, each.name), _way(new, domain, each.name)) for each in traffic.names
    )
    lines = [
        f"{each.name} ({each.count:,} queries): was {was}; would be {would_be}"
        for each, was, would_be in ways
        if was != would_be
    ]
    head = (
        f"{len(lines):,} of {len(traffic.names):,} would be answered another way, by a sample of "
        f"{traffic.queries:,} queries from {_age(now - traffic.sampled_at)} ago"
    )
    more = [f"and {len(lines) - _MAX_LISTED:,} more"] if lines[_MAX_LISTED:] else []
    return "\n".join([head, *lines[:_MAX_LISTED], *more])
