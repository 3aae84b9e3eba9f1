"""Outages that the charm could cause or prolong. tests/cluster has them with real queries."""

import contextlib
import json
from dataclasses import replace

import pytest
from ops import testing

from cluster_dns.dns.questions import Answer
from cluster_dns.model.inputs.request import Request
from cluster_dns.model.objects import names
from cluster_dns.model.objects.names import Key
from support import installers
from support.charm_on_world import Deployed
from support.model_api import key_of, labels_of
from support.timed_world import Application, TimedWorld
from support.world import World

SERVICE, SERVERS = Key("Service", "kube-dns"), Key("Service", names.SERVERS)
OURS, CACHED = Key("Deployment", "cluster-dns-coredns"), {"node-cache": True}
PLAIN_SELECTOR = {"k8s-app": "kube-dns"}


def settle(world, options, request=None):
    hooks = (world.hook(options, request=request if not n else None) for n in range(10))
    return next(each for each in hooks if each.level != "waiting")


def selector(world, key=SERVICE):
    return world.objects[key]["spec"]["selector"]


def pods(world, role):
    return [pod for pod in world.all("Pod") if labels_of(pod).get(names.ROLE) == role]


def made_again_elsewhere(world):
    old = world.objects.pop(SERVERS)
    world.put(old | {"spec": old["spec"] | {"clusterIP": "10.152.183.99"}})


def its_address_is_taken(world):
    address = world.objects.pop(SERVERS)["spec"]["clusterIP"]
    world.put(
        installers.thing(
            "Service", "web", namespace="shop", spec={"clusterIP": address, "ports": []}
        )
    )


def it_loses_its_port(world):
    world.edit(SERVERS, {"spec": {"ports": world.objects[SERVERS]["spec"]["ports"][1:]}})


@pytest.mark.parametrize("damage", [made_again_elsewhere, its_address_is_taken, it_loses_its_port])
def test_queries_go_round_caches_that_cannot_reach_the_servers(damage):
    with contextlib.closing(TimedWorld()) as world:
        app = Application(world, CACHED)
        assert world.until(lambda: app.status and app.status.has("Cached", "2/2"), 60)
        world.sleep(30)
        damage(world)
        assert not world.answering()
        assert world.until(world.answering, 4)
        world.after_tick = lambda: world.answering() or pytest.fail("it is down again")
        world.sleep(90)
        assert (selector(world)[names.ROLE], app.status.level) == ("cache", "active")


@pytest.mark.parametrize(
    ("installer", "options"),
    [
        ("canonical_kubernetes", {}),
        ("plain", {"replicas": "unmanaged"}),
        ("plain", {"replicas": "proportional"}),
    ],
)
def test_zero_replicas_are_repaired_whoever_scales_the_deployment(installer, options):
    world = World(getattr(installers, installer)())
    settle(world, options)
    world.edit(OURS, {"spec": {"replicas": 0}})
    world.tick()
    assert settle(world, options).level == "active"
    assert world.objects[OURS]["spec"]["replicas"] > 0


@pytest.mark.parametrize("options", [{}, {"replicas": "3"}, {"replicas": "unmanaged"}], ids=str)
def test_a_parked_predecessors_hpa_is_saved_and_deleted_and_hand_back_restores_it(options):
    world, key = (
        World(installers.canonical_kubernetes()),
        Key("HorizontalPodAutoscaler", "ck-dns-coredns"),
    )
    before = world.objects[key]["spec"]
    settle(world, options)
    assert key not in world.objects
    settle(world, options | {"dns-provider": "none"}, Request.HAND_BACK)
    world.sleep(20)
    settle(world, options | {"dns-provider": "none"})
    assert [each["spec"] for each in world.all(key.kind)] == [before]


@pytest.mark.parametrize("key", [SERVICE, OURS, Key("ServiceAccount", OURS.name)], ids=str)
def test_repair_does_not_wait_for_the_lease(key):
    with contextlib.closing(TimedWorld()) as world:
        app = Application(world, {})
        world.sleep(40)
        world.command({}, lambda session: session.dependencies.lease.acquire() or world.sleep(999))
        app.config({"cache-ttl": 9})
        world.sleep(5)
        del world.objects[key]
        assert world.until(lambda: key in world.objects, 3)
        world.sleep(60)
        assert "cache-ttl" not in world.record.options, "a change does wait"


@pytest.mark.parametrize("skew", [0, -3600, 3600])
def test_a_dead_holders_lease_expires_whatever_its_clock_said(skew):
    with contextlib.closing(TimedWorld()) as world:
        app = Application(world, {})
        world.sleep(40)
        world.connect("a command", skew).lease._renew(None)
        app.config({"cache-ttl": 9})
        assert not world.until(lambda: "cache-ttl" in world.record.options, 14)
        assert world.until(lambda: "cache-ttl" in world.record.options, 8)


@pytest.mark.parametrize(
    "theirs",
    [{names.ROLE: "server"}, {names.ROLE: "cache"}, PLAIN_SELECTOR | {names.ROLE: "server"}],
    ids=str,
)
def test_an_operators_service_that_selects_by_role_is_left_alone(theirs):
    world, key = World(), Key("Service", "mine")
    settle(world, {})
    world.edit(key, installers.service("mine", theirs, address=None))
    for options in (
        {},
        {"cache-ttl": 9},
        CACHED,
        {},
        {"dns-provider": "none", "none-policy": "keep"},
    ):
        assert settle(world, options).level == "active"
        assert selector(world, key) == theirs


def crash(world, times):
    ended = {"image": "", "ready": True, "lastState": {"terminated": {"reason": "Error"}}}
    for pod in pods(world, "server"):
        statuses = [ended | {"restartCount": times, "state": {"running": {}}}] * 3
        world.update(key_of(pod), {"status": {"containerStatuses": statuses}})


@pytest.mark.parametrize("crashes", [1, 2])
def test_probation_never_brings_an_old_domain_back(crashes):
    world, options = World(), {"domain": "new.example"}
    world.answer = lambda *_: Answer("NOERROR", ("10.152.183.1",))
    settle(world, {})
    settle(world, options)
    settle(world, options, Request.CONFIRM)
    crash(world, crashes)
    level, message = settle(world, options)
    assert (world.record.active.domain, world.published.domain) == ("new.example",) * 2
    assert (level, "rolled back" in message) == ("active" if crashes == 1 else "blocked", False)


def test_a_rollback_that_a_required_name_holds_is_not_reported_as_done():
    world, before = World(), {"required-names": "a.example"}
    after = before | {"records": "a.example 192.0.2.1"}
    settle(world, before)
    settle(world, after)
    crash(world, 2)
    assert settle(world, after).has("RollbackHeld")
    assert "rolled back" not in world.findings
    assert world.run("rollback", after)["failure"].endswith("`rollback confirm=true`")
    assert "rolled back to" in world.run("rollback", after, confirm=True)["findings"]


def test_a_rollback_undoes_a_change_that_added_a_record_and_required_it():
    world, after = World(), {"required-names": "a.example", "records": "a.example 192.0.2.1"}
    settle(world, {})
    settle(world, after)
    assert world.run("rollback", after)["revision"] == world.record.active.id


def test_the_status_action_reports_nothing_that_it_only_decided():
    world = World()
    settle(world, {})
    world.edit(OURS, {"spec": {"replicas": 5}})
    notes = world.run("status", {})["notes"]
    assert ("was edited" in notes, "undid" in notes) == (True, False)
    for options in ({"cache-ttl": 9}, {"dns-provider": "none", "none-policy": "remove"}):
        assert world.run("status", options)["message"] == "the next step has not been written yet"


@pytest.mark.parametrize(
    "denied", ["patch Service", "patch Pod", "delete ReplicaSet", "apply EndpointSlice"]
)
@pytest.mark.parametrize("change", [{"cache-ttl": 9}, {"dns-provider": "kube-dns"}, None], ids=str)
def test_pods_drain_by_themselves_where_a_write_of_the_drain_is_denied(denied, change):
    world = World(() if change else installers.plain())
    change and settle(world, {})
    world.fault_of = lambda verb, kind, _: 403 if f"{verb} {kind}" == denied else None
    world.after_tick = lambda: world.answering() or pytest.fail("nothing answers")
    assert settle(world, change or {}).level == "active"
    for _ in range(3):
        world.tick()
    assert {labels_of(pod).get(names.REVISION) for pod in world.all("Pod")} == {
        world.record.active.id
    }
    assert selector(world) == PLAIN_SELECTOR


TCP = {"name": "dns-tcp", "port": 53, "protocol": "TCP", "targetPort": 53}
UDP = TCP | {"name": "dns", "protocol": "UDP"}


@pytest.mark.parametrize("address", ["10.152.183.10", "10.152.183.77"])
@pytest.mark.parametrize(
    "damage",
    [
        {"selector": {"k8s-app": "typo"}},
        {"selector": {"k8s-app": "web"}},
        {"ports": [TCP]},
        {"ports": [UDP | {"port": 54}, TCP]},
        {"ports": [UDP | {"targetPort": 5353}, TCP]},
    ],
    ids=str,
)
def test_a_predecessor_behind_a_damaged_service_is_inherited_from(damage, address):
    *others, _ = installers.plain()
    web = installers.workload(
        "web", {"k8s-app": "web"}, {"containers": [{"name": "a", "image": "absent"}]}
    )
    world = World([*others, web, installers.service("kube-dns", PLAIN_SELECTOR, address=address)])
    world.edit(SERVICE, {"spec": damage})
    assert settle(world, {}).level == "active"
    assert {"mine.example" in world.processes[pod].records for pod in world.answering()} == {True}
    assert (world.record.address, len(world.all("Service"))) == (address, 2)
    assert world.objects[Key("Deployment", "web")]["spec"]["replicas"] == 1


def cilium(name="cilium", namespace="kube-system", **config):
    agent = {"containers": [{"name": "cilium-agent", "image": "absent"}]}
    data = {key.replace("_", "-"): value for key, value in config.items()}
    return [
        installers.workload(name, {"app": name}, agent, "DaemonSet", namespace=namespace),
        installers.thing("ConfigMap", "cilium-config", namespace=namespace, data=data),
    ]


@pytest.mark.parametrize("installed", [cilium("anetd"), cilium(namespace="cilium")])
def test_cilium_is_recognised_under_any_name_and_in_any_namespace(installed):
    world = World(installed)
    settle(world, {})
    world.before_write = lambda write: write.key == SERVICE and pytest.fail("it is narrowed")
    assert settle(world, {"cache-ttl": 9}).level == "active"


@pytest.mark.parametrize("namespace", ["kube-system", "cilium"])
@pytest.mark.parametrize("topology", ["true", "false"])
def test_the_node_cache_needs_a_cilium_that_prefers_a_nodes_own_pod(namespace, topology):
    config = {"kube_proxy_replacement": "true", "enable_service_topology": topology}
    world = World(cilium(namespace=namespace, **config))
    settle(world, {})
    expected = "cached on 2/2" if topology == "true" else "node-cache: Cilium prefers no node's"
    assert expected in settle(world, CACHED).message


def test_another_units_agent_gets_the_leaders_alert_rules_and_no_targets():
    options = {"required-names": "db.example"}
    charm = Deployed(options, [testing.Relation("cos-agent")])

    def as_follower():
        state = charm.context.run(charm.on.update_status(), replace(charm.state, leader=False))
        return json.loads(state.get_relations("cos-agent")[0].local_unit_data["config"])

    assert "ClusterDnsRequiredName" in str(as_follower()["metrics_alert_rules"])
    charm.config({"records": "db.example 192.0.2.7"})
    config = as_follower()
    assert ("ClusterDnsRequiredName" in str(config), "ClusterDnsDown" in str(config)) == (
        False,
        True,
    )
    assert (config["metrics_scrape_jobs"], len(config["dashboards"])) == ([], 1)


@pytest.mark.parametrize("installer", ["canonical_kubernetes", "helm", "rke2"])
def test_a_service_that_is_made_again_can_be_adopted_by_its_helm_release(installer):
    world = World(getattr(installers, installer)())
    settle(world, {})
    key = Key("Service", world.record.service.name)
    before = world.objects.pop(key)["metadata"]["annotations"]
    settle(world, {})
    metadata = world.objects[key]["metadata"]
    assert (metadata["annotations"], metadata["labels"]["app.kubernetes.io/managed-by"]) == (
        before,
        "Helm",
    )
