"""Read the queries and errors in the log of CoreDNS or dnsmasq. Any pod can choose their names."""

import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

OWN_LABEL = "cluster-dns-"  # how the fresh labels of our own questions begin
_COREDNS = re.compile(
    r'\[INFO\] \[?([0-9a-f:.]+?)\]?:\d+ - \d+ "(\w+) IN (\S+?)\.? [^"]*" (\S+) \S+ (\d+) ([0-9.]+)s'
)
_DNSMASQ_QUERY = re.compile(r"query\[(\w+)\] (\S+) from (\S+)")
_DNSMASQ_REPLY = re.compile(r"(?:reply|cached|config|/\S+) (\S+) is (\S+)")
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


def queries(lines: Iterable[str]) -> Iterator[Query]:
    """Yield clients' queries. dnsmasq logs a reply apart from its query, so the two are joined."""
    unanswered: dict[str, list[Query]] = {}
    for line in lines:
        if match := _COREDNS.search(line):
            client, kind, name, outcome, _, seconds = match.groups()
            if client not in _OWN_PROBES and OWN_LABEL not in name:
                yield Query(client, name.lower(), kind, outcome, float(seconds))
        elif match := _DNSMASQ_QUERY.search(line):
            kind, name, client = match[1], match[2].lower(), match[3]
            if client not in _OWN_PROBES and OWN_LABEL not in name:
                unanswered.setdefault(name, []).append(Query(client, name, kind, ""))
        elif match := _DNSMASQ_REPLY.search(line):
            outcome = match[2] if match[2] in ("NXDOMAIN", "SERVFAIL", "REFUSED") else "NOERROR"
            waiting = unanswered.pop(match[1].lower(), ())
            yield from (each._replace(outcome=outcome) for each in waiting)
    yield from (each for waiting in unanswered.values() for each in waiting)


def failure(line: str) -> Failure | None:
    """Return the failed query that CoreDNS's `errors` plugin has logged in this line, if any."""
    if not (match := _ERROR.search(line)):
        return None
    resolver = _RESOLVER.search(match[3])
    return Failure(match[1].lower(), match[2], match[3], resolver[1] if resolver else "")
