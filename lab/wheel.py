"""`make wheel`: build the command, and install it both from that wheel and from git."""

import os
import shutil
import sys
from pathlib import Path

from lab.install import ROOT, run

DIST = ROOT / "dist"
_PIP = (sys.executable, "-m", "pip")


def _install(name: str, source: str | Path) -> None:
    """Install into an environment of its own, with only what the project asks for."""
    run(sys.executable, "-m", "venv", "--without-pip", DIST / name)
    run(*_PIP, "--python", DIST / name / "bin/python", "install", source)


def main() -> None:
    shutil.rmtree(DIST, ignore_errors=True)
    run(*_PIP, "wheel", "--no-deps", "--wheel-dir", DIST, ROOT)
    [wheel] = DIST.glob("*.whl")
    _install("from-wheel", wheel)
    settings = DIST / "gitconfig"  # git would refuse to clone another user's checkout
    settings.write_text("[safe]\ndirectory = *\n")
    os.environ["GIT_CONFIG_GLOBAL"] = str(settings)
    _install("from-git", f"git+{ROOT.as_uri()}")
    print(wheel)


if __name__ == "__main__":
    main()
