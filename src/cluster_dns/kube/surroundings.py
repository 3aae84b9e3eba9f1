"""All that a hook senses and touches, so that a test can stand in for it."""

import time
from collections.abc import Callable
from typing import NamedTuple, Protocol

from cluster_dns.dns.questions import Prober
from cluster_dns.kube import prober, traffic
from cluster_dns.kube.client import Cluster
from cluster_dns.kube.lock import Lock
from cluster_dns.model.observed import (
    Observed,
    Pod,
)


class Clock(Protocol):
    def time(self) -> float: ...

    def monotonic(self) -> float: ...

    def sleep(self, seconds: float, /) -> None: ...


class Surroundings(NamedTuple):
    cluster: Cluster
    may_write: Callable[[], bool]  # whether this is still the one that is to write
    prober: Prober = prober
    clock: Clock = time
    queried: Callable[[Cluster, Observed, list[Pod]], frozenset[str]] = traffic.queried
    lock: Lock | None = None
