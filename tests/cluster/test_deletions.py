"""An object that is being deleted is not there, and nothing waits for it."""

import contextlib

import pytest

from lab.cluster import until
from lab.queries import answers
from support import installers
from support.scenarios import providers
from support.traffic import no_loss

OURS = "cluster-dns-coredns"


@contextlib.contextmanager
def finalizer(cluster, plural, name):
    cluster.patch(plural, name, {"metadata": {"finalizers": ["example.com/keep"]}})
    try:
        yield
    finally:
        cluster.patch(plural, name, {"metadata": {"finalizers": None}})
    until(lambda: "example.com/keep" not in str(cluster.get(plural, name)), "it to go")


def test_what_serves_stays_when_a_finalizer_clears(deploy, cluster):
    app = deploy()
    with no_loss(cluster):
        with finalizer(cluster, "deployments", OURS):
            assert app.config({"dns-provider": "kube-dns"}).level == "active"
            assert providers(cluster) == {"kube-dns"}
            assert app.config({"dns-provider": "coredns"}).level == "active"
            assert f"{OURS} is deleted, but example.com/keep holds it" in app.findings
            pods = cluster.names("pods")
        assert app.fire("update-status").only_serves(2)
    assert cluster.names("pods") == pods


def test_dns_comes_back_while_a_pod_on_a_dead_node_holds_its_workload(deploy, cluster):
    cluster.grow(2)
    app = deploy()
    assert cluster.serving_nodes() == ["node-1", "node-2"]
    cluster.cordon("node-2")
    cluster.set_fault("node-2", "down")
    cluster.kubectl("delete", "deployment", OURS, "--cascade=foreground", "--wait=false")
    until(lambda: not cluster.serving_nodes(), "the pods to be deleted")
    assert app.fire("update-status").level == "active"
    assert cluster.get("deployments", OURS)["metadata"]["deletionTimestamp"]
    # Until it hears of the new pods, kube-proxy falls back on the old ones, the dead one too.
    until(lambda: all(answers(cluster.address()) for _ in range(10)), "kube-proxy", timeout=20)


@pytest.mark.long
def test_a_canary_whose_node_dies_is_tried_elsewhere(deploy, cluster, proxy):
    app = deploy({"replicas": "1"}, kubeconfig=proxy.kubeconfig)
    cluster.grow(2)
    cluster.cordon("node-1")

    def kill_its_node(request):
        if request.method == "POST" and "/pods?" in request.path:
            proxy.before = lambda _: None
            cluster.set_fault("node-2", "down")

    def reopen_the_other(request):
        if any(pod["spec"].get("nodeName") == "node-2" for pod in cluster.all("pods")):
            proxy.after = lambda _: None
            cluster.kubectl("uncordon", "node-1")

    proxy.before, proxy.after = kill_its_node, reopen_the_other
    with no_loss(cluster):
        assert app.config({"cache-ttl": 9}).level == "active"
        assert "node-2" in str([pod["spec"]["nodeName"] for pod in cluster.all("pods")])
        cluster.set_fault("node-2", None)


@pytest.mark.parametrize("topology", ["deployment", "daemonset"])
def test_remove_takes_away_pods_whose_workload_left_them_behind(deploy, cluster, writes, topology):
    app = deploy({"none-policy": "remove", "topology": topology})
    cluster.kubectl("delete", topology, OURS, "--cascade=orphan")
    assert app.config({"dns-provider": "none"}).has("Removed")
    assert not cluster.servers()
    assert not answers(cluster.address())
    assert writes(lambda: app.fire("update-status")) == []


def test_a_service_that_a_finalizer_holds_is_reported_and_the_remedy_works(deploy, cluster):
    app = deploy()
    address = cluster.address()
    with finalizer(cluster, "services", "kube-dns"):
        cluster.delete("services", "kube-dns")
        status = app.fire("update-status")
        assert (status.level, "example.com/keep holds it" in app.findings) == ("blocked", True)
    assert app.run("reconcile")["status"] == "active"
    assert answers(address)


def test_a_replacement_that_is_being_deleted_is_none(deploy, cluster):
    app = deploy()
    cluster.apply(*installers.coredns("mine"))
    installers.serving(cluster, "kube-dns")
    with finalizer(cluster, "deployments", "mine"):
        cluster.delete("deployments", "mine")
        assert app.config({"dns-provider": "none"}).has(
            "HandingOver", "no controller runs Pod mine-"
        )
    assert len(cluster.servers()) == 2
