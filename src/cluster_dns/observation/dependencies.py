"""All that a hook senses and touches, so that a test can stand in for it."""

import time
from collections.abc import Callable
from typing import NamedTuple, Protocol

from cluster_dns.dns.questions import Prober
from cluster_dns.kube.client import Cluster
from cluster_dns.kube.lease import Lease
from cluster_dns.model.state.observed import Observed, Pod
from cluster_dns.probing import network, query_counts


class Clock(Protocol):
    def time(self) -> float: ...

    def monotonic(self) -> float: ...

    def sleep(self, seconds: float, /) -> None: ...


class Dependencies(NamedTuple):
    cluster: Cluster
    may_write: Callable[[], bool]  # whether this is still the one that is to write
    prober: Prober = network
    clock: Clock = time
    queried: Callable[[Cluster, Observed, list[Pod]], frozenset[str]] = query_counts.queried
    lock: Lease | None = None
