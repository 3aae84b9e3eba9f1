"""A change that waits to be confirmed, and why."""

from collections.abc import Iterable, Sequence
from typing import Self

from cluster_dns.model.answers.fact_key import FactKey
from cluster_dns.model.answers.reasons import MeasuredReason, Reason
from cluster_dns.model.frozen import Frozen
from cluster_dns.model.inputs.request import Request
from cluster_dns.model.objects import manifests

MAX_STORED = 200  # reasons from text, of which there may be thousands


class Hold(Frozen, frozen=True):
    """What the operator has been shown, and so may confirm. With no reasons, nothing is held."""

    reasons: tuple[Reason, ...] = ()
    rest: str = ""  # the digest of the reasons that were too many to store
    request: Request | None = None  # an `inherit` that waits with them
    waived: tuple[FactKey, ...] = ()  # confirmed losses that last as long as the provider does
    confirmed: tuple[str, ...] = ()  # for the rollout under way, as `accept-losses` has them

    @property
    def from_text(self) -> tuple[Reason, ...]:
        return tuple(each for each in self.reasons if not isinstance(each, MeasuredReason))

    @property
    def from_answers(self) -> tuple[MeasuredReason, ...]:
        return tuple(each for each in self.reasons if isinstance(each, MeasuredReason))

    def with_text(self, found: Sequence[Reason]) -> Self:
        """Return a copy with these reasons in place of those that were read from the config."""
        rest = manifests.digest(found[MAX_STORED:]) if len(found) > MAX_STORED else ""
        return self.replace(reasons=(*found[:MAX_STORED], *self.from_answers), rest=rest)

    def with_answers(self, found: Iterable[MeasuredReason]) -> Self:
        """Return a copy with these reasons in place of those that a comparison gave."""
        return self.replace(reasons=(*self.from_text, *found))

    def has_shown(self, reasons: Sequence[Reason]) -> bool:
        """Say whether the operator has been shown every one of these reasons."""
        given = Hold(tuple(reasons))
        asked = given.with_text(given.from_text)
        return set(asked.reasons) <= set(self.reasons) and asked.rest in ("", self.rest)
