"""When the watcher may call. Its calls go ahead of Juju's own hooks, so it must leave them room."""

import math
from collections import Counter
from collections.abc import Hashable

from cluster_dns.kube.watch import EventType, WatchEvent
from cluster_dns.model.objects.names import Json, Key, key_of
from cluster_dns.watcher.config import Watch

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
        self._routing: dict[Key, object] = {}  # what was last seen of a Service or its endpoints

    def notice(self, cause: Hashable, now: float, afresh: bool = False) -> None:
        """Note a reason to call. `afresh` resets its back-off."""
        is_reset = (
            cause not in self.pending and now - self._last_call_for.get(cause, now) > RESET_AFTER
        )
        if afresh or is_reset:
            del self._calls[cause]
        self.pending.add(cause)

    def notice_event(self, watch: Watch, event: WatchEvent, now: float) -> None:
        self.notice(watch, now)
        if watch.carries_queries and event.manifest:
            self._is_urgent |= self._may_be_outage(event.manifest, event.type is EventType.DELETED)

    def _may_be_outage(self, manifest: Json, is_deleted: bool) -> bool:
        """Say whether a Service has gone or been re-aimed, or a slice has lost its last pod."""
        key, spec = key_of(manifest), manifest.get("spec", {})
        if key.kind == "Service":
            state: object = None if is_deleted else (spec.get("selector"), spec.get("ports"))
        else:
            ready = (
                each["conditions"].get("ready", True) for each in manifest.get("endpoints") or ()
            )
            state = not is_deleted and any(ready)
        has_changed = key not in self._routing or self._routing.pop(key) != state
        if not is_deleted:
            self._routing[key] = state
        return has_changed and state is not True

    def next_call(self) -> float:
        """Return when it is due, which is never if nothing is pending."""
        if self._is_urgent:
            return self._last_call + MIN_GAP
        times = (
            self._last_call_for.get(cause, -math.inf)
            + _doubled(self._calls[cause] - FREE_CALLS + 1)
            for cause in self.pending
        )
        return max(min(times, default=math.inf), self._last_call + _doubled(self._failures))

    def called(self, has_succeeded: bool, now: float) -> None:
        """Note that a call has ended."""
        self._calls.update(self.pending)
        self._last_call, self._failures = now, 0 if has_succeeded else self._failures + 1
        self._last_call_for |= dict.fromkeys(self.pending, now)
        self._is_urgent = False
        if has_succeeded:
            self.pending.clear()
