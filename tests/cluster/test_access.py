"""Credentials, and an API server that refuses or does not answer."""

import json
import os
import socket
import subprocess
import time
from datetime import UTC, datetime
from pathlib import Path

import pytest
import yaml

from lab.api import kubeconfig
from lab.install import ROOT
from lab.juju import Hook, cli
from lab.queries import answers
from support import installers, warm
from support.access import admin, ca, token_of, with_published_role
from support.findings import Status
from support.scenarios import providers
from support.traffic import no_loss


def test_credentials_from_a_secret_and_every_way_they_can_be_wrong(deploy, cluster):
    server, token, authority = admin()
    app = deploy(kubeconfig="")
    assert app.fire("update-status").leads_with("NoCredentials")
    assert "juju grant-secret" in app.config({"kubeconfig": "secret:00000000000000absent"}).message
    saved = "\ufeff" + kubeconfig(*admin()).replace("\n", "\r\n")
    secret = app.add_secret({"kubeconfig": saved}, is_granted=False)
    remedy = f"run `juju grant-secret {secret} cluster-dns`, then `reconcile`"
    assert app.config({"kubeconfig": secret}).message.endswith(remedy)
    app.grant_secret(secret)
    assert app.run("reconcile")["status"] == "active"

    nobody = token_of(cluster, "default")
    for content, expected in (
        ({"other": token}, "no key `kubeconfig`"),
        ({"kubeconfig": f"users: [{token}: }}"}, "not a kubeconfig"),
        ({"kubeconfig": kubeconfig(server, token, "AAAA")}, "cannot be loaded"),
        ({"kubeconfig": kubeconfig(server, token)}, "does not vouch"),
        ({"kubeconfig": kubeconfig(server, "expired", authority)}, "401"),
        ({"kubeconfig": kubeconfig(server, nobody, authority)}, "403"),
    ):
        status = app.update_secret(secret, content)
        assert (status.level, expected in status.message) == ("blocked", True), status
    app.update_secret(secret, {"kubeconfig": kubeconfig(server, f"{token}\nx", authority)})
    assert answers(cluster.address())
    assert not [line for line in app.state.log if token in line or nobody in line]


def test_credentials_from_the_pods_service_account(deploy, cluster):
    # /run is hidden only in the lab's own mount namespace.
    subprocess.run(["mount", "-t", "tmpfs", "tmpfs", "/run"], check=True)
    try:
        folder = Path("/run/secrets/kubernetes.io/serviceaccount")
        folder.mkdir(parents=True)
        for name, text in {
            "ca.crt": ca(),
            "namespace": "x",
            "token": token_of(cluster, "default"),
        }.items():
            (folder / name).write_text(text)
        app = deploy(
            env={
                "KUBERNETES_SERVICE_HOST": "10.152.183.1",
                "KUBERNETES_SERVICE_PORT": "443",
                "KUBECONFIG": os.environ["KUBECONFIG"],
            },
            kubeconfig="",
        )
        # It outranks the unit's kubeconfig.
        assert cli.parse(app.status.message.split("`")[1]).application == "cluster-dns"
        (folder / "token").write_text(admin()[1])
        assert app.fire("config-changed").level == "active"
    finally:
        subprocess.run(["umount", "/run"], check=True)


def test_credentials_over_kube_control_with_rotation_and_removal(deploy, cluster):
    server, token, _ = admin()
    app = deploy(kubeconfig="", waits=False)
    servers = json.dumps(["https://127.0.0.1:1", server])  # the first control plane is down
    offer = {"api-endpoints": servers, "registry-location": "rocks.example:443/cdk"}
    relation = app.relate("kube-control", "control-plane", offer)
    assert app.status == ("waiting", "waiting for credentials on the kube-control relation")
    user = relation.bags["cluster-dns/0"]["kubelet_user"]

    def grant(**fields):
        return app.publish(relation, {"creds": json.dumps({user: fields})})

    assert grant(client_token=token).has("NoCertificateAuthority")
    app.waits = True
    app.relate("certificates", "easyrsa", {"ca": ca()})
    assert app.status.level == "active"
    assert cluster.servers()[0]["spec"]["containers"][0]["image"].startswith(
        "rocks.example:443/cdk/"
    )
    assert "401" in grant(client_token="revoked").message
    secret = app.add_secret({"client-token": "revoked"})
    grant(**{"client_token": "", "secret-id": secret})
    assert app.update_secret(secret, {"client-token": token}).level == "active"
    assert app.unrelate(relation).leads_with("NoCredentials")
    assert answers(cluster.address())
    assert not [line for line in app.state.log if token in line]


def test_the_mirror_outlasts_the_relation_that_named_it(deploy, cluster, writes):
    app = deploy({"management-mode": "paused"})
    secret = app.add_secret({"kubeconfig": kubeconfig(*admin())})
    app.config({"kubeconfig": secret})
    relation = app.relate("kube-control", "control-plane", {"registry-location": "m.example/cdk"})
    app.config({"management-mode": "reconcile", "replicas": "proportional"})
    images = [pod["spec"]["containers"][0]["image"] for pod in cluster.all("pods")]
    assert {image.startswith("m.example/cdk/") for image in images} == {True}
    assert writes(lambda: app.unrelate(relation)) == []


def test_the_published_role_covers_the_group_that_is_asked_for_over_kube_control(deploy, cluster):
    cluster.apply(*yaml.safe_load_all((ROOT / "deploy/rbac.yaml").read_text()))
    request = deploy({"management-mode": "paused"}).relate("kube-control", "k8s").bags
    user, group = (request["cluster-dns/0"][key] for key in ("kubelet_user", "auth_group"))

    def rights(*who):
        lines = cluster.kubectl("auth", "can-i", "--list", *who).splitlines()
        return {" ".join(line.split()) for line in lines if not line.startswith(" ")}

    account = "--as=system:serviceaccount:kube-system:cluster-dns-charm"
    assert (
        rights(f"--as={user}", f"--as-group={group}") == rights(account) != rights(f"--as={user}")
    )


def test_an_api_server_that_is_down_or_hangs_gives_waiting(deploy, cluster):
    app = deploy()
    with socket.create_server(("127.0.0.1", 0)) as silent:
        for port in (1, silent.getsockname()[1]):
            app.use_kubeconfig(kubeconfig(f"https://127.0.0.1:{port}", "token"))
            started = time.monotonic()
            app.dispatch(Hook(app.state.leader, "update-status"))
            assert time.monotonic() - started < 30  # the promise itself, with 13 s to spare
            assert app.status.level == "waiting"
            assert app.status.has("ApiServerUnreachable")
    assert answers(cluster.address())


def test_a_taken_or_impossible_service_ip_blocks(deploy, cluster):
    spec = {"clusterIP": "10.152.183.10", "ports": [{"port": 80}]}
    web = installers.thing("Service", "web", namespace="default", spec=spec)
    cluster.api.call("POST", cluster.path("services", namespace="default"), web)
    app = deploy({"service-ip": "10.152.183.10"})
    assert app.status.level == "blocked"
    assert app.status.leads_with(
        "InvalidOption", "service-ip: 10.152.183.10 is taken by Service default/web"
    )
    status = app.config({"service-ip": "192.0.2.9"})
    assert (status.level, status.message.split(":")[0]) == ("blocked", "service-ip")
    assert not cluster.servers()
    assert app.config({"service-ip": ""}).level == "active"
    address = cluster.address()
    assert (
        "resolv.conf"
        in app.config(
            {"service-ip": "10.152.183.2" if address[-2:] != ".2" else "10.152.183.3"}
        ).message
    )
    assert cluster.address() == address
    assert answers(address)


@pytest.mark.long
def test_the_published_role_is_enough_for_the_main_scenarios(deploy, cluster):
    limited = with_published_role(cluster)
    installers.install(cluster, installers.charmed_kubernetes())
    with no_loss(cluster, "mine.example"):
        app = deploy({"replicas": "proportional"}, kubeconfig=limited)
        assert app.config({"dns-provider": "kube-dns", "topology": "daemonset"}).level == "active"
        assert providers(cluster) == {"kube-dns"}
        assert "kube-dns has no dns-version record" in app.run("verify")["warnings"]
        assert app.run("recommend-resources")["source"]
        cluster.kubectl("delete", "deploy,cm,sa,clusterrole,clusterrolebinding", "-l", "cdk-addons")
        app.config({"dns-provider": "none"})
        assert Status.of(app.run("hand-back")).has("HandedOver")
    # Without this label, Juju on Kubernetes would delete them with the application.
    outliving = "cdk-addons,model.juju.is/disable-webhook=true"
    for plural in ("clusterroles", "clusterrolebindings"):
        assert cluster.names(plural, outliving) == ["theirs-coredns"]
    assert not [line for line in app.state.log if "403" in line and "status" in line]


@pytest.mark.parametrize(
    "fields",
    [
        {"as": "reader"},
        {"as": "reader", "as-groups": ["a", "b"], "as-uid": "7"},
        {"as": "reader", "as-user-extra": {"example.com/team": ["one", "two"]}},
    ],
    ids=["as", "as-groups", "as-user-extra"],
)
def test_a_kubeconfig_that_impersonates_acts_as_that_user(deploy, cluster, tmp_path, fields):
    config = json.loads(Path(os.environ["KUBECONFIG"]).read_text())
    config["users"][0]["user"] |= fields
    (path := tmp_path / "config").write_text(json.dumps(config))

    def identities(function):
        # An earlier test's watch may end meanwhile, and is logged then.
        start, events = datetime.now(UTC), cluster.audited(function)
        own = (e for e in events if datetime.fromisoformat(e["requestReceivedTimestamp"]) > start)
        return {json.dumps(each.get("impersonatedUser")) for each in own}

    kubectl = ["kubectl", "--kubeconfig", path, "get", "--raw", "/api/v1/nodes"]
    by_kubectl = identities(lambda: subprocess.run(kubectl))
    assert "reader" in str(by_kubectl)
    assert identities(lambda: warm.run("apply", KUBECONFIG=str(path))) == by_kubectl
    assert "403" in deploy(kubeconfig=json.dumps(config)).status.message
    assert cluster.names("deployments") == []
