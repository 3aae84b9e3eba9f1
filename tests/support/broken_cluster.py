"""Set up a cluster's DNS with something wrong, and see what `diagnose` and a client make of it."""

import contextlib
import os
import re
import subprocess

import dns.exception

from lab import upstream
from lab.cluster import is_ready, until
from lab.queries import API_NAME, answers, resolve
from support import installers, warm
from support.installers import IMAGE, corefile, thing

ADDRESS = "10.152.183.10"
DNS_PODS = {"k8s-app": "kube-dns"}


def diagnose(*flags, **env):
    return warm.start("diagnose", "--format=json", *flags, **env)


def results_of(process):
    """Return what a `diagnose` has printed, with its exit code and first line."""
    ran = warm.finish(process)
    assert ran.output, ran.remarks
    return ran.values | {"exit": ran.code, "first": ran.values["report"].partition("\n")[0]}


def apply_remedy(finding):
    """Run the command that a finding gives, as it is written."""
    script = re.search("`((?:kubectl|echo) .+?)`", finding["remedy"])[1]
    env = os.environ | {"KUBE_EDITOR": "cat"}
    subprocess.run(["sh", "-c", script], env=env, check=True, capture_output=True)


class BrokenCluster(contextlib.ExitStack):
    def __init__(self, cluster):
        super().__init__()
        self.cluster = cluster

    def install(self, text=None, **arguments):
        """Install DNS, and wait until it answers the cluster's own name."""
        data = {"Corefile": text} if text else None
        installers.install(self.cluster, installers.plain(data=data, **arguments))

    def start(self, text=None, service=None, **arguments):
        """Install DNS that may never answer."""
        manifests = installers.plain(data={"Corefile": text} if text else None, **arguments)
        self.cluster.apply(*manifests[:-1], service or manifests[-1])

    def pods(self):
        return self.cluster.all("pods", "k8s-app=kube-dns")

    def until_pod(self, condition):
        return until(lambda: next(filter(condition, self.pods()), None), "the pod's state")

    def until_ready(self):
        return self.until_pod(is_ready)

    def until_container(self, *words):
        """Wait until the status of a DNS container has one of these words."""
        self.until_pod(lambda p: any(w in str(p["status"].get("containerStatuses")) for w in words))

    def until_crashing(self):
        self.until_container("back-off 10s")

    def until_logged(self, text):
        self.until_container("startedAt")

        def is_logged():
            with contextlib.suppress(RuntimeError):  # it has no log yet
                return text in self.cluster.kubectl("logs", "--tail=50", "-l", "k8s-app=kube-dns")

        until(is_logged, text, period=1)

    def until_unanswered(self, name=API_NAME):
        until(lambda: not answers(ADDRESS, name), f"{name} to fail")

    def edit_service(self, **spec):
        self.cluster.patch("services", "kube-dns", {"spec": spec})

    def policy(self, name, namespace="kube-system", **spec):
        spec = {"podSelector": {}} | spec
        self.cluster.apply(thing("NetworkPolicy", name, namespace=namespace, spec=spec))

    def resolver(self, zones=("example.com",), tls=None, takes_tcp=True, **behaviour):
        started = upstream.Resolver("10.1.0.1", zones=zones, tls=tls, takes_tcp=takes_tcp)
        started.behaviour = upstream.Behaviour(**behaviour)
        self.callback(started.close)
        return f"10.1.0.1:{started.port}"

    def forward_to(self, *resolvers):
        self.install(corefile().replace("/etc/resolv.conf", " ".join(resolvers)))

    def report_status(self, annotated, status):
        """Write the status of a pod that the stand-in kubelet leaves alone, as a real one would."""
        pod = until(
            lambda: next(
                (p for p in self.cluster.all("pods", annotated) if "nodeName" in p["spec"]), None
            )
        )
        path = self.cluster.path("pods", pod["metadata"]["name"])
        self.cluster.api.call("PATCH", f"{path}/status", {"status": status})

    def client(self, forwarding="", **spec):
        """Start the pod default/web. It passes each query on as its resolv.conf says."""
        config = {
            "Corefile": f".:53 {{\nready\nforward . /etc/resolv.conf {{\n{forwarding}\n}}\n}}\n"
        }
        container = {
            "name": "web",
            "image": IMAGE,
            "args": ["-conf", "/etc/coredns/Corefile"],
            "volumeMounts": [{"name": "config", "mountPath": "/etc/coredns"}],
        }
        volumes = [{"name": "config", "configMap": {"name": "web"}}]
        pod = {"containers": [container], "volumes": volumes, **spec}
        self.cluster.apply(
            thing("ConfigMap", "web", namespace="default", data=config),
            installers.workload("web", {"app": "web"}, pod, namespace="default"),
        )
        return f"--pod=default/{until(self._client)['metadata']['name']}"

    def _client(self):
        pods = [p for p in self.cluster.all("pods", "app=web", "default") if is_ready(p)]
        return pods[0] if len(pods) == 1 else None

    def works(self):
        """Say whether inside and outside names resolve: for the client pod, if there is one."""
        address = ADDRESS
        if self.cluster.get("deployments", "web", "default"):
            if not (client := self._client()):
                return False
            address = client["status"]["podIP"]
        if not answers(address) or not answers(address, "www.example.com"):
            return False
        with contextlib.suppress(OSError, dns.exception.Timeout):
            return bool(resolve(address, tcp=True))
        return False
