"""Run a shell script in a pod, on a real kubelet."""

from lab.api import Json
from lab.cluster import Cluster, until


def start(cluster: Cluster, name: str, script: str, **container: object) -> None:
    """Return a pod that sees all of the node's processes."""
    command = ["/bin/busybox", "sh", "-c", f"/bin/busybox --install -s /bin\n{script}"]
    spec: Json = {
        "containers": [{"name": name, "image": "busybox:1", "command": command, **container}],
        "hostPID": True,
        "restartPolicy": "Never",
        "terminationGracePeriodSeconds": 0,
    }
    cluster.api.call("POST", cluster.path("pods"), {"metadata": {"name": name}, "spec": spec})
    until(lambda: cluster.get("pods", name)["status"]["phase"] != "Pending", f"pod {name}")


def output(cluster: Cluster, name: str, script: str) -> str:
    start(cluster, name, script)
    until(lambda: cluster.get("pods", name)["status"]["phase"] != "Running", f"{name} to end")
    return cluster.kubectl("logs", name)
