"""`make integration`: run the scenarios under a real Juju controller."""

import os
import shutil
import subprocess
import sys

from lab import install
from lab.install import ROOT

if __name__ == "__main__":
    if "--collect-only" not in sys.argv:
        # pytest-operator asks for charmcraft, also where it packs nothing.
        missing = [name for name in ("juju", "charmcraft") if not shutil.which(name)]
        missing += [name for name in ("KUBECONFIG", "DISPOSABLE_CLUSTER") if name not in os.environ]
        if missing:
            sys.exit(
                f"these tests lack {', '.join(missing)}. They need a Juju controller, and delete "
                "the cluster's DNS; put juju and charmcraft on the PATH, and set KUBECONFIG and "
                "DISPOSABLE_CLUSTER=1"
            )
        if "CHARM" not in os.environ:
            subprocess.run(["charmcraft", "pack", "--platform", "amd64"], cwd=ROOT, check=True)
            os.environ["CHARM"] = str(ROOT / "cluster-dns_amd64.charm")
    requirements = [ROOT / "requirements.txt", ROOT / "requirements-integration.txt"]
    python = str(install.venv("integration", requirements))
    os.execv(python, [python, "-m", "pytest", "-v", f"{ROOT}/tests/integration", *sys.argv[1:]])
