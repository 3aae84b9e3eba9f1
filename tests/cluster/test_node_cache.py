"""The node cache, under real queries."""

import contextlib
import itertools
import subprocess
import urllib.request

import pytest

from lab import install, upstream
from lab.cluster import is_ready, until
from lab.other_node import OtherNode
from lab.queries import API_NAME, Load, answers, resolve
from support import installers
from support.access import with_published_role
from support.traffic import no_loss

ON, CACHE = {"node-cache": True, "replicas": "1"}, "cluster-dns-node-cache"
needs_preference = pytest.mark.skipif(install.MINOR < 34, reason="no node can be preferred")


def caches(cluster):
    pods = filter(is_ready, cluster.all("pods", "cluster-dns/role=cache"))
    return {pod["spec"]["nodeName"]: pod for pod in pods}


def selected(cluster):
    return cluster.get("services", "kube-dns")["spec"]["selector"].get("cluster-dns/role")


def who_answers(cluster, node):
    """Return the nodes whose caches get a client's queries, by a type that nobody else asks for."""

    def counts():
        found = {}
        for name, pod in caches(cluster).items():
            with urllib.request.urlopen(f"http://{pod['status']['podIP']}:9153/metrics") as reply:
                lines = reply.read().decode().splitlines()
            found[name] = [x for x in lines if "dns_requests_total" in x and 'type="MX"' in x]
        return found

    before, address = counts(), cluster.address()
    with node.entered() if node else contextlib.nullcontext():
        if not answers(address):
            return None
        for _ in range(20):
            resolve(address, API_NAME, "MX")
    return {name for name, now in counts().items() if now != before.get(name)}


@needs_preference
@pytest.mark.long
def test_each_node_prefers_its_own_cache_and_does_without_one(deploy, cluster):
    cluster.grow(3)
    cluster.kubectl("taint", "node", "node-3", "gpu=yes:NoExecute")
    app = deploy(ON, kubeconfig=with_published_role(cluster))
    assert app.status.has("Cached", "3/3")
    with contextlib.closing(OtherNode(2)) as second, contextlib.closing(OtherNode(3)) as third:
        for name, node in {"node-1": None, "node-2": second, "node-3": third}.items():
            until(lambda name=name, node=node: who_answers(cluster, node) == {name}, name)

        cluster.set_fault("node-2", "reject")
        address = cluster.address()
        with contextlib.ExitStack() as stack:
            with second.entered():
                load = stack.enter_context(Load(address))
            cluster.delete("pods", caches(cluster)["node-2"]["metadata"]["name"])
            until(lambda: who_answers(cluster, second) == {"node-1", "node-3"}, "the others")
        assert load.lost == []
    assert app.fire("update-status").level == "active"
    status = app.run("status")
    assert (status["node-cache"][:9], status["pods"].count(CACHE) >= 2) == ("in use, 2", True)
    assert CACHE in app.run("verify")["table"]
    assert f"Node caches:\n  POD{' ' * 20}" in app.run("diagnose")["report"]


@needs_preference
@pytest.mark.long
def test_the_cache_comes_and_goes_and_changes_behind_it_lose_no_query_of_a_reused_port(
    deploy, cluster, writes
):
    installers.install(cluster, installers.node_local())
    app, before = deploy({"replicas": "1"}), cluster.get("services", "kube-dns")["spec"]
    with no_loss(cluster, "mine.example"):
        assert app.config({"node-cache": True}).has("Cached", "1/1")
    assert writes(lambda: app.fire("update-status")) == []
    pods, few_ports = caches(cluster), itertools.cycle(("", 30_000 + n) for n in range(40))
    load = Load(cluster.address(), names=(API_NAME, "mine.example"), origins=few_ports)
    with upstream.behaving(delay=0.05), load:
        for change in ({"dns-provider": "kube-dns"}, {"dns-provider": "coredns"}):
            assert app.config(change).level == "active"
    assert (load.lost, caches(cluster)) == ([], pods)
    with no_loss(cluster, "mine.example"):
        assert app.config({"node-cache": False}).level == "active"
    assert cluster.get("services", "kube-dns")["spec"] == before
    assert cluster.names("services") == ["kube-dns", "kube-dns-upstream"]


@needs_preference
@pytest.mark.long
def test_the_cache_outlives_the_servers_and_they_outlive_it(deploy, cluster):
    app = deploy(ON, awake=True)
    assert app.status.level == "active"
    address, servers = cluster.address(), cluster.address("cluster-dns-servers")

    def is_cached_again(old):
        now = caches(cluster).get("node-1")
        return (
            now
            and now != old["node-1"]
            and selected(cluster) == "cache"
            and app.status.level == "active"
        )

    old = caches(cluster)
    with no_loss(cluster):
        cluster.delete("daemonsets", CACHE)
        until(lambda: is_cached_again(old), "new caches")

    old = caches(cluster)
    name = old["node-1"]["metadata"]["name"]
    cluster.set_fault("node-1", "reject")
    cluster.api.call("DELETE", cluster.path("pods", name), gracePeriodSeconds="0")
    until(lambda: selected(cluster) == "server" and answers(address), "the servers to answer")
    cluster.set_fault("node-1", None)
    until(lambda: is_cached_again(old), "a new cache")

    cluster.delete("services", "cluster-dns-servers")
    until(lambda: cluster.get("services", "cluster-dns-servers"), "the servers' Service")
    assert cluster.address("cluster-dns-servers") == servers
    until(
        lambda: "1/1 pods serving; cached on 1/1" in app.fire("update-status").message, "the cache"
    )

    app.config({"management-mode": "paused"})
    with upstream.behaving(ttl=1):
        until(
            lambda: all(
                answers(caches(cluster)["node-1"]["status"]["podIP"], n)
                for n in ("kept.example.com", API_NAME)
            )
        )
    cluster.patch("deployments", "cluster-dns-coredns", {"spec": {"replicas": 0}})
    until(lambda: not cluster.servers() and not answers(address), "cluster names to fail")
    assert selected(cluster) == "cache"
    assert resolve(address, "kept.example.com") == [upstream.ANSWER]
    assert app.fire("update-status").is_down


@needs_preference
def test_a_cache_is_restricted_and_gets_no_query_if_it_cannot_reach_the_servers(deploy, cluster):
    app = deploy({"replicas": "1"})
    only = {
        "podSelector": {"matchLabels": {"cluster-dns/role": "cache"}},
        "policyTypes": ["Egress"],
    }
    cluster.apply(installers.thing("NetworkPolicy", "closed", spec=only))
    with no_loss(cluster):
        assert app.config(ON).leads_with("CacheUnused", "Service cluster-dns-servers")
    assert selected(cluster) == "server"
    level = "pod-security.kubernetes.io/enforce=restricted"
    tried = [
        "kubectl",
        "label",
        "--dry-run=server",
        "--warnings-as-errors",
        "ns/kube-system",
        level,
    ]
    assert subprocess.run(tried).returncode == 0  # each pod that runs is judged by it


@pytest.mark.skipif(install.MINOR >= 34, reason="a node can be preferred")
def test_the_cache_is_refused_where_no_node_can_be_preferred(deploy, cluster):
    app = deploy({"replicas": "1"})
    assert app.config(ON).leads_with("InvalidOption", "node-cache: Kubernetes 1.3")
    assert cluster.names("daemonsets") == []
