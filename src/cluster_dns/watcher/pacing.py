"""When the watcher may call. Its calls go ahead of Juju's own hooks, so it must leave them room."""

import math
from collections import Counter
from collections.abc import Hashable

MIN_GAP = 0.5  # seconds between two calls, in which a hook that is pending can start
LONGEST_GAP = 120
FREE_CALLS = 10  # for one cause, before the gap starts to double
RESET_AFTER = 30  # seconds after a call without that cause, which then starts afresh


def _doubled(times: int) -> float:
    return float(min(MIN_GAP * 2 ** min(max(times, 0), 20), LONGEST_GAP))


class Pacing:
    """Decides when to call. Each cause backs off by itself, and an outage waits for no back-off."""

    def __init__(self) -> None:
        self.pending: set[Hashable] = set()
        self._calls: Counter[Hashable] = Counter()
        self._last_call_for: dict[Hashable, float] = {}
        self._last_call, self._failures, self._is_urgent = -math.inf, 0, False
        self._called_for: set[Hashable] | None = None  # while a call lasts

    def notice(self, cause: Hashable, now: float, afresh: bool = False) -> None:
        """Note a reason to call. `afresh` resets its back-off."""
        is_known = cause in self.pending or cause in (self._called_for or ())
        is_reset = not is_known and now - self._last_call_for.get(cause, now) > RESET_AFTER
        if afresh or is_reset:
            del self._calls[cause]
        self.pending.add(cause)

    def hurry(self) -> None:
        """Let the next call skip every back-off."""
        self._is_urgent = True

    @property
    def is_calling(self) -> bool:
        return self._called_for is not None

    def next_call(self) -> float:
        """Return when it is due, which is never if nothing is pending or a call still lasts."""
        if self.is_calling:
            return math.inf
        if self._is_urgent:
            return self._last_call + MIN_GAP
        times = (
            self._last_call_for.get(cause, -math.inf)
            + _doubled(self._calls[cause] - FREE_CALLS + 1)
            for cause in self.pending
        )
        return max(min(times, default=math.inf), self._last_call + _doubled(self._failures))

    def begin_call(self) -> set[Hashable]:
        """Note that a call begins, and return its causes."""
        self._called_for, self.pending, self._is_urgent = self.pending, set(), False
        return self._called_for

    def end_call(self, has_succeeded: bool, now: float) -> None:
        causes, self._called_for = self._called_for or set(), None
        self._calls.update(causes)
        self._last_call, self._failures = now, 0 if has_succeeded else self._failures + 1
        self._last_call_for |= dict.fromkeys(causes, now)
        self.pending |= set() if has_succeeded else causes
