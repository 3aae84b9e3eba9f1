"""Read the queries and errors in the log of CoreDNS or dnsmasq."""

import itertools
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import NamedTuple

OWN_LABEL = "cluster-dns-"  # how the fresh labels of our own questions begin
_LINES_AT_ONCE = 50_000
_MAX_UNANSWERED = 10_000
# The time is taken in whole tenths, so that repeats of a query are counted as one.
_COREDNS = re.compile(
    r'\[INFO\] (\S+):\d+ - \d+ "(\w+) IN (\S+) [^"\n]*" (\w+) \S* \d+ (\d+(?:\.\d)?)[.0-9]*s'
)
_DNSMASQ = re.compile(
    r"dnsmasq\S*: (?:query\[(\w+)\] (\S+) from ([0-9a-f:.]+)"
    r"|(?:reply|cached|config|/\S+) (\S+) is (\S+))"
)
_ERROR = re.compile(r"\[ERROR\] plugin/errors: \d+ (\S+?)\.? (\w+): (.*)")
_RESOLVER = re.compile(r"(?:->|dial \w+ )(\[[0-9a-f:]+\]:\d+|[0-9.]+:\d+)")
_OWN_PROBES = ("127.0.0.1", "::1")


class Query(NamedTuple):
    client: str
    name: str
    kind: str
    outcome: str  # a response code, or empty if the log has none
    seconds: float = 0  # dnsmasq logs no time


class Failure(NamedTuple):
    name: str
    kind: str
    reason: str
    resolver: str  # empty if the error names none


def _of_dnsmasq(text: str, unanswered: dict[str, list[Query]]) -> Iterator[Query]:
    """Join each query with its reply, which dnsmasq logs on a line of its own."""
    for kind, name, client, answered, answer in _DNSMASQ.findall(text):
        if kind:
            unanswered.setdefault(name.lower(), []).append(Query(client, name.lower(), kind, ""))
        else:
            outcome = answer if answer in ("NXDOMAIN", "SERVFAIL", "REFUSED") else "NOERROR"
            yield from (q._replace(outcome=outcome) for q in unanswered.pop(answered.lower(), ()))
    while len(unanswered) > _MAX_UNANSWERED:
        yield from unanswered.pop(next(iter(unanswered)))


def _counted(lines: Iterable[str]) -> Iterator[tuple[Query, int]]:
    rest, unanswered = iter(lines), dict[str, list[Query]]()
    while text := "\n".join(itertools.islice(rest, _LINES_AT_ONCE)):
        for (client, kind, name, outcome, time), count in Counter(_COREDNS.findall(text)).items():
            plain = name.lower().removesuffix(".")
            yield Query(client.strip("[]"), plain, kind, outcome, float(time)), count
        yield from Counter(_of_dnsmasq(text, unanswered)).items()
    yield from Counter(itertools.chain(*unanswered.values())).items()


def queries(lines: Iterable[str]) -> Iterator[tuple[Query, int]]:
    """Yield clients' queries, each with a count. The same one may come again."""
    for query, count in _counted(lines):
        if query.client not in _OWN_PROBES and OWN_LABEL not in query.name:
            yield query, count


def failure(line: str) -> Failure | None:
    """Return the failed query that CoreDNS's `errors` plugin has logged in this line, if any."""
    if not (match := _ERROR.search(line)):
        return None
    resolver = _RESOLVER.search(match[3])
    return Failure(match[1].lower(), match[2], match[3], resolver[1] if resolver else "")
