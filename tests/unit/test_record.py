"""What the record says gives way to what runs, and a held request is not forgotten."""

import pytest

from cluster_dns.model.inputs.request import Request
from cluster_dns.model.objects.names import Key
from support import installers
from support.world import RECORD, World

THEIRS = Key("Deployment", "coredns")


def has_their_name(world):
    return "mine.example" in str(world.record.active.config)


def lose_the_record(world):
    del world.objects[RECORD]
    world.peer_copy = None


@pytest.mark.parametrize("running_meanwhile", [False, True])
def test_auto_inherits_from_what_is_parked_after_a_lost_record_and_none(running_meanwhile):
    world = World(installers.plain())
    world.hook({})
    lose_the_record(world)
    world.edit(THEIRS, {"spec": {"replicas": int(running_meanwhile)}})
    world.hook({"dns-provider": "none", "none-policy": "remove"}, install=2)
    world.edit(THEIRS, {"spec": {"replicas": 0}})
    assert world.hook({}, install=2).level == "active"
    assert has_their_name(world)


@pytest.mark.parametrize("first", [{}, {"dns-provider": "none", "none-policy": "remove"}])
def test_auto_inherits_from_what_was_never_parked_after_a_lost_record(first):
    world = World(installers.plain())
    world.edit(THEIRS, {"spec": {"replicas": 0}})
    while world.all("Pod"):
        world.tick()
    world.hook({})
    lose_the_record(world)
    world.hook(first, install=2)
    assert world.hook({}, install=2).level == "active"
    assert has_their_name(world)


def test_a_record_from_an_old_backup_does_not_replace_what_serves():
    world = World()
    world.hook({})
    backup = world.objects[RECORD]
    world.hook({"dns-provider": "kube-dns"})
    pods = world.answering()
    world.objects[RECORD] = backup
    assert world.hook({}).message.startswith("kube-dns ")
    assert world.answering() == pods


def test_auto_after_a_first_start_that_never_served_is_coredns():
    world = World()
    broken = {"dns-provider": "kube-dns", "kube-dns-version": "1.0.0-absent"}
    assert world.hook(broken).level == "blocked"
    assert "nothing is serving" in world.findings
    status = world.hook(broken | {"dns-provider": "auto"})
    assert (status.level, status.message.split()[0]) == ("active", "coredns")


@pytest.fixture
def held():
    """An `inherit` that would bring in a directive which kube-dns cannot express."""
    world = World(installers.plain())
    world.hook(options := {"dns-provider": "kube-dns"})
    edited = installers.corefile("whoami\nhosts {\n192.0.2.10 new.example\nfallthrough\n}")
    world.update(Key("ConfigMap", "coredns"), {"data": {"Corefile": edited}})
    status = world.hook(options, request=Request.INHERIT)
    assert status.leads_with("ChangeHeld", "`whoami`")
    assert world.hook(options) == status
    return world, options


def test_a_held_inherit_goes_through_once_it_is_confirmed(held):
    world, options = held
    assert world.hook(options, request=Request.CONFIRM).level == "active"
    assert "new.example" in str(world.record.active.config)


def test_a_held_inherit_is_dropped_by_reconcile(held):
    world, options = held
    assert world.hook(options, request=Request.RETRY).level == "active"
    assert world.hook(options, request=Request.CONFIRM).level == "active"
    assert has_their_name(world)


def test_a_predecessor_whose_pods_never_go_is_not_waited_for_for_ever():
    world = World(installers.plain())
    world.update(THEIRS, {"metadata": {"finalizers": ["example.com/keep"]}})
    world.delete(THEIRS)
    world.hook({})
    assert world.hook({}).level == "active"
    assert world.hook_seconds == 0
