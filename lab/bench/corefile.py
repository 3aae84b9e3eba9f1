"""The built-in Corefile beside kubeadm's, on the same CoreDNS, by dnsperf."""

import math
import os
import random
import re
import subprocess
import time
from pathlib import Path
from statistics import mean, median, stdev

from lab import kubeadm, upstream
from lab.bench import Row, Rows
from lab.cluster import IMAGE, Cluster, is_ready, until
from lab.juju import Application
from lab.queries import API_NAME, answers

ROUNDS, SECONDS = 16, 1
_OUTSIDE = [f"site-{number}.example.com" for number in range(20_000)]
_SEARCH = ("default.svc.cluster.local", "svc.cluster.local", "cluster.local")


def _workloads() -> dict[str, list[str]]:
    weights = [1 / rank for rank in range(1, len(_OUTSIDE) + 1)]  # as popularity goes
    popular = random.Random(1).choices(_OUTSIDE, weights, k=200_000)
    return {
        "cluster names": [API_NAME, "kube-dns.kube-system.svc.cluster.local"],
        "outside names": popular,
        "search-path misses": [f"{name}.{zone}" for name in popular[:60_000] for zone in _SEARCH],
    }


def _dnsperf(server: str, names: Path, seconds: int = SECONDS) -> tuple[float, float]:
    command = ["dnsperf", "-v", "-s", server, "-d", str(names), "-l", str(seconds), "-q", "50"]
    output = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    latencies = sorted(map(float, re.findall(r"^> (?:NOERROR|NXDOMAIN) .* (\S+)$", output, re.M)))
    return len(latencies) / seconds, 1000 * latencies[len(latencies) * 99 // 100]


def _ratio(ours: tuple[float, ...], theirs: tuple[float, ...]) -> tuple[float, float]:
    """Return the mean of the rounds' ratios, and twice its standard error."""
    ratios = [a / b for a, b in zip(ours, theirs, strict=True)]
    return mean(ratios), 2 * stdev(ratios) / math.sqrt(len(ratios))


def _race(what: str, servers: list[str], names: Path) -> Row:
    must_lead = what == "outside names"
    runs: dict[str, list[tuple[float, float]]] = {server: [] for server in servers}
    for server in servers:
        _dnsperf(server, names, 8 if must_lead else 1)  # warm the cache
    for number in range(ROUNDS):
        for server in servers[:: 1 if number % 2 else -1]:
            runs[server].append(_dnsperf(server, names))
    (rates, p99s), (their_rates, their_p99s) = (zip(*runs[s], strict=True) for s in servers)
    (rate, rate_error), (p99, p99_error) = _ratio(rates, their_rates), _ratio(p99s, their_p99s)
    return Row(
        f"dnsperf, {what}",
        f"{median(rates):,.0f}/s: {rate:.2f}x ± {rate_error:.2f}; "
        f"p99 {median(p99s):.1f} ms: {p99:.2f}x ± {p99_error:.2f}",
        f"kubeadm's Corefile: {median(their_rates):,.0f}/s; p99 {median(their_p99s):.1f} ms",
        "ahead" if must_lead else "not behind",
        rate + (-rate_error if must_lead else rate_error) >= 1 and p99 - p99_error <= 1,
    )


def _side_by_side() -> list[str]:
    """Return the addresses of one pod of the charm's, and one of kubeadm's."""
    cluster = Cluster()
    kubeadm.install(cluster)
    cluster.patch("deployments", "coredns", {"spec": {"replicas": 1}})
    cluster.delete("services", "kube-dns")
    # Out of the charm's sight, so that the two run side by side.
    relabel = {"metadata": {"labels": {"k8s-app": "baseline"}}}
    baseline = cluster.get("deployments", "coredns")["spec"]["template"] | relabel
    cluster.delete("deployments", "coredns")
    until(lambda: not cluster.all("pods"))
    baseline["metadata"]["name"] = "baseline"
    cluster.api.call("POST", cluster.path("pods"), baseline)
    Application().deploy({"coredns-image": IMAGE, "replicas": "1"})
    until(lambda: is_ready(cluster.get("pods", "baseline")))
    return [pod["status"]["podIP"] for pod in (*cluster.servers(), cluster.get("pods", "baseline"))]


def compare() -> Rows:
    servers, file = _side_by_side(), Path(os.environ["LAB_STATE"], "names")
    for what, names in _workloads().items():
        file.write_text("".join(f"{name} A\n" for name in names))
        with upstream.behaving(delay=0.01):
            yield _race(what, servers, file)

    kept = [f"kept-{number}.example.com" for number in range(10)]
    with upstream.behaving(ttl=5):
        assert all(answers(server, name) for server in servers for name in kept)
    with upstream.behaving(down=True):
        time.sleep(7)
        ours, theirs = (sum(answers(s, name, patience=0.5) for name in kept) for s in servers)
    what = "Expired names answered while the upstream is down"
    yield Row(what, f"{ours} of 10", f"kubeadm's Corefile: {theirs} of 10", "all", ours == 10)
