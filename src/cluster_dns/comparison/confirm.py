"""Confirm a loss past both pods' caches.

A name may also fail because it has just been deleted, is slow, or comes and goes. A cache keeps an
answer for each type and for each setting of the flags DO and CD, so other ones reach the upstream.
"""

import math
import random
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from cluster_dns.comparison import judge
from cluster_dns.comparison.change import Change
from cluster_dns.comparison.judge import Answers, Outcome
from cluster_dns.comparison.sides import Sides
from cluster_dns.dns.questions import RARE_TYPES, Answer, Question, Result
from cluster_dns.model.answers.check import Check, Why

_TIMEOUT = 2.5
_FEW, _MANY = 16, 128  # questions to each side: to see whether a name varies, and by how much
_SIGNIFICANT = 4  # standard deviations, which chance gives once in 30,000 times
_STEADY = 0.9  # the share of like answers above which a name does not count as varying
_PAST_THE_CACHE = ((True, False), (False, True), (True, True))
_MAX_SCREENING, _PER_NAME = 2_000, (4, 24)  # questions


class Confirmed(NamedTuple):
    outcome: Outcome
    would_be: str = ""
    is_stale: bool = False


class _Tally(NamedTuple):
    """How one side answers the rare types of a name."""

    bad: list[Answer]
    asked: int

    @property
    def share(self) -> float:
        return len(self.bad) / self.asked if self.asked else 0

    @property
    def is_mixed(self) -> bool:
        return 0 < self.share < 1


def _rare_types(sides: Sides, pod: Question, check: Check, count: int) -> list[Question]:
    """Return questions that no cache holds. With DO, dnsmasq does not deny them from its own."""
    question = sides.question(pod, check)._replace(dnssec_ok=True)
    return [question._replace(kind=kind) for kind in random.sample(RARE_TYPES, count)]


def _tally(check: Check, answers: Sequence[Answer]) -> _Tally:
    """Count the answers that a client of this name could not have done with."""
    fine = {Why.SEARCHED: ("NXDOMAIN",), Why.FORWARDER: ("NOERROR", "NXDOMAIN")}.get(
        check.why, ("NOERROR",)
    )
    asked = [each for each in answers if each.was_asked]
    bad = [each for each in asked if each.outcome not in (*fine, "NOTIMP", "FORMERR")]
    return _Tally(bad, len(asked))


def _fails_more_often(old: _Tally, new: _Tally) -> bool:
    """Compare the two shares, by the usual test for two proportions."""
    both = (len(old.bad) + len(new.bad)) / (old.asked + new.asked)
    deviation = math.sqrt(both * (1 - both) * (1 / old.asked + 1 / new.asked))
    return new.share - old.share > _SIGNIFICANT * deviation


def _is_always_lost(
    check: Check, change: Change, first: Answers, olds: list[Answer], news: list[Answer]
) -> bool:
    """Say whether no fresh answer of the old pods is kept by any of the new pod's.

    Where the old pods get no fresh answer, the one in their cache stands.
    """
    olds = [each for each in olds if each.resolved] or [first.old]
    news = [first.new, *(each for each in news if each.was_asked)]
    pairs = (first._replace(old=old, new=new) for old in olds for new in news)
    if any(judge.judge(check, change, each) is Outcome.KEPT for each in pairs):
        return False
    if not first.new.records or judge.leads_elsewhere(check, first.old, first.new):
        return True
    # An authoritative server that rotates its addresses looks like a rule of the pod's own.
    own = (side for side in ([first.old, *olds], news) if side[0].records)
    return all(judge.agree(check, a, s[0]) for s in own if not s[0].is_recursive for a in s)


def _is_gone(check: Check, change: Change, first: Answers, old: _Tally) -> bool:
    """Say whether the one resolver of both sides now denies the name.

    CoreDNS before 1.10.1 keeps one answer for all flags, so only other types show that.
    """
    are_forwarded = first.old.is_recursive and first.new.is_recursive and not check.is_local
    denials = [each for each in (first.new, *old.bad) if each.result is Result.DENIED]
    return are_forwarded and not change.moves(check.name) and len(denials) > old.asked > 0


def confirm(
    sides: Sides, change: Change, suspects: Mapping[Check, Answers]
) -> dict[Check, Confirmed]:
    """Ask again about each of these checks, and return whether its answer is lost."""

    def tallies(checks: list[Check], count: int, *more: Question) -> None:
        pods = (sides.old[0], sides.new)
        asked = {(c, pod): _rare_types(sides, pod, c, count) for c in checks for pod in pods}
        known.update(
            sides.asker.ask([*more, *(q for qs in asked.values() for q in qs)], 1, _TIMEOUT)
        )
        for check in checks:
            rates[check] = [_tally(check, [known[q] for q in asked[check, pod]]) for pod in pods]

    known: dict[Question, Answer] = {}
    rates: dict[Check, list[_Tally]] = {}
    to_old = {
        check: [
            sides.question(sides.old[0], check)._replace(dnssec_ok=do, checking_disabled=cd)
            for do, cd in _PAST_THE_CACHE
        ]
        for check in suspects
    }
    # No client sets CD, which would let the new pods past a resolver that fails to validate.
    to_new = {
        check: [sides.question(sides.new, check)._replace(dnssec_ok=do) for do in (False, True)]
        for check in suspects
    }
    tallies(list(suspects), _FEW, *(q for c in suspects for q in (*to_old[c], *to_new[c])))
    tallies([check for check in suspects if any(each.is_mixed for each in rates[check])], _MANY)

    def verdict_on(check: Check, first: Answers) -> Confirmed:
        old, new = rates[check]
        if not old.asked or not new.asked:
            return Confirmed(Outcome.UNKNOWN)
        if new.is_mixed or old.is_mixed:
            if _fails_more_often(old, new):
                return Confirmed(Outcome.LOST, f"{new.bad[0]} for {new.share:.0%} of queries")
            if any(1 - _STEADY < each.share < _STEADY for each in (old, new)):
                return Confirmed(Outcome.KEPT)
        olds, news = ([known[each] for each in side[check]] for side in (to_old, to_new))
        is_lost = _is_always_lost(check, change, first, olds, news)
        if not is_lost or _is_gone(check, change, first, old):
            return Confirmed(Outcome.KEPT)
        is_stale = old.share == 1 and not any(each.resolved for each in (*old.bad, first.new))
        return Confirmed(Outcome.LOST, str(first.new), is_stale)

    return {check: verdict_on(check, first) for check, first in suspects.items()}


def resolving_only_sometimes(sides: Sides, checks: Sequence[Check], of_all: int) -> list[Check]:
    """Return the checks whose names the new pod has resolved once, but does not always.

    `of_all` is how many names the comparison has, which share a fixed number of questions.
    """
    count = min(max(_MAX_SCREENING // max(of_all, 1), _PER_NAME[0]), _PER_NAME[1])
    asked = {check: _rare_types(sides, sides.new, check, count) for check in checks}
    answers = sides.asker.ask((q for questions in asked.values() for q in questions), 1, _TIMEOUT)
    tallies = {check: _tally(check, [answers[q] for q in asked[check]]) for check in checks}
    return [check for check, tally in tallies.items() if tally.bad or not tally.asked]
