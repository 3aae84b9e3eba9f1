"""Whose DNS it is, and what becomes of it when the record, a manager or the options change."""

from dataclasses import replace

from cluster_dns.model.inputs.request import Request
from cluster_dns.model.objects.names import Key
from support import installers
from support.findings import Status
from support.world import RECORD, World

THEIRS, NONE = Key("Deployment", "coredns"), {"dns-provider": "none"}


def records(world):
    """Return the records of the pods that get queries, which must all have the same."""
    first, *others = (world.processes[pod].records for pod in world.answering())
    assert all(each == first for each in others)
    return first


def removed_with_its_record(world):
    world.hook({})
    world.hook({}, request=Request.RELEASE)
    del world.objects[RECORD]
    world.peer_copy = None
    return world


class TwoApplications(World):
    application = "app"

    def intent(self, options, install=1):
        return replace(super().intent(options, install), unit=f"{self.application}/0")


def test_a_second_application_changes_nothing_until_it_is_confirmed():
    world, one = TwoApplications(), {"replicas": "1"}
    world.hook({})
    first_copy, world.peer_copy, world.application = world.peer_copy, None, "second"
    assert ("application app " in world.hook(one, 2).message, world.writes) == (True, [])
    del world.objects[RECORD]
    assert (world.hook(one, 2).level, world.writes) == ("blocked", [])
    assert world.hook(one, 2, Request.CONFIRM).only_serves(1)
    world.peer_copy, world.application = first_copy, "app"
    assert ("application second" in world.hook({}).message, world.writes) == (True, [])


def test_a_predecessor_can_be_handed_back_though_all_record_of_it_was_lost():
    world = removed_with_its_record(World(installers.plain()))
    world.after_tick = lambda: records(world)["mine.example"]
    world.hook(NONE, 2)
    assert Status.of(world.run("hand-back", NONE, 2)).has("HandedOver")


def test_a_stopped_predecessors_names_outlive_all_record_of_it():
    world = World(installers.plain())
    world.edit(THEIRS, {"spec": {"replicas": 0}})
    for _ in range(3):
        world.tick()
    assert removed_with_its_record(world).hook({"dns-provider": "kube-dns"}, 2).level == "active"
    assert (world.record.active.provider, "mine.example" in records(world)) == ("kube-dns", True)


def test_keep_leaves_dns_running_and_unmanaged():
    world, keep = World(), NONE | {"none-policy": "keep"}
    world.hook({})
    assert world.hook(keep).level == "active"
    world.edit(Key("Deployment", "cluster-dns-coredns"), {"spec": {"replicas": 3}})
    world.hook(keep)
    assert (world.writes, bool(world.answering())) == ([], True)
    assert "2/2" in world.hook({}).message


def test_a_manager_that_fights_back_is_named_and_not_fought():
    world = World(installers.microk8s())
    world.hook({})
    world.edit(THEIRS, {"spec": {"replicas": 1}})
    for _ in range(3):
        world.tick()
    status = world.hook({})
    assert (status.level, world.writes) == ("blocked", [])
    assert status.has("PredecessorRestarted", "the Addon Manager", "Deployment coredns")
    assert "take its manifest out of the add-on folder" in status.message
    assert world.run("reconcile", {})["status"] == "active"
    assert not [pod for pod in world.answering() if pod.startswith("coredns")]


def test_an_edit_to_the_old_configmap_is_noticed_and_can_be_inherited():
    world = World(installers.plain())
    world.hook({})
    edited = installers.corefile().replace("mine.example", "new.example")
    world.edit(Key("ConfigMap", "coredns"), {"data": {"Corefile": edited}})
    assert world.hook({}).has("PredecessorEdited", "coredns")
    assert "mine.example: was 192.0.2.10, would be sent to" in world.run("inherit", {})["failure"]
    assert records(world) == {"mine.example": ("192.0.2.10",)}
    assert Status.of(world.run("reconcile", {}, confirm=True)).only_serves(1)
    assert records(world) == {"new.example": ("192.0.2.10",)}
    assert Status.of(world.run("inherit", {}, clear=True)).only_serves(2)
    assert records(world) == {}
    assert "first run `juju config app dns-provider=none`" in world.run("hand-back", {})["failure"]


def test_what_kube_dns_cannot_serve_holds_a_switch():
    target = "kube-dns.kube-system.svc.cluster.local"
    for options, loss in (
        (
            {"rewrites": f"dns.example: {target}"},
            f"the rewrite of dns.example: was answered as {target}, would be sent",
        ),
        ({"upstreams": "tls://10.0.0.2#dns.example"}, "the TLS resolver"),
    ):
        world = World()
        world.hook(options)
        assert world.hook(options | {"dns-provider": "kube-dns"}).has("ChangeHeld", loss)
