"""When the node cache is used, refused and held. tests/cluster has what it does to queries."""

from dataclasses import replace

import pytest

from cluster_dns.model.inputs.request import Request
from cluster_dns.model.objects import manifests, names
from cluster_dns.model.objects.names import Key
from support import installers
from support.world import RECORD, World, name_of

ON = {"node-cache": True}
DAEMONSET, SERVERS = Key("DaemonSet", names.NODE_CACHE), Key("Service", names.SERVERS)


def settle(world, options, request=None):
    hooks = (world.hook(options, request=request if not n else None) for n in range(10))
    return next(each for each in hooks if each.level != "waiting")


def cached(installed=(), options=ON):
    world = World(installed)
    assert "cached on 2/2 nodes" in settle(world, options).message + world.findings
    return world


def selected(world, service=names.SERVICE):
    return world.objects[Key("Service", service)]["spec"]["selector"].get(names.ROLE)


def caches(world):
    return {name_of(p) for p in world.all("Pod") if manifests.labels(p).get(names.ROLE) == "cache"}


@pytest.mark.parametrize(
    "change",
    [
        {"dns-provider": "kube-dns"},
        {"coredns-image": "1.12.1"},
        {"topology": "daemonset"},
        {"drain-seconds": 20},
        {"pod-template": "metadata: {labels: {team: network}}"},
        {"resources": "requests: {cpu: 1}"},
    ],
    ids=str,
)
def test_a_change_to_the_servers_restarts_no_cache(change):
    world = cached()
    before = caches(world)
    world.before_write = lambda change: change.key == DAEMONSET and pytest.fail(str(change))
    assert settle(world, ON | change).level == "active"
    assert (caches(world), selected(world)) == (before, "cache")


def test_a_change_of_its_own_replaces_the_caches():
    world = cached()
    before, options = caches(world), ON | {"resources": "cache: {requests: {cpu: 1}}"}
    settle(world, options)
    for _ in range(8):
        world.tick()
    assert settle(world, options).level == "active"
    assert (len(caches(world)), caches(world) & before) == (2, set())


def test_no_other_dns_service_selects_a_cache_and_all_is_as_it_was_afterwards():
    world = cached(installers.node_local())
    assert (selected(world), selected(world, "kube-dns-upstream")) == ("cache", "server")
    world.hook(ON)
    assert world.writes == []
    assert settle(world, {}).level == "active"
    assert (selected(world), selected(world, "kube-dns-upstream")) == (None, None)
    assert not manifests.annotations(world.service)
    assert "trafficDistribution" not in world.service["spec"]
    assert not [key for key in world.objects if "cache" in key.name or key == SERVERS]


@pytest.mark.parametrize("key", [DAEMONSET, SERVERS, Key("Service", names.SERVICE)], ids=str)
def test_what_is_deleted_comes_back_though_an_option_is_wrong(key):
    world = cached()
    address = world.objects[SERVERS]["spec"]["clusterIP"]
    del world.objects[key]
    world.tick()
    world.tick()
    paused = world.hook(ON | {"management-mode": "paused"})
    assert paused.message.startswith(f"DNS is down: {key} is gone") or key == DAEMONSET
    assert settle(world, ON | {"replicas": "many"}).leads_with("InvalidOption", "replicas: ")
    assert world.answering()
    assert (selected(world), world.objects[SERVERS]["spec"]["clusterIP"]) == ("cache", address)


@pytest.mark.parametrize("options", [ON, {}], ids=["kept", "taken away"])
def test_a_lost_record_is_read_back_from_what_runs(options):
    world = cached()
    before, world.peer_copy = caches(world), None
    del world.objects[RECORD]
    world.after_tick = lambda: world.answering() or pytest.fail("nothing answers")
    assert settle(world, options).level == "active"
    assert caches(world) == (before if options else set())


def test_caches_that_cannot_start_get_no_query():
    world = World()
    kept = {"coredns-image": "mine.example/coredns/coredns:v1.14.7"}
    settle(world, kept)
    intent = world.intent
    world.intent = lambda *given: replace(intent(*given), cluster_registry="absent.example")
    assert settle(world, kept | ON).leads_with("CacheUnused", "ErrImagePull")
    assert selected(world) == "server"


def test_a_node_that_kills_caches_is_kept_off_without_restarting_the_others():
    world = cached()
    others = {
        name
        for name in caches(world)
        if world.objects.get(Key("Pod", name))["spec"]["nodeName"] == "node-1"
    }
    labels = manifests.labels(world.objects[DAEMONSET]["spec"]["template"])
    for number in range(10):
        dead = installers.thing("Pod", f"dead-{number}", labels, spec={"nodeName": "node-2"})
        world.put(dead)
        world.kill(dead)
    settle(world, ON)
    assert world.findings.has("NodeAvoided", "node-2", "10")
    assert "node-2" in str(manifests.pod_spec(world.objects[DAEMONSET])["affinity"])
    assert others <= caches(world)
    assert not [name for name in caches(world) if name.startswith("dead")]


@pytest.mark.parametrize("policy", ["handover", "keep", "remove"])
def test_the_node_cache_leaves_first_under_none(policy):
    world = cached(installers.plain())
    options = ON | {"dns-provider": "none", "none-policy": policy}

    def check(change):
        if change.key == Key("Deployment", "coredns") and policy != "remove":
            assert not caches(world)

    world.before_write = check
    assert settle(world, options, Request.HAND_BACK).level == "active"
    for _ in range(8):
        world.tick()
    settle(world, options)
    assert (caches(world), selected(world), world.record.node_cache) == (set(), None, None)
    assert any(name.startswith("coredns") for name in world.answering())


@pytest.mark.parametrize(
    "directive",
    [
        "acl secret.example {\nblock net 10.1.9.0/24\n}",
        "autopath @kubernetes",
        "rewrite edns0 subnet set 24 56",
        "in.example {\nview in {\nexpr client_ip() == '10.1.0.9'\n}\nforward . 10.0.0.2\n}",
    ],
)
@pytest.mark.parametrize("first", [ON, None], ids=["cache first", "directive first"])
def test_answers_that_depend_on_the_client_hold_it_until_confirmed(directive, first):
    world, extra = World(), {"corefile-extra": directive, "accept-losses": "not-checked:clients"}
    assert settle(world, first or extra).level == "active"
    assert settle(world, ON | extra).leads_with("ChangeHeld")
    assert world.findings.has("ChangeHeld", "the client's address")
    assert settle(world, ON | extra, Request.CONFIRM).level == "active"
    assert settle(world, ON | extra | {"log-queries": True}).level == "active"


@pytest.mark.parametrize(
    ("edit", "cause"),
    [
        ({"spec": {"trafficDistribution": "PreferClose"}}, "another trafficDistribution"),
        (
            {"metadata": {"annotations": {"service.kubernetes.io/topology-mode": "Auto"}}},
            "topology-mode",
        ),
    ],
)
def test_a_service_that_cannot_prefer_a_node_refuses_it(edit, cause):
    world = World()
    settle(world, {})
    world.edit(Key("Service", names.SERVICE), edit)
    assert cause in settle(world, ON).message
    assert world.writes == []


def test_a_budget_that_would_block_drains_refuses_it_and_a_weaker_one_is_noted():
    world = World(installers.k0s())
    settle(world, {})
    assert "would block drains" in settle(world, ON).message
    assert cached(installers.canonical_kubernetes()).findings.has("BudgetCountsCaches")


def test_the_node_cache_is_refused_while_caching_is_turned_off():
    assert (
        World().hook(ON | {"cache-ttl": 0}).leads_with("InvalidOption", "node-cache: cache-ttl=0")
    )
