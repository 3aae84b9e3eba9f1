"""A question that a comparison asks the old and the new pods, and why it does."""

from enum import StrEnum

from cluster_dns.model.frozen import Frozen

# No name in these is on the internet, so a fresh label under one shows whether upstreams answer.
RESERVED_DOMAINS = ("invalid", "example", "test", "alt", "internal")


class Why(StrEnum):
    FORWARDER = "forwarder"  # a fresh label, which shows whether a zone's resolvers answer
    REQUIRED = "required"  # it is in `required-names`
    IN_USE = "in-use"  # it has resolved for a client
    SEARCHED = "searched"  # a search path leads clients past it, as long as it is denied
    SERVICE = "service"
    EXAMPLE = "example"  # it shows a part of the config that does not change
    NEIGHBOUR = "neighbour"  # it lies beside a part that does, or depends on one
    AS_SET = "as-set"  # it shows an entry that the options add


class Check(Frozen, frozen=True):
    """One question. In its name, * stands for a fresh label."""

    name: str
    kind: str
    why: Why
    expected: tuple[str, ...] = ()  # the records or the response code that an option calls for
    rewritten_to: str = ""  # the name whose answer a new rewrite must give
    is_local: bool = False  # whether its answer is known to come from no forwarder
    neighbour_of: str = ""  # the new record that would be the cause of a loss

    @property
    def is_for_upstreams(self) -> bool:
        return self.why is Why.FORWARDER and self.name.removeprefix("*.") in RESERVED_DOMAINS

    def __str__(self) -> str:
        return self.name if self.kind == "A" else f"{self.name} {self.kind}"
