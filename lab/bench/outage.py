"""How much longer a repair and a fix take while every resolver is silent."""

import contextlib
import itertools
import time
from collections.abc import Callable, Iterator
from statistics import median

from lab import upstream
from lab.bench import Row, Rows
from lab.bench.switches import ADDRESS, awake, timed
from lab.cluster import Cluster, until
from lab.queries import answers

ROUNDS = 5
_TCP_ONLY = {"spec": {"ports": [{"name": "dns-tcp", "port": 53, "protocol": "TCP"}]}}


def _row(what: str, silent: float, healthy: float, beside: str) -> Row:
    ratio = silent / healthy
    return Row(
        what, f"{silent:.1f} s: {ratio:.1f}x", f"{beside}: {healthy:.1f} s", "2x", ratio <= 2
    )


def _answers_again(cluster: Cluster, damage: Callable[[], object]) -> float:
    """Time a repair. Old rules may outlast the damage, so only a whole Service's answer counts."""

    def is_back() -> bool:
        slices = cluster.all("endpointslices", "kubernetes.io/service-name=kube-dns")
        whole = [s for s in slices if s["endpoints"] and len(s["ports"]) == 3]
        return any(each not in before for each in whole) and answers(ADDRESS, patience=0.05)

    time.sleep(12)  # for the hooks to end; kube-proxy too syncs at once only when it has been idle
    before = cluster.all("endpointslices")
    return timed(damage, is_back)


def while_resolvers_are_silent() -> Rows:
    cluster, stub = Cluster(), upstream.Resolver("10.1.0.1", zones=("corp.example",))
    app = awake(
        {"stub-domains": f"corp.example: 10.1.0.1:{stub.port}", "required-names": "a.example.com"}
    )

    @contextlib.contextmanager
    def silence() -> Iterator[None]:
        stub.behaviour = upstream.Behaviour(down=True)
        with upstream.behaving(down=True):
            app.fire("update-status")
            yield
        stub.behaviour = upstream.Behaviour()

    damages: dict[str, Callable[[], object]] = {
        "deleted": lambda: cluster.delete("services", "kube-dns"),
        "damaged": lambda: cluster.patch("services", "kube-dns", _TCP_ONLY),
    }
    for what, damage in damages.items():
        healthy = median(_answers_again(cluster, damage) for _ in range(ROUNDS))
        with silence():
            silent = median(_answers_again(cluster, damage) for _ in range(ROUNDS))
        yield _row(
            f"A {what} Service answers again, with every resolver silent",
            silent,
            healthy,
            "healthy",
        )

    def change(number: int) -> float:
        """Time a move to a new upstream, until it has answered a client."""
        working = upstream.Resolver("10.1.0.1", zones=("example.com", f"new-{number}.example"))
        names = (f"n{count}.new-{number}.example" for count in itertools.count())
        app.config({"upstreams": f"10.1.0.1:{working.port}"}, settle=False)
        seconds = timed(app.settle, lambda: answers(ADDRESS, next(names), patience=0.05))
        until(lambda: app.status.level == "active" and len(cluster.servers()) == 2)
        resolvers.append(working)
        return seconds

    resolvers: list[upstream.Resolver] = []
    ordinary, fixes = [], []
    for number in range(ROUNDS):
        time.sleep(8)
        ordinary.append(change(2 * number))
        resolvers[-1].behaviour = upstream.Behaviour(down=True)
        with silence():
            time.sleep(8)
            fixes.append(change(2 * number + 1))
    yield _row(
        "A replaced upstream answers, with every resolver silent",
        median(fixes),
        median(ordinary),
        "an ordinary change",
    )
