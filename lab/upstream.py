"""A small resolver: the lab's "outside world", and any other that a test wants."""

import contextlib
import json
import os
import socket
import socketserver
import ssl
import sys
import threading
import time
from collections.abc import Iterator
from pathlib import Path

import dns.message
import dns.name
import dns.rcode
import dns.rdatatype
import dns.rrset

ANSWER = "192.0.2.1"  # a documentation address; nothing is ever sent to it
_SOA = "ns.example.com. lab.example.com. 1 60 60 60 60"


class Resolver:
    """Gives `answer` for every name in `zones` and NXDOMAIN for others, over UDP and TCP or TLS."""

    def __init__(
        self,
        address: str,
        port: int = 0,
        answer: str = ANSWER,
        zones: tuple[str, ...] = ("example.com",),
        tls: ssl.SSLContext | None = None,
        control: Path | None = None,
    ) -> None:
        self.answer = answer
        self.zones = [dns.name.from_text(zone) for zone in zones]
        self._control = control
        resolver = self

        class Datagram(socketserver.BaseRequestHandler):
            def handle(self) -> None:
                if reply := resolver._reply(self.request[0]):
                    self.request[1].sendto(reply, self.client_address)

        class Stream(socketserver.BaseRequestHandler):
            def handle(self) -> None:
                with contextlib.suppress(OSError):
                    link = tls.wrap_socket(self.request, server_side=True) if tls else self.request
                    with link, link.makefile("rb") as stream:
                        while size := int.from_bytes(stream.read(2)):
                            if reply := resolver._reply(stream.read(size)):
                                link.sendall(len(reply).to_bytes(2) + reply)

        class Tcp(socketserver.ThreadingTCPServer):
            address_family = socket.AF_INET6 if ":" in address else socket.AF_INET
            daemon_threads = True

        class Udp(socketserver.ThreadingUDPServer):
            address_family = Tcp.address_family
            daemon_threads = True

        tcp = Tcp((address, port), Stream)
        self.port = tcp.server_address[1]
        self._servers = (tcp, Udp((address, self.port), Datagram))
        for server in self._servers:
            threading.Thread(target=server.serve_forever, args=(0.1,), daemon=True).start()

    def _reply(self, wire: bytes) -> bytes | None:
        mood = json.loads(self._control.read_text()) if self._control else {}
        if mood.get("down"):
            return None
        reply = dns.message.make_response(dns.message.from_wire(wire), recursion_available=True)
        name, kind, ttl = reply.question[0].name, reply.question[0].rdtype, mood.get("ttl", 300)
        known = any(name.is_subdomain(zone) for zone in self.zones)
        if known and kind == dns.rdatatype.A:
            reply.answer.append(dns.rrset.from_text(name, ttl, "IN", "A", self.answer))
        elif name == dns.name.root and kind == dns.rdatatype.NS:
            reply.answer.append(dns.rrset.from_text(name, ttl, "IN", "NS", "ns.example.com."))
        else:
            reply.authority.append(dns.rrset.from_text(".", 60, "IN", "SOA", _SOA))
            reply.set_rcode(dns.rcode.NOERROR if known else dns.rcode.NXDOMAIN)
        time.sleep(mood.get("delay", 0))
        return reply.to_wire()

    def close(self) -> None:
        for server in self._servers:
            server.shutdown()
            server.server_close()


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
