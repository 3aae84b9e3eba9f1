"""`make pack`: build the .charm with charmcraft."""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from lab.install import ROOT, debian, venv

FILES = (
    "src",
    "templates",
    "pyproject.toml",
    "requirements.txt",
    "icon.svg",
    "LICENSE",
    "README.md",
)
BASE = 'NAME="Ubuntu"\nID=ubuntu\nVERSION_ID="24.04"\n'


def _charmcraft() -> Path:
    python = venv("charmcraft", [ROOT / "requirements-pack.txt"])
    # It needs python-apt, which only the system has. All of the system's packages would break it.
    [site] = python.parent.parent.glob("lib/python*/site-packages")
    packages = Path("/usr/lib/python3/dist-packages")
    if not any(packages.glob("apt_pkg*")):
        packages = debian("python3-apt") / packages.relative_to("/")
    for module in packages.glob("apt*"):
        if not (site / module.name).exists():
            (site / module.name).symlink_to(module)
    return python.with_name("charmcraft")


def pack(source: Path, into: Path) -> Path:
    """Pack a copy, since destructive mode leaves its work in the project's folder."""
    with tempfile.TemporaryDirectory() as scratch:
        project = Path(scratch, "project")
        project.mkdir()
        for path in (*(source / name for name in FILES), *source.glob("*.yaml")):
            if path.is_dir():
                shutil.copytree(path, project / path.name, ignore=shutil.ignore_patterns("__py*"))
            else:
                shutil.copy(path, project)
        command = [str(_charmcraft()), "pack", "--destructive-mode"]
        if 'VERSION_ID="24.04"' not in Path("/etc/os-release").read_text():
            print(
                "This is not Ubuntu 24.04, so the libraries are those of this machine's Python.\n"
                "That will do for the lab. For a real model, pack there or with `charmcraft pack`.",
                file=sys.stderr,
            )
            Path(scratch, "os-release").write_text(BASE)
            disguise = f'mount --bind {scratch}/os-release /etc/os-release && exec "$@"'
            as_root = ["--map-root-user"] if os.geteuid() else []
            command = ["unshare", "--mount", *as_root, "sh", "-c", disguise, "-", *command]
        subprocess.run(command, cwd=project, check=True, stdin=subprocess.DEVNULL)
        [charm] = project.glob("*.charm")
        return Path(shutil.move(charm, into / charm.name))


if __name__ == "__main__":
    print(pack(ROOT, Path.cwd()))
