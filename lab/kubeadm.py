"""Install kubeadm's DNS with the real kubeadm."""

import os
import subprocess
import tempfile

from lab.cluster import Cluster
from lab.install import KUBERNETES
from lab.network import GATEWAY, IPV4

_CONFIG = f"""\
apiVersion: kubeadm.k8s.io/v1beta4
kind: InitConfiguration
localAPIEndpoint: {{advertiseAddress: {IPV4.host(GATEWAY)}}}
nodeRegistration: {{name: node-1, criSocket: "unix:///none"}}
---
apiVersion: kubeadm.k8s.io/v1beta4
kind: ClusterConfiguration
kubernetesVersion: {KUBERNETES}
networking: {{serviceSubnet: {IPV4.services}}}
dns: {{imageTag: v1.8.4}}
"""


def install(cluster: Cluster) -> None:
    with tempfile.NamedTemporaryFile("w") as config:
        config.write(_CONFIG)
        config.flush()
        command = ["kubeadm", "init", "phase", "addon", "coredns", "--config", config.name]
        command += ["--kubeconfig", os.environ["KUBECONFIG"]]
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
    # Its Corefile has one setting that the lab's CoreDNS is too old for.
    text = cluster.get("configmaps", "coredns")["data"]["Corefile"]
    older = "".join(line for line in text.splitlines(True) if "disable" not in line)
    cluster.patch("configmaps", "coredns", {"data": {"Corefile": older}})
    cluster.kubectl("delete", "pods", "-l", "k8s-app=kube-dns")
