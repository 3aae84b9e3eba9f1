"""Promise 11: once faults stop, the cluster reaches what was asked for in bounded time.

Each seed draws a state, one or two faults, and what the operator does next.
"""

import contextlib
import functools
import os
import random

import pytest

from cluster_dns import actions
from cluster_dns.model.objects import names
from cluster_dns.model.objects.names import Key
from cluster_dns.reconciler import driver
from cluster_dns.reconciler.live import LiveBackend
from cluster_dns.reconciler.reconcile import Written
from cluster_dns.reconciler.writer import Writer
from cluster_dns.state_machine import handover
from cluster_dns.state_machine.components import server
from cluster_dns.store import stored_history
from cluster_dns.watcher import pacing
from cluster_dns.watcher.outages import Outages
from support import installers
from support.model_api import key_of, labels_of
from support.model_dns import MISTYPED_UPSTREAM, NODES_RESOLVER
from support.timed_world import UPDATE_STATUS, Application, TimedWorld
from support.world import HISTORY, is_ready, name_of, wanted_pods

ANSWERS_WITHIN = 25  # seconds from damage, while hooks can run and write
FIXED_WITHIN = 45  # from setting a working upstream until every pod that answers has it
REACHED_WITHIN = 300  # from the end of the faults; the watcher backs off for up to 120
SERVICE, WORKING = Key("Service", "kube-dns"), "10.0.0.53"
RECORD = "a.example 192.0.2.1"
HPA = installers.thing(
    "HorizontalPodAutoscaler",
    "coredns",
    spec={"scaleTargetRef": {"kind": "Deployment", "name": "coredns"}, "minReplicas": 2},
)
INSTALLED = {"nothing": [], "CoreDNS": installers.plain(), "an HPA": [*installers.plain(), HPA]}


class Scenario:
    def __init__(self, seed, **pinned):
        """`pinned` narrows a draw to these choices."""
        self.dice, self.pinned, self.drawn = random.Random(seed), pinned, {}
        self.world = world = TimedWorld(INSTALLED[self.draw("installed", INSTALLED)])
        options = {
            "dns-provider": self.draw("provider", ["coredns", "coredns", "kube-dns"]),
            "topology": self.draw("topology", ["deployment", "deployment", "daemonset"]),
            "node-cache": self.draw("cache", [False, False, True]),
            "records": RECORD,
        }
        world.traffic = {"a.example": 5} if self.draw("traffic", [False, True]) else {}
        self.app, self.undo = Application(world, options), contextlib.ExitStack()
        self.app.check_status, world.after_tick = self.check_status, self.check_answers
        self.seconds, self.hooks_work_from, self.must_answer = [], 0, True
        self.down_since = None

    def draw(self, what, choices):
        self.drawn[what] = self.dice.choice(self.pinned.get(what) or list(choices))
        return self.drawn[what]

    def pods(self, *roles):
        pods = (pod for pod in self.world.all("Pod") if names.PROBE not in labels_of(pod))
        return [pod for pod in pods if labels_of(pod).get(names.ROLE) in roles]

    def workloads(self):
        found = self.world.all("Deployment", "DaemonSet")
        return [
            w for w in found if w["spec"]["selector"]["matchLabels"].get(names.ROLE) == "server"
        ]

    # What is checked as it happens

    def check_answers(self):
        world, is_up = self.world, bool(self.world.answering())
        steady = world.answering() & {*world.endpoints(), *world.endpoints(names.SERVERS)}
        is_steady = (
            steady and world.endpoints() and not any(wanted_pods(w) == 0 for w in self.workloads())
        )
        self.seconds.append((world.now, is_up, bool(is_steady), bool(self.pods("canary"))))
        self.down_since = None if is_up or not self.must_answer else self.down_since or world.now
        if self.down_since:
            waited = world.now - max(self.down_since, self.hooks_work_from)
            assert waited <= ANSWERS_WITHIN, f"DNS answers in time: {self.app.status}"

    def check_status(self, status, began):
        """A status must have been true at some time during its hook."""
        self.check_answers()
        during = [each for each in self.seconds[-200:] if each[0] >= began - 1]
        (level, message), record = status, self.world.record
        if message.startswith("DNS is down"):
            assert not all(is_steady for _, _, is_steady, _ in during), f"a true status: {message}"
        elif level == "active" and self.must_answer:
            assert any(is_up for _, is_up, _, _ in during), f"a true status: {message}"
        if "its canary" in message or "its answers" in message:
            assert any(each[3] for each in during), f"a true status: {message}"
        if "rolled back" in message:
            assert record.active.id == record.rollback.revision.id, f"a true status: {message}"
        if "cached on" in message and all(is_steady for _, _, is_steady, _ in during):
            assert self.pods("cache"), f"a true status: {message}"

    def is_at_rest(self):
        app, record = self.app, self.world.record
        is_done = record and not record.is_under_way and not record.draining
        return is_done and not app.jobs and app.status and app.status.level != "waiting"

    def is_sampling(self):
        sampling = self.world.record.traffic.sampling
        return sampling and sampling.since

    # The states

    def reach_state(self):
        world, app, state = self.world, self.app, self.draw("state", STATES)
        if state == "a takeover":
            world.until(lambda: world.record and world.record.draining, 30)
            return
        if state == "sampling":
            world.traffic = {}  # or the takeover's sample would do for the change too
        assert world.until(lambda: self.is_at_rest() and app.status.level == "active", 120), (
            app.status
        )
        change, has_arrived = STATES[state]
        if change == "another workload":
            change = {
                "topology": "deployment" if self.drawn["topology"] == "daemonset" else "daemonset"
            }
        if state == "sampling":
            world.traffic = {"a.example": 5}
        world.queried_until = world.now + self.draw("busy for", [0, 0, 100])
        app.config(change)
        assert world.until(lambda: not app.jobs[1:] and has_arrived(self), 150), (state, app.status)

    # The faults

    def while_it_lasts(self, period, work):
        def run():
            while True:
                work()
                self.world.sleep(period)

        self.undo.callback(setattr, self.world.start(run), "is_killed", True)

    def hooks_are_hindered(self, then=0):
        self.hooks_work_from = float("inf")
        self.undo.callback(lambda: setattr(self, "hooks_work_from", self.world.now + then))

    def silent_resolvers(self):
        self.world.silent_resolvers = {NODES_RESOLVER}
        if self.drawn["operator"] != "a working upstream":
            self.undo.callback(self.world.silent_resolvers.clear)

    def a_missing_service(self):
        self.world.objects.pop(SERVICE, None)

    def a_damaged_service(self):
        tcp = {"name": "dns-tcp", "port": 53, "protocol": "TCP", "targetPort": 53}
        udp = tcp | {"name": "dns", "protocol": "UDP", "targetPort": 9}
        damage = [{"ports": [tcp]}, {"ports": [tcp, udp]}, {"selector": {"k8s-app": "other"}}]
        if self.world.service:
            self.world.edit(SERVICE, {"spec": self.dice.choice(damage)})

    def zero_replicas(self):
        for workload in (each for each in self.workloads() if each["kind"] == "Deployment"):
            self.world.edit(key_of(workload), {"spec": {"replicas": 0}})

    def pod_churn(self):
        def delete_one():
            if (ready := list(filter(is_ready, self.pods("server"))))[1:]:
                self.world.stop(ready[0])

        self.while_it_lasts(8, delete_one)
        self.world.sleep(120)

    def a_slow_api_server(self):
        self.world.latency = self.dice.choice([0.2, 0.5, 1])
        self.undo.callback(setattr, self.world, "latency", TimedWorld.latency)
        self.hooks_are_hindered()

    def a_denied_write(self):
        denied = self.draw(
            "denied",
            [
                "patch Service",
                "patch Pod",
                "delete ReplicaSet",
                "apply EndpointSlice",
                "create Pod",
                "apply Deployment",
                "save ConfigMap",
                "save Lease",
            ],
        )
        self.world.fault_of = lambda verb, kind, _: 403 if f"{verb} {kind}" == denied else None
        self.undo.callback(setattr, self.world, "fault_of", lambda *_: None)
        if denied in ("patch Service", "apply Deployment"):
            self.hooks_are_hindered(then=pacing.LONGEST_GAP)

    def killed_hooks(self):
        def kill():
            if self.app.hook and self.dice.random() < 0.3:
                self.app.hook.is_killed = True

        self.while_it_lasts(0.15, kill)
        self.hooks_are_hindered(then=pacing.LONGEST_GAP)

    def a_change_of_leader(self):
        self.app.elect()

    def a_wrong_clock(self):
        self.app.elect(skew=self.dice.choice([-35, 35]))

    def a_second_writer(self):
        """A `plan --canary` whose canary never starts holds the Lease."""

        def plan(session):
            return actions.run(
                "plan", session, {"options": "coredns-image=absent:1", "canary": True}
            )

        options = self.app.options | {"dns-provider": "coredns"}
        self.world.command(options, plan, self.dice.choice([0, 35]), model="model")

    # What the operator does next

    def operate(self):
        world, app, what = self.world, self.app, self.drawn["operator"]
        corrected = {"upstreams": None, "dns-provider": self.drawn["provider"]}
        if what == "removal":
            app.remove()
        elif what == "a rollback":
            app.config(corrected)
            app.run("rollback")
        elif what in ("keep", "remove", "handover"):
            self.must_answer = what != "remove"
            app.config(corrected | {"dns-provider": "none", "none-policy": what})
        elif what == "a working upstream":
            app.config(corrected | {"upstreams": WORKING})
            if not self.hooks_work_from and not {"a_second_writer", "a_denied_write"} & {
                *self.faults
            }:
                assert world.until(self.has_working_upstream, FIXED_WITHIN), (
                    f"the fix is applied: {app.status}"
                )
        else:
            app.config(
                corrected
                | ({"records": f"{RECORD}\nb.example 192.0.2.2"} if what == "a record" else {})
            )

    def has_working_upstream(self):
        return any(
            self.world.processes[pod].upstreams == (WORKING,) for pod in self.world.answering()
        )

    def leftovers(self):
        """Return the temporary edits that are still there."""
        world, is_cached = self.world, self.wants_cache()
        found = [
            name_of(pod) for pod in self.pods("canary", "draining", "" if is_cached else "cache")
        ]
        found += [key.name for key in world.objects if "-drain-" in key.name]
        found += [
            name_of(each) for each in world.all("Job", "Pod") if names.PROBE in labels_of(each)
        ]
        found += [
            f for w in self.workloads() for f in ("minReadySeconds", "paused") if f in w["spec"]
        ]
        revisions = {labels_of(pod)[names.REVISION] for pod in self.pods("server")}
        found += ["two revisions"] * (len(revisions) > 1 or len(self.workloads()) > 1)
        role = world.service and world.service["spec"]["selector"].get(names.ROLE)
        return found + [f"the selector has {role}"] * (role != ("cache" if is_cached else None))

    def wants_cache(self):
        return self.drawn["cache"] and self.drawn["operator"] not in ENDINGS

    def is_reached(self):
        world, what, status = self.world, self.drawn["operator"], self.app.status
        if what == "removal":
            return (
                self.app.is_removed
                and not self.app.jobs
                and world.answering()
                and not self.leftovers()
            )
        if not self.is_at_rest() or self.leftovers():
            return False
        if what == "remove":
            return "as asked" in status.message and not self.pods("server")
        if what == "handover":
            return (
                world.answering() and "dns-provider=none" in status.message
            ) or "until your DNS" in status.message
        records = [world.processes[pod].records for pod in world.answering()]
        is_served = {
            "a record": all("b.example" in each for each in records),
            "a working upstream": self.has_working_upstream(),
        }
        return records and is_served.get(what, True) and status.level == "active"

    def run(self):
        world, what = self.world, self.draw("operator", [*CHANGES, *CHANGES, *ENDINGS])
        self.reach_state()
        self.faults = [
            self.draw("fault", FAULTS),
            self.draw("second fault", [*FAULTS, *[None] * 4]),
        ]
        with self.undo:
            for fault in dict.fromkeys(filter(None, self.faults)):
                getattr(self, fault)()
                world.sleep(self.dice.choice([0, 1, 5]))
            if what in ENDINGS:  # damage is ours to repair only while we manage DNS
                self.undo.close()
                world.until(lambda: self.seconds[-1][2] and world.behind("10.152.183.10"), 200)
                world.sleep(3)
            self.operate()
            world.sleep(self.dice.choice([0, 10, 60]))
        has_reached = world.until(self.is_reached, REACHED_WITHIN)
        assert not self.leftovers(), f"no temporary edit is left: {self.app.status}"
        assert has_reached, f"the state is reached: {self.app.status}"
        world.sleep(UPDATE_STATUS + 10)  # which notes that a forwarder is back
        world.writes = []
        world.sleep(UPDATE_STATUS + 10)
        assert (world.writes, bool(self.is_reached())) == ([], True), "it stays there"


def _stage_is(*stages):
    return lambda run: run.world.record.incoming and run.world.record.incoming.stage in stages


ANOTHER = {"records": f"{RECORD}\nc.example 192.0.2.3"}
STATES = {
    "at rest": ({}, lambda _: True),
    "a takeover": None,
    "a canary": (ANOTHER, _stage_is("preparing", "canary")),
    "sampling": ({"blocked-domains": "ads.example"}, lambda run: run.is_sampling()),
    "scaling": (ANOTHER, _stage_is("scaling")),
    "scaling another workload": ("another workload", _stage_is("scaling")),
    "a drain": (ANOTHER, lambda run: run.pods("draining")),
    "a drain of another workload": ("another workload", lambda run: run.pods("draining")),
    "a hold": ({"upstreams": MISTYPED_UPSTREAM}, _stage_is("held")),
    "probation": (ANOTHER, lambda run: run.world.record.probation and run.is_at_rest()),
    "a handover": ({"dns-provider": "none"}, lambda run: run.world.record.phase == "handing-over"),
}
FAULTS = (
    *("silent_resolvers", "a_missing_service", "a_damaged_service", "zero_replicas", "pod_churn"),
    *("a_slow_api_server", "a_denied_write", "killed_hooks", "a_change_of_leader"),
    *("a_second_writer", "a_wrong_clock"),
)
CHANGES = ("a working upstream", "a record", "a rollback", "the options as they were")
ENDINGS = ("keep", "remove", "handover", "removal")


def play(seed, **pinned):
    scenario = Scenario(seed, **pinned)
    try:
        scenario.run()
    except AssertionError as error:
        error.add_note(f"{scenario.drawn}\n{scenario.world.writes[-12:]}")
        raise
    finally:
        scenario.world.close()


def overlap(seed):
    """Two `apply` commands overlap, while a client still asks the old pods."""
    dice, world = random.Random(seed), TimedWorld()

    def apply(address, skew):
        def work(session):
            session.dependencies.lease.wait_for(150, lambda _: None)
            return session.status(session.reconcile(None, 600).findings)

        return world.command(
            {"records": f"a.example {address}"}, work, skew, f"the command for {address}"
        )

    with contextlib.closing(world):
        first = apply("192.0.2.0", 0)
        world.until(lambda: not first.threads, 60)
        world.queried_until = world.now + 1000
        earlier = apply("192.0.2.1", dice.choice([0, -35, 35]))
        world.sleep(dice.choice([2, 10, 40]))
        later = apply("192.0.2.2", dice.choice([0, -35, 35]))
        earlier.suspended_until = world.now + dice.choice([0, 0, 25, 100])  # as a laptop is
        assert world.until(lambda: not earlier.threads and not later.threads, 400), "both end"
        answers = {world.processes[pod].records["a.example"] for pod in world.answering()}
        entries = stored_history.read(world.objects[HISTORY], world.record)
        changes = sum(bool(each.options) for each in entries)
        assert (answers, later.result.level, changes) == ({("192.0.2.2",)}, "active", 2), (
            "the later one stands"
        )


SEEDS = range(int(os.environ.get("FIRST_SEED", 0)), int(os.environ.get("SEEDS", 60)))


@pytest.mark.parametrize("seed", SEEDS)
def test_the_cluster_reaches_what_was_asked_for_and_stays_there(seed):
    play(seed)


@pytest.mark.parametrize("seed", SEEDS[:12])
def test_of_two_commands_that_overlap_the_later_one_stands(seed):
    overlap(seed)


def stop_when_a_pass_is_slow(patch):
    """Taking the Lease ends a pass, and slow questions come first in each."""
    patch(driver, "OVERRUN", -3)
    observe, write = LiveBackend.observe_for_change, LiveBackend.write

    def ask_first(self, intent, observed):
        return self.ask_through_service(intent, observe(self, intent, observed), True)

    def look_again(self, plan, observed):
        lease = self._dependencies.lease
        if plan.is_repair or lease._is_safe or not plan.must_save(observed):
            return write(self, plan, observed)
        return lease.acquire() or Written(has_changed=True)

    patch(LiveBackend, "observe_for_change", ask_first)
    patch(LiveBackend, "write", look_again)


def leave_zero_replicas(patch):
    patch(server, "_scale_up_from_zero", lambda plan, *_: plan)


def back_off_from_outages(patch):
    patch(Outages, "may_begin_with", lambda *_: False)


def keep_at_once(patch):
    patch(handover, "_has_temporary_edits", lambda *_: False)


@pytest.mark.parametrize(
    ("take_fix_out", "pinned", "promise"),
    [
        (
            stop_when_a_pass_is_slow,
            {"fault": ["silent_resolvers"], "second fault": [None], "operator": CHANGES[:1]},
            "the fix is applied",
        ),
        (
            leave_zero_replicas,
            {"fault": ["zero_replicas"], "installed": ["an HPA"]},
            "DNS answers in time",
        ),
        (
            back_off_from_outages,
            # With an ending, the operator fires no hook until the watcher has made the repair.
            {"fault": ["pod_churn"], "second fault": ["zero_replicas"], "operator": ENDINGS},
            "DNS answers in time",
        ),
        (keep_at_once, {"operator": ["keep"]}, "no temporary edit is left"),
    ],
    ids=lambda each: getattr(each, "__name__", ""),
)
def test_the_draws_catch_a_known_fault(monkeypatch, take_fix_out, pinned, promise):
    """Among all the draws, it could take hundreds to meet the two or three that it needs."""
    take_fix_out(monkeypatch.setattr)
    with pytest.raises(AssertionError, match=promise):
        list(map(functools.partial(play, **pinned), range(20)))


def test_the_draws_catch_commands_that_take_the_lease_from_each_other(monkeypatch):
    monkeypatch.setattr(TimedWorld, "repeat", lambda *_: None)
    monkeypatch.setattr(
        Writer, "_options", property(lambda _: None, lambda *_: None), raising=False
    )
    with pytest.raises(AssertionError, match=r"both end|the later one stands"):
        list(map(overlap, range(12)))
