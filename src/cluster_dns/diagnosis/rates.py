"""Ask until it is known what share of queries fails or is slow. One failure proves nothing."""

import itertools
from collections.abc import Callable, Hashable, Iterable, Mapping
from dataclasses import dataclass
from typing import TypeVar

from cluster_dns.dns.questions import Answer, Question, fresh_label
from cluster_dns.kube.clock import Clock

SLOW = 0.5  # seconds
# In four rounds of fifty, a fault of one query in twenty goes unseen once in 28,000 runs.
_ROUNDS, _IN_A_ROUND = 4, 50
_FIRST, _LATER = 6, 10  # in the round that finds what is dead, and while only time is left
# A stall of this machine spoils one round, and is no fault of the cluster's.
_LEAST_BAD, _LEAST_BAD_ROUNDS = 5, 3
_LONGEST = 8  # seconds, in which what is not settled is asked again
K = TypeVar("K", bound=Hashable)
Ask = Callable[[Iterable[Question]], dict[Question, Answer]]


@dataclass
class Tally:
    """How many of some queries were bad, over some rounds."""

    total: int = 0
    bad: int = 0
    slow: int = 0  # of the bad ones, those that were answered in the end
    bad_rounds: int = 0
    outcome: str = ""  # of the last that failed

    def add(self, total: int, failed: int, slow: int) -> None:
        self.total, self.bad, self.slow = (
            self.total + total,
            self.bad + failed + slow,
            self.slow + slow,
        )
        self.bad_rounds += bool(failed + slow)

    def add_answers(self, answers: Iterable[Answer], way_there: float) -> None:
        asked = [each for each in answers if each.was_asked]
        failed = [each.outcome for each in asked if not each.resolved]
        slow = sum(each.resolved and each.seconds > SLOW + way_there for each in asked)
        self.add(len(asked), len(failed), slow)
        self.outcome = next(iter(failed), self.outcome)

    @property
    def is_dead(self) -> bool:
        return self.total >= _FIRST and self.bad - self.slow == self.total

    @property
    def is_a_symptom(self) -> bool:
        return self.is_dead or (self.bad >= _LEAST_BAD and self.bad_rounds >= _LEAST_BAD_ROUNDS)

    @property
    def is_settled(self) -> bool:
        return self.is_a_symptom or not self.bad

    @property
    def rate(self) -> str:
        return share(self.bad, self.total)

    def __str__(self) -> str:
        failed = f"{self.bad - self.slow:,} got {self.outcome or 'an error'}" * (
            self.bad > self.slow
        )
        slow = f"{self.slow:,} took over {SLOW} s" * bool(self.slow)
        return f"of {self.total:,} queries, {' and '.join(filter(None, (failed, slow)))}"


def share(part: float, whole: float) -> str:
    return f"{min(part / whole, 1):.{0 if part >= whole / 100 else 1}%}"


def _fresh(like: list[Question], count: int) -> list[Question]:
    """Return questions that no cache holds, under the names of these, for each in turn."""
    turns = itertools.islice(itertools.cycle(like), count)
    return [each._replace(name=f"{fresh_label()}.{each.name}") for each in turns]


def measure(
    targets: Mapping[K, list[Question]],
    ask: Ask,
    clock: Clock,
    seconds: float = 0,
    way_there: float = 0,
    after_round: Callable[[dict[K, int]], bool] = lambda _: True,
) -> dict[K, Tally]:
    """Ask each target in rounds, for at least this long, and return how it went.

    `way_there` is what the route adds to an answer's time. `after_round` is given how many
    questions each target has had, and says whether what it watches is settled too.
    """
    tallies, began = {key: Tally() for key in targets}, clock.monotonic()
    counts = dict.fromkeys(targets, _FIRST)
    for number in itertools.count(1):
        asked = {key: _fresh(targets[key], count) for key, count in counts.items()}
        answers = ask(each for questions in asked.values() for each in questions)
        for key, questions in asked.items():
            tallies[key].add_answers((answers[each] for each in questions), way_there)
        is_settled = after_round(counts) and all(each.is_settled for each in tallies.values())
        lasted = clock.monotonic() - began
        is_enough = (number > _ROUNDS and is_settled) or (
            number > _LEAST_BAD_ROUNDS and lasted > _LONGEST
        )
        if is_enough and lasted >= seconds:
            break
        counts = {
            key: _IN_A_ROUND if number <= _ROUNDS or not each.is_settled else _LATER
            for key, each in tallies.items()
            if not each.is_dead
        }
        if number > _ROUNDS:
            clock.sleep(1)
    return tallies
