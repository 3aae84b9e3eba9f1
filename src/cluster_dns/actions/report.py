"""What `diagnose` has found so far."""

from dataclasses import dataclass, field
from enum import IntEnum


class Urgency(IntEnum):
    """Worst first."""

    OUTAGE = 0
    FAILING = 1  # some queries get no answer
    BLOCKED = 2
    SLOW = 3
    WASTEFUL = 4


@dataclass
class Report:
    problems: list[tuple[Urgency, str]] = field(default_factory=list)
    sections: dict[str, str] = field(default_factory=dict)
    unreadable: list[str] = field(default_factory=list)  # what could not be looked at, and why

    def found(self, urgency: Urgency, what: str, remedy: str) -> None:
        self.problems.append((urgency, f"{what}; {remedy}" if remedy else what))

    @property
    def worst_first(self) -> list[str]:
        return [text for _, text in sorted(self.problems, key=lambda problem: problem[0])]
