"""What a hook costs."""

import contextlib
import subprocess
import sys
from datetime import datetime
from pathlib import Path
from statistics import median
from typing import NamedTuple

from lab.api import Json
from lab.bench import Row, Rows, cpu
from lab.cluster import Cluster, until
from lab.crowd import add_dead_pods, crowd
from lab.juju import Application, Hook
from lab.juju.application import Process
from lab.proxy import Proxy

ROUNDS = 15
# A small parent, since a child's peak memory starts at its parent's.
_METER = """
import os, sys, time
started = time.monotonic()
_, status, use = os.wait4(os.spawnv(os.P_NOWAIT, sys.argv[1], [sys.argv[1], "src/charm.py"]), 0)
open("cost", "w").write(f"{time.monotonic() - started} {use.ru_maxrss / 1024}")
sys.exit(status and 1)
"""


class Cost(NamedTuple):
    seconds: float
    megabytes: float
    requests: tuple[tuple[str, str], ...]  # each one's verb and address
    deleting: float = 0  # seconds of the above for which the API server was deleting in bulk

    @property
    def reads(self) -> int:
        return sum(verb in ("get", "list", "watch") for verb, _ in self.requests)

    @property
    def writes(self) -> int:
        return len(self.requests) - self.reads

    def __str__(self) -> str:
        requests = f"{self.reads} reads, {self.writes} writes"
        return f"{self.seconds:.2f} s, {self.megabytes:.0f} MB, {requests}"


class Metered(Application):
    def spawn(self, folder: Path, env: dict[str, str], output: Path) -> Process:
        with output.open("w") as file:
            command = [sys.executable, "-I", "-S", "-c", _METER, sys.executable]
            return subprocess.Popen(command, cwd=folder, env=env, stdout=file, stderr=file)

    def measure(self, number: int = 0) -> Cost:
        unit = self.state.units[f"{self.state.name}/{number}"]
        events = Cluster.audited(lambda: self.dispatch(Hook(unit.name, "update-status")))
        seconds, megabytes = map(float, (unit.folder / "cost").read_text().split())
        requests = tuple((event["verb"], event["requestURI"]) for event in events)
        deleting = sum(_duration(event) for event in events if event["verb"] == "deletecollection")
        return Cost(seconds, megabytes, requests, deleting)


def _duration(event: Json) -> float:
    began, ended = event["requestReceivedTimestamp"], event["stageTimestamp"]
    return (datetime.fromisoformat(ended) - datetime.fromisoformat(began)).total_seconds()


def _empty_charm(app: Application) -> Metered:
    folder = app.folder / "empty"
    (folder / "src").mkdir(parents=True)
    (folder / "metadata.yaml").write_text("name: empty\n")
    (folder / "src/charm.py").write_text("import ops\nops.main(ops.CharmBase)\n")
    empty = Metered("empty", folder)
    empty.deploy()
    return empty


def _typical(costs: tuple[Cost, ...]) -> Cost:
    seconds, megabytes, requests, _ = zip(*costs, strict=True)
    return Cost(median(seconds), median(megabytes), max(requests, key=len))


def _in_turn(*units: tuple[Metered, int]) -> list[Cost]:
    """Take turns, so that a slow moment of the machine's falls on all alike."""
    rounds = [[app.measure(number) for app, number in units] for _ in range(ROUNDS)]
    return list(map(_typical, zip(*rounds, strict=True)))


def let_the_cluster_settle() -> None:
    """Wait until the control plane, which shares this machine, has nothing left to do."""
    with contextlib.suppress(TimeoutError):  # the empty charm's time then shows it
        until(cpu.machine_is_idle, timeout=240)


def _deployed(units: int = 1) -> Metered:
    app = Metered()
    app.deploy(units=units)
    assert app.status.level == "active", app.status
    return app


def _connections(app: Metered) -> int:
    """Count a hook's connections through a proxy, as the audit log does not show them."""
    with contextlib.closing(Proxy()) as proxy:
        app.use_kubeconfig(proxy.kubeconfig)
        app.measure()
        return proxy.connections


def idle() -> Rows:
    app = _deployed(2)
    leader, other, empty = _in_turn((app, 0), (app, 1), (_empty_charm(app), 0))
    ratio, links = leader.seconds / empty.seconds, _connections(app)
    beside = f"an empty charm: {empty}"
    yield Row(
        "The leader's idle hook",
        f"{leader}, {links} connection: {ratio:.2f}x",
        beside,
        "2.0x, 100 MB, 12 reads, no write, 1 connection",
        ratio <= 2
        and leader.megabytes < 100
        and leader.reads <= 12
        and (leader.writes, links) == (0, 1),
    )
    ratio = other.seconds / empty.seconds
    met = ratio <= 1.3 and not other.requests
    yield Row("Another unit's hook", f"{other}: {ratio:.2f}x", beside, "1.3x, no request", met)


def crowded() -> Rows:
    app = _deployed()
    empty = _empty_charm(app)
    quiet, quiet_floor = _in_turn((app, 0), (empty, 0))
    crowd(Cluster.parts_api(), 1_000, 10_000, 5_000)
    app.fire("update-status")  # with a second node, the disruption budget changes
    let_the_cluster_settle()
    busy, busy_floor = _in_turn((app, 0), (empty, 0))
    assert app.status.level == "active", app.status
    slower, larger = busy.seconds / quiet.seconds, busy.megabytes / quiet.megabytes
    yield Row(
        "The idle hook with 1,000 nodes, 10,000 pods and 5,000 Services",
        f"{busy}: {slower:.2f}x, {larger:.2f}x (an empty charm: {busy_floor.seconds:.2f} s)",
        f"on an empty cluster: {quiet} (an empty charm: {quiet_floor.seconds:.2f} s)",
        "1.2x the time and memory, the same requests",
        max(slower, larger) <= 1.2 and busy.requests == quiet.requests,
    )


def large_config() -> Rows:
    app, costs = _deployed(), []
    for count in (1_000, 10_000):
        records = "".join(f"host-{n}.example: 10.{n // 250}.0.{n % 250}\n" for n in range(count))
        stubs = "".join(f"zone-{n}.example: [10.1.0.53]\n" for n in range(count // 10))
        assert app.config({"records": records, "stub-domains": stubs}).level == "active"
        costs += _in_turn((app, 0))
    small, large = costs
    ratio = large.seconds / small.seconds
    what = "The idle hook with 10,000 records and 1,000 stub domains"
    yield Row(what, f"{large}: {ratio:.1f}x", f"a tenth of each: {small}", "10x", ratio <= 10)


class Clearing(NamedTuple):
    cost: Cost  # of all the hooks that it takes
    hooks: int
    controllers: float  # the controller manager's processor time meanwhile

    @property
    def own(self) -> Cost:
        return self.cost._replace(seconds=self.cost.seconds - self.cost.deleting)

    def __str__(self) -> str:
        controllers = f"the controller manager: {self.controllers:.0f} s of CPU"
        hooks = f"{self.hooks} hook{'s' * (self.hooks > 1)}"
        return f"{self.cost.seconds:.1f} s in {hooks} ({controllers})"


def _clear_dead_pods(app: Metered, count: int) -> Clearing:
    cluster, costs = Cluster(), list[Cost]()
    add_dead_pods(cluster.parts_api(), "node-1", count)
    let_the_cluster_settle()
    before = cpu.seconds("kube-controller-manager")
    while cluster.api.items(cluster.path("pods"), fieldSelector="status.phase=Failed", limit="1"):
        costs.append(app.measure())
        assert len(costs) < 10, app.status
    seconds, megabytes, requests, deleting = zip(*costs, strict=True)
    cost = Cost(sum(seconds), max(megabytes), sum(requests, ()), sum(deleting))
    return Clearing(cost, len(costs), cpu.seconds("kube-controller-manager") - before)


def dead_pods() -> Rows:
    app = _deployed()
    few, many = (_clear_dead_pods(app, count) for count in (1_377, 13_770))
    slower, larger = many.own.seconds / few.own.seconds, many.own.megabytes / few.own.megabytes
    yield Row(
        "Clearing 13,770 dead pods, less the API server's time to delete them",
        f"{many.own}: {slower:.1f}x, {larger:.2f}x",
        f"1,377: {few.own}",
        "10x the time and requests, 1.2x the memory",
        slower <= 10 and larger <= 1.2 and len(many.own.requests) <= 10 * len(few.own.requests),
    )
    slower = many.cost.seconds / few.cost.seconds
    what = "The same, with that time"
    yield Row(what, f"{many}: {slower:.1f}x", f"1,377: {few}", "10x", slower <= 10)
