"""Read the end of a pod's log. Its lines are any client's text, so they are shown cleaned."""

import re
from typing import NamedTuple

from cluster_dns.kube.client import Cluster
from cluster_dns.kube.connection import RefusedError
from cluster_dns.model.findings.messages import one_line
from cluster_dns.model.findings.redaction import redact_log
from cluster_dns.model.objects import manifests
from cluster_dns.model.objects.names import Json, key_of

LINES = 2_000  # from the end of each log
RECENT = 300  # seconds
_MAX_BYTES, _LONGEST_LINE = 2_000_000, 700
_TIMESTAMP = re.compile(r"(\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d)[.\d]*(Z|[-+]\d\d:\d\d) ")
_ERROR = re.compile(
    r"\[(?:ERROR|FATAL)\]|^[EF]\d{4} |^panic|level=(?:error|fatal)|^(?i:error|fatal)\b"
)
_ROUTINE = re.compile(
    r"\[(?:INFO|DEBUG|WARNING)\]|^[IW]\d{4} |^\S+:\d+( on \S+)?$|^CoreDNS-|^linux/|^maxprocs|^\s|^$"
)


class Line(NamedTuple):
    raw: str
    age: float  # seconds
    is_previous: bool  # whether it is from before the container's last restart

    def __str__(self) -> str:
        return one_line(redact_log(re.sub(r"\x1b\[[0-9;]*[A-Za-z]", "", self.raw)))

    @property
    def is_recent(self) -> bool:
        return not self.is_previous and self.age < RECENT


class Log(NamedTuple):
    lines: tuple[Line, ...] = ()  # the oldest first
    last_words: Line | None = None  # of a container that has exited

    def find(self, pattern: str) -> tuple[Line, re.Match[str]] | None:
        """Return the newest line that matches, with the match in its cleaned text."""
        compiled = re.compile(pattern)
        found = (line for line in reversed(self.lines) if compiled.search(line.raw))
        matches = ((line, compiled.search(str(line))) for line in found)
        return next(((line, match) for line, match in matches if match), None)

    @property
    def recent(self) -> "Log":
        return Log(tuple(line for line in self.lines if line.is_recent))

    @property
    def errors(self) -> list[Line]:
        """The lines that report an error, the newest first."""
        found = [line for line in reversed(self.lines) if _ERROR.search(line.raw)]
        return list(dict.fromkeys([*filter(None, [self.last_words]), *found]))


def _lines(
    cluster: Cluster, pod: Json, container: str, is_previous: bool, count: int
) -> list[Line]:
    options = {"tailLines": count, "limitBytes": _MAX_BYTES, "timestamps": True}
    found, now = [], cluster.now()
    try:
        for text in cluster.log(key_of(pod), container, previous=is_previous, **options):
            stamp = _TIMESTAMP.match(text)
            age = now - manifests.seconds(stamp[1] + stamp[2]) if stamp else 0
            found.append(
                Line(text[stamp.end() if stamp else 0 :][:_LONGEST_LINE], age, is_previous)
            )
    except RefusedError as error:
        if error.code == 403:  # any other says that the container has left no such log
            raise
    return found


def _last_words(lines: list[Line]) -> Line | None:
    """Return the line that tells why a program exited. A panic's comes before its stack."""
    panics = [line for line in lines if line.raw.startswith(("panic:", "fatal error:"))]
    return next(iter(panics + [x for x in reversed(lines) if not _ROUTINE.search(x.raw)]), None)


def read(cluster: Cluster, pod: Json, lines: int = LINES) -> Log:
    """Return the current and the previous log of each container that has run."""
    found, last_words = list[Line](), None
    statuses = pod.get("status", {})
    failed = [each for each in statuses.get("initContainerStatuses", ()) if not each["ready"]]
    for status in (*failed, *statuses.get("containerStatuses", ())):
        state, has_ended = status.get("state", {}), status.get("lastState")
        previous = _lines(cluster, pod, status["name"], True, lines) if has_ended else []
        has_run = "running" in state or "terminated" in state
        current = _lines(cluster, pod, status["name"], False, lines) if has_run else []
        found += previous + current
        last_words = last_words or _last_words(current if "terminated" in state else previous)
    return Log(tuple(found), last_words)
