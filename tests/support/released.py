import functools
import os
import subprocess
import tempfile
from pathlib import Path

import pytest

from lab.install import ROOT

FIRST_RELEASE, SECOND_RELEASE = "d535eb1", "af0d9ae"
THIRD_RELEASE, FOURTH_RELEASE = "44aceaa", "6a39b13"


@functools.cache
def charm(commit=FIRST_RELEASE):
    """Unpack a released charm from the project's own history, once for all tests."""
    parts = ("src", "templates", "actions.yaml", "config.yaml", "metadata.yaml")
    git = ["git", "-c", f"safe.directory={ROOT}", "archive", commit, *parts]
    archive = subprocess.run(git, cwd=ROOT, capture_output=True)
    if archive.returncode:
        pytest.skip(f"this checkout lacks {commit}: run `git fetch --unshallow`")
    folder = Path(tempfile.mkdtemp(dir=os.environ["LAB_STATE"]))
    subprocess.run(["tar", "-x", "-C", folder], input=archive.stdout, check=True)
    return folder
