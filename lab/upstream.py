"""A small resolver: the lab's "outside world", and any other that a test wants."""

import asyncio
import contextlib
import json
import os
import socket
import ssl
import struct
import sys
import threading
from collections.abc import Iterator
from pathlib import Path
from typing import Any

ANSWER = "192.0.2.1"  # a documentation address; nothing is ever sent to it
_A, _SOA, _NXDOMAIN = 1, 6, 3
_ROOT_SOA = b"\0" + struct.pack("!HHIH2x5I", _SOA, 1, 60, 22, 1, 60, 60, 60, 60)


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
        control: Path | None = None,
    ) -> None:
        self._answer = socket.inet_aton(answer)
        self._zones = tuple(f".{zone}".encode() for zone in zones)
        self._control = control
        self._loop = loop = asyncio.new_event_loop()
        self._tcp = loop.run_until_complete(
            asyncio.start_server(self._stream, address, port, ssl=tls)
        )
        self.port = self._tcp.sockets[0].getsockname()[1]
        udp = loop.create_datagram_endpoint(lambda: self, (address, self.port))
        self._udp = loop.run_until_complete(udp)[0]
        threading.Thread(target=loop.run_forever, daemon=True).start()

    def _mood(self) -> dict[str, Any]:
        return dict(json.loads(self._control.read_bytes())) if self._control else {}

    def _reply(self, query: bytes, ttl: int) -> bytes:
        name, end = b"", 12
        while size := query[end]:
            name, end = name + b"." + query[end + 1 : end + 1 + size].lower(), end + 1 + size
        known = name.endswith(self._zones)
        found = known and int.from_bytes(query[end + 1 : end + 3]) == _A
        flags = 0x8180 if known or not name else 0x8180 | _NXDOMAIN
        record = (
            struct.pack("!HHHIH4s", 0xC00C, _A, 1, ttl, 4, self._answer) if found else _ROOT_SOA
        )
        return (
            query[:2]
            + struct.pack("!5H", flags, 1, found, not found, 0)
            + query[12 : end + 5]
            + record
        )

    def datagram_received(self, data: bytes, addr: Any) -> None:
        if not (mood := self._mood()).get("down"):
            reply = self._reply(data, mood.get("ttl", 300))
            self._loop.call_later(mood.get("delay", 0), self._udp.sendto, reply, addr)

    async def _stream(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with contextlib.closing(writer), contextlib.suppress(OSError, EOFError):
            while query := await reader.readexactly(int.from_bytes(await reader.readexactly(2))):
                if not (mood := self._mood()).get("down"):
                    await asyncio.sleep(mood.get("delay", 0))
                    reply = self._reply(query, mood.get("ttl", 300))
                    writer.write(len(reply).to_bytes(2) + reply)

    def close(self) -> None:
        for server in (self._tcp, self._udp):
            self._loop.call_soon_threadsafe(server.close)


@contextlib.contextmanager
def behaving(*, delay: float = 0, down: bool = False, ttl: int = 300) -> Iterator[None]:
    """Slow or stop the nodes' upstream resolver for a while."""
    control = Path(os.environ["LAB_STATE"], "upstream.json")

    def write(text: str) -> None:
        control.with_suffix(".new").write_text(text)
        control.with_suffix(".new").replace(control)

    before = control.read_text()
    write(json.dumps({"delay": delay, "down": down, "ttl": ttl}))
    try:
        yield
    finally:
        write(before)


if __name__ == "__main__":
    Path(sys.argv[2], "upstream.json").write_text("{}")
    Resolver(sys.argv[1], 53, control=Path(sys.argv[2], "upstream.json"))
    threading.Event().wait()
