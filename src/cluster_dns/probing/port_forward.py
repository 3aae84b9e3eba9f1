"""Ask pods over TCP through the API server's port-forward, from where they cannot be reached."""

import base64
import contextlib
import functools
import os
import time
from collections.abc import Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import dns.exception
import httpcore2
import httpx2
from wsproto.connection import Connection, ConnectionType
from wsproto.events import BytesMessage, CloseConnection

from cluster_dns.dns.questions import Answer, Question
from cluster_dns.kube.kinds import path_of
from cluster_dns.model.objects.names import Key
from cluster_dns.probing import network

_AT_ONCE = 6  # a server answers the questions of one connection in turn
_LONGEST = 20  # seconds for all the questions
_FAULTS = (OSError, httpx2.HTTPError, httpcore2.TimeoutException, httpcore2.NetworkError)
_DATA = b"\0"  # the channel that each message begins with


class _Link:
    """One forwarded connection. The first message on each channel only names the port."""

    def __init__(self, stream: Any) -> None:
        self._stream, self._frames = stream, Connection(ConnectionType.CLIENT)
        self._message, self._received, self._to_skip = b"", b"", 2

    def _receive(self, deadline: float) -> None:
        data = self._stream.read(65_536, max(deadline - time.monotonic(), 0.001))
        self._frames.receive_data(data or None)
        for event in self._frames.events():
            if isinstance(event, CloseConnection):
                raise ConnectionResetError
            if isinstance(event, BytesMessage):
                self._message += event.data
                if event.message_finished:
                    self._received += self._message[1:] if self._message[:1] == _DATA else b""
                    self._message = b""

    def get(self, path: str, patience: float) -> str:
        """In HTTP/1.0 a reply ends when its connection does."""
        request = BytesMessage(_DATA + f"GET {path} HTTP/1.0\r\n\r\n".encode())
        deadline = time.monotonic() + patience
        self._stream.write(self._frames.send(request), patience)
        with contextlib.suppress(ConnectionResetError):
            while True:
                self._receive(deadline)
        return self._received.partition(b"\r\n\r\n")[2].decode(errors="replace")

    def _take(self, count: int, deadline: float) -> bytes:
        while len(self._received) < self._to_skip + count:
            self._receive(deadline)
        taken = self._received[self._to_skip :][:count]
        self._received, self._to_skip = self._received[self._to_skip + count :], 0
        return taken

    def ask(self, question: Question, patience: float) -> Answer:
        query, started = network.query_for(question), time.monotonic()
        message = BytesMessage(_DATA + query.to_wire(prepend_length=True))
        self._stream.write(self._frames.send(message), patience)
        length = int.from_bytes(self._take(2, started + patience))
        return network.answer_in(self._take(length, started + patience), query, started)


class PortForward:
    def __init__(self, http: httpx2.Client, pods: Mapping[str, str]) -> None:
        """`pods` holds each pod's name by its address."""
        self._http, self._pods = http, pods
        self.is_refused = False

    @contextlib.contextmanager
    def _open(self, address: str, port: int) -> Iterator[_Link]:
        headers = {
            "Connection": "Upgrade",
            "Upgrade": "websocket",
            "Sec-WebSocket-Version": "13",
            "Sec-WebSocket-Key": base64.b64encode(os.urandom(16)).decode(),
            "Sec-WebSocket-Protocol": "v4.channel.k8s.io",
        }
        path = f"{path_of(Key('Pod', self._pods[address]))}/portforward?ports={port}"
        with self._http.stream("GET", path, headers=headers, timeout=network.AS_A_CLIENT) as reply:
            if reply.status_code != 101:
                self.is_refused = True
                raise ConnectionRefusedError
            yield _Link(reply.extensions["network_stream"])

    def get(self, address: str, port: int, path: str) -> str:
        """Return a page, which is empty if there is none."""
        with contextlib.suppress(*_FAULTS), self._open(address, port) as link:
            return link.get(path, 2 * network.PATIENCE)
        return ""

    def _ask_in_turn(
        self, questions: list[Question], patience: float, end: float
    ) -> dict[Question, Answer]:
        """They are all for one pod. A question that gets no reply spoils the connection."""
        answers, pending = dict.fromkeys(questions, Answer("no reply")), questions[::-1]
        while pending and not self.is_refused and time.monotonic() < end:
            question = pending.pop()
            with (
                contextlib.suppress(*_FAULTS, dns.exception.DNSException),
                self._open(question.server, question.port) as link,
            ):
                answers[question] = link.ask(question, patience)
                while pending and time.monotonic() < end:
                    question = pending.pop()
                    answers[question] = link.ask(question, patience)
        return answers

    def ask(
        self, questions: Iterable[Question], tries: int = 1, patience: float = network.PATIENCE
    ) -> dict[Question, Answer]:
        """TCP loses nothing, so one try gets the time of all."""
        by_pod: dict[str, list[Question]] = {}
        for question in dict.fromkeys(questions):
            by_pod.setdefault(question.server, []).append(question)
        shares = [each[start::_AT_ONCE] for each in by_pod.values() for start in range(_AT_ONCE)]
        end = time.monotonic() + _LONGEST
        ask = functools.partial(self._ask_in_turn, patience=max(tries * patience, 3), end=end)
        with ThreadPoolExecutor(2 * _AT_ONCE) as pool:
            return {q: a for found in pool.map(ask, filter(None, shares)) for q, a in found.items()}
