"""Ask real DNS questions, of many servers at once."""

import contextlib
import http.client
import selectors
import socket
import time
from collections.abc import Iterable, Sequence

import dns.exception
import dns.flags
import dns.message
import dns.rcode
import dns.rdatatype

from cluster_dns.dns.questions import NO_REPLY, Answer, Page, Question

TIMEOUT = 1.0  # seconds for a connection
_AT_ONCE = 100  # dnsmasq refuses clients once 150 queries wait for a resolver


def _open(address: str, port: int, tcp: bool) -> socket.socket:
    family = socket.AF_INET6 if ":" in address else socket.AF_INET
    link = socket.socket(family, socket.SOCK_STREAM if tcp else socket.SOCK_DGRAM)
    link.setblocking(False)
    try:
        with contextlib.suppress(BlockingIOError):
            link.connect((address, port))
    except OSError:
        link.close()
        raise
    return link


def query_for(question: Question) -> dns.message.Message:
    """Return the DNS message that asks this question. As a client's, it has no EDNS by default."""
    query = dns.message.make_query(
        question.name, question.kind, question.record_class, want_dnssec=question.dnssec_ok
    )
    if question.checking_disabled:
        query.flags |= dns.flags.CD
    return query


def answer_in(wire: bytes, query: dns.message.Message, started: float) -> Answer:
    """Parse a reply, or raise if it is not to this query."""
    seconds, [question] = time.monotonic() - started, query.question
    if int.from_bytes(wire[2:4]) & dns.flags.TC:
        return Answer("truncated", seconds=seconds, is_truncated=True)
    reply = dns.message.from_wire(wire)
    if not query.is_response(reply):
        raise dns.exception.FormError
    aliases = {e.name: e[0].target for e in reply.answer if e.rdtype == dns.rdatatype.CNAME}
    chain = [question.name]
    while chain[-1] in aliases and len(chain) <= len(aliases):
        chain.append(aliases[chain[-1]])
    wanted = [each for each in reply.answer if each.rdtype == question.rdtype]
    records = sorted(str(record) for each in wanted if each.name in chain for record in each)
    return Answer(
        outcome=dns.rcode.to_text(reply.rcode()),
        records=tuple(records),
        seconds=seconds,
        alias="".join(map(str, chain[1:2])).lower(),
        is_recursive=bool(reply.flags & dns.flags.RA),
        other_owner=wanted[0].name.to_text(True) if wanted and not records else "",
    )


def _reason(error: OSError) -> str:
    return (error.strerror or NO_REPLY).lower()


class _Exchange:
    """One question on a non-blocking socket."""

    def __init__(self, question: Question) -> None:
        self.question, self.started, self.received = question, time.monotonic(), b""
        self.query = query_for(question)
        self.link = _open(question.server, question.port, question.tcp)

    def advance(self, selector: selectors.BaseSelector, events: int) -> Answer | None:
        """Send or receive, as the socket allows. Return the answer once there is one."""
        try:
            if not events & selectors.EVENT_WRITE:
                return self._receive()
            self.link.send(self.query.to_wire(prepend_length=self.question.tcp))
            self.started = time.monotonic()
            selector.modify(self.link, selectors.EVENT_READ, self)
        except OSError as error:
            return Answer(_reason(error))
        except dns.exception.DNSException:
            return Answer("not a DNS reply")
        return None

    def _receive(self) -> Answer | None:
        wire = self.link.recv(65535)
        if self.question.tcp and wire:
            self.received += wire
            if len(self.received) < 2 + int.from_bytes(self.received[:2]):
                return None
            wire = self.received[2:]
        return answer_in(wire, self.query, self.started)


def exchange(questions: Sequence[Question], timeout: float) -> dict[Question, Answer]:
    """Send each question once, many at a time, and wait this long for each answer."""
    answers: dict[Question, Answer] = {}
    waiting, under_way = list(reversed(questions)), dict[_Exchange, None]()

    def finish(each: _Exchange, answer: Answer) -> None:
        answers[each.question] = answer
        selector.unregister(each.link)
        each.link.close()
        del under_way[each]

    with selectors.DefaultSelector() as selector:
        while waiting or under_way:
            while waiting and len(under_way) < _AT_ONCE:
                try:
                    under_way[each := _Exchange(question := waiting.pop())] = None
                    selector.register(each.link, selectors.EVENT_WRITE, each)
                except OSError as error:
                    answers[question] = Answer(_reason(error), was_asked=False)
            if not (oldest := next(iter(under_way), None)):
                break
            ready = selector.select(oldest.started + timeout - time.monotonic())
            for key, events in ready:
                if answer := key.data.advance(selector, events):
                    finish(key.data, answer)
            if not ready:  # so an answer that has come counts, however busy this process was
                finish(oldest, Answer(NO_REPLY, seconds=timeout))
    return answers


def accepts_connections(targets: Iterable[tuple[str, int]]) -> bool:
    """Say whether any of these addresses takes a TCP connection on its port."""
    with selectors.DefaultSelector() as selector, contextlib.ExitStack() as links:
        for address, port in list(targets)[:_AT_ONCE]:
            with contextlib.suppress(OSError):
                link = links.enter_context(_open(address, port, tcp=True))
                selector.register(link, selectors.EVENT_WRITE, link)
        deadline = time.monotonic() + TIMEOUT
        while selector.get_map() and (ready := selector.select(deadline - time.monotonic())):
            for key, _ in ready:
                if not key.data.getsockopt(socket.SOL_SOCKET, socket.SO_ERROR):
                    return True
                selector.unregister(key.data)
    return False


def refuses_connections(address: str, port: int) -> bool:
    """Say whether the port is known to be closed. Silence does not show that."""
    try:
        socket.create_connection((address, port), TIMEOUT).close()
    except OSError as error:
        return isinstance(error, ConnectionRefusedError)
    return False


def http_get(address: str, port: int, path: str) -> Page | None:
    """Return a pod's page, or None if nothing replies."""
    link = http.client.HTTPConnection(address, port, timeout=2 * TIMEOUT)
    with (
        contextlib.closing(link),
        contextlib.suppress(OSError, ValueError, http.client.HTTPException),
    ):
        link.request("GET", f"/{path.removeprefix('/')}")
        reply = link.getresponse()
        return Page(reply.status, reply.read().decode(errors="replace"))
    return None
