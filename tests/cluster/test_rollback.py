"""`rollback`, `history` and `export`."""

import json
import re

import pytest
import yaml

from lab.juju import ActionError, cli
from lab.queries import resolve
from lab.upstream import Resolver
from support import corefiles, installers
from support.corefiles import INSIDE
from support.scenarios import providers
from support.traffic import no_loss

GOOD, BAD = {"records": "db.example 192.0.2.7"}, {"records": "db.example 192.0.2.66"}


def changes(app):
    return {each["change"]: each for each in json.loads(app.run("history")["changes"])}


@pytest.mark.long
def test_a_rollback_loses_no_query_and_lasts_until_it_is_made_final(deploy, cluster, writes):
    app = deploy(GOOD | {"replicas": "1"})
    with pytest.raises(ActionError, match="no earlier revision"):
        app.run("rollback")
    app.config(BAD | {"dns-provider": "kube-dns", "cache-ttl": 5})
    app.run("restart")  # which is nothing to go back from
    app.config({"upstreams": "8.8.8"})
    with pytest.raises(ActionError, match="upstreams: "):
        app.run("rollback")  # which drops the typo, so that it does not stand in the way
    assert providers(cluster) == {"kube-dns"}
    with no_loss(cluster, "db.example"), pytest.raises(ActionError, match="upstreams: "):
        app.run("rollback")
    assert (providers(cluster), resolve(cluster.address(), "db.example")) == (
        {"coredns"},
        ["192.0.2.7"],
    )

    assert app.config({"upstreams": ""}).leads_with("ChangeHeld", "undoes the rollback")
    app.run("reconcile", confirm=True)
    assert resolve(cluster.address(), "db.example") == ["192.0.2.66"]
    first = re.search(r"([0-9a-f]{10})\)", changes(app)[2]["replaced"])[1]
    result = app.run("rollback", revision=first)
    assert (result["revision"], result["reset"]) == (first, "cache-ttl")
    assert writes(lambda: app.fire("update-status")) == []
    assert resolve(cluster.address(), "db.example") == ["192.0.2.7"]
    with pytest.raises(ActionError, match="is rolled back"):
        app.run("restart")
    with no_loss(cluster, "db.example"):
        cli.execute(app, re.search("`(juju config .+)`", app.findings)[1])
    assert app.status.only_serves(1)
    assert (providers(cluster), resolve(cluster.address(), "db.example")) == (
        {"coredns"},
        ["192.0.2.7"],
    )


def test_a_rollback_that_cannot_work_says_why_and_changes_nothing(deploy, cluster):
    old = Resolver("10.1.0.1")
    app = deploy({"upstreams": f"10.1.0.1:{old.port}", "replicas": "1"})
    app.config({"upstreams": ""})
    old.close()
    pods = cluster.names("pods")
    with no_loss(cluster), pytest.raises(ActionError, match=r"nothing was changed: .+outside name"):
        app.run("rollback")
    assert app.status.only_serves(1)
    assert cluster.names("pods") == pods
    with pytest.raises(ActionError, match="replaced no revision"):
        app.run("rollback", change=1)


def on_an_empty_cluster(app, deploy, cluster):
    exported = app.run("export")
    parts = [exported[key] for key in sorted(exported) if key.startswith("config")]
    assert len(parts) == int(exported["parts"])
    app.remove()
    cluster.reset()
    status = deploy(yaml.safe_load("".join(parts))["cluster-dns"]).status
    assert status.level == "active", status
    return exported


@pytest.mark.long
def test_an_export_gives_the_same_answers_on_an_empty_cluster(deploy, cluster, resolver):
    data = corefiles.files(*INSIDE, "imported-block")
    data["Corefile"] = (
        data["Corefile"].replace(".:53", ".:1053").replace("/etc/resolv.conf", "{$UP}")
    )
    data["team.server"] = data["team.server"].replace(" {", ":1053 {", 1)
    env = [{"name": "UP", "value": resolver("192.0.2.2", "example.com", "example.net")}]
    env += [
        {
            "name": "KEY",
            "valueFrom": {"secretKeyRef": {"name": "keys", "key": "a", "optional": True}},
        }
    ]
    selector = {"k8s-app": "kube-dns"}
    manifests = installers.coredns(data=data, port=1053, container={"env": env})
    cluster.apply(installers.thing("Secret", "keys", stringData={"a": "hunter2"}))
    installers.install(
        cluster, [*manifests, installers.service("kube-dns", selector, (1053, 1053))]
    )
    records = "".join(f"192.0.2.7 host-{n}.a-long-name.example\n" for n in range(3_000))
    app = deploy({"records": records, "blocked-domains": "a.one.example.com"})
    before = corefiles.answers(cluster.address())
    exported = on_an_empty_cluster(app, deploy, cluster)
    assert corefiles.answers(cluster.address()) == before
    assert resolve(cluster.address(), "host-2999.a-long-name.example") == ["192.0.2.7"]
    assert (exported["not-carried"], exported["parts"]) == ("the Secret keys", "2")


def test_an_export_has_an_inherited_kube_dnss_stub_domains(deploy, cluster, resolver):
    installers.install(cluster, installers.gke(resolver("192.0.2.10", "mine.example")))
    on_an_empty_cluster(deploy(GOOD), deploy, cluster)
    assert providers(cluster) == {"kube-dns"}
    found = [resolve(cluster.address(), name) for name in ("a.mine.example", "db.example")]
    assert found == [["192.0.2.10"], ["192.0.2.7"]]
