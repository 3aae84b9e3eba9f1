"""The everyday options and the dns-record relation, from the hook to the client."""

import json
import re

import pytest

from lab.cluster import until
from lab.queries import resolve
from lab.upstream import ANSWER
from support import corefiles, everyday, installers
from support.corefiles import answer
from support.record_requests import entry
from support.scenarios import providers
from support.traffic import no_loss


def asked(cluster, expected):
    address = cluster.address()
    return {question: answer(address, *question.split()) for question in expected}


@pytest.mark.long
def test_everyday_options_lie_over_an_inherited_corefile_survive_a_switch_and_come_off(
    deploy, cluster
):
    installers.install(cluster, installers.plain())
    app, before = deploy(), asked(cluster, everyday.ANSWERS)
    options = {
        "records": everyday.RECORDS,
        "blocked-domains": "ads.example.com",
        "filter-aaaa": True,
        "forward-policy": "sequential",
    }
    expected = everyday.ANSWERS | {"a.ads.example.com": "NXDOMAIN", "mine.example": "192.0.2.10"}
    for provider in ("coredns", "kube-dns", "coredns"):
        with no_loss(cluster):
            status = app.config(options | {"dns-provider": provider})
        assert status.only_serves(1), status
        assert (providers(cluster), asked(cluster, expected)) == ({provider}, expected)

    files = {"zone.db": corefiles.zone_file("zone.example", "192.0.2.30")}
    more = {
        "files": json.dumps(files),
        "corefile-extra": "zone.example {\nfile zone.db\n}",
        "rewrites": "*.old.example: *.zone.example",
    }
    assert app.config(more).only_serves(1), app.status
    assert resolve(cluster.address(), "www.old.example") == ["192.0.2.30"]
    assert app.config(dict.fromkeys([*options, *more])).only_serves(1)
    assert asked(cluster, before) == before
    assert resolve(cluster.address(), "a.ads.example.com") == [ANSWER]


def test_a_pod_template_reaches_the_pods_and_is_undone(deploy, cluster, writes):
    limited = {"resources": {"limits": {"memory": "170Mi"}, "requests": {"memory": "70Mi"}}}
    installers.install(cluster, installers.plain(container=limited))
    cluster.apply(installers.thing("ConfigMap", "mine", data={"hosts": "192.0.2.7 db.example\n"}))
    template = """
metadata:
  labels: {team: network}
  annotations: {example.com/scrape: true}
spec:
  priorityClassName: system-node-critical
  imagePullSecrets: [{name: mirror}]
  volumes: [{name: mine, configMap: {name: mine}}]
  containers:
    - name: coredns
      resources: {limits: null}
      volumeMounts: [{name: mine, mountPath: /mine}]
"""
    app = deploy()
    options = {"pod-template": template, "replicas": "proportional"}
    options["corefile-extra"] = "db.example {\nhosts /mine/hosts\n}"
    with no_loss(cluster):
        assert app.config(options).level == "active", app.status
    assert resolve(cluster.address(), "db.example") == ["192.0.2.7"]
    pod = cluster.servers()[0]
    assert pod["metadata"]["labels"]["team"] == "network"
    assert pod["metadata"]["annotations"]["example.com/scrape"] == "true"
    assert pod["spec"]["priorityClassName"] == "system-node-critical"
    assert pod["spec"]["containers"][0]["resources"] == {"requests": {"memory": "70Mi"}}
    [scaler] = until(lambda: cluster.all("pods", "cluster-dns/role=autoscaler"))
    assert (
        scaler["spec"]["imagePullSecrets"]
        == pod["spec"]["imagePullSecrets"]
        == [{"name": "mirror"}]
    )

    refused = app.config({"pod-template": "metadata: {labels: {team: not a label}}"})
    assert (refused.level, "not a label" in refused.message) == ("blocked", True), refused
    assert app.config(dict.fromkeys(options)).level == "active", app.status
    pod = cluster.servers()[0]
    assert "team" not in pod["metadata"]["labels"]
    assert pod["spec"]["containers"][0]["resources"] == limited["resources"]
    assert writes(lambda: app.fire("update-status")) == []


def ask_for(app, relation, *entries):
    app.publish(relation, {"dns_entries": json.dumps(entries)}, as_application=True)
    return statuses(app, relation)


def statuses(app, relation):
    return [each["status"] for each in json.loads(relation.bags["cluster-dns"]["dns_entries"])]


@pytest.mark.long
def test_a_related_charm_gets_records_in_its_own_zones_for_as_long_as_it_is_related(
    deploy, cluster, writes
):
    app = deploy({"delegated-zones": "shop: shop.example", "replicas": "1"}, units=2)
    shop, blog = (app.relate("dns-record", name) for name in ("shop", "blog"))
    wanted = [entry("www"), entry("cdn", kind="CNAME", data="a.example.com"), entry("a", data="no")]
    with no_loss(cluster):
        assert ask_for(app, shop, *wanted) == ["approved", "approved", "invalid_data"]
        assert ask_for(app, blog, entry("www", "blog.example")) == ["permission_denied"]
    assert app.status.level == "active"
    expected = {"www.shop.example": "192.0.2.1", "cdn.shop.example CNAME": "a.example.com."}
    assert asked(cluster, expected) == expected
    assert writes(lambda: app.fire("update-status")) == []

    app.config(
        {"delegated-zones": "shop: shop.example\nblog: blog.example", "upstreams": "10.1.0.1:9"}
    )
    assert (statuses(app, shop)[0], statuses(app, blog)) == ("approved", ["pending"])
    app.config({"upstreams": ""})
    assert statuses(app, blog) == ["approved"]
    assert "dns-record" not in app.run("history")["config"]
    # Its relations end only for itself. The new leader notes that it can reach the pods.
    assert all(re.search("cluster-dns-record|leases", each) for each in writes(app.remove_leader))
    assert asked(cluster, expected) == expected

    assert app.config({"dns-provider": "kube-dns"}).has(
        "ChangeHeld", "the rewrite of cdn.shop.example"
    )
    assert app.run("reconcile", confirm=True)["status"] == "active"
    assert statuses(app, shop) == ["approved", "failure", "invalid_data"]
    assert app.unrelate(shop).level == "active"
    expected = {"www.shop.example": "NXDOMAIN", "www.blog.example": "192.0.2.1"}
    assert asked(cluster, expected) == expected


def test_deletion_protection_holds_off_any_installer_and_can_be_lifted(deploy, cluster, writes):
    address = installers.install(cluster, installers.helm())
    app = deploy({"management-mode": "paused"})
    assert "Helm deletes the DNS Service" in app.run("plan")["advice"]
    app.config({"management-mode": "reconcile", "deletion-protection": True})
    assert (app.status.level, app.run("plan")["advice"]) == ("active", "")
    assert writes(lambda: app.fire("update-status")) == []

    def denial():
        try:
            cluster.kubectl("delete", "service", "coredns", "--dry-run=server")
        except RuntimeError as error:
            return str(error)
        return ""

    assert "set deletion-protection=false on cluster-dns" in denial()
    with pytest.raises(RuntimeError, match="every pod uses this Service"):
        cluster.kubectl("delete", "--raw", cluster.path("services"))
    app.config({"dns-provider": "none", "none-policy": "keep", "deletion-protection": False})
    until(lambda: not denial(), "the API server to forget the policy")
    app.config({"deletion-protection": True})
    assert denial()

    app.config({"dns-provider": "auto"})
    with_kubectl_alone = denial().split("`")[-2].split()[1:]
    cluster.kubectl(*with_kubectl_alone)
    assert app.fire("update-status").has("DeletionAllowed")
    cluster.delete("services", "coredns")
    assert app.fire("update-status").only_serves(1)
    assert (cluster.address("coredns"), bool(denial())) == (address, True)
