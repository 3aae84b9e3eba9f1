"""The node cache beside none: a pod's whole lookup, the servers' load, memory and the idle hook."""

import os
import re
import subprocess
import sys
import time
import urllib.request
from pathlib import Path
from statistics import median, quantiles
from typing import NamedTuple

from lab.bench import Row, Rows, distance, hooks
from lab.cluster import Cluster, until
from lab.queries import answers

ROUND_TRIP, RATE, WARM_UP, SECONDS = 0.002, 100, 10, 40
_SEARCH = "search default.svc.cluster.local svc.cluster.local cluster.local\noptions ndots:5\n"
# The C library's own resolver, which walks the search path and asks for A and AAAA at once.
_CLIENT = """
import random, socket, sys, time
rate, seconds, *names = sys.argv[1:]
weights = [1 / rank for rank in range(1, len(names) + 1)]
drawn = random.Random(seconds).choices(names, weights, k=int(rate) * int(seconds))
start = time.monotonic()
for number, name in enumerate(drawn):
    time.sleep(max(start + number / int(rate) - time.monotonic(), 0))
    before = time.perf_counter()
    socket.getaddrinfo(name, 80, type=socket.SOCK_STREAM)
    print(1000 * (time.perf_counter() - before))
"""


class Lookups(NamedTuple):
    median: float
    p99: float
    queries: float  # that reach the server, for each lookup

    def __str__(self) -> str:
        return f"{self.median:.2f} ms, p99 {self.p99:.1f} ms, {self.queries:.2f} queries to servers"


def _metric(address: str, name: str) -> float:
    with urllib.request.urlopen(f"http://{address}:9153/metrics") as reply:
        return sum(map(float, re.findall(rf"^{name}\S* (\S+)$", reply.read().decode(), re.M)))


def _look_up(cluster: Cluster, names: list[str], seconds: int) -> list[float]:
    conf = Path(os.environ["LAB_STATE"], "client-resolv.conf")
    conf.write_text(f"nameserver {cluster.address()}\n{_SEARCH}")
    as_a_pod = ["unshare", "--mount", "sh", "-c", 'mount --bind "$0" /etc/resolv.conf && exec "$@"']
    command = [*as_a_pod, str(conf), sys.executable, "-c", _CLIENT, str(RATE), str(seconds), *names]
    return list(map(float, subprocess.check_output(command).split()))


def _measure(cluster: Cluster, server: str, count: int) -> Lookups:
    """Time lookups, of which every other is for a Service in another namespace."""
    names = [f"site-{n}.example.com" if n % 2 else f"app-{n}.kube-system" for n in range(count)]
    _look_up(cluster, names, WARM_UP)
    before = _metric(server, "coredns_dns_requests_total")
    times = _look_up(cluster, names, SECONDS)
    queries = _metric(server, "coredns_dns_requests_total") - before
    return Lookups(median(times), quantiles(times, n=100)[-1], queries / len(times))


def _peak_under_a_flood(cache: str) -> float:
    """Return the cache's peak memory while it is filled with names that are asked once."""
    file, peak = Path(os.environ["LAB_STATE"], "names"), 0.0
    zones = ("example.com", "example.net", "svc.cluster.local", "default.pod.cluster.local")
    names = (f"10-{n >> 16}-{n >> 8 & 255}-{n & 255}.{z} A\n" for n in range(50_000) for z in zones)
    file.write_text("".join(names))
    command = ["dnsperf", "-s", cache, "-d", str(file), "-l", "25", "-q", "50"]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as flood:
        while flood.poll() is None:
            peak = max(peak, _metric(cache, "process_resident_memory_bytes"))
            time.sleep(0.5)
    return peak / 2**20


def compare() -> Rows:
    cluster, app, counts = Cluster(), hooks.Metered(), (20, 200)
    app.deploy({"topology": "daemonset"})
    for number in range(0, max(counts), 2):
        service = {"metadata": {"name": f"app-{number}"}, "spec": {"ports": [{"port": 80}]}}
        cluster.api.call("POST", cluster.path("services"), service)
    # A DaemonSet's server is on the client's own node, so it is not made far away.
    local = [_measure(cluster, cluster.servers()[0]["status"]["podIP"], n) for n in counts]
    app.config({"topology": "deployment", "replicas": "1"})
    server, idle = cluster.servers()[0]["status"]["podIP"], app.measure()
    with distance.far_away(server, ROUND_TRIP):
        until(lambda: answers(server))
        plain = [_measure(cluster, server, count) for count in counts]
        assert app.config({"node-cache": True}).level == "active", app.status
        cached = [_measure(cluster, server, count) for count in counts]
    for count, ours, theirs in zip(counts, cached, plain, strict=True):
        gains = [without / with_cache for without, with_cache in zip(theirs, ours, strict=True)]
        yield Row(
            f"A whole lookup through the node cache, among {count} names",
            f"{ours}: " + ", ".join(f"{gain:.1f}x" for gain in gains),
            f"no cache: {theirs}",
            "10x on the median, and no worse on p99",
            gains[0] >= 10 and gains[1] >= 1,
        )
    for count, ours, theirs in zip(counts, local, plain, strict=True):
        gains = [without / on_node for without, on_node in zip(theirs, ours, strict=True)]
        yield Row(
            f"The same with `topology=daemonset` and no cache, among {count} names",
            f"{ours}: " + ", ".join(f"{gain:.1f}x" for gain in gains[:2]),
            f"no cache: {theirs}",
            "",
            True,
        )
    cache = cluster.all("pods", "cluster-dns/role=cache")[0]["status"]["podIP"]
    usual = _metric(cache, "process_resident_memory_bytes") / 2**20
    until(lambda: answers(server))
    peak = _peak_under_a_flood(cache)
    yield Row(
        "A cache's memory", f"{usual:.0f} MB, {peak:.0f} MB in a flood", "", "60 MB", peak < 60
    )
    cost = app.measure()
    more = cost.reads - idle.reads
    yield Row("The idle hook with it", str(cost), f"without: {idle}", "2 more reads", more <= 2)
