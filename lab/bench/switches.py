"""How long DNS takes to come up and to change."""

import json
import math
import threading
import time
from collections.abc import Callable
from functools import partial
from statistics import median

from lab.api import Json
from lab.bench import Row, Rows
from lab.cluster import Cluster, is_ready, until
from lab.juju import Application
from lab.queries import answers

ADDRESS, MIN_DRAIN_SECONDS = "10.152.183.10", 10
PROVIDERS = ("kube-dns", "coredns")


def awake(options: dict[str, str] | None = None) -> Application:
    app = Application(juju_exec=True).deploy(options)
    assert app.rest().level == "active", app.status
    return app


def objects_of(cluster: Cluster) -> list[Json]:
    """Return what the charm made for DNS, as a manifest that anyone could apply."""
    kinds = "sa,clusterrole,clusterrolebinding,cm,deploy"
    text = cluster.kubectl("get", kinds, "-l", "cluster-dns/owned,!cluster-dns/role", "-o", "json")
    found = [*json.loads(text)["items"], cluster.get("services", "kube-dns")]
    return [
        each | {"metadata": {"name": each["metadata"]["name"]}, "status": None} for each in found
    ]


def timed(start: Callable[[], object], done: Callable[[], object]) -> float:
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
        app = Application().deploy({"management-mode": "paused"})
        app.config({"management-mode": "reconcile"}, settle=False)
        ours.append(timed(app.settle, up))
        text = "\n".join(map(json.dumps, objects_of(cluster)))
        empty()
        theirs.append(timed(partial(cluster.kubectl, "apply", "-f-", text=text), up))
    more = median(ours) - median(theirs)
    yield Row(
        "`config-changed` to the first answer",
        f"{median(ours):.2f} s: {more:+.2f} s",
        f"`kubectl apply`: {median(theirs):.2f} s",
        "at most +1.5 s",
        more <= 1.5,
    )


def runs_only(cluster: Cluster, provider: str) -> bool:
    pods = cluster.servers()
    right = [p for p in pods if p["metadata"]["labels"]["cluster-dns/provider"] == provider]
    return len(pods) == len(right) == 2 and all(map(is_ready, pods))


def _pod_start(cluster: Cluster, provider: str) -> float:
    def scale(replicas: int) -> None:
        cluster.patch("deployments", f"cluster-dns-{provider}", {"spec": {"replicas": replicas}})

    seconds = timed(lambda: scale(3), lambda: sum(map(is_ready, cluster.servers())) == 3)
    cluster.limit_grace(1)
    scale(2)
    until(lambda: runs_only(cluster, provider))
    cluster.limit_grace(math.inf)
    return seconds


def switch() -> Rows:
    cluster, app = Cluster(), awake()
    seconds: dict[str, list[float]] = {provider: [] for provider in PROVIDERS}
    starts: dict[str, list[float]] = {provider: [] for provider in PROVIDERS}
    for provider in PROVIDERS * 3:
        app.config({"dns-provider": provider}, settle=False)
        seconds[provider].append(timed(app.settle, partial(runs_only, cluster, provider)))
        app.rest()
        app.config({"management-mode": "paused"})
        starts[provider].append(_pod_start(cluster, provider))
        app.config({"management-mode": "reconcile"})
    for provider in PROVIDERS:
        floor, took = 2 * median(starts[provider]) + MIN_DRAIN_SECONDS, median(seconds[provider])
        yield Row(
            f"A switch to {provider}, until the old pods are gone",
            f"{took:.1f} s: {took - floor:+.1f} s",
            f"two pod starts and the drain: {floor:.1f} s",
            "at most +3 s",
            took - floor <= 3,
        )
