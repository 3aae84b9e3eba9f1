"""The built-in Corefile beside kubeadm's, on the same CoreDNS, by dnsperf."""

import math
import os
import random
import re
import subprocess
import time
from collections.abc import Callable, Iterable, Sequence
from itertools import accumulate
from pathlib import Path
from statistics import mean, median, stdev
from typing import NamedTuple

from lab import kubeadm, upstream
from lab.bench import Row, Rows
from lab.cluster import Cluster, is_ready, until
from lab.juju import Application
from lab.queries import API_NAME, answers

ROUNDS, SECONDS, WARM_UP = 80, 0.25, 8
_MOST_A_SECOND = 60_000
_OUTSIDE = [f"site-{number}.example.com" for number in range(20_000)]
_POPULARITY = list(accumulate(1 / rank for rank in range(1, len(_OUTSIDE) + 1)))
_SEARCH = ("default.svc.cluster.local", "svc.cluster.local", "cluster.local")
_RANDOM = random.Random(1)

Workload = Callable[[int], list[str]]  # makes about so many names


class Round(NamedTuple):
    rate: float
    p99: float


class Ratio(NamedTuple):
    """The geometric mean over the rounds, and twice its standard error."""

    value: float
    error: float

    @classmethod
    def of(cls, ours: Iterable[float], theirs: Iterable[float]) -> "Ratio":
        logs = [math.log(a / b) for a, b in zip(ours, theirs, strict=True)]
        value = math.exp(mean(logs))
        return cls(value, value * 2 * stdev(logs) / math.sqrt(len(logs)))

    def __str__(self) -> str:
        return f"{self.value:.2f}x ± {self.error:.2f}"


class Gap(NamedTuple):
    rate: Ratio
    p99: Ratio

    @classmethod
    def between(cls, ours: Sequence[Round], theirs: Sequence[Round]) -> "Gap":
        rate = Ratio.of((each.rate for each in ours), (each.rate for each in theirs))
        p99 = Ratio.of((each.p99 for each in ours), (each.p99 for each in theirs))
        return cls(rate, p99)

    @property
    def is_lag(self) -> bool:
        return self.rate.value + self.rate.error < 1 or self.p99.value - self.p99.error > 1


def typical(rounds: Sequence[Round]) -> str:
    rate, p99 = map(median, zip(*rounds, strict=True))
    return f"{rate:,.0f}/s, p99 {p99:.1f} ms"


def cluster_names(_: int) -> list[str]:
    return [API_NAME, "kube-dns.kube-system.svc.cluster.local"]


def outside_names(count: int) -> list[str]:
    return _RANDOM.choices(_OUTSIDE, cum_weights=_POPULARITY, k=count)


def _misses(count: int) -> list[str]:
    return [f"{name}.{zone}" for name in outside_names(count // len(_SEARCH)) for zone in _SEARCH]


def _dnsperf(server: str, names: Path, seconds: float) -> Round:
    command = ["dnsperf", "-v", "-s", server, "-d", str(names), "-l", str(seconds), "-q", "50"]
    output = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    latencies = sorted(map(float, re.findall(r"^> (?:NOERROR|NXDOMAIN) .* (\S+)$", output, re.M)))
    return Round(len(latencies) / seconds, 1000 * latencies[len(latencies) * 99 // 100])


def _round(servers: list[str], workload: Workload, seconds: float) -> list[Round]:
    """Ask all servers the same new names, in random order."""
    file = Path(os.environ["LAB_STATE"], "names")
    file.write_text("".join(f"{name} A\n" for name in workload(int(_MOST_A_SECOND * seconds))))
    done = {each: _dnsperf(each, file, seconds) for each in _RANDOM.sample(servers, len(servers))}
    return [done[server] for server in servers]


def rounds_on(servers: list[str], workload: Workload) -> list[tuple[Round, ...]]:
    """Return each server's rounds."""
    _round(servers, workload, WARM_UP)
    return list(zip(*(_round(servers, workload, SECONDS) for _ in range(ROUNDS)), strict=True))


def _compare_on(what: str, servers: list[str], workload: Workload) -> Row:
    ours, theirs, twin = rounds_on(servers, workload)
    # Two pods with the same Corefile differ a little, so a lag must hold against both.
    gaps = [Gap.between(ours, other) for other in (theirs, twin)]
    rate, p99 = gaps[0]
    noise = Gap.between(twin, theirs)
    return Row(
        f"dnsperf, {what}",
        f"{typical(ours)}: {rate}, {p99}",
        f"kubeadm's Corefile: {typical(theirs)}; a second pod of it: {noise.rate}, {noise.p99}",
        "not behind",
        not all(gap.is_lag for gap in gaps),
    )


def _side_by_side() -> list[str]:
    """Return the addresses of one pod of the charm's, and two of kubeadm's to show the noise."""
    cluster = Cluster()
    kubeadm.install()
    cluster.delete("services", "kube-dns")
    spec = cluster.get("deployments", "coredns")["spec"]["template"]["spec"]
    cluster.delete("deployments", "coredns")
    until(lambda: not cluster.all("pods"))
    names = ("baseline", "twin")
    for name in names:  # without labels, and so out of the charm's sight
        cluster.api.call("POST", cluster.path("pods"), {"metadata": {"name": name}, "spec": spec})
    Application().deploy({"replicas": "1"})
    until(lambda: all(is_ready(cluster.get("pods", name)) for name in names))
    pods = [*cluster.servers(), *(cluster.get("pods", name) for name in names)]
    return [pod["status"]["podIP"] for pod in pods]


def compare() -> Rows:
    servers = _side_by_side()
    with upstream.behaving(delay=0.01):
        yield _compare_on("cluster names", servers, cluster_names)
        yield _compare_on("outside names", servers, outside_names)
        yield _compare_on("search-path misses", servers, _misses)

    kept = [f"kept-{number}.example.com" for number in range(10)]
    with upstream.behaving(ttl=5):
        assert all(answers(server, name) for server in servers for name in kept)
    with upstream.behaving(down=True):
        time.sleep(7)
        ours, theirs = (sum(answers(s, name, patience=5) for name in kept) for s in servers[:2])
    what = "Expired names answered while the upstream is down"
    yield Row(what, f"{ours} of 10", f"kubeadm's Corefile: {theirs} of 10", "all", ours == 10)
