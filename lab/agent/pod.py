"""One pod's life on a node, from its volumes to its final deletion."""

import contextlib
import json
import shutil
import threading
import time

import httpx2

from lab.agent import inputs, policies, programs
from lab.agent.container import Container
from lab.agent.site import Site
from lab.api import Api, Json, timestamp
from lab.network import Sandbox


def _path(pod: Json) -> str:
    return f"/api/v1/namespaces/{pod['metadata']['namespace']}/pods/{pod['metadata']['name']}"


def _report(api: Api, pod: Json, status: Json) -> Json:
    body = {"metadata": {"uid": pod["metadata"]["uid"]}, "status": status}
    return api.call("PATCH", f"{_path(pod)}/status", body)


def _finish_deleting(api: Api, pod: Json) -> None:
    options = {"gracePeriodSeconds": 0, "preconditions": {"uid": pod["metadata"]["uid"]}}
    api.call("DELETE", _path(pod), options)


def _statuses(pod: Json, state: Json) -> list[Json]:
    blank = {"imageID": "", "ready": False, "restartCount": 0, "state": state}
    return [{"name": c["name"], "image": c["image"], **blank} for c in pod["spec"]["containers"]]


def reject(api: Api, pod: Json) -> None:
    """Fail the pod as a kubelet does when its node is out of disk."""
    lost = {"terminated": {"exitCode": 137, "reason": "ContainerStatusUnknown"}}
    message = "Pod was rejected: The node had condition: [DiskPressure]."
    status = {"phase": "Failed", "reason": "Evicted", "message": message}
    with contextlib.suppress(httpx2.HTTPError):
        failed = _report(api, pod, status | {"containerStatuses": _statuses(pod, lost)})
        if "deletionTimestamp" in failed.get("metadata", {}):  # it may be gone already
            _finish_deleting(api, pod)


class PodWorker:
    _is_stopping = False

    def __init__(self, site: Site, pod: Json) -> None:
        self.site, self.pod = site, pod
        self.folder = site.state / "pods" / f"{pod['metadata']['uid']}-{time.monotonic_ns()}"
        self.containers: list[Container] = []
        self.sandbox: Sandbox | None = None
        self._wake = threading.Event()
        self._abandoned = self._stale = False
        self._conditions: dict[str, Json] = {}
        self._reported: Json = {}
        self._firewall: list[str] = []
        self._started = timestamp()
        threading.Thread(target=self._run, daemon=True).start()

    def update(self, pod: Json) -> None:
        self.pod = pod
        self._wake.set()

    def abandon(self) -> None:
        """End the pod's processes at once, and tell nobody."""
        self._abandoned = True
        self._wake.set()

    def configmap_changed(self, name: str) -> None:
        if json.dumps(name) in json.dumps(self.pod["spec"].get("volumes", [])):
            self._stale = True
            self._wake.set()

    def _write_volumes(self) -> None:
        for volume in self.pod["spec"].get("volumes", []):
            if not self.containers or {"configMap", "projected"} & volume.keys():
                inputs.write_volume(self.site, self.pod, volume, self.folder / volume["name"])

    def _start(self) -> None:
        self._write_volumes()
        specs = self.pod["spec"]["containers"]
        environments = [inputs.environment(self.site, self.pod, spec) for spec in specs]
        (self.folder / "_root").mkdir(parents=True)
        (self.folder / "_resolv.conf").write_text(inputs.resolv_conf(self.site, self.pod))
        self.sandbox = Sandbox(self.site.families)
        self.site.sandboxes[self.sandbox.addresses[0]] = self.sandbox
        self._enforce_policies()
        for spec, env in zip(specs, environments, strict=True):
            mounts = [
                *programs.system_mounts(),
                ("/etc/resolv.conf", str(self.folder / "_resolv.conf")),
                ("/lab/reader.kubeconfig", str(self.site.state / "agent.kubeconfig")),
                *sorted(
                    (m["mountPath"], str(self.folder / m["name"] / m.get("subPath", "")))
                    for m in spec.get("volumeMounts", [])
                ),
            ]
            of_address = (
                e for e in spec.get("env", ()) if "status.podIP" in str(e.get("valueFrom"))
            )
            env |= {each["name"]: self.sandbox.addresses[0] for each in of_address}
            root = str(self.folder / "_root")
            launch = {"sandbox": self.sandbox.pid, "root": root, "mounts": mounts, "env": env}
            metadata = self.pod["metadata"]
            log = self.site.log(metadata["namespace"], metadata["name"], spec["name"])
            self.containers.append(Container(spec, self.sandbox, launch, log, self._wake.set))
            self.containers[-1].thread.start()

    def _enforce_policies(self) -> None:
        namespace, known = self.pod["metadata"]["namespace"], list(self.site.policies.values())
        here = [policy for policy in known if policy["metadata"]["namespace"] == namespace]
        wanted = policies.rules(here, self.pod)
        if self.site.faults.get(self.pod["spec"]["nodeName"]) == "no-services":
            wanted.append(f"-A OUTPUT -d {self.site.families[0].services} -j DROP")
        if self.sandbox and wanted != self._firewall:
            policies.enforce(self.sandbox, wanted)
            self._firewall = wanted

    def _publish(self, problem: str = "") -> None:
        creating = {"waiting": {"reason": "ContainerCreating", "message": problem}}
        statuses = [c.status for c in self.containers] or _statuses(self.pod, creating)
        ready = all(status["ready"] for status in statuses)
        facts = {"PodScheduled": True, "Initialized": True, "ContainersReady": ready}
        gates = [each["conditionType"] for each in self.pod["spec"].get("readinessGates", ())]
        others = [c for c in self.pod["status"].get("conditions", ()) if c["type"] in gates]
        gated = sum(each["status"] == "True" for each in others) < len(gates)
        for kind, value in (facts | {"Ready": ready and not gated}).items():
            if self._conditions.get(kind, {}).get("status") != str(value):
                condition = {"type": kind, "status": str(value), "lastTransitionTime": timestamp()}
                self._conditions[kind] = condition
        status: Json = {
            "phase": "Running" if all("started" in status for status in statuses) else "Pending",
            "startTime": self._started,
            "hostIP": self.site.node_addresses[0],
            "conditions": [*self._conditions.values(), *others],
            "containerStatuses": statuses,
        }
        if self.sandbox:
            status["podIP"] = self.sandbox.addresses[0]
            status["podIPs"] = [{"ip": address} for address in self.sandbox.addresses]
        if status != self._reported and not self._abandoned:
            _report(self.site.api, self.pod, status)
            self._reported = status

    def _final_status(self) -> Json:
        """Report how a deleted pod ended, as a kubelet does just before it goes."""
        ended = [each.status["state"].get("terminated", {}) for each in self.containers]
        return {"phase": "Succeeded" if all(e.get("exitCode") == 0 for e in ended) else "Failed"}

    def _stop(self, grace: float) -> list[threading.Thread]:
        def stop(container: Container) -> None:
            container.stop(grace)
            self._wake.set()

        threads = [threading.Thread(target=stop, args=(c,), daemon=True) for c in self.containers]
        for thread in threads:
            thread.start()
        return threads

    def _has_stopped_for_deletion(self) -> bool:
        """Go on with the pod's deletion, and say whether that is done."""
        if not self._is_stopping:
            self._is_stopping = True  # a kubelet ignores a second, shorter grace period
            grace = self.pod["metadata"]["deletionGracePeriodSeconds"]
            self._stop(min(grace, self.site.longest_grace))
        return not any(container.thread.is_alive() for container in self.containers)

    def _run(self) -> None:
        while not self._abandoned:
            self._wake.clear()
            try:
                if "deletionTimestamp" in self.pod["metadata"]:
                    if self._has_stopped_for_deletion():
                        _report(self.site.api, self.pod, self._final_status())
                        _finish_deleting(self.site.api, self.pod)
                        break
                elif not self.containers:
                    self._start()
                elif self._stale:
                    self._stale = False
                    self._write_volumes()
                self._enforce_policies()
                self._publish()
            except inputs.MissingError as error:
                with contextlib.suppress(httpx2.HTTPError):
                    self._publish(str(error))
            except httpx2.HTTPError as error:
                print(f"{_path(self.pod)}: {error}", flush=True)
            self._wake.wait(1)
        for thread in self._stop(0):
            thread.join()
        if self.sandbox:
            self.site.sandboxes.pop(self.sandbox.addresses[0]).close()
        shutil.rmtree(self.folder, ignore_errors=True)
