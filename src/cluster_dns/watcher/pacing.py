"""When the watcher may call. Its calls go ahead of Juju's own hooks, so it must leave them room."""

import math
from collections import Counter
from collections.abc import Hashable

LEAST_GAP = 0.5  # seconds between two calls, in which a hook that is pending can start
LONGEST_GAP = 120
FREE_CALLS = 10  # for one cause, before the gap starts to double
CALM = 30  # seconds after a call without that cause, which then starts afresh


def _doubled(times: int) -> float:
    return float(min(LEAST_GAP * 2 ** min(max(times, 0), 20), LONGEST_GAP))


class Pacing:
    """Each cause backs off by itself, so a pod that keeps crashing delays no other repair."""

    def __init__(self) -> None:
        self._pending: set[Hashable] = set()
        self._calls: Counter[Hashable] = Counter()
        self._last_call_for: dict[Hashable, float] = {}
        self._last_call, self._failures = -math.inf, 0

    def notice(self, cause: Hashable, now: float) -> None:
        if cause not in self._pending and now - self._last_call_for.get(cause, now) > CALM:
            del self._calls[cause]
        self._pending.add(cause)

    def start_afresh(self) -> None:
        self._calls.clear()

    def next_call(self) -> float:
        """Return when it is due, which is never if nothing is pending."""
        times = (
            self._last_call_for.get(cause, -math.inf)
            + _doubled(self._calls[cause] - FREE_CALLS + 1)
            for cause in self._pending
        )
        return max(min(times, default=math.inf), self._last_call + _doubled(self._failures))

    def called(self, has_succeeded: bool, now: float) -> None:
        self._calls.update(self._pending)
        self._last_call, self._failures = now, 0 if has_succeeded else self._failures + 1
        self._last_call_for |= dict.fromkeys(self._pending, now)
        if has_succeeded:
            self._pending.clear()
