"""How long `diagnose` takes from a machine that reaches only the API server."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path
from statistics import median

from lab import command, kubeadm, upstream
from lab.bench import Row, Rows, hooks
from lab.cluster import Cluster, is_ready, until
from lab.crowd import crowd
from lab.firewall import reaching_only_the_api_server
from lab.install import ROOT

# A small parent, since a child's peak memory starts at its parent's.
METER = """
import os, sys, time
started = time.monotonic()
_, status, use = os.wait4(os.spawnv(os.P_NOWAIT, sys.argv[1], sys.argv[1:]), 0)
print(os.waitstatus_to_exitcode(status), time.monotonic() - started, use.ru_maxrss / 1024)
"""


def metered(*words: str, path: str = "") -> tuple[int, float, float]:
    """Run a program, and return its exit code, its seconds and its peak megabytes."""
    env = os.environ | {"PYTHONPATH": os.pathsep.join(filter(None, (path, str(ROOT / "src"))))}
    output = subprocess.check_output([sys.executable, "-I", "-S", "-c", METER, *words], env=env)
    code, seconds, megabytes = output.split()[-3:]
    return int(code), float(seconds), float(megabytes)


def _diagnose(path: str, code: int) -> tuple[float, float]:
    runs = [metered(*command.FROM_SOURCE, "diagnose", path=path) for _ in range(3)]
    assert {each[0] for each in runs} == {code}, runs
    return median(each[1] for each in runs), max(each[2] for each in runs)


def speed() -> Rows:
    cluster = Cluster()
    kubeadm.install()
    until(lambda: sum(map(is_ready, cluster.all("pods"))) == 2)
    with tempfile.TemporaryDirectory() as folder, reaching_only_the_api_server(Path(folder)) as env:
        for size, times in (("", 1), (", with 1,000 nodes and 5,000 Services", 2)):
            if size:
                crowd(Cluster.parts_api(), 1_000, 0, 5_000)
                hooks.let_the_cluster_settle()
            healthy = _diagnose(env["PYTHONPATH"], 0)
            with upstream.behaving(down=True):
                silent = _diagnose(env["PYTHONPATH"], 2)
            for what, (seconds, memory), most in (("healthy", healthy, 5), ("silent", silent, 15)):
                met, target = seconds <= most * times and memory <= 150, f"{most * times} s, 150 MB"
                ours = f"{seconds:.1f} s, {memory:.0f} MB"
                yield Row(f"`diagnose`, resolvers {what}{size}", ours, "", target, met)
