"""How long DNS takes to come up and to change, and what is lost meanwhile."""

import json
import re
import threading
import time
from collections.abc import Callable
from functools import partial
from statistics import median

from lab import upstream
from lab.api import Json
from lab.bench import Row, Rows, plot
from lab.cluster import IMAGE, Cluster, is_ready, until
from lab.install import ROOT
from lab.juju import Application
from lab.queries import Load, answers

ADDRESS, RATE, DRAIN = "10.152.183.10", 1000, 10
PROVIDERS = ("kube-dns", "coredns")


def _objects(cluster: Cluster) -> list[Json]:
    """Return what the charm made for DNS, as a manifest that anyone could apply."""
    kinds = "sa,clusterrole,clusterrolebinding,cm,deploy"
    text = cluster.kubectl("get", kinds, "-l", "cluster-dns/owned,!cluster-dns/role", "-o", "json")
    found = [*json.loads(text)["items"], cluster.get("services", "kube-dns")]
    return [
        each | {"metadata": {"name": each["metadata"]["name"]}, "status": None} for each in found
    ]


def _timed(start: Callable[[], object], done: Callable[[], object]) -> float:
    thread, began = threading.Thread(target=start), time.monotonic()
    thread.start()
    until(done, period=0.05)
    seconds = time.monotonic() - began
    thread.join()
    return seconds


def first_answer() -> Rows:
    cluster, ours, theirs = Cluster(), [], []

    def up() -> bool:
        return answers(ADDRESS, patience=0.05)

    def empty() -> None:
        cluster.reset()
        time.sleep(3)  # kube-proxy syncs at once only when it has been idle

    for _ in range(5):
        empty()
        app = Application().deploy({"coredns-image": IMAGE, "management-mode": "paused"})
        app.config({"management-mode": "reconcile"}, settle=False)
        ours.append(_timed(app.settle, up))
        text = "\n".join(map(json.dumps, _objects(cluster)))
        empty()
        theirs.append(_timed(partial(cluster.kubectl, "apply", "-f-", text=text), up))
    more = median(ours) - median(theirs)
    yield Row(
        "`config-changed` to the first answer",
        f"{median(ours):.2f} s: {more:+.2f} s",
        f"`kubectl apply`: {median(theirs):.2f} s",
        "at most +1.5 s",
        more <= 1.5,
    )


def _only(cluster: Cluster, provider: str) -> bool:
    pods = cluster.servers()
    right = [p for p in pods if p["metadata"]["labels"]["cluster-dns/provider"] == provider]
    return len(pods) == len(right) == 2 and all(map(is_ready, pods))


def _without_drain(objects: list[Json]) -> list[Json]:
    text = re.sub(r"lameduck 5s", "lameduck 0s", json.dumps(objects))
    text = re.sub(r'"lifecycle": \{"preStop": \{"sleep": \{"seconds": \d+\}\}\}, ', "", text)
    return list(json.loads(re.sub(r'(GracePeriodSeconds": )\d+', r"\g<1>1", text)))


def _pod_start(cluster: Cluster, provider: str) -> float:
    def scale(replicas: int) -> None:
        cluster.patch("deployments", f"cluster-dns-{provider}", {"spec": {"replicas": replicas}})

    seconds = _timed(lambda: scale(3), lambda: sum(map(is_ready, cluster.servers())) == 3)
    scale(2)
    until(lambda: _only(cluster, provider))
    return seconds


def switch() -> Rows:
    cluster, app = Cluster(), Application().deploy({"coredns-image": IMAGE})
    seconds: dict[str, list[float]] = {provider: [] for provider in PROVIDERS}
    starts: dict[str, list[float]] = {provider: [] for provider in PROVIDERS}
    for provider in PROVIDERS * 3:
        app.config({"dns-provider": provider}, settle=False)
        seconds[provider].append(_timed(app.settle, partial(_only, cluster, provider)))
        starts[provider].append(_pod_start(cluster, provider))
        app.fire("update-status")  # takes `replicas` back
    for provider in PROVIDERS:
        floor, took = 2 * median(starts[provider]) + DRAIN, median(seconds[provider])
        yield Row(
            f"A switch to {provider}, until the old pods are gone",
            f"{took:.1f} s: {took - floor:+.1f} s",
            f"two pod starts and the drain: {floor:.1f} s",
            "at most +3 s",
            took - floor <= 3,
        )


def _under_load(change: Callable[[str], object], count: int, fresh_ports: bool) -> list[Load]:
    loads = []
    for provider in PROVIDERS * (count // 2):
        with upstream.behaving(delay=0.05), Load(ADDRESS, RATE, fresh_ports=fresh_ports) as load:
            time.sleep(1)
            change(provider)
            time.sleep(1)
        loads.append(load)
    return loads


def _both_ways(count: int, fresh_ports: bool) -> tuple[list[Load], list[Load]]:
    """Switch back and forth with the charm, and then by applying and pruning the same objects."""
    cluster, app = Cluster(), Application().deploy({"coredns-image": IMAGE})
    manifests = {}

    def by_charm(new: str) -> None:
        app.config({"dns-provider": new})
        until(partial(_only, cluster, new))
        manifests[new] = _without_drain(_objects(cluster))

    def by_pruning(new: str) -> None:
        [old] = set(PROVIDERS) - {new}
        cluster.apply(*manifests[new])
        cluster.delete("deployments", f"cluster-dns-{old}")
        until(lambda: _only(cluster, new) and answers(ADDRESS))

    ours = _under_load(by_charm, count, fresh_ports)
    cluster.reset()
    cluster.apply(*manifests["coredns"])
    until(lambda: _only(cluster, "coredns") and answers(ADDRESS))
    time.sleep(30)  # until conntrack has forgotten the charm's turn
    return ours, _under_load(by_pruning, count, fresh_ports)


def _lost(loads: list[Load]) -> str:
    return f"{sum(len(each.lost) for each in loads):,} of {sum(len(e.queries) for e in loads):,}"


def _typical(loads: list[Load]) -> Load:
    return sorted(loads, key=lambda load: len(load.lost))[len(loads) // 2]


def loss() -> Rows:
    ours, theirs = _both_ways(20, fresh_ports=True)
    what, met = f"Queries lost in 20 switches at {RATE:,} a second", not any(e.lost for e in ours)
    yield Row(what, _lost(ours), f"apply and prune: {_lost(theirs)}", "0", met)
    panels = {"cluster-dns": _typical(ours), "Apply and prune": _typical(theirs)}
    (ROOT / "docs/switch.svg").write_text(plot.draw(panels))


def reused_ports() -> Rows:
    ours, theirs = _both_ways(4, fresh_ports=False)
    what = f"Queries lost in 4 switches, by one client that reuses ports at {RATE:,} a second"
    yield Row(what, _lost(ours), f"apply and prune: {_lost(theirs)}")
