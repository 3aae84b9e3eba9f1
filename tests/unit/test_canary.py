"""Orders of events that a real cluster gives only now and then."""

import pytest

from cluster_dns.model.inputs.request import Request
from cluster_dns.model.objects.names import key_of
from support.model_dns import MISTYPED_UPSTREAM
from support.world import RECORD, WRONG_ANSWER, World, name_of

MISTYPED = {"upstreams": MISTYPED_UPSTREAM}


class CanaryDiesJustAfterItIsReady(World):
    def tick(self):
        for pod in self.all("Pod"):
            if "canary" in name_of(pod) and name_of(pod) in self.processes:
                crashed = self._container("coredns", {}) | {"restartCount": 1}
                crashed["lastState"] = {"terminated": {"message": "Loop"}}
                status = {"conditions": [], "containerStatuses": [crashed]}
                self.update(key_of(pod), {"status": status})
        super().tick()


@pytest.fixture
def world():
    world = World()
    world.hook({})
    return world


def test_a_canary_that_answers_badly_as_it_dies_is_reported_in_its_own_words():
    world = CanaryDiesJustAfterItIsReady()
    world.hook({})
    status = world.hook(WRONG_ANSWER)
    assert (status.level, "CrashLoopBackOff: Loop" in status.message) == ("blocked", True)


@pytest.mark.parametrize("request_", [None, Request.RETRY])
def test_a_refusal_stands_though_the_unit_can_no_longer_ask(world, request_):
    refusal = world.hook(MISTYPED)
    world.reaches_pods = False
    world.hook(MISTYPED, request=Request.RETRY)  # which makes it go by readiness
    assert world.hook(MISTYPED, request=request_) == refusal


def test_a_refusal_stands_though_the_record_is_restored_and_the_old_pods_are_gone(world):
    world.hook(MISTYPED)
    del world.objects[RECORD]
    for pod in world.all("Pod"):
        if "canary" not in name_of(pod):
            world.kill(pod)
    assert world.hook(MISTYPED).level == "blocked"
    assert world.findings.has("ChangeHeld", "outside names")


def test_a_refusal_stands_though_all_record_of_it_is_lost(world):
    refusal = world.hook(MISTYPED)
    del world.objects[RECORD]
    world.peer_copy = None
    assert world.hook(MISTYPED) == refusal


def test_a_refusal_ends_when_the_canary_passes(world):
    world.silent_resolvers = {"10.0.0.53"}
    assert world.hook({"upstreams": "10.0.0.53"}).has("ChangeHeld", "outside names")
    world.silent_resolvers = set()
    assert world.hook({"upstreams": "10.0.0.53"}).level == "active"


def test_a_cluster_with_no_upstream_can_still_change_other_things():
    world = World()
    world.upstream_is_down = True
    world.hook({})
    assert world.hook({"records": "db.example 192.0.2.7"}).level == "active"


def test_a_dead_upstream_can_be_confirmed_and_then_left(world):
    world.hook(MISTYPED)
    assert world.hook(MISTYPED, request=Request.CONFIRM).level == "active"
    assert world.hook({"upstreams": "10.0.0.53"}).level == "active"


@pytest.mark.parametrize(
    "held", [MISTYPED, WRONG_ANSWER], ids=["a dead upstream", "a wrong answer"]
)
@pytest.mark.parametrize("canary", [True, False], ids=["with a canary", "without"])
@pytest.mark.parametrize(
    "good",
    ["{upstreams: 10.0.0.53, records: null}", "{upstreams: null, records: null, cache-ttl: 9}"],
)
def test_a_good_plan_passes_while_another_change_is_held(world, held, canary, good):
    assert world.hook(held).level == "blocked"
    plan = world.run("plan", held, options=good, canary=canary)
    assert (plan["status"], plan["held"], "failure" in plan) == ("active", "", False)


def test_a_plan_does_not_offer_to_confirm_other_options_than_its_own(world):
    world.hook(MISTYPED)
    plan = world.run("plan", MISTYPED, options="{upstreams: null, domain: other.example}")
    assert "apply these options first" in plan["held"]


def test_a_confirmation_names_the_options_and_the_reason(world):
    world.hook(MISTYPED)
    confirmed = world.run("reconcile", MISTYPED, confirm=True)["confirmed"]
    assert confirmed.startswith(
        f"upstreams={MISTYPED_UPSTREAM}: the new pods cannot resolve outside"
    )
    assert world.run("reconcile", MISTYPED, confirm=True)["confirmed"] == ""
