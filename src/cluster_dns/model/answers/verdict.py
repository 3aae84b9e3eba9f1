"""What a comparison of the old and the new pods' answers comes to."""

from typing import NamedTuple, Self

from cluster_dns.model.answers.reasons import LostAnswer, MeasuredReason, NotChecked
from cluster_dns.model.frozen import Frozen
from cluster_dns.model.state.traffic import Traffic


class Verdict(NamedTuple):
    """A change has passed if there is no reason that the operator has not accepted."""

    lost: tuple[LostAnswer, ...] = ()
    not_checked: tuple[NotChecked, ...] = ()
    names: int = 0  # that were asked
    request: str = ""  # identifies what was compared

    @property
    def reasons(self) -> tuple[MeasuredReason, ...]:
        return (*self.lost, *self.not_checked)

    def with_gap(self, no_sample: NotChecked | None) -> "Verdict":
        """Add why there is no sample, unless no name could have been asked anyway."""
        gaps = (no_sample,) if no_sample and self.names else ()
        return self._replace(not_checked=(*self.not_checked, *gaps))


class Evidence(Frozen, frozen=True):
    """What the last verdict rests on."""

    names: int = 0
    names_in_use: int = 0  # of those
    queries: int = 0  # in the last sample of clients' queries
    skipped: tuple[NotChecked, ...] = ()  # which the operator accepted

    @classmethod
    def of(cls, verdict: Verdict, traffic: Traffic, accepted: frozenset[str]) -> Self:
        in_use = min(sum(not each.is_denied for each in traffic.names), verdict.names)
        skipped = tuple(each for each in verdict.not_checked if each.accept_key in accepted)
        return cls(verdict.names, in_use, traffic.queries if in_use else 0, skipped)

    def __str__(self) -> str:
        found = f"{self.names:,} names compared, {self.names_in_use:,} of them in use"
        sample = f"by a sample of {self.queries:,} queries" if self.queries else "0 queries sampled"
        return "; ".join((f"{found}, {sample}", *map(str, self.skipped)))
