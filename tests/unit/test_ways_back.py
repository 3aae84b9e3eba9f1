"""What people reach for when they are already in trouble must not make it worse."""

import contextlib

import pytest

from cluster_dns.dns.questions import Answer
from cluster_dns.model.inputs.request import Request
from cluster_dns.model.objects import names
from cluster_dns.model.objects.names import Key
from support import installers
from support.model_api import CrashError
from support.model_dns import MISTYPED_UPSTREAM
from support.world import World

GOOD = {"records": "a.example 192.0.2.1"}


def served(world):
    """Return the records of the pods that get queries, which must all have the same."""
    [records] = {str(world.processes[pod].records) for pod in world.answering()}
    return records


def after_a_good_change():
    world = World()
    world.hook({})
    assert world.hook(GOOD).level == "active"
    return world


def interrupt(world, options, writes, request=None):
    with contextlib.suppress(CrashError):
        world.hook(options, request=request, crash_after=writes)
    world.tick()


@pytest.mark.parametrize(
    "bad",
    [
        {"upstreams": MISTYPED_UPSTREAM},
        {"domain": "other.example"},
        {"coredns-image": "absent:1"},
        {"upstreams": "8.8.8"},
        {"replicas": "many"},
    ],
    ids=str,
)
def test_a_rollback_after_a_change_that_is_held_or_fails_keeps_the_good_one(bad):
    world = after_a_good_change()
    pods = world.answering()
    assert world.hook(GOOD | bad).level == "blocked"
    world.run("rollback", GOOD | bad)
    assert (world.answering(), world.record.incoming) == (pods, None)
    assert world.record.hold.reasons == ()
    assert world.hook(GOOD).only_serves()
    assert world.answering() == pods


@pytest.mark.parametrize("writes", range(1, 10))
@pytest.mark.parametrize("change", [{"cache-ttl": 9}, {"dns-provider": "kube-dns"}], ids=str)
def test_a_rollback_after_an_interrupted_change_undoes_only_that(change, writes):
    world = after_a_good_change()
    before = world.record.active.id
    interrupt(world, GOOD | change, writes)
    assert world.run("rollback", GOOD | change)["revision"] == before
    assert world.hook(GOOD | change).has("RolledBack")
    assert (world.record.active.id, "a.example" in served(world)) == (before, True)


def test_a_rollback_drops_a_restart_that_has_not_finished():
    world = after_a_good_change()
    pods = world.answering()
    interrupt(world, GOOD, 2, Request.RESTART)
    assert world.record.incoming
    assert "failure" not in world.run("rollback", GOOD)
    assert (world.hook(GOOD).only_serves(), world.answering()) == (True, pods)


@pytest.mark.parametrize("writes", range(2, 14))
def test_a_second_try_finishes_a_rollback(writes):
    world = after_a_good_change()
    with contextlib.suppress(CrashError):
        world.run("rollback", GOOD, crash_after=writes)
    assert world.record.phase != "serving"
    assert "failure" not in world.run("rollback", GOOD)
    assert "a.example" not in served(world)


REMOVED = {"dns-provider": "none", "none-policy": "remove"}


def remove(world, options):
    assert world.hook(options | REMOVED).has("Removed")
    assert not world.answering()


def back_on_kube_dns():
    """Return a cluster that was rolled back to kube-dns, which cannot serve its `import`."""
    world, kube_dns = World(installers.k3s()), {"dns-provider": "kube-dns"}
    world.hook({})
    assert world.hook(kube_dns).has("ChangeHeld")
    assert world.hook(kube_dns, request=Request.CONFIRM).level == "active"
    assert world.hook({"dns-provider": "coredns"}).level == "active"
    assert "failure" not in world.run("rollback", {"dns-provider": "coredns"})
    return world


def test_auto_brings_dns_back_after_a_rollback_to_a_provider_that_lacks_something():
    remove(world := back_on_kube_dns(), {})
    assert world.hook({"none-policy": "remove"}).level == "active"
    assert (world.record.active.provider, len(world.answering())) == ("kube-dns", 1)


def test_making_a_rollback_final_is_not_held_for_what_was_confirmed():
    assert back_on_kube_dns().hook({"dns-provider": "kube-dns"}).level == "active"


@pytest.mark.parametrize(
    ("change", "code"),
    [
        ({"domain": "other.example"}, "Serving"),
        ({"upstreams": "8.8.8"}, "InvalidOption"),
        ({"corefile": ". {"}, "InvalidOption"),
        ({"coredns-image": "absent:1"}, "ProbationFailed"),
    ],
    ids=str,
)
def test_auto_brings_dns_back_whatever_else_was_set_meanwhile(change, code):
    remove(world := after_a_good_change(), GOOD)
    status = [world.hook(GOOD | change) for _ in range(3)][-1]
    assert (status.has(code), "a.example" in served(world)) == (True, True), status
    del world.objects[Key("Service", "kube-dns")]
    world.hook(GOOD | change)
    assert world.service


def test_auto_brings_back_what_served_and_not_what_was_rolled_back():
    world, bad = after_a_good_change(), {"dns-provider": "coredns"}
    world.hook(bad)
    world.run("rollback", bad)
    remove(world, {})
    assert world.hook({}).has("ChangeHeld", "rolled back")
    assert "a.example" in served(world)


def test_dns_is_down_until_it_answers_again():
    remove(world := after_a_good_change(), GOOD)
    shown = []
    world.after_tick = lambda: shown.append(world.run("status", GOOD)["message"])
    world.hook(GOOD)
    assert shown[0].startswith("DNS is down"), shown


class PodsCanHang(World):
    hung = frozenset()

    def answer(self, process, question):
        return (
            Answer("no reply")
            if process.address in self.hung
            else super().answer(process, question)
        )

    def fail_new_pods_once_the_old_have_left(self, fail):
        old = set(self.processes)

        def after_tick():
            if old.isdisjoint(self.endpoints(self.behind_caches)):
                self.after_tick = lambda: None
                fail(self.endpoints(self.behind_caches))

        self.after_tick = after_tick

    @property
    def behind_caches(self):
        return names.SERVERS if self.record.node_cache else names.SERVICE

    def hang(self, pods):
        self.hung = {self.processes[name].address for name in pods}


@pytest.mark.parametrize("reaches_pods", [True, False], ids=["direct", "port-forward"])
@pytest.mark.parametrize("change", [{"cache-ttl": 9}, {"dns-provider": "kube-dns"}], ids=str)
@pytest.mark.parametrize("before", [{}, {"topology": "daemonset"}, {"node-cache": True}], ids=str)
def test_old_pods_serve_again_if_the_new_ones_hang(before, change, reaches_pods):
    world = PodsCanHang()
    world.reaches_pods, world.may_forward_ports = reaches_pods, True
    world.hook(before)
    old = world.answering()
    world.fail_new_pods_once_the_old_have_left(world.hang)
    for _ in range(5):
        status = world.hook(before | change)
        world.tick()
    assert (old <= world.answering(), status.leads_with("PodsDegraded")) == (True, True), status

    world.hung = frozenset()
    assert [world.hook(before | change).level for _ in range(3)][-1] == "active"
    assert old.isdisjoint(world.processes)


def test_old_pods_that_served_again_go_after_a_rollback():
    world = PodsCanHang()
    world.hook({})
    old = world.answering()
    world.fail_new_pods_once_the_old_have_left(world.hang)
    world.hook(GOOD)
    assert "failure" not in world.run("rollback", GOOD)
    assert (len(world.answering()), old & world.processes.keys()) == (2, set())
