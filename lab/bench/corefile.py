"""The built-in Corefile beside kubeadm's, on the same CoreDNS, by dnsperf."""

import os
import random
import re
import subprocess
import time
from pathlib import Path
from statistics import median

from lab import kubeadm, upstream
from lab.bench import Rows
from lab.cluster import IMAGE, Cluster, is_ready, until
from lab.juju import Application
from lab.queries import API_NAME, answers

ROUNDS, SECONDS = 5, 2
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


def _summary(runs: tuple[tuple[float, float], ...]) -> str:
    rates, p99s = zip(*runs, strict=True)
    spread = f"{min(rates):,.0f} to {max(rates):,.0f}"
    return f"{median(rates):,.0f}/s ({spread}), p99 {median(p99s):.1f} ms"


def compare() -> Rows:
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
    servers = [
        pod["status"]["podIP"] for pod in (*cluster.servers(), cluster.get("pods", "baseline"))
    ]

    file = Path(os.environ["LAB_STATE"], "names")
    for what, names in _workloads().items():
        file.write_text("".join(f"{name} A\n" for name in names))
        with upstream.behaving(delay=0.01):
            for server in servers:
                _dnsperf(server, file, 8 if what == "outside names" else 1)  # warm the cache
            rounds = [[_dnsperf(server, file) for server in servers] for _ in range(ROUNDS)]
        ours, theirs = map(_summary, zip(*rounds, strict=True))
        yield f"dnsperf, {what}", ours, f"kubeadm's Corefile: {theirs}"

    kept = [f"kept-{number}.example.com" for number in range(10)]
    with upstream.behaving(ttl=5):
        assert all(answers(server, name) for server in servers for name in kept)
    with upstream.behaving(down=True):
        time.sleep(7)
        ours, theirs = (
            f"{sum(answers(s, name, patience=0.5) for name in kept)} of 10" for s in servers
        )
    yield "Expired names answered while the upstream is down", ours, f"kubeadm's Corefile: {theirs}"
