"""Findings, and the one status that they add up to."""

from collections.abc import Iterable
from enum import IntEnum
from typing import NamedTuple


class Severity(IntEnum):
    """Worst first."""

    DOWN = 0
    DEGRADED = 1
    PROBLEM = 2  # something is held, has failed or is wrong
    UNDER_WAY = 3
    WELL = 4
    NOTE = 5

    def __str__(self) -> str:
        return self.name.lower().replace("_", " ")

    @property
    def level(self) -> str:
        """Return Juju's name for it."""
        if self <= Severity.PROBLEM:
            return "blocked"
        return "waiting" if self is Severity.UNDER_WAY else "active"


class Status(NamedTuple):
    level: str
    message: str


class Finding(NamedTuple):
    severity: Severity
    message: str


def worst_first(findings: Iterable[Finding]) -> list[Finding]:
    return sorted(dict.fromkeys(findings), key=lambda finding: finding.severity)


def summarise(*findings: Finding) -> Status:
    """The worst leads. A problem is not hidden behind ill health, nor a note behind good health."""
    worst, *others = worst_first(findings)
    parts = [worst.message]
    if worst.severity < Severity.PROBLEM:
        parts += [f"also {each.message}" for each in others if each.severity is Severity.PROBLEM][
            :1
        ]
    elif worst.severity is Severity.WELL:
        parts += [each.message for each in others if each.severity is Severity.NOTE]
    return Status(worst.severity.level, "; ".join(parts))
