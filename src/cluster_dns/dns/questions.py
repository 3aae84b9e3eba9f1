"""A DNS question, its answer, and what the charm needs of whatever asks it."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple, Protocol


class Question(NamedTuple):
    server: str
    name: str
    kind: str = "A"
    port: int = 53
    tcp: bool = False


class Answer(NamedTuple):
    outcome: str  # a response code, or why there was none
    records: tuple[str, ...] = ()
    seconds: float = 0
    alias: str = ""  # the first CNAME's target
    is_recursive: bool = False  # whether whoever made it offers recursion

    @property
    def resolved(self) -> bool:
        return self.outcome in ("NOERROR", "NXDOMAIN")

    def __str__(self) -> str:
        return " ".join(self.records) or self.outcome.replace("NOERROR", "no record")


class Prober(Protocol):
    def ask(self, questions: Iterable[Question], tries: int = ...) -> dict[Question, Answer]: ...

    def accepts_connections(self, targets: Mapping[str, int]) -> bool: ...

    def refuses_connections(self, address: str, port: int) -> bool: ...


def record_type(address: str) -> str:
    return "AAAA" if ":" in address else "A"
