"""Run the `cluster-dns` command of this checkout."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path
from typing import Any, NamedTuple

from lab.install import ROOT

FROM_SOURCE = (sys.executable, "-m", "cluster_dns.cli.main")


class Ran(NamedTuple):
    code: int
    output: str
    remarks: str

    @property
    def values(self) -> Any:
        return json.loads(self.output)


def start(
    *words: str | Path, program: tuple[str | Path, ...] = FROM_SOURCE, **env: str
) -> "subprocess.Popen[str]":
    paths = (env.get("PYTHONPATH"), str(ROOT / "src") if program == FROM_SOURCE else "")
    return subprocess.Popen(
        [*program, *words],
        env={**os.environ, **env, "PYTHONPATH": os.pathsep.join(filter(None, paths))},
        cwd="/",
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    )


def finish(process: "subprocess.Popen[str]") -> Ran:
    output, remarks = process.communicate()
    assert not re.search("^(Traceback|unexpected )", remarks, re.M), remarks
    return Ran(process.returncode, output, remarks)


def run(*words: str | Path, **options: Any) -> Ran:
    return finish(start(*words, **options))
