"""What is stored of real traffic, and what one sample of it has shown."""

from collections import Counter
from typing import NamedTuple

from cluster_dns.model.frozen import Frozen

MAX_NAMES = 500
KEPT_FOR = 30 * 86_400  # seconds since a name was last seen
_RECENT = 600  # seconds for which one sample does for every change


class NameInUse(Frozen, frozen=True):
    """A name that resolved for a workload."""

    name: str
    kinds: tuple[str, ...]
    count: int  # in the last sample that had it
    last_seen: int


class Sampling(Frozen, frozen=True):
    """A sample that is being taken."""

    seconds: int
    asked_at: int
    since: int = 0  # when queries began to be logged
    node: str = ""  # that gets most queries
    needs_pod: bool = True  # or the servers log their queries already
    is_for_rollout: bool = True  # or for `top`

    def is_due(self, now: float) -> bool:
        return bool(self.since) and now >= self.since + self.seconds


class Traffic(Frozen, frozen=True):
    """The names in use, and the size and age of the last sample. It holds no client's address."""

    names: tuple[NameInUse, ...] = ()
    sampled_at: int = 0
    queries: int = 0
    searched: int = 0  # of those, the ones that only tried a search domain
    sampling: Sampling | None = None
    failure: str = ""  # why the last sample could not be taken
    unchecked_at: int = 0  # when a change last went on without one

    def is_recent(self, now: float) -> bool:
        return now < self.sampled_at + _RECENT


class ClientQueries(NamedTuple):
    """What one address has asked."""

    resolved: Counter[tuple[str, str]]  # by name and type
    totals: Counter[str]  # by the keys of `traffic.sample`


class Sample(NamedTuple):
    """The queries of one sample. Of a very large one, only the more frequent are listed."""

    clients: dict[str, ClientQueries]
    failures: Counter[tuple[str, str, str]]  # by name, type and response code
    slow: dict[tuple[str, str], float]  # the longest time, by name and type
    since: int = 0

    def total(self, key: str) -> int:
        return sum(each.totals[key] for each in self.clients.values())


class TrafficObserved(NamedTuple):
    """What a pass has seen of traffic. It is looked at only for a sample."""

    failing_zones: frozenset[str] = frozenset()
    busiest_node: str | None = None  # None if no client asks, and empty if that is unknown
    read_error: str | None = None
