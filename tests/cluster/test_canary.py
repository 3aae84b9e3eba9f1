"""The canary is a real pod in all but getting queries."""

import pytest

from lab.cluster import until
from lab.queries import resolve
from support import installers
from support.traffic import no_loss

CANARY = "cluster-dns/role=canary"
WRONG = {"records": "kubernetes.default.svc.cluster.local 192.0.2.66"}


def test_rollouts_work_where_policies_admit_only_pods_with_the_dns_label(deploy, cluster):
    cluster.apply(*installers.only_dns_pods_may("ingress"), *installers.only_dns_pods_may("egress"))
    app = deploy()
    with no_loss(cluster):
        assert app.config({"records": "db.example 192.0.2.7"}).level == "active"
    assert resolve(cluster.address(), "db.example") == ["192.0.2.7"]


@pytest.mark.kubelet
@pytest.mark.parametrize("publishes_unready", [False, True])
def test_a_canary_that_answers_wrongly_gets_no_query(deploy, cluster, publishes_unready):
    app = deploy({"replicas": "1"})
    cluster.patch("services", "kube-dns", {"spec": {"publishNotReadyAddresses": publishes_unready}})
    assert app.config(WRONG).has("RolloutFailed", "192.0.2.66")
    [canary] = cluster.all("pods", CANARY)
    assert resolve(canary["status"]["podIP"]) == ["192.0.2.66"]
    assert {tuple(resolve(cluster.address())) for _ in range(50)} == {("10.152.183.1",)}


def test_a_repelled_canary_is_placed_on_a_node_that_suits_it(deploy, cluster):
    cluster.grow(2)
    cluster.kubectl("label", "node", "node-2", "dns=yes")
    installers.install(cluster, installers.plain(pod={"affinity": installers.REPELS}, replicas=2))
    deploy(WRONG | {"node-selector": "dns=yes"})
    assert [pod["spec"]["nodeName"] for pod in cluster.all("pods", CANARY)] == ["node-2"]


@pytest.mark.kubelet
def test_a_canary_that_is_killed_as_it_is_deleted_is_no_sign_of_a_bad_node(deploy, cluster):
    app = deploy({"replicas": "1"})
    app.config(WRONG)
    [name] = cluster.names("pods", CANARY)
    cluster.patch("pods", name, {"metadata": {"finalizers": ["example.com/linger"]}})
    try:
        app.config({"records": ""})
        until(lambda: cluster.get("pods", name)["status"]["phase"] == "Failed", "it to be killed")
        assert app.fire("update-status").only_serves(1)
    finally:
        cluster.patch("pods", name, {"metadata": {"finalizers": None}})
