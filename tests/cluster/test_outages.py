"""Promise 11: a fix is applied while DNS is down, with the watcher on and the resolvers silent."""

import pytest

from lab import command, upstream
from lab.cluster import until
from lab.queries import answers
from support.network import firewall

ONE = {"replicas": "1"}


def at_rest(deploy, options=ONE, **arguments):
    app = deploy(options, juju_exec=True, **arguments)
    assert app.rest().level == "active"
    return app


@pytest.mark.parametrize("option", ["upstreams", "stub-domains", "records"])
def test_a_fix_is_applied_while_the_upstream_is_silent(deploy, cluster, resolver, option):
    app, working = (
        at_rest(deploy, ONE | {"required-names": "a.example.com"}),
        resolver("192.0.2.9", "example.com"),
    )
    value = {
        "upstreams": working,
        "stub-domains": f"example.com: {working}",
        "records": "192.0.2.9 new.example.com",
    }[option]
    with upstream.behaving(down=True):
        app.fire("update-status")
        app.config({option: value})
        until(lambda: answers(cluster.address(), "new.example.com"), "the fix")


TCP = {"name": "dns-tcp", "port": 53, "protocol": "TCP", "targetPort": 53}
DAMAGE = {
    "no UDP port": {"ports": [TCP]},
    "a wrong targetPort": {
        "ports": [TCP, TCP | {"name": "dns", "protocol": "UDP", "targetPort": 9}]
    },
    "a wrong selector": {"selector": {"k8s-app": "other"}},
    "a wrong role": {"selector": {"cluster-dns/role": "cache"}},
}


def damage(cluster, spec):
    cluster.patch("services", "kube-dns", {"spec": spec})


def test_a_woken_hook_mends_a_damaged_service(deploy, cluster):
    at_rest(deploy)
    before = cluster.get("services", "kube-dns")["spec"]
    with upstream.behaving(down=True):
        for what, spec in DAMAGE.items():
            damage(cluster, spec)
            until(lambda: cluster.get("services", "kube-dns")["spec"] == before, what)
            until(lambda: answers(cluster.address()), what)


def test_the_repair_command_succeeds_only_once_the_service_answers(deploy, cluster):
    at_rest(deploy).close()
    for what, spec in list(DAMAGE.items())[:3]:
        damage(cluster, spec)
        until(lambda: not answers(cluster.address()), "the outage")
        assert (command.run("repair").code, answers(cluster.address())) == (0, True), what
    with firewall(f"ip daddr {cluster.address()} drop"):
        ran = command.run("repair")
    assert (ran.code, "DNS is down" in ran.remarks) == (2, True), ran
