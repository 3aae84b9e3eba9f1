"""Node objects. The agent serves every node with `LABEL`, so a test can add one at any time."""

import platform
from datetime import UTC, datetime

from lab.agent.site import KUBELET_PORT, Site
from lab.api import Api, Json, timestamp
from lab.install import KUBERNETES

LABEL = "lab/node"
# An annotation. "down" stops the node, "reject" fails each new pod on it, and "no-services" drops
# what its pods send to any Service.
FAULT = "lab/fault"
_LEASES = "/apis/coordination.k8s.io/v1/namespaces/kube-node-lease/leases"


def manifest(number: int) -> Json:
    labels = {
        LABEL: "true",
        "kubernetes.io/arch": "arm64" if platform.machine() == "aarch64" else "amd64",
        "kubernetes.io/hostname": f"node-{number}",
        "kubernetes.io/os": "linux",
        "topology.kubernetes.io/zone": f"zone-{'abc'[(number - 1) % 3]}",
    }
    metadata = {"name": f"node-{number}", "labels": labels}
    return {"apiVersion": "v1", "kind": "Node", "metadata": metadata}


def report_ready(site: Site, name: str) -> None:
    room = {"cpu": "4", "memory": "16Gi", "pods": "110"}
    times = {"lastHeartbeatTime": timestamp(), "lastTransitionTime": timestamp()}
    status = {
        "capacity": room,
        "allocatable": room,
        "addresses": [{"type": "InternalIP", "address": ip} for ip in site.node_addresses],
        "daemonEndpoints": {"kubeletEndpoint": {"Port": KUBELET_PORT}},
        "nodeInfo": {"kubeletVersion": f"v{KUBERNETES}", "operatingSystem": "linux"},
        "conditions": [{"type": "Ready", "status": "True", "reason": "LabAgentReady", **times}],
    }
    site.api.call("PATCH", f"/api/v1/nodes/{name}/status", {"status": status})


def renew_lease(api: Api, name: str) -> None:
    now = datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ")
    spec = {"holderIdentity": name, "leaseDurationSeconds": 40, "renewTime": now}
    if not api.call("PATCH", f"{_LEASES}/{name}", {"spec": spec}):
        api.call("POST", _LEASES, {"metadata": {"name": name}, "spec": spec})
