"""What a Juju controller would store about one application."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

Bag = dict[str, str]
LONGEST_MESSAGE = 120


class Status(NamedTuple):
    level: str = "unknown"
    message: str = ""

    @property
    def as_shown(self) -> "Status":
        """`juju status` cuts a message short."""
        is_long = len(self.message.encode()) > LONGEST_MESSAGE
        start = self.message.encode()[: LONGEST_MESSAGE - 3].decode(errors="ignore")
        return Status(self.level, f"{start}...") if is_long else self


@dataclass
class Unit:
    name: str
    folder: Path
    status: Status = field(default_factory=Status)
    dying: bool = False


@dataclass
class Relation:
    id: int
    endpoint: str
    remote: str
    bags: dict[str, Bag] = field(default_factory=dict)  # by unit or application name
    # By our unit: the remote units that it has seen depart, whose bags it can still read.
    departed: dict[str, set[str]] = field(default_factory=dict)
    left_by: set[str] = field(default_factory=set)  # our units for which it no longer exists

    def remote_units(self, seen_from: str) -> list[str]:
        gone = {seen_from, *self.departed.get(seen_from, ())}
        return [
            name for name in self.bags if name.startswith(f"{self.remote}/") and name not in gone
        ]


@dataclass
class State:
    name: str
    config: dict[str, Any]
    leader: str = ""
    version: str = ""
    status: Status = field(default_factory=Status)
    units: dict[str, Unit] = field(default_factory=dict)
    relations: dict[int, Relation] = field(default_factory=dict)
    secrets: dict[str, Bag] = field(default_factory=dict)
    ungranted: set[str] = field(default_factory=set)  # of those secrets
    log: list[str] = field(default_factory=list)
