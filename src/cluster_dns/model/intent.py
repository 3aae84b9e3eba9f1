"""What Juju tells the charm: the options, who it is, and what an action asks for."""

import functools
from dataclasses import dataclass
from enum import Enum, auto

from cluster_dns.model.messages import StatusError
from cluster_dns.model.record import UNDER_NONE, Record
from cluster_dns.options import settings
from cluster_dns.options.settings import Options, Settings


class Request(Enum):
    RETRY = auto()  # try again all that was given up on
    CONFIRM = auto()  # the same, and let a held change through
    RESTART = auto()
    INHERIT = auto()
    FORGET = auto()
    HAND_BACK = auto()
    RELEASE = auto()  # the application is being removed


@functools.lru_cache(8)
def _parse(items: tuple[tuple[str, str | int | bool], ...]) -> Settings:
    return settings.parse(dict(items))


def settings_of(options: Options) -> Settings:
    return _parse(tuple(sorted(options.items())))


@dataclass(frozen=True)
class Intent:
    options: dict[str, str | int | bool]
    model: str
    unit: str
    install: int | None = None  # unknown until the peer relation exists
    mirror: Record | None = None
    cluster_registry: str = ""
    related: bool = False  # whether anyone takes the DNS address from us
    request: Request | None = None
    asked_at: str = ""
    mirror_format: int = 0  # a newer one gives no `mirror`

    @property
    def application(self) -> str:
        return self.unit.partition("/")[0]

    @property
    def owner(self) -> str:
        return f"{self.model}/{self.application}"

    def surveys(self, record: Record) -> bool:
        """Whether others' DNS is to be looked for, and inherited from."""
        return record.phase in UNDER_NONE or self.request in (Request.INHERIT, Request.FORGET)

    def settings_or_last(self, record: Record) -> Settings:
        """Return these options if they are valid, else the last that were."""
        try:
            return settings_of(self.options)
        except StatusError:
            if record.options is None:
                raise
            return settings_of(record.options)
