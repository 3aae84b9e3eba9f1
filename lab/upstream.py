"""A small resolver: the lab's "outside world", and any other that a test wants."""

import asyncio
import contextlib
import functools
import json
import os
import random
import socket
import ssl
import struct
import sys
import threading
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

ANSWER = "192.0.2.1"  # a documentation address; nothing is ever sent to it
SERVFAIL, NXDOMAIN, REFUSED = 2, 3, 5
_A, _SOA, _AAAA = 1, 6, 28
_RESPONSE, _TRUNCATED = 0x8180, 0x0200
_ROOT_SOA = b"\0" + struct.pack("!HHIH2x5I", _SOA, 1, 60, 22, 1, 60, 60, 60, 60)


class Behaviour(NamedTuple):
    delay: float = 0
    down: bool = False  # it takes queries and never replies
    ttl: int = 300
    error: int = 0  # the response code for every name in its zones
    truncates: bool = False  # over UDP it only says to ask again over TCP
    drops_aaaa: bool = False
    share: float = 1  # of the queries, that all this holds for


class Resolver(asyncio.DatagramProtocol):
    """Gives `answer` for every name in `zones` and NXDOMAIN for others, over UDP and TCP or TLS.

    It packs its replies by hand: with a DNS library it cost more CPU than the cluster under test.
    """

    def __init__(
        self,
        address: str,
        port: int = 0,
        answer: str = ANSWER,
        zones: tuple[str, ...] = ("example.com",),
        tls: ssl.SSLContext | None = None,
        takes_tcp: bool = True,
    ) -> None:
        self.answer, self.behaviour = answer, Behaviour()
        self.asked: Counter[str] = Counter()  # by name
        self._zones = tuple(f".{zone}".encode() for zone in zones)
        self._loop = loop = asyncio.new_event_loop()
        self._tcp = loop.run_until_complete(
            asyncio.start_server(self._stream, address, port, ssl=tls)
        )
        self.port = self._tcp.sockets[0].getsockname()[1]
        if not takes_tcp:
            self._tcp.close()
        udp = loop.create_datagram_endpoint(lambda: self, (address, self.port))
        self._udp = loop.run_until_complete(udp)[0]
        threading.Thread(target=loop.run_forever, daemon=True).start()

    def _begin(self, name: bytes) -> Behaviour:
        self.asked[name[1:].decode(errors="replace")] += 1
        return self.behaviour

    def _reply(self, query: bytes, over_udp: bool) -> tuple[Behaviour, bytes]:
        name, end = b"", 12
        while size := query[end]:
            name, end = name + b"." + query[end + 1 : end + 1 + size].lower(), end + 1 + size
        behaviour, known = self._begin(name), name.endswith(self._zones)
        behaviour = behaviour if random.random() < behaviour.share else Behaviour()
        found = known and int.from_bytes(query[end + 1 : end + 3]) == _A
        flags, counts, record = _RESPONSE, (0, 1), _ROOT_SOA
        if known and (behaviour.error or (behaviour.truncates and over_udp)):
            flags, counts, record = flags | (behaviour.error or _TRUNCATED), (0, 0), b""
        elif found:
            address = socket.inet_aton(self.answer)
            counts = (1, 0)
            record = struct.pack("!3HIH4s", 0xC00C, _A, 1, behaviour.ttl, 4, address)
        elif name and not known:
            flags |= NXDOMAIN
        if behaviour.drops_aaaa and int.from_bytes(query[end + 1 : end + 3]) == _AAAA:
            behaviour = behaviour._replace(down=True)
        header = query[:2] + struct.pack("!5H", flags, 1, *counts, 0)
        return behaviour, header + query[12 : end + 5] + record

    def datagram_received(self, data: bytes, addr: Any) -> None:
        behaviour, reply = self._reply(data, over_udp=True)
        if not behaviour.down:
            self._loop.call_later(behaviour.delay, self._udp.sendto, reply, addr)

    async def _stream(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with contextlib.closing(writer), contextlib.suppress(OSError, EOFError):
            while query := await reader.readexactly(int.from_bytes(await reader.readexactly(2))):
                behaviour, reply = self._reply(query, over_udp=False)
                if not behaviour.down:
                    await asyncio.sleep(behaviour.delay)
                    writer.write(len(reply).to_bytes(2) + reply)

    def close(self) -> None:
        """Return once its port is free."""

        async def close() -> None:
            self._tcp.close()
            self._udp.abort()
            await asyncio.sleep(0)

        asyncio.run_coroutine_threadsafe(close(), self._loop).result()


class _NodesUpstream(Resolver):
    """It runs in a process of its own, so a file tells it how to behave."""

    def _begin(self, name: bytes) -> Behaviour:
        return _behaviour_in(_control_file().read_bytes())


@functools.cache
def _behaviour_in(text: bytes) -> Behaviour:
    return Behaviour(*json.loads(text))


@functools.cache
def _control_file() -> Path:
    return Path(os.environ["LAB_STATE"], "upstream.json")


def _tell(text: str) -> None:
    _control_file().with_suffix(".new").write_text(text)
    _control_file().with_suffix(".new").replace(_control_file())


@contextlib.contextmanager
def behaving(*, delay: float = 0, down: bool = False, ttl: int = 300) -> Iterator[None]:
    """Slow or stop the nodes' upstream resolver for a while."""
    before = _control_file().read_text()
    _tell(json.dumps(Behaviour(delay, down, ttl)))
    try:
        yield
    finally:
        _tell(before)


if __name__ == "__main__":
    _tell("[]")
    _NodesUpstream(sys.argv[1], 53)
    threading.Event().wait()
