"""Read the queries and errors in CoreDNS's log."""

import itertools
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from cluster_dns.dns.questions import has_fresh_label

_LINES_AT_ONCE = 50_000
# The time is taken in whole tenths, so that repeats of a query are counted as one.
_QUERY = re.compile(
    r'\[INFO\] (\S+):\d+ - \d+ "(\w+) IN (\S+) [^"\n]*" (\S+) (-?)\S* \d+ (\d+(?:\.\d)?)[.0-9]*s'
)
_ERROR = re.compile(r"\[ERROR\] plugin/errors: \d+ (\S+?)\.? (\w+): (.*)")
_RESOLVER = re.compile(r"(?:->|dial \w+ )(\[[0-9a-f:]+\]:\d+|[0-9.]+:\d+)")
_OWN_PROBES = ("127.0.0.1", "::1")


class Query(NamedTuple):
    client: str
    name: str
    kind: str
    outcome: str  # a response code
    seconds: float

    def is_searched(self, domain: str) -> bool:
        """Say whether it was denied, and is too long to be a Service's own name."""
        name = self.name.removesuffix(f".{domain}")
        least_dots = 3 if name.endswith(".svc") else 1
        return self.outcome == "NXDOMAIN" and name != self.name and name.count(".") >= least_dots


class Failure(NamedTuple):
    name: str
    kind: str
    reason: str
    resolver: str  # empty if the error names none


def queries(lines: Iterable[str]) -> Iterator[tuple[Query, int]]:
    """Yield clients' queries, each with a count. The same one may come again."""
    rest = iter(lines)
    while text := "\n".join(itertools.islice(rest, _LINES_AT_ONCE)):
        for fields, count in Counter(_QUERY.findall(text)).items():
            client, kind, name, outcome, has_no_flags, time = fields
            # Before 1.14.5, the SERVFAIL for a plugin that gave no reply is logged without a code.
            outcome = "SERVFAIL" if has_no_flags and outcome in ("-", "NOERROR") else outcome
            client, name = client.strip("[]"), name.lower().removesuffix(".")
            if client not in _OWN_PROBES and not has_fresh_label(name):
                yield Query(client, name, kind, outcome, float(time)), count


def failure(line: str) -> Failure | None:
    """Return the failed query that CoreDNS's `errors` plugin has logged in this line, if any."""
    if not (match := _ERROR.search(line)):
        return None
    resolver = _RESOLVER.search(match[3])
    return Failure(match[1].lower(), match[2], match[3], resolver[1] if resolver else "")
