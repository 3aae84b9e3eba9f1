"""Doing as a blocked status says leads back to `active`, and costs no answer on the way.

The remedies that need a real API server are followed in tests/cluster.
"""

import pytest

from cluster_dns.actions import rollback
from cluster_dns.model.inputs.request import Request
from cluster_dns.model.objects.names import Key
from cluster_dns.model.state.record import Ownership
from support import installers
from support.world import RECORD, ModelSession, World

SERVICE, THEIRS = Key("Service", "kube-dns"), Key("Deployment", "coredns")
RIVAL = Key("Deployment", "rival")


def blocked_with(world, remedy, options=None, **arguments):
    level, message = world.hook(options or {}, **arguments)
    assert (level, remedy in world.findings) == ("blocked", True), message
    if world.answering():
        world.after_tick = lambda: world.answering() or pytest.fail("the remedy cost DNS")


def recovers(world, options=None, **arguments):
    status = world.hook(options or {}, **arguments)
    assert (status.level, bool(world.answering())) == ("active", True), status


def start_a_rival(world):
    for manifest in installers.coredns("rival", {"k8s-app": "kube-dns", "app": "rival"}):
        world.put(manifest)
    for _ in range(5):
        world.tick()


@pytest.fixture
def world():
    world = World()
    world.hook({})
    return world


def test_moving_the_service_that_took_the_address_brings_dns_back(world):
    squatter = installers.thing("Service", "web", namespace="default", spec=world.service["spec"])
    del world.objects[SERVICE]
    world.put(squatter)
    blocked_with(world, "move that Service, then run `reconcile`")
    del world.objects[Key("Service", "web", "default")]
    recovers(world, request=Request.RETRY)


def test_deleting_a_record_that_cannot_be_read_unblocks_the_charm(world):
    world.update(RECORD, {"binaryData": {"record.json.xz": "AAAA"}})
    blocked_with(world, "delete configmap cluster-dns-record")
    del world.objects[RECORD]
    recovers(world)


def test_restoring_the_credentials_of_the_right_cluster_unblocks_the_charm(world):
    peer_copy, world.peer_copy = (
        world.peer_copy,
        world.peer_copy.replace(ownership=Ownership("another")),
    )
    blocked_with(world, "restore them")
    world.peer_copy = peer_copy
    recovers(world)


def test_upgrading_a_node_that_is_too_old_unblocks_the_charm(world):
    node = Key("Node", "node-1")
    world.update(node, {"status": {"nodeInfo": {"kubeletVersion": "v1.29.0"}}})
    blocked_with(world, "upgrade it to 1.30 or later")
    world.update(node, {"status": {"nodeInfo": {"kubeletVersion": "v1.30.0"}}})
    recovers(world)


def test_unpausing_a_first_deploy_starts_dns():
    world = World()
    blocked_with(world, "unpause it to get DNS", {"management-mode": "paused"})
    recovers(world)


@pytest.mark.parametrize(
    ("options", "request_"), [({}, Request.INHERIT), ({"dns-provider": "none"}, None)]
)
def test_taking_other_dns_over_or_giving_way_to_it_unblocks_the_charm(world, options, request_):
    start_a_rival(world)
    blocked_with(world, "run `inherit` to take it over, or set dns-provider=none")
    recovers(world, options, request=request_)


def test_auto_brings_dns_back_after_the_operators_own_has_died(world):
    start_a_rival(world)
    world.hook({"dns-provider": "none"})
    del world.objects[RIVAL]
    world.tick()
    blocked_with(world, "repair your DNS, or set dns-provider=auto", {"dns-provider": "none"})
    recovers(world)


def test_scaling_one_of_two_workloads_to_zero_allows_the_takeover():
    world = World(installers.plain())
    start_a_rival(world)
    blocked_with(world, "scale one of them to zero")
    world.edit(RIVAL, {"spec": {"replicas": 0}})
    world.tick()
    recovers(world)


@pytest.mark.parametrize(
    ("change", "remedy", "options", "request_"),
    [
        ({"pod": {"hostNetwork": True}}, "set dns-provider=none", {"dns-provider": "none"}, None),
        ({"container": {"args": ["-conf", "/baked"]}}, "`inherit clear=true`", {}, Request.FORGET),
        (
            {"data": {"Corefile": ". {"}},
            "set the corefile option",
            {"corefile": installers.corefile()},
            None,
        ),
    ],
    ids=["host-network", "baked-in", "unparsable"],
)
def test_the_remedy_for_dns_that_cannot_be_taken_over_works(change, remedy, options, request_):
    world = World(installers.plain(**change))
    blocked_with(world, remedy)
    recovers(world, options, request=request_)


@pytest.mark.parametrize(
    ("held", "remedy"),
    [
        ({"domain": "new.example"}, {"domain": "cluster.local"}),
        (
            {"dns-provider": "kube-dns", "rewrites": "a.example b.example"},
            {"dns-provider": "coredns"},
        ),
    ],
)
def test_setting_the_option_that_a_hold_names_ends_it(world, held, remedy):
    [(option, value)] = remedy.items()
    blocked_with(world, f"run `juju config app {option}={value}`", held)
    recovers(world, held | remedy)


def test_setting_the_option_that_a_reinstall_would_drop_ends_its_hold():
    world, record = World(), "db.example 192.0.2.7"
    world.hook({"records": record})
    blocked_with(world, f"run `juju config app records='{record}'`", install=2)
    recovers(world, {"records": record}, install=2)


def test_a_rollback_stands_while_a_new_install_is_held_and_ends_with_the_next_install():
    world = World()
    for address in ("192.0.2.1", "192.0.2.2"):
        world.hook({"records": f"a.example {address}"})
    blocked_with(world, "would lose the record a.example", install=2)
    result = rollback.run(ModelSession(world, world.intent({}, install=2)), "", False, change=2)
    assert (result.failure, "192.0.2.1" in str(world.record.active.config)) == ("", True)
    assert world.hook({}, install=2).has("RolledBack")
    assert "records='a.example 192.0.2.1'`" in world.findings
    blocked_with(world, "would lose the record a.example", install=3)
    recovers(world, {"records": "a.example 192.0.2.1"}, install=3)
