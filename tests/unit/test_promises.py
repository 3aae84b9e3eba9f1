"""Random histories of option changes, faults, crashes and outside edits, against the promises."""

import json
import os
import re

import hypothesis
import pytest
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    invariant,
    rule,
    run_state_machine_as_test,
)

from cluster_dns import actions
from cluster_dns.actions import rollback
from cluster_dns.comparison import compare
from cluster_dns.model.findings.messages import StatusError
from cluster_dns.model.inputs.request import Request
from cluster_dns.model.objects import manifests, names
from cluster_dns.model.objects.names import Key, key_of
from cluster_dns.model.objects.writes import Delete, Patch
from cluster_dns.model.state.observed import WORKLOADS
from cluster_dns.model.state.record import UNDER_NONE
from cluster_dns.state_machine import pruning, status
from cluster_dns.state_machine.routing import old_pods
from cluster_dns.store import stored_history, stored_record
from support import installers, older_formats
from support.model_api import CrashError
from support.model_dns import MISTYPED_UPSTREAM
from support.world import (
    HISTORY,
    NODES,
    RECORD,
    WRONG_ANSWER,
    ModelSession,
    World,
    is_ready,
    name_of,
)

CHOICES = {
    "dns-provider": ["auto", "none", "coredns", "kube-dns", "auto", "wrong"],
    "none-policy": ["handover", "keep", "remove"],
    "management-mode": ["reconcile", "ensure-exists", "paused", "reconcile"],
    "topology": ["deployment", "daemonset"],
    "node-cache": [True, False],
    "replicas": ["auto", "1", "3", "unmanaged"],
    "coredns-image": ["", "1.8.4", "absent.example/coredns:v1"],
    "records": ["", "a.example 192.0.2.1", WRONG_ANSWER["records"]],
    "rewrites": ["", "b.example c.example"],
    "upstreams": ["", "10.0.0.53", MISTYPED_UPSTREAM, MISTYPED_UPSTREAM],
    "corefile": ["", installers.corefile("whoami"), ". {"],
    "handover-service": ["", "kube-system/mine"],
}
changes = st.sampled_from([(name, value) for name, each in CHOICES.items() for value in each])
providers = st.sampled_from(CHOICES["dns-provider"]).map(lambda value: ("dns-provider", value))
crashes = st.none() | st.integers(1, 14)
OWN_ADDRESS = "10.152.183.77"


def installation(provider, address):
    *found, _ = installers.plain() if provider == "coredns" else installers.gke("10.0.0.2")
    return [*found, installers.service("kube-dns", {"k8s-app": "kube-dns"}, address=address)]


class Promises(RuleBasedStateMachine):
    @initialize(
        theirs=st.sampled_from(["", "coredns", "kube-dns"]),
        address=st.sampled_from(["10.152.183.10", OWN_ADDRESS]),
        is_awake=st.booleans(),
        has_cilium=st.sampled_from([False, False, False, True]),
        is_cached=st.sampled_from([False, False, True]),
    )
    def begin(self, theirs, address, is_awake, has_cilium, is_cached=False):
        self.world = world = World(installation(theirs, address) if theirs else ())
        world.is_awake = is_awake
        if has_cilium:
            world.put(installers.cilium())
        world.before_write, world.before_save = self.check_change, self.check_save
        world.after_tick = self.check_answers
        self.theirs, self.address = theirs and Key("Deployment", theirs), address
        self.base = {"service-ip": address} if address == OWN_ADDRESS and not theirs else {}
        self.base |= {"node-cache": True} if is_cached else {}
        self.options, self.install = dict(self.base), 1
        self.must_serve, self.may_mistype = bool(world.answering()), False
        self.hook() if not theirs else None

    # What is checked as it happens

    def check_change(self, write):
        world, live = self.world, self.world.objects.get(write.key)
        assert self.options.get("management-mode") != "paused"
        if isinstance(write, Delete) and live:
            is_a_probe = "cluster-dns/probe" in manifests.labels(live)
            assert manifests.is_ours(live) or is_a_probe, "others' objects and the Service stay"
        if (
            write.key == self.theirs
            and isinstance(write, Patch)
            and write.patch["spec"].get("replicas") == 0
        ):
            selector = world.service["spec"]["selector"]
            assert selector.get(names.ROLE), "it leaves the Service before it stops"
        if isinstance(write, Delete) and (write.grace_seconds or 10) < 10:
            assert write.key.name not in world.endpoints() or not is_ready(live), "it drains first"
        if self.removes_dns():
            self.must_serve = False

    def check_save(self, configmap):
        if key_of(configmap) != RECORD or not (old := self.world.record):
            return
        new, entries = (
            stored_record.read(configmap, {}),
            stored_history.read(self.world.objects.get(HISTORY), old),
        )
        if new.phase != old.phase:
            assert new.phase in [each.after for each in entries[-12:]], "the history comes first"
        if new.options != old.options:
            assert any(each.options for each in entries[-12:]), "the history comes first"

    def check_answers(self):
        world = self.world
        assert world.answering() or not self.must_serve, "make before break"
        if not world.endpoints() and not (world.record and world.record.active):
            self.may_mistype |= self.options.get("upstreams") == MISTYPED_UPSTREAM  # a first start
        for name in world.answering() if not self.may_mistype else ():
            upstreams = map(str, world.processes[name].upstreams)
            assert MISTYPED_UPSTREAM not in upstreams, "a refusal stands"

    def check_status(self, level, message):
        world, known = self.world, self.world.record
        assert len(message.encode()) <= 120, message
        says_down = message.startswith("DNS is down")
        if says_down:
            assert level == "blocked"
            assert not self.steady_pods(), message
        if known and known.active and not world.answering() and not self.removes_dns():
            assert says_down, f"an outage comes first: {message}"
        if level == "active":
            assert world.answering() or "dns-provider=none" in message, message
            assert self.options.get("dns-provider") != "wrong", message
        elif level == "waiting":
            assert known.phase != "serving" or re.search("kube-proxy|node cache", message), message
        else:
            assert level == "blocked"
            assert "; " in message, f"it gives no remedy: {message}"

    def removes_dns(self):
        accepted = self.world.record.options if self.world.record else {}
        return (accepted.get("dns-provider"), accepted.get("none-policy")) == ("none", "remove")

    def steady_pods(self):
        """Return the pods that answer, and that nothing is about to take away."""
        world = self.world
        workloads = [w for w in world.all(*WORKLOADS) if not manifests.is_being_deleted(w)]
        pods = [pod for workload in workloads for pod in world.pods_of(workload)]
        steady = {name_of(pod) for pod in pods if not manifests.is_being_deleted(pod)}
        return world.answering() & steady if steady & set(world.endpoints()) else set()

    def hook(self, crash_after=None, request=None):
        is_mistyped = self.options.get("upstreams") == MISTYPED_UPSTREAM
        self.may_mistype |= request is Request.CONFIRM
        self.may_mistype |= is_mistyped and not self.world.endpoints()
        try:
            found = self.world.hook(dict(self.options), self.install, request, crash_after)
        except CrashError:
            return None
        self.check_status(*found)
        return found

    # What the operator does

    @rule(change=changes | providers, crash_after=crashes)
    def configure(self, change, crash_after):
        self.options[change[0]] = change[1]
        if self.hook(crash_after) and not crash_after:
            self.wakes(12, None)

    @rule(ticks=st.integers(1, 12), crash_after=crashes)
    def wakes(self, ticks, crash_after):
        for _ in range(ticks if self.world.is_awake else 0):
            if not self.world.would_wake:
                return
            self.hook(crash_after)
            self.world.tick()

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

    @rule(change=changes, crash_after=crashes)
    def change_and_roll_back(self, change, crash_after):
        self.configure(change, None)
        world, before = self.world, self.world.record and self.world.record.active
        session = ModelSession(world, world.intent(dict(self.options), self.install), crash_after)
        try:
            result = rollback.run(session, "", False)
        except (CrashError, StatusError):
            return
        if result.outcome:
            self.check_status(*session.status(result.outcome.findings))
        if result.failure.startswith("nothing was changed"):
            assert not before or world.record.active.id == before.id, result.failure
        elif not result.failure:
            self.hook()
            assert world.record.active.id == result.values["revision"], "it stays rolled back"

    @rule(change=changes | providers)
    def look_and_plan(self, change):
        world, options = self.world, self.options | dict([change])
        before = dict(world.objects)
        session = ModelSession(world, world.intent(dict(self.options), self.install))
        for name in ("status", "show-config", "export"):
            actions.run(name, session, {})
        plan = actions.run("plan", session, {"options": json.dumps(dict([change]))})
        assert world.objects == before
        if self.steady_pods() and options.get("none-policy") != "remove":
            assert "DNS is down" not in plan.values.get("steps", ""), plan.values["steps"]

    @rule(with_finalizer=st.booleans())
    def switch_away_and_back(self, with_finalizer):
        for workload in self.our_workloads() if with_finalizer else ():
            self.world.update(key_of(workload), {"metadata": {"finalizers": ["example.com/keep"]}})
        for provider in ("kube-dns", "coredns"):
            self.configure(("dns-provider", provider), None)

    @rule()
    def reinstall(self):
        if not self.world.service and not self.world.record:
            return  # only the mirror has the address
        self.options, self.install, self.world.peer_copy = dict(self.base), self.install + 1, None

    @rule(number=st.integers(1, 4))
    def refresh_from_an_earlier_release(self, number):
        if known := self.world.record:
            write = getattr(older_formats, f"format_{number}")
            self.world.put(older_formats.stored(write(known), number))
            self.hook()

    @rule(behind_service=st.booleans())
    def other_dns_starts(self, behind_service):
        name, labels = ("rival", {"k8s-app": "kube-dns"}) if behind_service else ("mine", {})
        data = {"Corefile": installers.corefile() if self.theirs else installers.corefile("")}
        found = installers.coredns(name, labels | {"app": name}, data)
        own = installers.service("mine", {"app": "mine"}, address="10.152.183.99")
        for manifest in found if behind_service else (*found, own):
            self.world.put(manifest)

    # What befalls the cluster

    @rule(ticks=st.integers(1, 5))
    def time_passes(self, ticks):
        for _ in range(ticks):
            self.world.tick()

    @rule(change=changes)
    def the_upstream_falters_during_a_hook(self, change):
        self.configure(change, None)
        self.world.upstream_is_down = True
        self.hook()
        self.world.upstream_is_down = False

    @rule()
    def finalizers_clear(self):
        for workload in self.our_workloads():
            if "example.com/keep" in workload["metadata"].get("finalizers", ()):
                self.world.clear_finalizers(key_of(workload))
        self.time_passes(2)

    @rule(mirror_too=st.booleans())
    def the_record_is_deleted(self, mirror_too):
        if not self.world.service and (mirror_too or not self.world.peer_copy):
            return  # nothing would be left that has the address
        self.world.objects.pop(RECORD, None)
        if mirror_too:
            self.world.peer_copy = None

    @rule(pick=st.integers(0, 20), edit=st.booleans())
    def someone_meddles(self, pick, edit):
        world = self.world
        ours = [key for key, live in world.objects.items() if manifests.is_ours(live)]
        keys = [key for key in ours if key != RECORD and key.kind != "Pod"]
        keys += [Key("Service", names.SERVICE)] * bool(world.service and world.record)
        if keys and not edit:
            del world.objects[keys[pick % len(keys)]]
        elif deployments := [key for key in keys if key.kind == "Deployment"]:
            world.edit(deployments[0], {"spec": {"replicas": pick % 3 + 1}})
        self.outside_damage()

    @rule(orphan=st.booleans(), change=changes)
    def our_workloads_are_deleted(self, orphan, change):
        for key in map(key_of, self.our_workloads()):
            (self.world.delete_leaving_pods if orphan else self.world.delete_pods_first)(key)
        self.outside_damage()
        self.configure(change, None)

    @rule(change=providers)
    def they_are_deleted_during_a_pause(self, change):
        self.configure(("management-mode", "paused"), None)
        self.our_workloads_are_deleted(False, change)
        self.configure(("management-mode", "reconcile"), None)

    @rule(replicas=st.integers(0, 1))
    def their_manager_acts(self, replicas):
        if self.theirs in self.world.objects:
            self.world.edit(self.theirs, {"spec": {"replicas": replicas}})
            self.outside_damage()

    @rule(node=st.sampled_from([None, *NODES]))
    def a_node_dies_or_recovers(self, node):
        self.world.dead_nodes = {node} - {None}
        self.outside_damage()

    @rule(pick=st.integers(0, 5))
    def a_pod_dies(self, pick):
        if pods := self.world.all("Pod"):
            self.world.kill(pods[pick % len(pods)])
            self.outside_damage()

    @rule(ticks=st.integers(2, 5), change=changes | providers)
    def endpoints_lag_behind_a_change(self, ticks, change):
        # The Deployment controller does not wait for endpoints, so no update in place is safe.
        if change[0] in ("dns-provider", "topology", "none-policy") and self.is_at_rest():
            self.world.endpoints_lag = ticks
            self.configure(change, None)
            self.time_passes(ticks)

    def is_at_rest(self):
        known = self.world.record
        return known and known.phase == "serving" and known.options == self.options

    def our_workloads(self):
        return list(filter(manifests.is_ours, self.world.all(*WORKLOADS)))

    def outside_damage(self):
        self.must_serve = False  # what it costs is not the charm's doing
        self.time_passes(5)

    # What always holds

    @invariant()
    def once_dns_is_steady_it_must_stay(self):
        self.must_serve |= bool(self.steady_pods()) and not self.removes_dns()

    @invariant()
    def the_address_never_changes(self):
        assert not self.world.service or self.world.service["spec"]["clusterIP"] == self.address

    @invariant()
    def the_phase_shows_none_from_its_first_write(self):
        known = self.world.record
        if known and known.options.get("dns-provider") == "none":
            assert known.phase in UNDER_NONE

    def teardown(self):
        """From any state: `auto` gives DNS, with what was inherited, and then writes no more."""
        if not hasattr(self, "world"):
            return
        world = self.world
        if (rival := Key("Deployment", "rival")) in world.objects:
            for key in {rival, self.theirs} & world.objects.keys():  # either may be the stranger
                world.edit(key, {"spec": {"replicas": 0}})
        world.dead_nodes, world.upstream_is_down, self.options = set(), False, dict(self.base)
        self.options["cache-ttl"] = 60  # no history sets it, so this ends any rollback
        for autoscaler in self.our_workloads():  # for which the status asks
            if manifests.role_of(autoscaler) is names.Role.AUTOSCALER:
                world.clear_finalizers(key_of(autoscaler))
        self.outside_damage()
        for request in (None, Request.CONFIRM, Request.CONFIRM):
            self.hook(request=request)
            self.wakes(40, None)
            self.time_passes(4)
        self.wakes(40, None)
        assert not world.is_awake or world.record.phase == "serving", "it has rested by itself"
        found = self.hook()
        assert found.level == "active", found
        assert (world.writes, world.record.phase) == ([], "serving")
        assert ("mine.example" in str(world.record.active.config)) == bool(self.theirs)


def settings(**changes):
    return hypothesis.settings(hypothesis.settings.default, stateful_step_count=20, **changes)


TestPromises = Promises.TestCase
TestPromises.settings = settings(
    max_examples=int(os.environ.get("HISTORIES", 100)), derandomize="HISTORIES" not in os.environ
)


def forget_refusals(monkeypatch):
    monkeypatch.setattr(compare._Comparison, "_stands", lambda *_: False)


def delete_the_old_workload_first(monkeypatch):
    prune = pruning.prune

    def without_what_serves(plan, context, withdrawing=False):
        active, incoming = plan.record.active, plan.record.incoming
        if active and incoming and incoming.revision.provider != active.provider:
            plan = plan.replace(wanted=plan.wanted - {context.observed.workload_key(active)})
            withdrawing = True
        return prune(plan, context, withdrawing)

    monkeypatch.setattr(pruning, "prune", without_what_serves)
    monkeypatch.setattr(old_pods, "drain_from_outside", lambda *_: False)  # as under Cilium


def let_the_first_finding_speak(monkeypatch):
    report = status.report

    def unless_something_is_said(intent, plan, observed, is_written):
        is_said = any(each.severity.level == "blocked" for each in plan.findings)
        return plan.findings if is_said else report(intent, plan, observed, is_written)

    monkeypatch.setattr(status, "report", unless_something_is_said)


DAMAGE = (
    *("someone_meddles", "our_workloads_are_deleted", "their_manager_acts", "a_pod_dies"),
    *("a_node_dies_or_recovers", "they_are_deleted_during_a_pause"),
)
DETOURS = (
    *("hand_back_or_inherit", "change_and_roll_back", "reinstall", "other_dns_starts"),
    *("refresh_from_an_earlier_release", "the_record_is_deleted", "endpoints_lag_behind_a_change"),
    "look_and_plan",
)
HARMLESS = ("switch_away_and_back", "finalizers_clear", "a_pod_dies", "a_node_dies_or_recovers")
OTHER_HOOKS = ("run", "the_upstream_falters_during_a_hook")


@pytest.mark.parametrize(
    ("take_fix_out", "promise", "left_out"),
    [
        (forget_refusals, "a refusal stands", (*DAMAGE, *DETOURS, "switch_away_and_back")),
        (delete_the_old_workload_first, "make before break", (*DAMAGE, *DETOURS, *OTHER_HOOKS)),
        (let_the_first_finding_speak, "an outage comes first", (*DETOURS, *OTHER_HOOKS, *HARMLESS)),
    ],
)
def test_the_histories_catch_a_known_fault(monkeypatch, take_fix_out, promise, left_out):
    """Among all the events, it could take thousands of histories to meet the two or three."""
    fewer_events = dict.fromkeys(left_out) | dict.fromkeys(("teardown", "wakes"), lambda *_: None)
    take_fix_out(monkeypatch)
    at_once = settings(max_examples=1000, phases=["generate"], report_multiple_bugs=False)
    with pytest.raises(AssertionError, match=promise):
        run_state_machine_as_test(type("Fewer", (Promises,), fewer_events), settings=at_once)
