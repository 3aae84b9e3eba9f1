"""How long DNS takes to come up and to change, and what is lost meanwhile."""

import json
import re
import threading
import time
from collections import Counter
from collections.abc import Callable
from functools import partial
from statistics import median

from lab import upstream
from lab.api import Json
from lab.bench import Rows
from lab.cluster import IMAGE, Cluster, is_ready, until
from lab.install import ROOT
from lab.juju import Application
from lab.queries import Load, answers

ADDRESS, SWITCHES, RATE, DRAIN = "10.152.183.10", 20, 1000, 10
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
    yield (
        "`config-changed` to the first answer",
        f"{median(ours):.2f} s: {median(ours) - median(theirs):+.2f} s",
        f"`kubectl apply`: {median(theirs):.2f} s",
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
    manifests, ours, theirs = {}, list[Load](), list[Load]()
    with upstream.behaving(delay=0.05):
        for provider in PROVIDERS * (SWITCHES // 2):
            app.config({"dns-provider": provider}, settle=False)
            with Load(ADDRESS, RATE) as load:
                seconds[provider].append(_timed(app.settle, partial(_only, cluster, provider)))
            ours.append(load)
            manifests[provider] = _without_drain(_objects(cluster))
        cluster.reset()
        cluster.apply(*manifests["coredns"])
        until(lambda: _only(cluster, "coredns") and answers(ADDRESS))
        for new, old in (PROVIDERS, PROVIDERS[::-1]) * (SWITCHES // 2):
            with Load(ADDRESS, RATE) as load:
                cluster.apply(*manifests[new])
                cluster.delete("deployments", f"cluster-dns-{old}")
                until(partial(_only, cluster, new))
                until(lambda: answers(ADDRESS))
            theirs.append(load)
            if len(starts[new]) < 3:
                starts[new].append(_pod_start(cluster, new))
    for provider in PROVIDERS:
        floor, took = 2 * median(starts[provider]) + DRAIN, median(seconds[provider])
        yield (
            f"A switch to {provider}, until the old pods are gone",
            f"{took:.1f} s: {took - floor:+.1f} s",
            f"two pod starts and the drain: {floor:.1f} s",
        )
    lost = [
        f"{sum(len(load.lost) for load in loads):,} of {sum(len(load.queries) for load in loads):,}"
        for loads in (ours, theirs)
    ]
    yield (
        f"Queries lost in {SWITCHES} switches at {RATE:,} a second",
        lost[0],
        f"apply and prune: {lost[1]}",
    )
    typical = [
        sorted(loads, key=lambda load: len(load.lost))[SWITCHES // 2] for loads in (ours, theirs)
    ]
    (ROOT / "docs/switch.svg").write_text(_plot(*typical))


def _plot(ours: Load, theirs: Load) -> str:
    """Draw the share of each quarter second's queries that were answered."""
    parts = ['<rect width="720" height="270" fill="white"/>']
    span = ours.queries[-1].sent - ours.queries[0].sent
    for share in (0, 50, 100):
        y = 220 - share * 1.7
        parts.append(
            f'<path d="M60 {y}H700" stroke="#ddd"/><text x="15" y="{y + 4}">{share}%</text>'
        )
    for second in range(0, int(span) + 1, 2):
        parts.append(f'<text x="{56 + second / span * 640:.0f}" y="240">{second}</text>')
    parts.append('<text x="300" y="262">seconds into the switch</text>')
    for name, load, colour, x in (
        ("apply and prune", theirs, "#d55e00", 400),
        ("cluster-dns", ours, "#0072b2", 60),
    ):
        start = load.queries[0].sent
        sent = Counter(int((query.sent - start) * 4) for query in load.queries)
        lost = Counter(int((query.sent - start) * 4) for query in load.lost)
        points = " ".join(
            f"{60 + slot / 4 / span * 640:.0f},{50 + 170 * lost[slot] / sent[slot]:.0f}"
            for slot in sorted(sent)
        )
        parts.append(
            f'<polyline points="{points}" fill="none" stroke="{colour}" stroke-width="2"/>'
        )
        label = f"{name}: {len(load.queries) - len(load.lost):,} answered, {len(load.lost):,} lost"
        parts.append(f'<text x="{x}" y="30" fill="{colour}">{label}</text>')
    head = '<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 720 270" font-size="13">'
    return "\n".join([head, *parts, "</svg>\n"])
