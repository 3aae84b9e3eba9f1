"""Read what DNS pods have logged: the queries that failed, and all of them if that is on."""

import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field

_OWN_QUESTION = "cluster-dns-"  # how the fresh labels of the charm's own questions begin
_ERROR = re.compile(r"\[ERROR\] plugin/errors: \d+ (?P<name>\S+?)\.? \w+: (?P<reason>.*)")
_RESOLVER = re.compile(r"(?:->|dial \w+ )(\[[0-9a-f:]+\]:\d+|[0-9.]+:\d+)")
_COREDNS_QUERY = re.compile(
    r"\[INFO\] \[?(?P<client>[0-9a-f:.]+?)\]?:\d+ - \d+ "
    r'"\w+ \w+ (?P<name>\S+?)\.? [^"]*" (?P<outcome>\S+)'
)
_DNSMASQ_QUERY = re.compile(r"query\[\w+\] (?P<name>\S+) from (?P<client>\S+)")
_DNSMASQ_MISS = re.compile(r"(?:reply|cached) (?P<name>\S+) is NXDOMAIN")


@dataclass
class LogCounts:
    lines: int = 0
    own_failures: int = 0  # of the charm's questions, and the `loop` plugin's
    failing_names: Counter[str] = field(default_factory=Counter)
    failing_resolvers: Counter[str] = field(default_factory=Counter)
    clients: Counter[str] = field(default_factory=Counter)
    missing_names: Counter[str] = field(default_factory=Counter)  # those that gave NXDOMAIN

    def add(self, lines: Iterable[str]) -> None:
        for line in (each[:1000] for each in lines):
            self.lines += 1
            if _OWN_QUESTION in line:
                self.own_failures += bool(_ERROR.search(line))
            elif error := _ERROR.search(line):
                if " HINFO: " in line:  # which is the `loop` plugin's own question
                    self.own_failures += 1
                else:
                    self.failing_names[error["name"].lower()] += 1
                self.failing_resolvers.update(_RESOLVER.findall(error["reason"]))
            elif query := _COREDNS_QUERY.search(line):
                self._count_client(query["client"])
                if query["outcome"] == "NXDOMAIN":
                    self.missing_names[query["name"].lower()] += 1
                elif query["outcome"] == "SERVFAIL":
                    self.failing_names[query["name"].lower()] += 1
            elif query := _DNSMASQ_QUERY.search(line):
                self._count_client(query["client"])
            elif miss := _DNSMASQ_MISS.search(line):
                self.missing_names[miss["name"].lower()] += 1

    def _count_client(self, address: str) -> None:
        if address not in ("127.0.0.1", "::1"):  # the pod's own probes
            self.clients[address] += 1
