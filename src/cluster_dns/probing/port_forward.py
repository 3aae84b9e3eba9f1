"""Reach pods over TCP through the API server's port-forward, from outside the pod network."""

import contextlib
import functools
import re
import time
from collections.abc import Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from socket import SHUT_RDWR

import dns.exception
import httpcore2
import httpx2
from httpx2.websockets import HTTPXWSException, WebSocketSession, WebSocketUpgradeError

from cluster_dns.dns.questions import Answer, Page, Question
from cluster_dns.kube.kinds import path_of
from cluster_dns.model.objects.names import Key
from cluster_dns.probing import network

_LONGEST = 20  # seconds for all the questions
_ERRORS = (OSError, HTTPXWSException, httpx2.HTTPError, httpcore2.NetworkError)
_DATA = b"\0"  # the channel that each message begins with
_GREETING = 2  # bytes at the start of each channel, which only name the port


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
        self._received += message[1:] if message.startswith(_DATA) else b""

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

    def ask(self, question: Question, timeout: float) -> Answer:
        query, started = network.query_for(question), time.monotonic()
        self._socket.send_bytes(_DATA + query.to_wire(prepend_length=True))
        length = int.from_bytes(self._read(2, started + timeout))
        return network.answer_in(self._read(length, started + timeout), query, started)


class PortForward:
    """Asks pods through the API server."""

    def __init__(self, http: httpx2.Client, pods: Mapping[str, Key]) -> None:
        """Keep the connection, and each pod by its address."""
        self._http, self._pods = http, pods
        self.is_refused, self.connections = False, 6

    @contextlib.contextmanager
    def _open(self, address: str, port: int) -> Iterator[_Stream]:
        try:
            with (
                self._http.websocket(
                    f"{path_of(self._pods[address])}/portforward?ports={port}",
                    subprotocols=["v4.channel.k8s.io"],
                    keepalive_ping_interval_seconds=None,
                    timeout=network.CLIENT_TIMEOUT,
                ) as socket,
                contextlib.closing(_Stream(socket)) as stream,
            ):
                yield stream
        except WebSocketUpgradeError:
            self.is_refused = True
            raise

    def http_get(self, address: str, port: int, path: str) -> Page | None:
        with contextlib.suppress(*_ERRORS), self._open(address, port) as stream:
            return stream.http_get(path, 2 * network.TIMEOUT)
        return None

    def _ask_in_turn(
        self, questions: list[Question], timeout: float, end: float
    ) -> dict[Question, Answer]:
        """Ask one pod. A question that gets no reply spoils its connection for the next."""
        answers, pending = dict.fromkeys(questions, Answer("no reply")), questions[::-1]
        while pending and not self.is_refused and time.monotonic() < end:
            question = pending.pop()
            with (
                contextlib.suppress(*_ERRORS, dns.exception.DNSException),
                self._open(question.server, question.port) as stream,
            ):
                answers[question] = stream.ask(question, timeout)
                while pending and time.monotonic() < end:
                    question = pending.pop()
                    answers[question] = stream.ask(question, timeout)
        return answers

    def ask(
        self, questions: Iterable[Question], tries: int = 3, timeout: float = network.TIMEOUT
    ) -> dict[Question, Answer]:
        """Ask over TCP, which loses nothing, so one try gets the time of all."""
        by_pod: dict[str, list[Question]] = {}
        for question in dict.fromkeys(questions):
            by_pod.setdefault(question.server, []).append(question)
        shares = []
        for own in by_pod.values():
            count = min(max(len(own) - 1, 1), self.connections)  # the first question is quick
            shares += [own[start::count] for start in range(count)]
        end = time.monotonic() + _LONGEST
        ask = functools.partial(self._ask_in_turn, timeout=max(tries * timeout, 1), end=end)
        with ThreadPoolExecutor(2 * self.connections) as pool:
            return {q: a for found in pool.map(ask, shares) for q, a in found.items()}
