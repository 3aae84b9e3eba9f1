"""A change that waits to be confirmed, and why."""

from collections.abc import Iterable, Sequence
from enum import StrEnum
from typing import Self

from cluster_dns.model.answers.fact_key import FactKey, FactKind
from cluster_dns.model.frozen import Frozen
from cluster_dns.model.inputs.request import Request
from cluster_dns.model.objects import manifests

MAX_STORED = 200  # reasons from text, of which there may be thousands


class CheckKind(StrEnum):
    """What a canary's answer must be to pass a check."""

    RESOLVES = "resolves"  # if the old pods resolve it, or if it is required
    SAME_AS_BEFORE = "same-as-before"
    AS_SET = "as-set"
    KEEPS_RECORDS = "keeps-records"  # it may have others, but not none
    STILL_EXISTS = "still-exists"
    REQUIRED = "required"  # by the operator, if it holds on the old pods
    IN_USE = "in-use"  # a workload has asked for it, so it must keep a record
    KEEPS_CACHE = "keeps-cache"  # its name is a zone, and no question is asked


class Check(Frozen, frozen=True):
    """A question for a canary. In its name, * stands for a fresh label."""

    name: str
    required: bool = False  # whether it must resolve even if it does not on the old pods
    kind: str = "A"
    test: CheckKind = CheckKind.RESOLVES
    control: str = ""  # a name that shows how its forwarder answers, or that it is rewritten to
    forwarder_changes: bool = False  # or anything else on the name's way out
    expected: tuple[str, ...] = ()
    neighbour_of: str = ""  # the record that would be the cause of a difference
    seconds: int = 0  # for which the cache would serve
    count: int = 0  # how often a sample of real queries had it


class Difference(Frozen, frozen=True):
    """Something that a change would serve otherwise, or not at all."""

    key: FactKey
    was: str = ""
    would_be: str = ""
    check: Check | None = None  # the question that showed it, unless it was read from text

    def __str__(self) -> str:
        if self.key.kind is FactKind.UNRESOLVED:
            return f"asked for {self.key}, it gave {self.would_be}"
        if self.check and self.check.count:
            often = f"{self.check.count:,} times" if self.check.count > 1 else "once"
            return f"{self.key}, asked {often}, would give {self.would_be}"
        verb = "is set to" if self.key.kind is FactKind.NOT_AS_SET else "was"
        change = f": {verb} {self.was}, would be {self.would_be}" if self.was else ""
        return f"{self.key}{change}"


class Hold(Frozen, frozen=True):
    """What the operator has been shown, and so may confirm. With no reasons, nothing is held."""

    reasons: tuple[Difference, ...] = ()
    rest: str = ""  # the digest of the reasons that were too many to store
    request: Request | None = None  # an `inherit` that waits with them
    waived: tuple[FactKey, ...] = ()  # confirmed losses that last as long as the provider does

    @property
    def from_text(self) -> tuple[Difference, ...]:
        return tuple(each for each in self.reasons if not each.check)

    @property
    def from_answers(self) -> tuple[Difference, ...]:
        return tuple(each for each in self.reasons if each.check)

    def with_text(self, found: Sequence[Difference]) -> Self:
        """Return a copy with these reasons in place of those that were read from the config."""
        rest = manifests.digest(found[MAX_STORED:]) if len(found) > MAX_STORED else ""
        return self.replace(reasons=(*found[:MAX_STORED], *self.from_answers), rest=rest)

    def with_answers(self, found: Iterable[Difference]) -> Self:
        """Return a copy with these reasons in place of those that a canary showed."""
        return self.replace(reasons=(*self.from_text, *found))

    def has_shown(self, reasons: Sequence[Difference]) -> bool:
        """Say whether the operator has been shown every one of these reasons."""
        asked = Hold().with_text([each for each in reasons if not each.check])
        wanted = {*asked.reasons, *(each for each in reasons if each.check)}
        return wanted <= set(self.reasons) and asked.rest in ("", self.rest)
