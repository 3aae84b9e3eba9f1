"""Findings, and the one status that they add up to."""

import re
from collections.abc import Callable, Iterable
from enum import IntEnum, StrEnum
from typing import NamedTuple

from cluster_dns.model.inputs.option_values import Changes

LONGEST_STATUS = 120  # bytes; no more of a status is shown
_MIN_CAUSE = 40
_GAP = " ... "
_SEE_STATUS = "see the `status` action"
# Returns the command that sets these options, or nothing if none would read well.
CommandFormatter = Callable[[Changes], str]


class Severity(IntEnum):
    """How bad a finding is, worst first."""

    DOWN = 0
    DEGRADED = 1
    PROBLEM = 2  # something is held, has failed or is wrong
    IN_PROGRESS = 3
    HEALTHY = 4
    NOTE = 5

    def __str__(self) -> str:
        return ("down", "degraded", "problem", "under way", "well", "note")[self]

    @property
    def level(self) -> str:
        """Return Juju's name for it."""
        if self <= Severity.PROBLEM:
            return "blocked"
        return "waiting" if self is Severity.IN_PROGRESS else "active"


class State(StrEnum):
    """Whether the work on the options is over, in the words of Kubernetes's kstatus."""

    RECONCILING = "reconciling"  # more is to come by itself
    STALLED = "stalled"  # something is held, has failed or is down, and stays so
    READY = "ready"


class Hop(StrEnum):
    """The places that a query passes, in order."""

    CLIENT = "client"
    KUBELET = "kubelet"
    NODE = "node"
    SERVICE = "service"
    POLICIES = "network-policies"
    PODS = "pods"
    CONFIG = "config"
    FORWARDERS = "forwarders"


class Status(NamedTuple):
    """A unit's status, as Juju shows it."""

    level: str
    message: str


def no_commands(_: Changes) -> str:
    """Format no remedy as a command, so that its advice is shown."""
    return ""


class Remedy(NamedTuple):
    """What to do about a finding."""

    advice: str = ""  # in words that suit both the charm and the command
    to_set: Changes = {}  # the options that follow the advice, if that is all that it takes
    otherwise: str = ""

    def format(self, format_command: CommandFormatter = no_commands) -> str:
        """Return the remedy as text, with a command to run where there is one."""
        command = self.to_set and format_command(self.to_set)
        ways = (f"run `{command}`" if command else self.advice, self.otherwise)
        return ", or ".join(filter(None, ways))


class BadValue(NamedTuple):
    """What is wrong with an option, and on which line of its value."""

    option: str
    problem: str
    line: int = 0


class Finding(NamedTuple):
    """Something that was found about the cluster or the options, and what to do about it."""

    severity: Severity
    cause: str
    remedy: Remedy = Remedy()
    code: str = ""  # stays the same from release to release, though the words may change
    brief: "Finding | None" = None  # the same in fewer words
    hop: Hop | None = None  # where on a query's way it is, if it is there at all
    evidence: str = ""  # what showed it, such as a line of a log
    bad_value: BadValue | None = None
    pattern: str = ""  # what the same finding about another pod would share with it

    def format(self, format_command: CommandFormatter = no_commands) -> str:
        return "; ".join(filter(None, (self.cause, self.remedy.format(format_command))))

    def at_most(self, severity: Severity) -> "Finding":
        """Return the finding as no worse than this."""
        return self._replace(severity=max(self.severity, severity))

    def with_remedy(self, advice: str) -> "Finding":
        brief = self.brief and self.brief.with_remedy(advice)
        return self._replace(remedy=Remedy(advice), brief=brief)


def worst_first(findings: Iterable[Finding]) -> list[Finding]:
    """Return the findings by severity, each once."""
    unique = {(each.severity, each.format()): each for each in findings}
    return sorted(unique.values(), key=lambda finding: finding.severity)


def format_findings(findings: Iterable[Finding], format_command: CommandFormatter) -> str:
    """Return every finding in its long form, one on each line."""
    return "\n".join(
        f"{each.severity}: {each.format(format_command)}" for each in worst_first(findings)
    )


def as_results(findings: Iterable[Finding], format_command: CommandFormatter) -> dict[str, str]:
    """Return the results `findings` and `codes`, which are in the same order."""
    ordered = worst_first(findings)
    codes = ",".join(each.code for each in ordered)
    return {"findings": format_findings(ordered, format_command), "codes": codes}


def _size(text: str) -> int:
    return len(text.encode())


def _truncate_middle(text: str, room: int) -> str:
    """Cut the middle out of a text that is too long.

    A cause begins with what is wrong and ends with how, so both ends are kept.
    """
    if _size(text) <= room:
        return text
    whole, kept = text.encode(), room - len(_GAP)
    start = re.sub(r" \S{0,15}$", "", whole[: kept * 3 // 5].decode(errors="ignore"))
    end = whole[len(whole) - kept + _size(start) :].decode(errors="ignore")
    return start + _GAP + re.sub(r"^\S{0,15} ", "", end)


def _wordings(finding: Finding, format_command: CommandFormatter, room: int) -> list[str]:
    """Return the forms of the finding that fit in the room, the fullest first."""
    forms = (finding, finding.brief or finding)
    found = (form.format(each) for form in forms for each in (format_command, no_commands))
    return [text for text in found if _size(text) <= room]


def _with_room_for_remedy(causes: list[str], remedy: str) -> str:
    """Join the causes and the remedy, shortening the causes so that the remedy fits."""
    if _size(remedy) > LONGEST_STATUS - _MIN_CAUSE:
        remedy = _SEE_STATUS
    separators = len(causes) if remedy else len(causes) - 1
    room = LONGEST_STATUS - _size(remedy) - len("; ") * separators
    if len(causes) > 1:  # the outage gives way to its reason, but keeps two fifths of the room
        causes = [
            _truncate_middle(causes[0], max(room - _size(causes[1]), room * 2 // 5)),
            causes[1],
        ]
    last = _truncate_middle(causes[-1], room - sum(map(_size, causes[:-1])))
    return "; ".join(filter(None, (*causes[:-1], last, remedy)))


def _with_notes(message: str, notes: list[Finding], format_command: CommandFormatter) -> str:
    """Append as many notes as fit in a status."""
    for number, note in enumerate(notes):
        pointer = "; more in `status`"
        room = (
            LONGEST_STATUS
            - _size(f"{message}; ")
            - (len(pointer) if len(notes) > number + 1 else 0)
        )
        without_remedy = Finding(note.severity, (note.brief or note).cause, Remedy("see `status`"))
        fitting = _wordings(note, format_command, room)
        fitting += _wordings(without_remedy, format_command, room)
        if not fitting:
            return _truncate_middle(message, LONGEST_STATUS - len(pointer)) + pointer
        message += f"; {fitting[0]}"
    return message


def summarise(*findings: Finding, format_command: CommandFormatter = no_commands) -> Status:
    """Return the one status that the findings add up to.

    The worst leads. An outage does not hide a problem, and good health does not hide a note.
    """
    worst, *others = worst_first(findings)
    level, brief = worst.severity.level, worst.brief or worst
    problem = next((each for each in others if each.severity is Severity.PROBLEM), None)
    if problem and worst.severity < Severity.PROBLEM:
        whole = f"{worst.format(format_command)}; also {problem.format(format_command)}"
        problem = problem.brief or problem
        short = _with_room_for_remedy([brief.cause, f"also {problem.cause}"], problem.remedy.advice)
        return Status(level, whole if _size(whole) <= LONGEST_STATUS else short)
    fitting = _wordings(worst, format_command, LONGEST_STATUS)
    message = fitting[0] if fitting else _with_room_for_remedy([brief.cause], brief.remedy.advice)
    notes = [each for each in others if each.severity is Severity.NOTE]
    is_healthy = worst.severity is Severity.HEALTHY
    return Status(level, _with_notes(message, notes, format_command) if is_healthy else message)
