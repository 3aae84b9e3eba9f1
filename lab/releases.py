"""The CoreDNS releases that a lab can run. As a program, it installs the default and any others."""

import argparse
import os
import re
import sys
from pathlib import Path

from lab import go, install

DEFAULT = "1.14.7"  # the charm's own
PACKAGED = "1.8.4"  # conda-forge has this one, so it needs no compiler
VARIABLE = "LAB_COREDNS"
_PACKAGE = "github.com/coredns/coredns"


def parse(text: str) -> str:
    if match := re.fullmatch(r"[vV]?([0-9]+\.[0-9]+\.[0-9]+)", text.strip()):
        return match[1]
    raise argparse.ArgumentTypeError(f'"{text}" is not a CoreDNS release; use e.g. 1.12.1')


def as_numbers(release: str) -> tuple[int, ...]:
    return tuple(map(int, release.split(".")))


def image(release: str = DEFAULT) -> str:
    return f"registry.k8s.io/coredns/coredns:v{release}"


def is_installed(release: str) -> bool:
    return release == PACKAGED or go.is_installed(_PACKAGE, release)


def program(release: str) -> Path:
    """Return the release's program, after installing it if need be."""
    return install.programs() / "coredns" if release == PACKAGED else go.program(_PACKAGE, release)


def offered() -> list[str]:
    """Return the releases of the lab that this process runs in, or else of an ordinary one."""
    return os.environ.get(VARIABLE, f"{DEFAULT} {PACKAGED}").split()


if __name__ == "__main__":
    for each in [DEFAULT, *sys.argv[1:]]:
        program(each)
