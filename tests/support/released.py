import subprocess

import pytest

from lab.install import ROOT

FIRST_RELEASE, SECOND_RELEASE, THIRD_RELEASE = "d535eb1", "af0d9ae", "44aceaa"


def charm(folder, commit=FIRST_RELEASE):
    """Unpack a released charm from the project's own history."""
    parts = ("src", "templates", "actions.yaml", "config.yaml", "metadata.yaml")
    git = ["git", "-c", f"safe.directory={ROOT}", "archive", commit, *parts]
    archive = subprocess.run(git, cwd=ROOT, capture_output=True)
    if archive.returncode:
        pytest.skip(f"this checkout lacks {commit}: run `git fetch --unshallow`")
    subprocess.run(["tar", "-x", "-C", folder], input=archive.stdout, check=True)
    return folder
