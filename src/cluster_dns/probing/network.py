"""Ask real DNS questions, of many servers at once."""

import contextlib
import http.client
import selectors
import socket
import time
from collections.abc import Iterable

import dns.exception
import dns.flags
import dns.message
import dns.rcode
import dns.rdatatype

from cluster_dns.dns.questions import Answer, Page, Question

TRIES = 3
TIMEOUT = 1.0  # seconds for each try
CLIENT_TIMEOUT = 5.0  # what a pod's own resolver waits
_AT_ONCE = 200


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
    """Return the DNS message that asks this question."""
    query = dns.message.make_query(
        question.name, question.kind, question.record_class, use_edns=0, payload=4096
    )
    query.want_dnssec(question.dnssec_ok)
    if question.checking_disabled:
        query.flags |= dns.flags.CD
    return query


def answer_in(wire: bytes, query: dns.message.Message, started: float) -> Answer:
    """Parse a reply, or raise if it is not to this query."""
    reply = dns.message.from_wire(wire)
    if not query.is_response(reply):
        raise dns.exception.FormError
    wanted = query.question[0].rdtype
    records = sorted(str(r) for each in reply.answer if each.rdtype == wanted for r in each)
    aliases = (str(each[0]) for each in reply.answer if each.rdtype == dns.rdatatype.CNAME)
    return Answer(
        outcome=dns.rcode.to_text(reply.rcode()),
        records=tuple(records),
        seconds=time.monotonic() - started,
        alias=next(aliases, "").lower(),
        is_recursive=bool(reply.flags & dns.flags.RA),
        has_soa=any(each.rdtype == dns.rdatatype.SOA for each in reply.authority),
        ttl=max((each.ttl for each in (*reply.answer, *reply.authority)), default=0),
    )


class _Exchange:
    """One question on a non-blocking socket."""

    def __init__(self, question: Question) -> None:
        self.question, self.started, self.received = question, time.monotonic(), b""
        self.query = query_for(question)
        self.link = _open(question.server, question.port, question.tcp)

    def send(self) -> None:
        self.link.send(self.query.to_wire(prepend_length=self.question.tcp))

    def receive(self) -> Answer | None:
        wire = self.link.recv(65535)
        if self.question.tcp and wire:
            self.received += wire
            if len(self.received) < 2 + int.from_bytes(self.received[:2]):
                return None
            wire = self.received[2:]
        return answer_in(wire, self.query, self.started)


def _round(questions: list[Question], timeout: float) -> dict[Question, Answer]:
    """Send all the questions at once, and wait this long for their answers."""
    answers = dict.fromkeys(questions, Answer("no reply", seconds=timeout))
    with selectors.DefaultSelector() as selector, contextlib.ExitStack() as links:
        for question in questions:
            try:
                exchange = _Exchange(question)
                selector.register(
                    links.enter_context(exchange.link), selectors.EVENT_WRITE, exchange
                )
            except OSError as error:
                answers[question] = Answer((error.strerror or "no route").lower())
        deadline = time.monotonic() + timeout
        while selector.get_map() and (ready := selector.select(deadline - time.monotonic())):
            for key, events in ready:
                exchange = key.data
                try:
                    if events & selectors.EVENT_WRITE:
                        exchange.send()
                        selector.modify(exchange.link, selectors.EVENT_READ, exchange)
                        continue
                    if not (answer := exchange.receive()):
                        continue
                except OSError as error:
                    answer = Answer((error.strerror or "no reply").lower())
                except dns.exception.DNSException:
                    answer = Answer("not a DNS reply")
                answers[exchange.question] = answer
                selector.unregister(exchange.link)
    return answers


def ask(
    questions: Iterable[Question], tries: int = TRIES, timeout: float = TIMEOUT
) -> dict[Question, Answer]:
    """Return each question's answer, trying again those that get no definite one.

    An answer's time counts from the first try, as a client would have waited that long.
    """
    answers: dict[Question, Answer] = {}
    pending = list(dict.fromkeys(questions))
    for _ in range(tries):
        for start in range(0, len(pending), _AT_ONCE):
            for question, answer in _round(pending[start : start + _AT_ONCE], timeout).items():
                waited = answers[question].seconds if question in answers else 0
                answers[question] = answer._replace(seconds=waited + answer.seconds)
        pending = [question for question in pending if not answers[question].resolved]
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
