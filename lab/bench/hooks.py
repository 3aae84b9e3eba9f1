"""What a hook costs."""

import subprocess
import sys
from pathlib import Path
from statistics import median
from typing import NamedTuple

from lab.bench import Rows
from lab.cluster import IMAGE, Cluster
from lab.crowd import bury, crowd
from lab.juju import Application, Hook
from lab.juju.application import Process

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
    reads: float
    writes: float

    def __str__(self) -> str:
        requests = f"{self.reads:.0f} reads, {self.writes:.0f} writes"
        return f"{self.seconds:.2f} s, {self.megabytes:.0f} MB, {requests}"


class Metered(Application):
    def spawn(self, folder: Path, env: dict[str, str], output: Path) -> Process:
        with output.open("w") as file:
            command = [sys.executable, "-I", "-S", "-c", _METER, sys.executable]
            return subprocess.Popen(command, cwd=folder, env=env, stdout=file, stderr=file)

    def measure(self, cluster: Cluster, number: int = 0) -> Cost:
        unit = self.state.units[f"{self.state.name}/{number}"]
        events = cluster.audited(lambda: self.dispatch(Hook(unit.name, "update-status")))
        verbs = [event["verb"] for event in events]
        reads = sum(verb in ("get", "list", "watch") for verb in verbs)
        seconds, megabytes = map(float, (unit.folder / "cost").read_text().split())
        return Cost(seconds, megabytes, reads, len(verbs) - reads)


def _empty_charm(app: Application) -> Metered:
    folder = app.folder / "empty"
    (folder / "src").mkdir(parents=True)
    (folder / "metadata.yaml").write_text("name: empty\n")
    (folder / "src/charm.py").write_text("import ops\nops.main(ops.CharmBase)\n")
    empty = Metered("empty", folder)
    empty.deploy()
    return empty


def _in_turn(cluster: Cluster, *units: tuple[Metered, int]) -> list[Cost]:
    """Take turns, so that a slow moment of the machine's falls on all alike."""
    rounds = [[app.measure(cluster, number) for app, number in units] for _ in range(ROUNDS)]
    return [Cost(*map(median, zip(*costs, strict=True))) for costs in zip(*rounds, strict=True)]


def _deployed(units: int = 1) -> Metered:
    app = Metered()
    app.deploy({"coredns-image": IMAGE}, units)
    assert app.status.level == "active", app.status
    return app


def idle() -> Rows:
    app = _deployed(2)
    leader, other, empty = _in_turn(Cluster(), (app, 0), (app, 1), (_empty_charm(app), 0))
    for what, cost in (("The leader's idle hook", leader), ("Another unit's hook", other)):
        yield what, f"{cost}: {cost.seconds / empty.seconds:.2f}x", f"an empty charm: {empty}"


def crowded() -> Rows:
    app, cluster = _deployed(), Cluster()
    empty = _empty_charm(app)
    quiet, quiet_floor = _in_turn(cluster, (app, 0), (empty, 0))
    crowd(cluster.parts_api(), 1_000, 10_000, 5_000)
    busy, busy_floor = _in_turn(cluster, (app, 0), (empty, 0))
    assert app.status.level == "active", app.status
    yield (
        "The idle hook with 1,000 nodes, 10,000 pods and 5,000 Services",
        f"{busy}: {busy.seconds / quiet.seconds:.2f}x (an empty charm: {busy_floor.seconds:.2f} s)",
        f"on an empty cluster: {quiet} (an empty charm: {quiet_floor.seconds:.2f} s)",
    )


def large_config() -> Rows:
    app, cluster, costs = _deployed(), Cluster(), []
    for count in (1_000, 10_000):
        records = "".join(f"host-{n}.example: 10.{n // 250}.0.{n % 250}\n" for n in range(count))
        stubs = "".join(f"zone-{n}.example: [10.1.0.53]\n" for n in range(count // 10))
        assert app.config({"records": records, "stub-domains": stubs}).level == "active"
        [cost] = _in_turn(cluster, (app, 0))
        costs.append(f"{count:,} records and {count // 10:,} stub domains: {cost}")
    yield "The idle hook with a large config", costs[1], costs[0]


def dead_pods() -> Rows:
    app, cluster, costs = _deployed(), Cluster(), []
    for count in (1_377, 13_770):
        bury(cluster.parts_api(), "node-1", count)
        cost = app.measure(cluster)
        left = cluster.api.items(cluster.path("pods"), fieldSelector="status.phase=Failed")
        costs.append(f"{count:,}: {cost}; {len(left):,} left")
    yield "The hook that meets dead pods", costs[1], costs[0]
