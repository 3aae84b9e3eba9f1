"""Real DNS queries: one at a time, or a steady load that counts what is lost."""

import contextlib
import itertools
import os
import secrets
import selectors
import socket
import threading
import time
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import dns.exception
import dns.message
import dns.query
import dns.rcode

API_NAME = "kubernetes.default.svc.cluster.local"
TIMEOUT = 5  # what a pod's resolver waits before it tries again
PORTS = (*range(1024, 32_768), *range(61_000, 65_536))  # all but the kernel's own range
# At 110 a second a port comes round again after five minutes, long after conntrack forgot it.
_FRESH = itertools.cycle(("", port) for port in PORTS)
# Waking costs each process on the path more than a query does. Even at 110 a second a burst leaves
# every 36 ms, so with a 50 ms upstream some query is always in flight.
_BURST = 4
_tags = (f"q{number}-{secrets.token_hex(3)}" for number in itertools.count())


def ask(server: str, name: str, kind: str = "A", tcp: bool = False) -> dns.message.Message:
    send = dns.query.tcp if tcp else dns.query.udp
    return send(dns.message.make_query(name, kind), server, timeout=TIMEOUT)


def resolve(server: str, name: str = API_NAME, kind: str = "A", tcp: bool = False) -> list[str]:
    """Return the records of that type in the answer, sorted."""
    reply = ask(server, name, kind, tcp)
    wanted = reply.question[0].rdtype
    return sorted(str(item) for rrset in reply.answer if rrset.rdtype == wanted for item in rrset)


def answers(server: str, name: str = API_NAME, patience: float = 1) -> bool:
    try:
        return bool(dns.query.udp(dns.message.make_query(name, "A"), server, patience).answer)
    except (OSError, dns.exception.Timeout):
        return False


@dataclass(slots=True)
class Query:
    name: str
    sent: float
    outcome: str = "no reply"

    @property
    def is_lost(self) -> bool:
        return self.outcome != "answered"


class Load:
    """Sends `rate` queries a second, each from a fresh port and never retried, while it is entered.

    Every other query is for an outside name that no cache holds, and the rest are for `names`.
    Anything but an address in reply is a loss. It stops by itself after `limit` seconds.
    """

    def __init__(
        self,
        server: str,
        rate: int = 110,
        names: tuple[str, ...] = (API_NAME,),
        limit: float = 600,
        origins: Iterator[tuple[str, int]] = _FRESH,
        has_fresh_names: bool = True,
    ) -> None:
        self.server, self.rate, self.names, self.limit = server, rate, names, limit
        self._origins, self._has_fresh_names = origins, has_fresh_names
        self.queries: list[Query] = []
        self._stop = threading.Event()
        self._thread = threading.Thread(target=self._run, daemon=True)
        self._selector = selectors.DefaultSelector()
        self._open: deque[tuple[socket.socket, float]] = deque()  # with when to give up on it

    def __enter__(self) -> Self:
        self._thread.start()
        time.sleep(0.3)
        return self

    def __exit__(self, *_: object) -> None:
        self._stop.set()
        self._thread.join()

    @property
    def lost(self) -> list[Query]:
        return [query for query in self.queries if query.is_lost]

    def _send(self, now: float) -> None:
        turn, odd = divmod(len(self.queries), 2 if self._has_fresh_names else 1)
        outside = odd and "LAB_STATE" in os.environ  # only the lab's upstream knows such names
        name = f"{next(_tags)}.example.com" if outside else self.names[turn % len(self.names)]
        query = Query(name, now)
        self.queries.append(query)
        link = socket.socket(
            socket.AF_INET6 if ":" in self.server else socket.AF_INET, socket.SOCK_DGRAM
        )
        # Written by hand, as is the check of the reply, to keep up at 1,000 a second.
        labels = b"".join(bytes([len(label)]) + label.encode() for label in name.split("."))
        kind = b"\0\x1c" if ":" in self.server and not outside else b"\0\1"
        try:
            for origin in itertools.islice(self._origins, 100):
                with contextlib.suppress(OSError):  # something else has that one
                    link.bind(origin)
                    break
            link.connect((self.server, 53))
            link.send(
                secrets.token_bytes(2) + b"\1\0\0\1\0\0\0\0\0\0" + labels + b"\0" + kind + b"\0\1"
            )
            self._selector.register(link, selectors.EVENT_READ, (link, query))
            self._open.append((link, now + TIMEOUT))
        except OSError as error:
            query.outcome = str(error)
            link.close()

    def _receive(self, wait: float) -> None:
        for key, _ in self._selector.select(wait):
            link, query = key.data
            try:
                reply = link.recv(4096)
                code = dns.rcode.Rcode(reply[3] & 0xF)
                query.outcome = "answered" if not code and reply[7] else f"empty {code.name}"
            except OSError as error:
                query.outcome = str(error)
            self._selector.unregister(link)
            link.close()

    def _expire(self, now: float) -> None:
        while self._open and (self._open[0][0].fileno() < 0 or now > self._open[0][1]):
            if (link := self._open.popleft()[0]).fileno() >= 0:
                self._selector.unregister(link)
                link.close()

    def _run(self) -> None:
        started = time.monotonic()
        while True:
            now = time.monotonic()
            sending = not self._stop.is_set() and now - started < self.limit
            if not sending and not self._open:
                return
            while sending and now >= started + len(self.queries) / self.rate:
                for _ in range(_BURST):
                    self._send(now)
            self._receive(started + len(self.queries) / self.rate - now if sending else 0.1)
            self._expire(now)
