"""Install kubeadm's DNS with the real kubeadm."""

import os
import subprocess
import tempfile

from lab import releases
from lab.install import KUBERNETES, MINOR
from lab.network import GATEWAY, IPV4

SHIPS = "1.12.1" if MINOR == 34 else ""  # the CoreDNS of this kubeadm, if a lab offers it
_API = f"kubeadm.k8s.io/{'v1beta4' if MINOR > 30 else 'v1beta3'}"
_CONFIG = f"""\
apiVersion: {_API}
kind: InitConfiguration
localAPIEndpoint: {{advertiseAddress: {IPV4.host(GATEWAY)}}}
nodeRegistration: {{name: node-1, criSocket: "unix:///none"}}
---
apiVersion: {_API}
kind: ClusterConfiguration
kubernetesVersion: {KUBERNETES}
networking: {{serviceSubnet: {IPV4.services}}}
"""


def install(release: str = releases.DEFAULT) -> None:
    """Run kubeadm's DNS add-on. With the release that it ships, it is told nothing about DNS."""
    override = "" if release == SHIPS else f"dns: {{imageTag: v{release}}}\n"
    with tempfile.NamedTemporaryFile("w") as config:
        config.write(_CONFIG + override)
        config.flush()
        command = ["kubeadm", "init", "phase", "addon", "coredns", "--config", config.name]
        command += ["--kubeconfig", os.environ["KUBECONFIG"]]
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
