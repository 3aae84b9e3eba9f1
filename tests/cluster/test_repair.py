"""Promise 10 on a real API server, and where Juju itself is in the way."""

import json
import os

import pytest
import yaml

from lab.api import kubeconfig
from lab.cluster import until
from lab.install import ROOT
from lab.queries import answers, resolve
from support import faults, installers
from support.access import admin, ca, token_of
from support.findings import Status
from support.record_requests import entry


def with_tenant(deploy, **arguments):
    app = deploy(faults.GOOD, **arguments)
    shop = app.relate("dns-record", "shop")
    app.publish(shop, {"dns_entries": json.dumps(faults.GRANTED)}, as_application=True)
    return app, shop


def comes_back(app, cluster, cause, victim="deployments"):
    address = cluster.address()
    cluster.delete(victim, "kube-dns" if victim == "services" else "cluster-dns-coredns")
    until(lambda: not answers(address), "the outage")
    app.fire("update-status", settle=False)
    assert cause in app.settle_until(lambda: answers(address) and not app.status.is_down).message
    assert [resolve(address, name) for name in faults.NAMES] == [["192.0.2.7"], ["192.0.2.1"]]
    assert app.run("status")["serving"] == "1"
    assert (bool(app.run("diagnose")["report"]), bool(app.run("history")["table"])) == (True, True)


@pytest.mark.quick(promise=10)
def test_dns_comes_back_whatever_the_options_and_a_tenant_say(deploy, cluster):
    app, shop = with_tenant(deploy)
    good = app.state.config
    for number, victim in ((3, "services"), (8, "deployments")):
        options, cause = faults.OPTIONS[number]
        app.state.config = good | options
        shop.bags["shop"]["dns_entries"] = faults.REQUESTS[0]
        comes_back(app, cluster, cause, victim)
    assert app.config({"pod-template": None}).level == "active"
    app.fire("update-status")
    replies = json.loads(shop.bags["cluster-dns"]["dns_entries"])
    assert [each["status"] for each in replies] == ["approved", "invalid_data"]


def test_dns_comes_back_though_other_requests_are_refused(deploy, cluster, proxy):
    app, _ = with_tenant(deploy, kubeconfig=proxy.kubeconfig)
    app.state.config, app.waits = app.state.config | {"deletion-protection": True}, False
    for code, plural, victim in (
        (403, "validatingadmissionpolicies", "deployments"),
        (429, "nodes", "services"),
    ):
        proxy.before = lambda request, c=code, p=plural: c if p in request.path else None
        comes_back(app, cluster, faults.DISPENSABLE[plural], victim)


def test_dns_comes_back_though_hook_tools_fail(deploy, cluster):
    app, shop = with_tenant(deploy)
    for words, cause in (
        ({"relation-get", f"dns-record:{shop.id}"}, "cannot read the relation dns-record"),
        ({"secret-get"}, "1/1 pods serving"),  # the credentials that it last gave still work
    ):
        app.tool_fails = lambda line, w=words: line[0] == "goal-state" or w <= set(line)
        comes_back(app, cluster, cause, "services")
    assert app.unrelate(shop).level == "active"
    assert resolve(cluster.address(), "www.shop.example") == []
    app.tool_fails = lambda line: line[0] == "is-leader"
    app.fire("update-status")  # which is skipped, and puts no unit into error


@pytest.mark.quick(promise=9)
def test_removal_releases_the_cluster_and_keeps_the_tenants_records(deploy, cluster):
    server, token, _ = admin()
    app = deploy(faults.GOOD, units=2, kubeconfig="")
    app.relate("certificates", "easyrsa", {"ca": ca()})
    users = (f"system:cluster-dns:cluster-dns-{number}" for number in (0, 1))
    offer = {"api-endpoints": [server], "creds": {user: {"client_token": token} for user in users}}
    app.relate("kube-control", "control-plane", {k: json.dumps(v) for k, v in offer.items()})
    shop = app.relate("dns-record", "shop")
    app.publish(shop, {"dns_entries": json.dumps([entry("www")])}, as_application=True)
    app.remove()
    assert resolve(cluster.address(), "www.shop.example") == ["192.0.2.1"]
    message = deploy(faults.GOOD, name="another").status.message
    assert message.startswith("held: would lose the record www.shop.example; relate dns-record")


def test_kubeconfig_in_the_environment_still_works(deploy):
    app = deploy({"replicas": "1"}, kubeconfig="", env={"KUBECONFIG": os.environ["KUBECONFIG"]})
    assert app.status.level == "active"


@pytest.mark.long
def test_hand_back_under_the_published_role_makes_only_what_is_missing(deploy, cluster):
    cluster.apply(*yaml.safe_load_all((ROOT / "deploy/rbac.yaml").read_text()))
    installers.install(cluster, installers.plain())
    beyond_ours = {"apiGroups": [""], "resources": ["replicationcontrollers"], "verbs": ["get"]}
    rules = cluster.get("clusterroles", "theirs-coredns")["rules"]
    cluster.patch("clusterroles", "theirs-coredns", {"rules": [*rules, beyond_ours]})
    server, _, authority = admin()
    app = deploy(kubeconfig=kubeconfig(server, token_of(cluster, "cluster-dns-charm"), authority))
    app.config({"dns-provider": "none"})
    assert Status.of(app.run("hand-back")).has("HandedOver")
    assert not [line for line in app.state.log if "create ClusterRole" in line]
