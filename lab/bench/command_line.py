"""How long the command takes, as a whole process."""

import os
import time
from pathlib import Path
from statistics import median

from lab import command, kubeadm
from lab.bench import Row, Rows, hooks
from lab.cluster import Cluster
from lab.crowd import crowd

_CONFIG = """cluster-dns:
  records: db.example 192.0.2.7
  stub-domains: "corp.example: 10.1.0.53"
"""


def _row(what: str, most: float, *words: str | Path) -> Row:
    def once() -> float:
        started, ran = time.monotonic(), command.run(*words)
        assert not ran.code, ran
        return time.monotonic() - started

    seconds = median(once() for _ in range(9))
    return Row(what, f"{seconds:.2f} s", "", f"{most} s", seconds <= most)


def speed() -> Rows:
    (config := Path(os.environ["LAB_STATE"], "dns.yaml")).write_text(_CONFIG)
    yield _row("`cluster-dns --help`", 0.5, "--help")
    yield _row("`cluster-dns check`", 0.5, "check", "--config", config)
    kubeadm.install()
    crowd(Cluster.parts_api(), 0, 0, 5_000)
    hooks.let_the_cluster_settle()
    yield _row(
        "`cluster-dns plan` of a takeover, with 5,000 Services", 2, "plan", "--config", config
    )
