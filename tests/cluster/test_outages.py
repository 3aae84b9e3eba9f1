"""Promise 11: a fix is applied while DNS is down, with the watcher on and the resolvers silent."""

import contextlib
import signal
import socket
import subprocess
import time

import pytest

from lab import install, upstream
from lab.cluster import LOCK, until
from lab.firewall import firewall
from lab.install import ROOT
from lab.juju.application import HookError
from lab.queries import Load, answers, resolve
from support import installers, warm
from support.traffic import no_loss

ONE, CACHED = {"replicas": "1"}, {"replicas": "1", "node-cache": True}
OURS, SERVERS, PLAIN = "cluster-dns-coredns", "cluster-dns-servers", {"k8s-app": "kube-dns"}
needs_preference = pytest.mark.skipif(install.MINOR < 34, reason="no node can be preferred")


@pytest.mark.parametrize("option", ["upstreams", "stub-domains", "records"])
@pytest.mark.quick(promise=11)
def test_a_fix_is_applied_while_the_upstream_is_silent(deploy, cluster, resolver, option):
    app, working = (
        deploy(ONE | {"required-names": "a.example.com"}, awake=True),
        resolver("192.0.2.9", "example.com"),
    )
    value = {
        "upstreams": working,
        "stub-domains": f"example.com: {working}",
        "records": "192.0.2.9 new.example.com a.example.com",  # which only the old cache has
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


def test_the_watcher_mends_a_damaged_service(deploy, cluster):
    deploy(ONE, awake=True)
    before = cluster.get("services", "kube-dns")["spec"]
    with upstream.behaving(down=True):
        for what, spec in DAMAGE.items():
            damage(cluster, spec)
            until(lambda: cluster.get("services", "kube-dns")["spec"] == before, what)
            until(lambda: answers(cluster.address()), what)


def test_the_repair_command_succeeds_only_once_the_service_answers(deploy, cluster):
    deploy(ONE).close()
    for what, spec in list(DAMAGE.items())[:3]:
        damage(cluster, spec)
        until(lambda: not answers(cluster.address()), "the outage")
        assert (warm.run("repair").code, answers(cluster.address())) == (0, True), what
    with firewall(f"ip daddr {cluster.address()} drop"):
        ran = warm.run("repair")
    assert (ran.code, "DNS is down" in ran.remarks) == (2, True), ran


def selector(cluster, service="kube-dns"):
    return cluster.get("services", service)["spec"]["selector"]


@needs_preference
def test_queries_go_round_the_caches_when_their_service_comes_back_elsewhere(deploy, cluster):
    app, address = deploy(CACHED), cluster.address()
    spec = cluster.get("services", SERVERS)["spec"]
    cluster.delete("services", SERVERS)
    moved = {"selector": spec["selector"], "ports": spec["ports"], "clusterIP": "10.152.183.99"}
    cluster.apply(installers.thing("Service", SERVERS, spec=moved))
    until(lambda: not answers(address, "down.example.com"), "the outage")
    app.waits = False
    app.wake()
    until(lambda: answers(address, "up.example.com"), "an answer", 15)
    assert app.let_watcher_run().status.has("Cached", "1/1")
    until(lambda: answers(address, "cached.example.com"), "an answer from them", 15)


def test_our_hpa_is_the_only_one_to_select_our_pods_and_zero_replicas_are_repaired(deploy, cluster):
    installers.install(cluster, installers.canonical_kubernetes())
    theirs = cluster.get("horizontalpodautoscalers", "ck-dns-coredns")["spec"]
    app = deploy(awake=True)
    assert cluster.names("horizontalpodautoscalers") == ["cluster-dns"]

    def reasons():
        status = cluster.get("horizontalpodautoscalers", "cluster-dns")["status"]
        return {each["reason"] for each in status.get("conditions", ())}

    # The lab has no metrics, which the controller asks for only once no other HPA has its pods.
    until(lambda: "FailedGetResourceMetric" in reasons(), "the HPA to ask for metrics")
    cluster.patch("deployments", OURS, {"spec": {"replicas": 0}})
    until(lambda: cluster.get("deployments", OURS)["spec"]["replicas"] == 2, "the repair", 15)
    app.config({"dns-provider": "none"})
    app.run("hand-back")
    assert cluster.get("horizontalpodautoscalers", "ck-dns-coredns")["spec"] == theirs


def test_a_plan_that_waits_for_its_canary_delays_no_repair(deploy, cluster):
    deploy(ONE, awake=True)
    spec = "{pod-template: 'spec: {volumes: [{name: a, configMap: {name: absent}}]}'}"
    plan = warm.start("plan", "--canary", "--options", spec)
    try:
        until(lambda: cluster.all("pods", "cluster-dns/role=canary"), "the canary")
        cluster.delete("services", "kube-dns")
        until(lambda: cluster.get("services", "kube-dns"), "the Service", 15)
        assert plan.poll() is None
    finally:
        plan.terminate()
        warm.finish(plan)


def test_a_lease_that_is_renewed_is_respected_whatever_its_holders_clock_says(deploy, cluster):
    app = deploy(ONE, awake=True)
    app.waits = False
    spec = {"holderIdentity": "a laptop", "leaseDurationSeconds": 15}
    cluster.api.call(
        "POST", LOCK.rpartition("/")[0], {"metadata": {"name": "cluster-dns"}, "spec": spec}
    )
    app.config({"replicas": "2"})
    for second in range(10, 30, 2):
        cluster.api.call(
            "PATCH", LOCK, {"spec": {"renewTime": f"2020-01-01T00:00:{second}.000000Z"}}
        )
        time.sleep(2)
    assert (len(cluster.servers()), app.status.has("LeaseHeld", "a laptop")) == (1, True)
    until(lambda: len(cluster.servers()) == 2, "the Lease to expire", 30)


def test_a_command_whose_options_were_replaced_stops_and_says_so(cluster, tmp_path):
    def apply(address):
        (path := tmp_path / address).write_text(f"{{replicas: '1', records: a.example {address}}}")
        return warm.start("apply", "--config", path)

    assert warm.finish(apply("192.0.2.0")).code == 0
    earlier = apply("192.0.2.1")
    until(lambda: cluster.all("pods", "cluster-dns/role=canary"), "the canary", period=0.05)
    earlier.send_signal(signal.SIGSTOP)  # as when a laptop is closed
    try:
        assert warm.finish(apply("192.0.2.2")).code == 0
    finally:
        earlier.send_signal(signal.SIGCONT)
    ran = warm.finish(earlier)
    assert (ran.code, "someone has applied other options" in ran.remarks) == (2, True), ran
    assert resolve(cluster.address(), "a.example") == ["192.0.2.2"]


def spec_of(cluster):
    return cluster.get("deployments", OURS)["spec"]


def test_keep_in_the_middle_of_a_rollout_leaves_one_revision_and_others_services_alone(
    deploy, cluster, proxy
):
    app = deploy(ONE | {"records": "a.example 192.0.2.1"}, kubeconfig=proxy.kubeconfig)
    mine = {"cluster-dns/role": "server"}
    cluster.apply(installers.service("mine", mine, address=None))
    before = spec_of(cluster)

    def change_your_mind(request):
        if request.writes and "minReadySeconds" in spec_of(cluster):
            proxy.after = lambda _: None
            app.config({"dns-provider": "none", "none-policy": "keep"}, settle=False)
            app.process.kill()

    with no_loss(cluster, "a.example"):
        proxy.after = change_your_mind
        with contextlib.suppress(HookError):
            app.config({"records": "a.example 192.0.2.2"})
        assert app.settle().has("Unmanaged")
    assert spec_of(cluster).keys() == before.keys()
    assert (selector(cluster), selector(cluster, "mine")) == (PLAIN, mine)
    assert (
        len({pod["metadata"]["labels"]["cluster-dns/revision"] for pod in cluster.servers()}) == 1
    )


@needs_preference
def test_removal_leaves_no_node_cache_in_the_way_of_other_dns(deploy, cluster):
    app = deploy(CACHED)
    with no_loss(cluster):
        app.remove()
    assert (selector(cluster), cluster.names("services"), cluster.names("daemonsets")) == (
        PLAIN,
        ["kube-dns"],
        [],
    )
    cluster.apply(*installers.coredns())
    cluster.delete("deployments", OURS)
    until(lambda: not cluster.servers() and answers(cluster.address(), "mine.example"), "their DNS")


@needs_preference
def test_the_rescue_answers_behind_a_node_cache(deploy, cluster):
    app, address = deploy(CACHED), cluster.address()
    app.config({"management-mode": "paused"})
    cluster.patch("deployments", OURS, {"spec": {"replicas": 0}})
    until(lambda: not cluster.servers() and not answers(address, "down.example.com"), "the outage")
    cluster.kubectl("apply", "-f", str(ROOT / "deploy/rescue.yaml"))
    until(lambda: answers(address, "rescued.example.com"), "the rescue")
    assert selector(cluster)["cluster-dns/role"] == "cache"


@needs_preference
def test_a_silent_stub_domain_does_not_fill_the_cache_for_other_names(deploy, cluster):
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as silent:
        silent.bind(("10.1.0.1", 0))
        deploy(CACHED | {"stub-domains": f"dead.example: 10.1.0.1:{silent.getsockname()[1]}"})
        names = tuple(f"n{number}.dead.example" for number in range(4_000))
        address, outside = cluster.address(), []
        # Over TCP, as the kernel drops a flood's datagrams whenever the cache waits for a core.
        with Load(address, 300, names, has_fresh_names=False) as load:
            while len(load.queries) < 2_700:
                outside.append(resolve(address, f"n{len(outside)}.example.com", tcp=True))
                time.sleep(0.02)
    assert (len(outside) > 10, all(outside)) == (True, True)


def test_old_pods_drain_by_themselves_where_a_policy_denies_changing_the_selector(deploy, cluster):
    app = deploy(ONE)
    rule = {
        "apiGroups": [""],
        "apiVersions": ["v1"],
        "resources": ["services"],
        "operations": ["UPDATE"],
    }
    policy = {
        "matchConstraints": {"resourceRules": [rule]},
        "validations": [{"expression": "object.spec.selector == oldObject.spec.selector"}],
    }
    for plural, spec in (
        ("validatingadmissionpolicies", policy),
        (
            "validatingadmissionpolicybindings",
            {"policyName": "frozen", "validationActions": ["Deny"]},
        ),
    ):
        cluster.api.call(
            "POST", cluster.path(plural), {"metadata": {"name": "frozen"}, "spec": spec}
        )
    change = [
        "kubectl",
        "-n",
        "kube-system",
        "set",
        "selector",
        "service",
        "kube-dns",
        "a=b",
        "--dry-run=server",
    ]
    until(lambda: subprocess.run(change, capture_output=True).returncode, "the policy")
    with no_loss(cluster):
        assert app.config({"cache-ttl": 9}).level == "active"
    assert (len(cluster.servers()), selector(cluster)) == (1, PLAIN)


@pytest.mark.parametrize("what", ["no UDP port", "a wrong selector"])
def test_a_predecessor_behind_a_damaged_service_keeps_its_records(deploy, cluster, what):
    address = installers.install(cluster, installers.plain())
    damage(cluster, DAMAGE[what])
    assert deploy().status.level == "active"
    assert (resolve(address, "mine.example"), cluster.names("services")) == (
        ["192.0.2.10"],
        ["kube-dns"],
    )
