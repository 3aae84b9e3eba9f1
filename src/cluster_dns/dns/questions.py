"""A DNS question, its answer, and what the charm needs of whatever asks it."""

from collections.abc import Iterable
from typing import NamedTuple, Protocol

# No cache holds these, and a name that exists is denied for none of them.
RARE_TYPES = tuple(f"TYPE{number}" for number in range(65280, 65296))


class Question(NamedTuple):
    server: str
    name: str
    kind: str = "A"
    port: int = 53
    tcp: bool = False
    dnssec_ok: bool = False
    checking_disabled: bool = False
    record_class: str = "IN"


class Answer(NamedTuple):
    outcome: str  # a response code, or why there was none
    records: tuple[str, ...] = ()
    seconds: float = 0
    alias: str = ""  # the first CNAME's target
    is_recursive: bool = False  # whether whoever made it offers recursion
    has_soa: bool = False  # as a denial from a zone's own server has, and none of our rules' does
    ttl: int = 0

    @property
    def resolved(self) -> bool:
        """Whether it is a definite answer, which a denial also is."""
        return self.outcome in ("NOERROR", "NXDOMAIN")

    @property
    def is_a_reply(self) -> bool:
        """Whether the server replied at all."""
        return self.outcome.isupper()  # as only a response code is

    def __str__(self) -> str:
        return " ".join(self.records) or self.outcome.replace("NOERROR", "no record")


class DnsClient(Protocol):
    def ask(
        self, questions: Iterable[Question], tries: int = ..., timeout: float = ...
    ) -> dict[Question, Answer]: ...


class Page(NamedTuple):
    status: int
    text: str


class PodClient(DnsClient, Protocol):
    """One route to pods."""

    def http_get(self, address: str, port: int, path: str) -> Page | None: ...


class Network(PodClient, Protocol):
    """The direct route, which also reaches Services and resolvers."""

    def accepts_connections(self, targets: Iterable[tuple[str, int]]) -> bool: ...

    def refuses_connections(self, address: str, port: int) -> bool: ...


class PortForwarder(PodClient, Protocol):
    is_refused: bool
    connections: int  # the most to one pod, which answers the questions of each in turn


def record_type(address: str) -> str:
    return "AAAA" if ":" in address else "A"
