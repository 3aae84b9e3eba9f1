"""Keep the lab's nodes alive, and give each pod that is bound to one a worker."""

import contextlib
import sys
import threading
import time
from pathlib import Path

import httpx2

from lab import network
from lab.agent import kubelet_api, nodes
from lab.agent.pod import PodWorker, reject
from lab.agent.site import Site
from lab.api import Api, Json
from lab.cluster import is_ready

_BOUND = "spec.nodeName!=,status.phase!=Failed,status.phase!=Succeeded"


class Agent:
    def __init__(self, site: Site) -> None:
        self.site = site
        self.workers: dict[str, PodWorker] = {}
        self.lock = threading.RLock()

    def follow_nodes(self) -> None:
        for event, node in self.site.api.watch("/api/v1/nodes", labelSelector=nodes.LABEL):
            name = node["metadata"]["name"]
            fault = node["metadata"].get("annotations", {}).get(nodes.FAULT, "")
            fault = "down" if event == "DELETED" else fault
            with self.lock:
                # Like a kubelet, it corrects the controller, which can take a new node for an
                # earlier one of that name and mark it as long silent.
                if fault != "down" and not is_ready(node):
                    nodes.report_ready(self.site, name)
                if self.site.faults.get(name) == fault:
                    continue
                self.site.faults[name] = fault
                on_node = f"{_BOUND},spec.nodeName={name}"
                for pod in self.site.api.items("/api/v1/pods", fieldSelector=on_node):
                    self.sync("MODIFIED", pod)

    def follow_pods(self) -> None:
        for event, pod in self.site.api.watch("/api/v1/pods", fieldSelector=_BOUND):
            with self.lock:
                self.sync(event, pod)

    def follow_configmaps(self) -> None:
        for _, configmap in self.site.api.watch("/api/v1/configmaps"):
            for worker in list(self.workers.values()):
                worker.configmap_changed(configmap["metadata"]["name"])

    def follow_policies(self) -> None:
        for event, policy in self.site.api.watch("/apis/networking.k8s.io/v1/networkpolicies"):
            self.site.policies[policy["metadata"]["uid"]] = policy
            if event == "DELETED":
                del self.site.policies[policy["metadata"]["uid"]]

    def renew_leases(self) -> None:
        while True:
            for name, fault in list(self.site.faults.items()):
                if fault != "down":
                    with contextlib.suppress(httpx2.HTTPError):
                        nodes.renew_lease(self.site.api, name)
            time.sleep(4)

    def sync(self, event: str, pod: Json) -> None:
        uid = pod["metadata"]["uid"]
        fault = self.site.faults.get(pod["spec"]["nodeName"], "down")
        if nodes.FAULT in pod["metadata"].get("annotations", {}):
            return  # a test writes this pod's status itself
        if event == "DELETED" or fault == "down":
            if worker := self.workers.pop(uid, None):
                worker.abandon()
        elif uid in self.workers:
            self.workers[uid].update(pod)
        elif fault == "reject":
            reject(self.site.api, pod)
        else:
            self.workers[uid] = PodWorker(self.site, pod)


def main(state: Path, count: int, family: str) -> None:
    agent = Agent(Site(Api(str(state / "agent.kubeconfig")), state, network.FAMILIES[family]))
    kubelet_api.serve(agent.site)
    for number in range(1, count + 1):
        agent.site.api.call("POST", "/api/v1/nodes", nodes.manifest(number))
    followers = (agent.follow_nodes, agent.follow_configmaps, agent.follow_policies)
    for job in (*followers, agent.renew_leases):
        threading.Thread(target=job, daemon=True).start()
    agent.follow_pods()


if __name__ == "__main__":
    main(Path(sys.argv[1]), int(sys.argv[2]), sys.argv[3])
