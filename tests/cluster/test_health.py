import contextlib
import subprocess
import time

from lab.cluster import is_ready, until
from lab.queries import answers
from support.traffic import no_loss


@contextlib.contextmanager
def firewall(rule):
    """In the lab's own network namespace."""
    table = f"table inet test {{ chain out {{ type filter hook output priority -200; {rule}; }}; }}"
    subprocess.run(["nft", table], check=True)
    try:
        yield
    finally:
        subprocess.run(["nft", "delete table inet test"], check=True)


def test_ready_pods_that_do_not_answer_are_never_active(deploy, cluster):
    app = deploy()
    with firewall("udp dport 53 drop"):
        assert all(map(is_ready, cluster.servers()))
        status = app.fire("update-status")
        assert (status.level, status.message.startswith("DNS is down: 0/2 pods serving")) == (
            "blocked",
            True,
        )
    with firewall("ip daddr 10.152.183.10 drop"):
        assert app.fire("update-status") == (
            "blocked",
            "DNS is down: the pods answer, but 10.152.183.10 does not; check kube-proxy",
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
        assert (status.level, "answers were not compared" in status.message) == ("active", True)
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
    until(lambda: cluster.serving_nodes() == ["node-1", "node-2"])
    time.sleep(3)
    [kept] = [pod for pod in cluster.servers() if pod["spec"]["nodeName"] == "node-3"]
    assert "deletionTimestamp" not in kept["metadata"]
    with no_loss(cluster):  # nor does the dead node hold up a rollout
        message = app.config({"cache-ttl": 9}).message
        cluster.set_fault("node-3", None)
    assert message.endswith("pods serving; not ready: node-3")
