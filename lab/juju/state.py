"""What a Juju controller would store about one application."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

Bag = dict[str, str]


class Status(NamedTuple):
    level: str = "unknown"
    message: str = ""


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

    def remote_units(self, seen_from: str) -> list[str]:
        return [n for n in self.bags if n.startswith(f"{self.remote}/") and n != seen_from]


@dataclass
class State:
    name: str
    config: dict[str, Any]
    leader: str = ""
    dying: bool = False
    version: str = ""
    status: Status = field(default_factory=Status)
    units: dict[str, Unit] = field(default_factory=dict)
    relations: dict[int, Relation] = field(default_factory=dict)
    secrets: dict[str, Bag] = field(default_factory=dict)
    log: list[str] = field(default_factory=list)
