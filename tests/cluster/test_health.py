import time

import pytest
import yaml

from lab.api import kubeconfig
from lab.cluster import is_ready, until
from lab.firewall import firewall, reaching_only_the_api_server
from lab.install import ROOT
from lab.queries import answers
from support.access import admin, token_of
from support.traffic import no_loss


@pytest.mark.quick(promise=7)
def test_ready_pods_that_do_not_answer_are_never_active(deploy, cluster):
    app = deploy()
    with firewall("udp dport 53 drop"):
        assert all(map(is_ready, cluster.servers()))
        status = app.fire("update-status")
        assert (status.level, status.leads_with("NoPodServing", "0/2")) == (
            "blocked",
            True,
        )
    with firewall("ip daddr 10.152.183.10 drop"):
        assert app.fire("update-status") == (
            "blocked",
            "DNS is down: the pods answer, but 10.152.183.10 does not; check kube-proxy",
        )
    assert app.fire("update-status").level == "active"


def test_a_unit_outside_the_pod_network_compares_answers_through_the_api_server(deploy, cluster):
    app = deploy({"management-mode": "paused"})
    with reaching_only_the_api_server(app.folder) as env:
        app.add_to_environment(env)
        status = app.config({"management-mode": "reconcile"})
        assert status.only_serves(2)
        until(lambda: answers(cluster.address()))
        with no_loss(cluster):
            assert app.config({"upstreams": "10.1.0.1:9"}).has("ChangeHeld", "outside names")
            assert app.config({"upstreams": None, "cache-ttl": 9}).only_serves()
        assert app.run("status")["judged-by"] == "readiness"
        role = (ROOT / "deploy/rbac.yaml").read_text().replace("pods/portforward", "pods/log")
        cluster.apply(*yaml.safe_load_all(role))
        server, _, authority = admin()
        app.use_kubeconfig(kubeconfig(server, token_of(cluster, "cluster-dns-charm"), authority))
        assert app.config({"cache-ttl": 8}).leads_with("ChangeHeld", "answers not checked")
        assert app.config({"accept-losses": "not-checked:answers"}).has("AnswersNotCompared")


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
