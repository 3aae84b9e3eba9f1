"""A revision that passes its canary and then fails in service is replaced by the one before."""

import pytest

from cluster_dns.model.inputs.request import Request
from cluster_dns.model.objects.names import key_of
from support.model_dns import API_NAME
from support.world import World, name_of

BEFORE, AFTER = (
    {"records": "a.example 192.0.2.1"},
    {"records": "a.example 192.0.2.2", "cache-ttl": 9},
)


@pytest.fixture
def world():
    world = World()
    world.hook(BEFORE)
    world.earlier = world.record.active.id
    assert world.hook(AFTER).level == "active"
    return world


def crash(world, times=2, reason="OOMKilled", pods=2):
    ended = {"image": "", "ready": True, "lastState": {"terminated": {"reason": reason}}}
    for pod in world.all("Pod")[:pods]:
        statuses = [ended | {"restartCount": times, "state": {"running": {}}}]
        world.update(key_of(pod), {"status": {"containerStatuses": statuses}})


def test_the_one_before_comes_back_once_and_the_status_and_history_say_so(world):
    crash(world)
    level, message = world.hook(AFTER)
    assert (level, world.record.active.id) == ("blocked", world.earlier)
    assert message.startswith("rolled back by itself: the new pods crashed (OOMKilled) in ")
    assert (
        "crashed (OOMKilled) in service; rolling back to" in world.run("history", AFTER)["entries"]
    )
    crash(world, 5)
    world.hook(AFTER)
    assert (world.writes, world.record.active.id) == ([], world.earlier)


def test_a_revision_is_rolled_back_if_all_pods_go_on_failing_the_clusters_names(world):
    for pod in map(name_of, world.all("Pod")):
        world.processes[pod] = world.processes[pod]._replace(records={API_NAME: ()})
    for _ in range(2):
        world.hook(AFTER)
    assert (world.record.active.id, "failed the cluster's names" in world.findings) == (
        world.earlier,
        True,
    )


def test_another_change_does_not_bring_it_back_but_reconcile_does(world):
    second = world.record.active.id
    crash(world)
    world.hook(AFTER)
    assert world.hook(AFTER | {"log-queries": True}).leads_with("ChangeHeld")
    assert world.hook(AFTER, request=Request.RETRY).level == "active"
    assert world.record.active.id == second


def one_crash(world):
    crash(world, 1, pods=1)


def one_event_restarts_every_pod(world):
    crash(world, 1)


def a_node_restarts(world):
    crash(world, 3, "Unknown")


def much_later(world):
    world.now += 601
    crash(world)


def an_upstreams_outage(world):
    world.upstream_is_down = True
    crash(world, 4)
    world.hook(AFTER)
    world.upstream_is_down = False


def the_unit_loses_its_way(world):
    world.reaches_pods = False
    world.hook(AFTER)
    world.now += 60
    world.hook(AFTER)
    world.reaches_pods = True


@pytest.mark.parametrize(
    "event",
    [
        one_crash,
        one_event_restarts_every_pod,
        a_node_restarts,
        much_later,
        an_upstreams_outage,
        the_unit_loses_its_way,
    ],
)
def test_nothing_else_sets_it_off(world, event):
    event(world)
    assert [world.hook(AFTER).level for _ in range(2)] == ["active", "active"]
    assert world.record.active.id != world.earlier
