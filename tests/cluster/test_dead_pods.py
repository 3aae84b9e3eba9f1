"""Nodes that kill pods: found out, kept clear of, and cleaned up after."""

import json
import time

import pytest

from cluster_dns.model.objects import names
from lab.cluster import until
from lab.crowd import add_dead_pods
from lab.proxy import HANG
from support.findings import Status
from support.traffic import no_loss


def dead(cluster):
    return cluster.api.items(cluster.path("pods"), fieldSelector="status.phase=Failed")


def keeps_off(pod):
    return pod["metadata"]["annotations"].get(names.AVOIDS)


def hooks_until(app, words):
    """How many pods die within one hook depends on the machine's speed."""
    until(lambda: words in app.status.message or words in app.fire("update-status").message, words)


@pytest.mark.long
def test_nine_pods_a_wrong_count_and_1377_dead_ones(deploy, cluster, proxy):
    cluster.grow(9)
    app = deploy({"topology": "daemonset"}, kubeconfig=proxy.kubeconfig)
    counts = {"numberReady": 8, "numberAvailable": 8, "updatedNumberScheduled": 8}
    # The controller corrects its count at once, so the charm is shown the wrong one each time.
    proxy.rewrite = lambda request, text: (
        text if "/daemonsets" not in request.path else _with_counts(text, counts)
    )
    add_dead_pods(cluster.parts_api(), "node-7", 1377)
    cluster.set_fault("node-7", "reject")
    status = app.run("status")
    proxy.requests.clear()
    assert (status["serving"], status["wanted"], status["phase"]) == ("9", "9", "serving")
    assert "1377 dead pods on node-7: ContainerStatusUnknown" in status["notes"]

    started = time.monotonic()
    with no_loss(cluster):
        # A slow API server leaves some for the next hook, and a request is cut off after 20 s.
        until(lambda: app.fire("update-status") and not dead(cluster), "the sweep", timeout=300)
        cut_off = (time.monotonic() - started) // 20
        until(lambda: [keeps_off(pod) for pod in cluster.servers()] == ["node-7"] * 8, "new pods")
    assert 0 < len([r for r in proxy.requests if r.method == "DELETE"]) <= 5 + cut_off
    status = app.fire("update-status")
    assert status.level == "active"
    assert app.findings.has("NodeAvoided", "node-7", "1377", "ContainerStatusUnknown")
    assert "node-7" not in cluster.serving_nodes()

    pods = cluster.names("pods")
    assert Status.of(app.run("reconcile")).has("NodeAvoided", "node-7")  # tried, and still bad
    assert cluster.names("pods") == pods
    cluster.set_fault("node-7", None)
    assert app.fire("update-status").has("NodeAvoided", "node-7")  # not tried again so soon
    assert Status.of(app.run("reconcile")).only_serves(9)


def _with_counts(text, counts):
    document = json.loads(text)
    for item in document.get("items", []):
        item["status"] |= counts
    return json.dumps(document)


def test_a_real_flood_is_stopped(deploy, cluster):
    app = deploy({"replicas": "1"})
    cluster.grow(2)
    cluster.set_fault("node-2", "reject")
    cluster.cordon("node-1")  # or a pod might land there by chance, before ten have died
    with no_loss(cluster):
        app.config({"replicas": "2"})
        until(lambda: app.fire("update-status") and any(map(keeps_off, cluster.servers())))
        cluster.kubectl("uncordon", "node-1")
        hooks_until(app, "2/2 pods serving; kept off node-2")
    # Pods go on dying until the old ReplicaSet is scaled down, which may be after the hook.
    until(lambda: sum(each["spec"]["replicas"] for each in cluster.all("replicasets")) == 2)
    until(lambda: app.fire("update-status") and not dead(cluster), "the sweep")
    assert (app.status.level, set(cluster.serving_nodes())) == ("active", {"node-1"})


def test_deaths_add_up_while_pods_are_missing(deploy, cluster):
    app = deploy({"replicas": "1"})
    cluster.grow(2)
    cluster.cordon("node-1", "node-2")
    assert "1/2 pods serving" in app.config({"replicas": "2"}).message
    add_dead_pods(cluster.parts_api(), "node-2", 6)
    app.fire("update-status")
    assert len(dead(cluster)) == 6
    add_dead_pods(cluster.parts_api(), "node-2", 4)
    cluster.kubectl("uncordon", "node-1")
    hooks_until(app, "kept off node-2, where 10 pods died")
    assert dead(cluster) == []


def test_the_last_node_is_never_given_up_and_its_fault_is_named(deploy, cluster):
    app = deploy({"replicas": "1"})
    add_dead_pods(cluster.parts_api(), "node-1", 12)
    assert (app.fire("update-status").level, dead(cluster)) == ("active", [])
    cluster.set_fault("node-1", "reject")
    cluster.delete("pods", cluster.servers()[0]["metadata"]["name"])
    hooks_until(app, "0/1 pods serving: pods die on node-1")
    assert (app.status.level, "(ContainerStatusUnknown" in app.findings) == ("blocked", True)
    assert "NotIn" not in str(cluster.get("deployments", "cluster-dns-coredns")["spec"])
    cluster.set_fault("node-1", None)
    hooks_until(app, "1/1 pods serving")
    until(lambda: app.fire("update-status") and not dead(cluster), "the sweep")


def test_the_autoscaler_keeps_off_the_node_too(deploy, cluster):
    app = deploy({"replicas": "proportional"})
    cluster.grow(2)
    add_dead_pods(cluster.parts_api(), "node-2", 10)
    hooks_until(app, "kept off node-2")
    spec = cluster.get("deployments", "cluster-dns-autoscaler")["spec"]["template"]["spec"]
    assert "'operator': 'NotIn', 'values': ['node-2']" in str(spec.get("affinity"))


def test_deleting_dead_pods_may_outlast_its_request_and_is_no_outage(deploy, cluster, proxy):
    app = deploy({"replicas": "1"}, kubeconfig=proxy.kubeconfig)
    proxy.before = lambda request: HANG if request.method == "DELETE" else None
    add_dead_pods(cluster.parts_api(), "node-1", 3)
    assert (app.fire("update-status").level, dead(cluster)) == ("active", [])
