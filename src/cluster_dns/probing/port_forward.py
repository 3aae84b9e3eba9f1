"""Reach pods over TCP through the API server's port-forward, from outside the pod network."""

import contextlib
import functools
import re
import time
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from socket import SHUT_RDWR

import dns.exception
import httpcore2
import httpx2
from httpx2.websockets import HTTPXWSException, WebSocketSession, WebSocketUpgradeError
from wsproto.utilities import LocalProtocolError

from cluster_dns.dns.questions import CLIENT_TIMEOUT, NO_REPLY, Answer, Page, Question
from cluster_dns.kube.kinds import path_of
from cluster_dns.model.objects import names
from cluster_dns.model.objects.names import Key
from cluster_dns.probing import network

_LONGEST = 20  # seconds for all the questions
_CONNECTIONS = 12  # to one port; dnsmasq takes 20
_FOR_SLOW_QUESTIONS = 48  # to a relay, as a question that gets no answer holds its connection up
_ON_ONE_CONNECTION = 100  # questions, after which dnsmasq closes it
_ERRORS = (OSError, HTTPXWSException, httpx2.HTTPError, httpcore2.NetworkError, LocalProtocolError)
_DATA = b"\0"  # the channel that each message begins with
_GREETING = 2  # bytes at the start of each channel, which only name the port


def _why_not_asked(error: Exception) -> str:
    if isinstance(error, WebSocketUpgradeError):
        return f"the port-forward gets {error.response.status_code}"
    return "the port-forward breaks off"


class _Stream:
    """The bytes of one forwarded connection."""

    def __init__(self, socket: WebSocketSession) -> None:
        self._socket, self._received, self._position = socket, b"", _GREETING
        self._has_ended = False

    def _receive(self, deadline: float) -> None:
        try:
            message = self._socket.receive_bytes(max(deadline - time.monotonic(), 0.001))
        except HTTPXWSException:
            self._has_ended = True
            raise
        if message.startswith(_DATA):
            self._received += message[1:]
        elif b"connection refused" in message.lower():  # the kubelet's report, on the other channel
            raise ConnectionRefusedError

    def close(self) -> None:
        """End the connection, and wait until the library's thread no longer reads from it.

        The library would close the socket under that thread, which could then read from whatever
        next gets the same file descriptor, such as a hook tool's pipe.
        """
        with contextlib.suppress(*_ERRORS):
            self._socket.stream.get_extra_info("socket").shutdown(SHUT_RDWR)
            deadline = time.monotonic() + network.TIMEOUT
            while not self._has_ended:
                self._receive(deadline)

    def _read(self, count: int, deadline: float) -> bytes:
        start, self._position = self._position, self._position + count
        while len(self._received) < self._position:
            self._receive(deadline)
        return self._received[start : self._position]

    def http_get(self, path: str, timeout: float) -> Page | None:
        self._socket.send_bytes(_DATA + f"GET {path} HTTP/1.0\r\n\r\n".encode())
        deadline = time.monotonic() + timeout
        with contextlib.suppress(HTTPXWSException):  # in HTTP/1.0, a reply ends with its connection
            while True:
                self._receive(deadline)
        head, _, body = self._received[_GREETING:].partition(b"\r\n\r\n")
        status = re.match(rb"HTTP/\S+ (\d+)", head)
        return Page(int(status[1]), body.decode(errors="replace")) if status else None

    def ask(self, questions: list[Question], timeout: float) -> Iterator[Answer]:
        """Send all the questions, and yield the answers, which a server gives one after another."""
        queries = list(map(network.query_for, questions))
        self._socket.send_bytes(_DATA + b"".join(q.to_wire(prepend_length=True) for q in queries))
        for query in queries:
            started = time.monotonic()
            length = int.from_bytes(self._read(2, started + timeout))
            yield network.answer_in(self._read(length, started + timeout), query, started)


class PortForward:
    """Asks pods through the API server."""

    def __init__(self, http: httpx2.Client, pods: Mapping[str, Key]) -> None:
        """Keep the connection, and each pod by its address."""
        self._http, self._pods = http, pods
        self.is_refused = False

    @contextlib.contextmanager
    def _open(self, address: str, port: int) -> Iterator[_Stream]:
        try:
            with (
                self._http.websocket(
                    f"{path_of(self._pods[address])}/portforward?ports={port}",
                    subprotocols=["v4.channel.k8s.io"],
                    keepalive_ping_interval_seconds=None,
                    timeout=CLIENT_TIMEOUT,
                ) as socket,
                contextlib.closing(_Stream(socket)) as stream,
            ):
                yield stream
        except WebSocketUpgradeError as error:
            self.is_refused = self.is_refused or error.response.status_code == 403
            raise

    def http_get(self, address: str, port: int, path: str) -> Page | None:
        with contextlib.suppress(*_ERRORS), self._open(address, port) as stream:
            return stream.http_get(path, 2 * network.TIMEOUT)
        return None

    def _ask_on_one_connection(self, questions: list[Question], timeout: float) -> Iterator[Answer]:
        """Yield answers until the connection ends. A question that gets none spoils it."""
        first, started, answered = questions[0], time.monotonic(), 0
        is_open = False
        try:
            with self._open(first.server, first.port) as stream:
                is_open, way_there = True, time.monotonic() - started
                for answer in stream.ask(questions, timeout + way_there):
                    answered += 1
                    yield answer
        except ConnectionRefusedError:
            yield from [Answer("connection refused")] * (len(questions) - answered)
        except dns.exception.DNSException:
            yield Answer("not a DNS reply")
        except _ERRORS as error:
            if is_open and isinstance(error, TimeoutError):
                yield Answer(NO_REPLY, seconds=timeout)
            elif not answered:
                yield from [Answer(_why_not_asked(error), was_asked=False)] * len(questions)

    def _ask_in_turn(self, questions: list[Question], timeout: float, end: float) -> list[Answer]:
        answers: list[Answer] = []
        while (rest := questions[len(answers) :]) and time.monotonic() < end:
            answers += self._ask_on_one_connection(rest[:_ON_ONE_CONNECTION], timeout)
        return answers + [Answer("out of time", was_asked=False)] * len(rest)

    def exchange(self, questions: Sequence[Question], timeout: float) -> dict[Question, Answer]:
        """Ask over TCP, on several connections to each port."""
        by_port: dict[tuple[str, int], list[Question]] = {}
        for question in questions:
            by_port.setdefault((question.server, question.port), []).append(question)
        shares = []
        for (address, _), own in by_port.items():
            is_relay = self._pods[address].name.startswith(names.RELAY)
            count = _FOR_SLOW_QUESTIONS if is_relay and timeout > 1 else _CONNECTIONS
            shares += [own[start::count] for start in range(min(len(own), count))]
        end = time.monotonic() + _LONGEST
        ask = functools.partial(self._ask_in_turn, timeout=timeout, end=end)
        with ThreadPoolExecutor(2 * _FOR_SLOW_QUESTIONS) as pool:
            pairs = zip(shares, pool.map(ask, shares), strict=True)
            return {q: a for share, found in pairs for q, a in zip(share, found, strict=True)}
