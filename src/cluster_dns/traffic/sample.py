"""Sum up a query log in bounded memory, however many names it has."""

import re
from collections import Counter
from collections.abc import Iterable
from typing import Any, TypeVar

from cluster_dns.model.state.traffic import ClientQueries, Sample
from cluster_dns.traffic import query_log
from cluster_dns.traffic.query_log import Query

# What is counted for each client.
QUERIES, FAILED = "queries", "failed"
SEARCHED = "searched"  # a name with dots of its own, tried under a search domain and denied
AVOIDABLE = "avoidable"  # of those, about how many ndots 2 would spare
NEEDS_THREE = "needs ndots 3"  # a name like db.prod.svc, which musl finds only by searching

SLOW = 0.5  # seconds
UNUSUAL = "(names with unusual characters)"
_ORDINARY = re.compile(r"[a-z0-9_-]{1,63}(?:\.[a-z0-9_-]{1,63})*")
_MAX_ENTRIES, _MAX_CLIENTS = 40_000, 10_000
_OTHER_CLIENTS = "others"
_SEARCH_DOMAINS = 3  # that a kubelet gives each pod
T = TypeVar("T")


def _count_search(totals: Counter[str], name: str, count: int) -> None:
    """Count a denied name, given without the cluster's domain, if it only came of a search."""
    relative = name.removesuffix(".svc")
    if ".svc." in name:
        totals[NEEDS_THREE] += count
    elif relative == name and name.count(".") >= 2:  # the last search domain shows it as written
        totals[AVOIDABLE] += count * _SEARCH_DOMAINS
    totals[SEARCHED] += count


def _keep_most_common(counter: Counter[T], count: int) -> None:
    kept = counter.most_common(count)
    counter.clear()
    counter.update(dict(kept))


def _trim(sample: Sample) -> None:
    """Drop the rarest entries of the longest lists, so that a flood costs only its own client."""
    lists: list[Counter[Any]] = [
        each for client in sample.clients.values() for each in (client.resolved, client.denied)
    ]
    room = _MAX_ENTRIES
    for left, each in zip(range(len(lists), 0, -1), sorted(lists, key=len), strict=True):
        if len(each) > room // left:
            _keep_most_common(each, room // left)
        room -= len(each)
    _keep_most_common(sample.failures, _MAX_ENTRIES // 10)
    for key in sorted(sample.slow, key=sample.slow.__getitem__)[: -_MAX_ENTRIES // 10]:
        del sample.slow[key]


def _add(sample: Sample, query: Query, count: int, domain: str) -> None:
    is_listed = query.client in sample.clients or len(sample.clients) < _MAX_CLIENTS
    address = query.client if is_listed else _OTHER_CLIENTS
    if not (client := sample.clients.get(address)):
        client = sample.clients[address] = ClientQueries(Counter(), Counter(), Counter())
    name = query.name if _ORDINARY.fullmatch(query.name) else UNUSUAL
    client.totals[QUERIES] += count
    if (query.outcome, query.kind) == ("NXDOMAIN", "A") and name != UNUSUAL:
        client.denied[name] += count
    if query.outcome == "NOERROR":
        client.resolved[name, query.kind] += count
    elif query.is_searched(domain):
        _count_search(client.totals, query.name.removesuffix(f".{domain}"), count)
    else:
        client.totals[FAILED] += count
        sample.failures[name, query.kind, query.outcome] += count
    if query.seconds >= SLOW:
        sample.slow[name, query.kind] = max(query.seconds, sample.slow.get((name, query.kind), 0))


def add(sample: Sample, lines: Iterable[str], domain: str) -> Sample:
    """Add the queries in these lines of a log to the sample, and return it."""
    for number, (query, count) in enumerate(query_log.queries(lines), 1):
        _add(sample, query, count, domain)
        if not number % _MAX_ENTRIES:
            _trim(sample)
    _trim(sample)
    return sample
