"""Install a Go program as it is published, and keep nothing but the program."""

import os
import re
import shutil
import subprocess
import sys
import time
from collections import deque
from pathlib import Path

from lab import install

_OLDEST_GO = (1, 25)
_SECONDS_BETWEEN_REPORTS = 15


def _compiler() -> Path:
    """Return this machine's Go if it is new enough, and otherwise conda-forge's."""
    if found := shutil.which("go"):
        said = subprocess.run([found, "version"], capture_output=True, text=True).stdout
        match = re.search(r"go([0-9]+)\.([0-9]+)", said)
        if match and (int(match[1]), int(match[2])) >= _OLDEST_GO:
            return Path(found)
    return install.conda("go", ["go-nocgo>={}.{}".format(*_OLDEST_GO)]) / "go"


def _build(package: str, into: Path) -> None:
    scratch = into / "scratch"
    scratch.mkdir()
    settings = {
        "CGO_ENABLED": "0",
        "GOBIN": str(into),
        "GOCACHE": str(scratch / "build"),
        "GOGC": "400",  # the compiler is quicker for it
        "GOMODCACHE": str(scratch / "modules"),
        "GOPATH": str(scratch),
        "GOTMPDIR": str(scratch),
    }
    # Older releases reach into Go's own packages, which the linker now refuses unless told.
    flags = ("-v", "-modcacherw", "-gcflags=all=-dwarf=false", "-ldflags=-w -checklinkname=0")
    command = [str(_compiler()), "install", *flags, package]
    last_lines: deque[str] = deque(maxlen=10)
    downloaded = compiled = 0
    started = reported = time.monotonic()
    try:
        with subprocess.Popen(
            command, cwd=scratch, env=os.environ | settings, stderr=subprocess.PIPE, text=True
        ) as go:
            for line in go.stderr or ():
                last_lines.append(line)
                downloaded += line.startswith("go: downloading")
                compiled += " " not in line
                if time.monotonic() - reported > _SECONDS_BETWEEN_REPORTS:
                    reported = time.monotonic()
                    counts = f"{downloaded} modules downloaded, {compiled} packages compiled"
                    install.say(f"{package}: {counts}, after {reported - started:.0f} s")
    finally:
        shutil.rmtree(scratch)
    if go.returncode:
        into.rmdir()
        sys.exit(
            f"{''.join(last_lines)}lab: {package} could not be installed, as shown above; "
            "check the version and the network, and run this again"
        )


def is_installed(package: str, version: str) -> bool:
    return install.is_installed(f"{Path(package).name}-{version}", package)


def program(package: str, version: str) -> Path:
    name, what = Path(package).name, f"{package}@v{version}"
    folder = install.once(
        f"{name}-{version}", package, f"{what} (a few minutes)", lambda into: _build(what, into)
    )
    return folder / name
