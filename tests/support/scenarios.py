"""The main scenarios, written once for the lab's hook runner and for a Juju model.

`deploy(options, units)` gives a driver with `status`, `config`, `run`, `fire`, `unit_statuses`,
`remove_leader`, `refresh` and `remove`.
"""

import json

from lab.queries import answers, resolve
from support.traffic import no_loss


def api_address(cluster):
    return [cluster.get("services", "kubernetes", "default")["spec"]["clusterIP"]]


def providers(cluster):
    return {pod["metadata"]["labels"]["cluster-dns/provider"] for pod in cluster.servers()}


def test_defaults_give_dns_over_udp_and_tcp(deploy, cluster):
    app = deploy()
    assert app.status.level == "active"
    assert resolve(cluster.address()) == api_address(cluster)
    assert resolve(cluster.address(), tcp=True) == api_address(cluster)
    status = app.run("status")
    assert (status["phase"], status["provider"]) == ("serving", "coredns")
    assert (status["serving"], status["address"]) == ("2", cluster.address())


def test_a_switch_either_way_loses_no_query(deploy, cluster):
    app = deploy({"records": "db.example: 192.0.2.7"})
    for provider in ("kube-dns", "coredns"):
        with no_loss(cluster, "db.example"):
            assert app.config({"dns-provider": provider}).level == "active"
            assert providers(cluster) == {provider}
        assert app.run("status")["phase"] == "serving"
    assert cluster.names("deployments", "cluster-dns/owned") == ["cluster-dns-coredns"]
    assert cluster.names("clusterroles", "cluster-dns/owned") == ["cluster-dns-coredns"]
    assert len(cluster.names("configmaps", "cluster-dns/owned")) == 3  # record, history, config


def test_auto_after_none_brings_dns_back(deploy, cluster):
    app = deploy({"dns-provider": "kube-dns", "none-policy": "remove"})
    address = cluster.address()
    assert "removed" in app.config({"dns-provider": "none"}).message
    assert not cluster.servers()
    assert not answers(address)
    assert app.config({"dns-provider": "auto"}).level == "active"
    assert cluster.address() == address
    assert providers(cluster) == {"kube-dns"}
    assert resolve(address) == api_address(cluster)


def test_none_keeps_serving_and_says_what_to_do(deploy, cluster):
    app = deploy()
    pods = cluster.names("pods", "cluster-dns/role=server")
    with no_loss(cluster):
        status = app.config({"dns-provider": "none"})
    assert status.level == "blocked"
    assert status.message.endswith("start it behind Service kube-dns, or set none-policy")
    assert "none-policy=remove" in app.run("status")["findings"]
    assert cluster.names("pods", "cluster-dns/role=server") == pods


def test_the_next_hook_repairs_what_was_deleted(deploy, cluster):
    app = deploy()
    address, budgets = cluster.address(), cluster.names("poddisruptionbudgets")
    assert budgets  # ours, unless one of the cluster's own matches DNS pods
    kinds = "deployment,serviceaccount,clusterrole,clusterrolebinding,configmap,pdb"
    cluster.kubectl("delete", kinds, "-l", "cluster-dns/owned,!cluster-dns/role")
    cluster.kubectl("delete", "service", "kube-dns")
    assert app.fire("update-status").level == "active"
    assert cluster.address() == address
    assert resolve(address) == api_address(cluster)
    assert cluster.names("poddisruptionbudgets") == budgets


def test_dns_outlives_the_application_and_a_new_one_has_its_way(deploy, cluster):
    app = deploy({"replicas": "3", "log-queries": True})
    with no_loss(cluster):
        app.remove()
        assert providers(cluster) == {"coredns"}
        again = deploy({"dns-provider": "kube-dns"})
    assert again.status.level == "active"
    assert providers(cluster) == {"kube-dns"}
    assert len(cluster.servers()) == 2
    assert "log-queries" not in json.dumps(cluster.servers())


def test_a_new_leader_a_refresh_and_a_lost_record_change_nothing(deploy, cluster):
    app = deploy({"dns-provider": "kube-dns"}, units=2)
    before = app.config({"dns-provider": "auto"})
    pods = cluster.names("pods", "cluster-dns/role=server")
    assert set(app.unit_statuses()) == {before}
    with no_loss(cluster):
        app.remove_leader()
        assert app.status == before
        app.refresh()
        assert app.status == before
        cluster.delete("configmaps", "cluster-dns-record")
        assert app.fire("update-status") == before
    assert cluster.get("configmaps", "cluster-dns-record")["data"]["provider"] == "kube-dns"
    assert cluster.names("pods", "cluster-dns/role=server") == pods


def test_a_wrong_value_blocks_and_dns_is_still_looked_after(deploy, cluster):
    app = deploy({"records": "db.example: 192.0.2.7"})
    status = app.config({"dns-provider": "bind9", "records": ""})
    assert status == (
        "blocked",
        'dns-provider: "bind9" is not a valid value; use auto, none, coredns or kube-dns',
    )
    cluster.delete("deployments", "cluster-dns-coredns")
    assert app.fire("update-status") == status
    assert cluster.get("deployments", "cluster-dns-coredns")
    assert resolve(cluster.address(), "db.example") == ["192.0.2.7"]
    assert (
        app.config({"dns-provider": " Core-DNS ", "records": "db.example 192.0.2.7"})[0] == "active"
    )


def test_restart_replaces_every_pod_and_verify_passes(deploy, cluster):
    app = deploy()
    pods = set(cluster.names("pods", "cluster-dns/role=server"))
    with no_loss(cluster):
        assert app.run("restart")["status"] == "active"
    assert not pods & set(cluster.names("pods"))
    result = app.run("verify")
    assert (result["passed"], result["failed"]) == (str(8 * 2 * 3), "0")
    assert cluster.names("services", "cluster-dns/owned") == []
