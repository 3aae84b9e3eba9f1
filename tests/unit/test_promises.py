"""Random histories of option changes, faults, crashes and outside edits, against the promises."""

import contextlib
import os

import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, rule

from cluster_dns.model import manifests, names
from cluster_dns.model.change import Verb
from cluster_dns.model.intent import Request
from cluster_dns.model.names import Key
from cluster_dns.model.record import UNDER_NONE
from support import installers
from support.world import RECORD, CrashError, World

CHOICES = {
    "dns-provider": ["auto", "none", "coredns", "kube-dns", "auto", "wrong"],
    "none-policy": ["handover", "keep", "remove"],
    "management-mode": ["reconcile", "ensure-exists", "paused", "reconcile"],
    "topology": ["deployment", "daemonset"],
    "replicas": ["auto", "1", "3", "unmanaged"],
    "coredns-image": ["", "1.8.4", "absent.example/coredns:v1"],
    "records": ["", "a.example 192.0.2.1", "wrong.example 192.0.2.66"],
    "rewrites": ["", "b.example c.example"],
}
changes = st.sampled_from([(name, value) for name, each in CHOICES.items() for value in each])
providers = st.sampled_from(CHOICES["dns-provider"]).map(lambda value: ("dns-provider", value))
crashes = st.none() | st.integers(1, 12)
THEIRS = Key("Deployment", "coredns")


class Promises(RuleBasedStateMachine):
    @initialize(had_dns=st.booleans())
    def begin(self, had_dns):
        self.world = World(installers.plain() if had_dns else ())
        self.world.watcher = self.check_write
        self.had_dns, self.options, self.install = had_dns, {}, 1
        self.address = None
        self.serves = bool(self.answering())

    def answering(self):
        return self.world.endpoints - self.world.broken

    def check_write(self, change):
        world, live = self.world, self.world.objects.get(change.key)
        assert self.options.get("management-mode") != "paused"
        if change.verb is Verb.DELETE and change.key.kind != "Pod":
            assert manifests.is_ours(live), "4 and 5: others' objects and the Service stay"
        if change.key == THEIRS and change.body["spec"].get("replicas") == 0:
            assert not [name for name in world.endpoints if world.pods[name].role == "foreign"]
        accepted = world.record.options
        if (accepted.get("dns-provider"), accepted.get("none-policy")) == ("none", "remove"):
            self.serves = False

    def hook(self, crash_after=None, request=None):
        world = self.world
        tick = world.tick

        def watched_tick():
            tick()
            self.never_loses_dns()

        world.tick = watched_tick
        try:
            with contextlib.suppress(CrashError):
                status = world.hook(dict(self.options), self.install, request, crash_after)
                if status.level == "active" and "dns-provider=none" not in status.message:
                    assert self.answering(), "7: status is true"
                return status
        finally:
            del world.tick
        return None

    @rule(change=changes | providers, crash_after=crashes)
    def configure(self, change, crash_after):
        self.options[change[0]] = change[1]
        self.hook(crash_after)

    @rule(
        request=st.sampled_from([None, Request.RETRY, Request.RESTART, Request.CONFIRM]),
        crash_after=crashes,
    )
    def run(self, request, crash_after):
        self.hook(crash_after, request)

    @rule(crash_after=crashes)
    def hand_back_or_inherit(self, crash_after):
        provider = self.options.get("dns-provider")
        if provider != "wrong" and self.world.record and self.world.record.predecessor:
            self.hook(crash_after, Request.HAND_BACK if provider == "none" else Request.INHERIT)

    @rule(ticks=st.integers(1, 5))
    def time_passes(self, ticks):
        for _ in range(ticks):
            self.world.tick()
            self.never_loses_dns()

    @rule(mirror_too=st.booleans())
    def the_record_is_deleted(self, mirror_too):
        self.world.objects.pop(RECORD, None)
        if mirror_too:
            self.world.mirror = None

    @rule()
    def reinstall(self):
        self.options, self.install, self.world.mirror = {}, self.install + 1, None

    @rule(pick=st.integers(0, 20), edit=st.booleans())
    def someone_meddles(self, pick, edit):
        world = self.world
        keys = [
            key for key, live in world.objects.items() if manifests.is_ours(live) and key != RECORD
        ]
        keys += [Key("Service", names.SERVICE)] * bool(world.service and world.record)
        if keys and not edit:
            del world.objects[keys[pick % len(keys)]]
        elif deployments := [key for key in keys if key.kind == "Deployment"]:
            world.edit(deployments[0], {"spec": {"replicas": pick % 3 + 1}})
        self.outside_damage()

    @rule(replicas=st.integers(0, 1))
    def their_manager_acts(self, replicas):
        if THEIRS in self.world.objects:
            self.world.edit(THEIRS, {"spec": {"replicas": replicas}})
            self.outside_damage()

    def outside_damage(self):
        for _ in range(4):  # what it costs is not the charm's doing
            self.world.tick()
        self.serves = bool(self.answering())

    @invariant()
    def never_loses_dns(self):
        assert self.answering() or not self.serves, "1 and 6: make before break"
        world = self.world
        leaving = [p for p in world.pods.values() if world.owners[p.name][0] not in world.objects]
        accepted = world.record.options if world.record else {}
        if accepted.get("none-policy") != "remove" and self.answering() - {p.name for p in leaving}:
            self.serves = True

    @invariant()
    def the_address_never_changes(self):
        if self.world.service:
            self.address = self.address or self.world.service["spec"]["clusterIP"]
            assert self.world.service["spec"]["clusterIP"] == self.address

    @invariant()
    def the_phase_shows_none_from_its_first_write(self):
        known = self.world.record
        if known and known.options.get("dns-provider") == "none":
            assert known.phase in UNDER_NONE

    def teardown(self):
        """From any state: `auto` gives DNS, with what was inherited, and then writes no more."""
        if not hasattr(self, "world"):
            return
        self.options = {}
        for request in (None, Request.CONFIRM, None):
            status = self.hook(request=request)
            self.time_passes(4)
        status = self.hook()
        assert status.level == "active", status
        assert self.world.writes == [], "8"
        assert self.world.record.phase == "serving"
        assert ("mine.example" in str(self.world.record.active.config)) == self.had_dns, "4"


TestPromises = Promises.TestCase
TestPromises.settings = settings(
    settings.default,
    max_examples=int(os.environ.get("HISTORIES", 100)),
    derandomize="HISTORIES" not in os.environ,
    stateful_step_count=20,
)


@pytest.mark.parametrize("running_meanwhile", [False, True])
def test_auto_inherits_from_what_is_parked_after_a_lost_record_and_none(running_meanwhile):
    world = World(installers.plain())
    world.hook({})
    del world.objects[RECORD]
    world.mirror = None
    world.edit(THEIRS, {"spec": {"replicas": int(running_meanwhile)}})
    world.hook({"dns-provider": "none", "none-policy": "remove"}, install=2)
    world.edit(THEIRS, {"spec": {"replicas": 0}})
    assert world.hook({}, install=2).level == "active"
    assert "mine.example" in world.record.active.config["data"]["Corefile"]


@pytest.mark.parametrize("first", [{}, {"dns-provider": "none", "none-policy": "remove"}])
def test_auto_inherits_from_what_was_never_parked_after_a_lost_record(first):
    world = World(installers.plain())
    world.edit(THEIRS, {"spec": {"replicas": 0}})
    while world.endpoints:
        world.tick()
    world.hook({})
    del world.objects[RECORD]
    world.mirror = None
    world.hook(first, install=2)
    assert world.hook({}, install=2).level == "active"
    assert "mine.example" in world.record.active.config["data"]["Corefile"]
