"""Run commands as a person would paste them, and follow the commands of a page."""

import os
import re
import shlex
import subprocess

from lab import command
from lab.install import ROOT


class Shell:
    """A shell in a folder of its own, which has this checkout's `cluster-dns`."""

    def __init__(self, folder):
        (folder / "bin").mkdir()
        program = folder / "bin/cluster-dns"
        program.write_text(f'#!/bin/sh\nexec {shlex.join(command.FROM_SOURCE)} "$@"\n')
        program.chmod(0o755)
        self.folder = folder
        self.env = os.environ | {"PYTHONPATH": str(ROOT / "src")}
        self.env["PATH"] = f"{program.parent}:{os.environ['PATH']}"

    def run(self, line, typed=""):
        """Return the exit code, and all that was written."""
        done = subprocess.run(
            ["sh", "-c", line],
            cwd=self.folder,
            env=self.env,
            input=typed,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
        assert "Traceback" not in done.stdout, done.stdout
        return done.returncode, done.stdout

    def on_a_terminal(self, line, columns=80, typed=""):
        inner = shlex.quote(f"stty cols {columns} rows 50; {line}")
        code, shown = self.run(f"TERM=xterm script -qec {inner} /dev/null", typed)
        plain = re.sub(r"\x1b\[[0-9;?]*[a-zA-Z]", "", shown)
        return code, plain.split("\n")


def suggested(output):
    """Return the last command that this output suggests."""
    return re.findall(r"`(cluster-dns [^`]+)`", output)[-1]


def steps_of(page):
    """Yield each command of a page's console blocks, with the lines shown after it."""
    for block in re.findall(r"```console\n(.+?)```", (ROOT / page).read_text(), re.S):
        for step in re.split(r"^\$ ", block, flags=re.M)[1:]:
            first, *rest = step.splitlines()
            continued = [line[2:] for line in rest if line.startswith("> ")]
            yield "\n".join([first, *continued]), rest[len(continued) :]


def shows(output, lines):
    """Say whether the output has these lines in this order. `...` stands for anything."""
    parts = (r".*".join(re.escape(part.strip()) for part in line.split("...")) for line in lines)
    return bool(re.search(r"[\s\S]*".join(parts), output))
