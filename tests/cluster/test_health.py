import contextlib
import json
import subprocess
import time

import pytest

from lab.cluster import is_ready, until
from lab.crowd import bury
from lab.proxy import HANG
from lab.queries import answers
from support.traffic import no_loss


def nodes_of(cluster):
    return sorted(pod["spec"]["nodeName"] for pod in cluster.servers() if is_ready(pod))


def dead(cluster):
    return cluster.api.items(cluster.path("pods"), fieldSelector="status.phase=Failed")


@contextlib.contextmanager
def firewall(rule):
    """In the lab's own network namespace."""
    table = f"table inet test {{ chain out {{ type filter hook output priority -200; {rule}; }}; }}"
    subprocess.run(["nft", table], check=True)
    try:
        yield
    finally:
        subprocess.run(["nft", "delete table inet test"], check=True)


@pytest.mark.long
def test_nine_pods_a_wrong_count_and_1377_dead_ones(deploy, cluster, proxy):
    cluster.grow(9)
    app = deploy({"topology": "daemonset"}, kubeconfig=proxy.kubeconfig)
    bury(cluster.parts_api(), "node-7", 1377)
    cluster.set_fault("node-7", "reject")
    counts = {"numberReady": 8, "numberAvailable": 8, "updatedNumberScheduled": 8}
    # The controller corrects its count at once, so the charm is shown the wrong one each time.
    proxy.rewrite = lambda request, text: (
        text if "/daemonsets" not in request.path else _with_counts(text, counts)
    )
    status = app.run("status")
    assert (status["serving"], status["wanted"], status["phase"]) == ("9", "9", "serving")
    assert "1377 dead pods on node-7: ContainerStatusUnknown" in status["notes"]

    proxy.requests.clear()
    started = time.monotonic()
    with no_loss(cluster):
        # A slow API server leaves some for the next hook, and a request is cut off after 20 s.
        until(lambda: app.fire("update-status") and not dead(cluster), "the sweep", timeout=300)
    cut_off = (time.monotonic() - started) // 20
    assert 0 < len([r for r in proxy.requests if r.method == "DELETE"]) <= 5 + cut_off
    status = app.fire("update-status")
    assert status.level == "active"
    assert "kept off node-7, where 1377 pods died (ContainerStatusUnknown" in status.message
    assert "node-7" not in nodes_of(cluster)

    pods = cluster.names("pods")
    assert "kept off node-7" in app.run("reconcile")["message"]  # tried, and still bad
    assert cluster.names("pods") == pods
    cluster.set_fault("node-7", None)
    assert "kept off node-7" in app.fire("update-status").message  # not tried again so soon
    assert app.run("reconcile")["message"].endswith("9/9 pods serving")


def _with_counts(text, counts):
    document = json.loads(text)
    for item in document.get("items", []):
        item["status"] |= counts
    return json.dumps(document)


def test_a_real_flood_is_stopped_but_never_on_the_last_node(deploy, cluster):
    app = deploy({"replicas": "1"})
    bury(cluster.parts_api(), "node-1", 12)
    assert (app.fire("update-status").level, dead(cluster)) == ("active", [])
    assert "NotIn" not in str(cluster.get("deployments", "cluster-dns-coredns")["spec"])
    cluster.grow(2)
    cluster.set_fault("node-2", "reject")
    with no_loss(cluster):
        status = app.config({"replicas": "2"})
    assert (status.level, "2/2" in status.message, "kept off node-2" in status.message) == (
        "active",
        True,
        True,
    )
    assert dead(cluster) == []


def test_a_sweep_that_outlasts_its_request_is_no_outage(deploy, cluster, proxy):
    app = deploy({"replicas": "1"}, kubeconfig=proxy.kubeconfig)
    bury(cluster.parts_api(), "node-1", 3)
    proxy.before = lambda request: HANG if request.method == "DELETE" else None
    assert (app.fire("update-status").level, dead(cluster)) == ("active", [])


def test_ready_pods_that_do_not_answer_are_never_active(deploy, cluster):
    app = deploy()
    with firewall("udp dport 53 drop"):
        assert all(map(is_ready, cluster.servers()))
        status = app.fire("update-status")
        assert (status.level, "0/2 pods serving" in status.message) == ("blocked", True)
    with firewall("ip daddr 10.152.183.10 drop"):
        assert app.fire("update-status") == (
            "waiting",
            "the pods answer, but 10.152.183.10 does not; check kube-proxy",
        )
    assert app.fire("update-status").level == "active"


def test_a_unit_outside_the_pod_network_goes_by_readiness_and_says_so(deploy, cluster, proxy):
    app = deploy({"management-mode": "paused"}, kubeconfig=proxy.kubeconfig)
    (app.folder / "python").mkdir()
    # Only the hook is cut off: each of its sockets carries a mark that the firewall refuses.
    (app.folder / "python/sitecustomize.py").write_text(
        "import socket\nconnect = socket.socket.connect\n"
        "socket.socket.connect = lambda s, a: s.setsockopt(1, socket.SO_MARK, 7) or connect(s, a)\n"
    )
    app.env["PYTHONPATH"] = str(app.folder / "python")
    with firewall("meta mark 7 ip daddr 10.0.0.0/8 drop"):
        status = app.config({"management-mode": "reconcile"})
        assert (status.level, "judged by readiness" in status.message) == ("active", True)
        until(lambda: answers(cluster.address()))
        with no_loss(cluster):
            assert app.config({"cache-ttl": 9}).level == "active"
        assert app.run("status")["judged-by"] == "readiness"


def test_a_failed_node_keeps_its_daemonset_pod(deploy, cluster):
    cluster.grow(3)
    app = deploy({"topology": "daemonset", "tolerations": "dedicated=dns:NoSchedule"})
    for pod in cluster.servers():
        tolerations = {each["key"]: each for each in pod["spec"]["tolerations"]}
        assert "dedicated" in tolerations
        assert not any("tolerationSeconds" in each for each in pod["spec"]["tolerations"])
        assert {
            "node.kubernetes.io/not-ready",
            "node.kubernetes.io/unreachable",
        } <= tolerations.keys()
    cluster.set_fault("node-3", "down")
    until(lambda: "NoExecute" in str(cluster.get("nodes", "node-3")["spec"]), "the taint")
    until(lambda: nodes_of(cluster) == ["node-1", "node-2"])
    time.sleep(3)
    [kept] = [pod for pod in cluster.servers() if pod["spec"]["nodeName"] == "node-3"]
    assert "deletionTimestamp" not in kept["metadata"]
    with no_loss(cluster):  # nor does the dead node hold up a rollout
        message = app.config({"cache-ttl": 9}).message
        cluster.set_fault("node-3", None)
    assert message.endswith("pods serving; not ready: node-3")
