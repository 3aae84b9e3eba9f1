"""What the charm relies on a kubelet for. The stand-in is held to all that it can do of it."""

import re
import time

import pytest

from lab import busybox, images, kubeadm
from lab.cluster import has_real_kubelet, is_ready, until
from lab.queries import API_NAME, answers, resolve
from lab.stall import stall_dns
from support import installers
from support.takeover import take_over
from support.traffic import no_loss

pytestmark = pytest.mark.kubelet
both = pytest.mark.parametrize("provider", ["coredns", "kube-dns"])
real = pytest.mark.skipif(not has_real_kubelet(), reason="`make kubelet` has a real kubelet")
PROCESSES = {"coredns": ["coredns"], "kube-dns": ["kube-dns", "dnsmasq", "sidecar"]}


def passes_its_probes(pod):
    return {"type": "Ready", "status": "True"} in [
        {"type": each["type"], "status": each["status"]} for each in pod["status"]["conditions"]
    ]


@both
@pytest.mark.long
@pytest.mark.whole_drain
def test_a_deleted_pod_turns_unready_and_answers_for_a_minute_whatever_is_said_later(
    deploy, cluster, provider
):
    deploy({"dns-provider": provider, "replicas": "1"})
    pod = cluster.servers()[0]
    name, address = pod["metadata"]["name"], pod["status"]["podIP"]
    began = time.monotonic()
    cluster.delete("pods", name)
    until(lambda: not passes_its_probes(cluster.get("pods", name)), "it to turn unready")
    assert time.monotonic() - began > 5
    cluster.api.call("DELETE", cluster.path("pods", name), gracePeriodSeconds="1")
    until(lambda: not answers(address, patience=3), "it to stop answering", period=1)
    assert time.monotonic() - began > 60
    until(lambda: not cluster.get("pods", name), "it to go")


@both
@pytest.mark.long
def test_stalled_pods_stay_in_the_service_for_as_long_as_upstreams(deploy, cluster, provider):
    """kubeadm's pods are the control: they leave at their third probe, after 21 to 31 s."""
    kubeadm.install()
    spec = cluster.get("deployments", "coredns")["spec"]["template"]["spec"]
    cluster.kubectl("delete", "deployment,service", "-l", "k8s-app=kube-dns")
    until(lambda: not cluster.all("pods"), "kubeadm's own pods to go")
    cluster.api.call("POST", cluster.path("pods"), {"metadata": {"name": "control"}, "spec": spec})
    deploy({"dns-provider": provider})
    until(lambda: is_ready(cluster.get("pods", "control")), "the control")
    stall_dns(cluster)

    def without_the_control():
        ours = [is_ready(pod) for pod in cluster.servers()]
        return not is_ready(cluster.get("pods", "control")) and ours

    assert until(without_the_control, "the control to turn unready") == [True, True]
    until(lambda: not any(map(is_ready, cluster.servers())), "ours to leave in the end")


@real
@both
def test_the_processes_are_as_confined_as_their_pods_say(deploy, cluster, provider):
    deploy({"dns-provider": provider, "replicas": "1"})
    for process in PROCESSES[provider]:
        script = f"set -- $(pidof {process}); cd /proc/$1 && cat status && grep ' / / ' mountinfo"
        found = busybox.output(cluster, f"inspect-{process}", script)
        fields = dict(re.findall(r"^(\w+):\s+(\w+)", found, re.M))
        assert "Uid" in fields, found
        assert (fields["Uid"], fields["NoNewPrivs"], fields["Seccomp"]) == ("65532", "1", "2")
        assert int(fields["CapBnd"], 16) == (1 << 10 if process == "coredns" else 0)
        assert " / / ro," in found


@real
def test_a_memory_limit_that_is_too_low_kills_only_the_canary(deploy, cluster):
    app = deploy()
    with no_loss(cluster):
        app.config({"resources": "limits: {memory: 8Mi}"})
        until(lambda: app.fire("update-status").level == "blocked", "a verdict", 200, period=5)
        assert "OOM" in app.status.message
        assert "the old DNS still serves" in app.findings
        assert app.config({"resources": "limits: {memory: 70Mi}"}).level == "active"
    assert cluster.servers()[0]["status"]["containerStatuses"][0]["restartCount"] == 0


@real
@pytest.mark.parametrize("container", [{}, {"command": ["/coredns"]}], ids=["pebble", "command"])
def test_an_inherited_image_runs_as_it_ran(deploy, cluster, container):
    if container:  # which only works because it bypasses Pebble
        container = container | {"securityContext": installers.CONFINED}
    address = installers.install(cluster, installers.canonical_kubernetes(**container))
    app = take_over(deploy, cluster, address, "mine.example")
    with no_loss(cluster, "mine.example", address=address):
        assert app.config({"coredns-image": "pinned"}).level == "active"
    assert cluster.servers()[0]["spec"]["securityContext"]["runAsNonRoot"]


@real
def test_the_node_cache_comes_and_goes(deploy, cluster):
    app = deploy({"replicas": "1"})
    with no_loss(cluster):
        assert app.config({"node-cache": True}).has("Cached", "1/1")
    with no_loss(cluster):
        assert app.config({"node-cache": False}).only_serves(1)


@real
def test_kubeadms_dns_is_taken_over(deploy, cluster):
    kubeadm.install()
    take_over(deploy, cluster, installers.serving(cluster, "kube-dns"))


@real
@pytest.mark.skipif(not images.has_real_kube_dns(), reason="LAB_PROGRAMS has no kube-dns")
def test_a_kube_dns_that_runs_as_root_is_taken_over_and_verified(deploy, cluster, resolver):
    address = installers.install(cluster, installers.gke(resolver("192.0.2.10", "mine.example")))
    app = take_over(deploy, cluster, address, "mine.example")
    assert "kube-dns has no dns-version record" in app.run("verify")["warnings"]


@real
@pytest.mark.skipif(not images.given_program(images.AUTOSCALER), reason="nor has it the autoscaler")
def test_the_autoscaler_and_a_daemonset_run(deploy, cluster):
    app = deploy({"replicas": "1"})
    with no_loss(cluster):
        app.config({"replicas": "proportional", "autoscaler": "min: 2"})
        until(lambda: sum(map(is_ready, cluster.servers())) == 2, "a second pod", timeout=200)
        assert "1/1 pods serving" in app.config({"topology": "daemonset"}).message
    assert resolve(cluster.address()) == ["10.152.183.1"]


def test_a_relay_samples_queries_loses_none_and_goes(deploy, cluster):
    app = deploy({"replicas": "1"})
    with no_loss(cluster):
        assert API_NAME in app.run("top", seconds=5)["names"]
        until(lambda: not cluster.all("pods", "cluster-dns/probe"), "the relay to go")
