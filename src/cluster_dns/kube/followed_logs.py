"""Follow pods' logs. A log that is read afterwards lacks all that the kubelet has rotated."""

import math
import threading
import time
from collections import deque
from collections.abc import Mapping
from datetime import datetime
from typing import Self

from cluster_dns.kube import raw
from cluster_dns.kube.connection import Connection, TransientError
from cluster_dns.model.findings.messages import StatusError
from cluster_dns.model.objects.names import Json, Key

_MAX_FAILURES, _PAUSE = 3, 0.2  # in a row, and the seconds between them
_IDLE = 5  # seconds without a line, after which a stream is opened again or given up
_MAX_WAITING = 500_000  # lines


class FollowedLogs:
    """The logs of one container in several pods, which are read in the background while entered."""

    def __init__(
        self, connection: Connection, container: str, read_until: Mapping[str, str], age: float
    ) -> None:
        """`read_until` has each pod with its last line's time. If empty, `age` seconds are read."""
        self.read_until = dict(read_until)
        self._connection, self._container = connection, container
        self._since = time.monotonic() - age
        self._lines: deque[tuple[str, str, str]] = deque(maxlen=_MAX_WAITING)
        self._error: StatusError | None = None
        self._is_over = threading.Event()

    def __enter__(self) -> Self:
        for pod, last in self.read_until.items():
            threading.Thread(target=self._follow, args=(pod, last), daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self._is_over.set()

    def take(self) -> list[str]:
        """Return the lines that have come since the last call, or raise if a log cannot be read."""
        if self._error:
            raise self._error
        taken = [self._lines.popleft() for _ in range(len(self._lines))]
        self.read_until |= {pod: when for pod, when, _ in taken}
        return [text for _, _, text in taken]

    def _follow(self, pod: str, last: str) -> None:
        failures = 0
        while not self._is_over.is_set():
            try:
                last, failures = self._read_stream(pod, last), 0
            except StatusError as error:
                failures += 1
                if failures >= _MAX_FAILURES or not isinstance(error, TransientError):
                    self._error = error
                    return
            self._is_over.wait(_PAUSE)

    def _read_stream(self, pod: str, last: str) -> str:
        """Read on from the line of this time until the stream ends, and return the last time."""
        options: Json = {"container": self._container, "follow": True, "timestamps": True}
        age = math.ceil(time.monotonic() - self._since)
        options |= {"sinceTime": last} if last else {"sinceSeconds": max(age, 1)}
        known = datetime.fromisoformat(last) if last else None  # sinceTime has whole seconds
        for line in raw.log(self._connection, Key("Pod", pod), options, _IDLE):
            when, _, text = line.partition(" ")
            if self._is_over.is_set():
                break
            if when[:4].isdecimal() and (not known or datetime.fromisoformat(when) > known):
                known, last = None, when
                self._lines.append((pod, when, text))
        return last
