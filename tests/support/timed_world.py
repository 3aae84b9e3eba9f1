"""The model cluster with a cost in time, and with Juju's agent and the watcher running on it.

Each process is a thread, of which one runs at a time, so that a run depends on its seed alone.
The driver, the Lease and the watcher's pacing are the real ones.
"""

import functools
import heapq
import itertools
import re
import threading
from dataclasses import replace

from cluster_dns import actions
from cluster_dns.kube.lease import Sighting
from cluster_dns.kube.watch import EventType, WatchEvent
from cluster_dns.model.inputs.intent import Intent
from cluster_dns.model.objects import names
from cluster_dns.model.state.record import Record
from cluster_dns.reconciler.session import Session
from cluster_dns.state_machine import components
from cluster_dns.state_machine.repair import is_wanted
from cluster_dns.watcher import config, repair
from cluster_dns.watcher.outages import Outages
from cluster_dns.watcher.pacing import Pacing
from support.findings import status_of
from support.model_api import CrashError, labels_of
from support.world import World, defaults_of

HOOK_START = 0.4  # seconds before a hook's first request
UPDATE_STATUS = 300


class Turn:
    """A lock that lets the others run while it is waited for, as only one thread runs at a time."""

    def __init__(self, world):
        self._world, self._is_taken = world, False

    def __enter__(self):
        while self._is_taken:
            self._world.sleep(0.01)
        self._is_taken = True

    def __exit__(self, *_):
        self._is_taken = False


class TimedWorld(World):
    latency, tick_seconds = 0.01, 1

    def __init__(self, installed=()):
        super().__init__(installed)
        self._queue, self._order, self._next_tick = [], itertools.count(), self.now + 1
        self._current, self._error, self._is_over = None, None, False

    def connect(self, *arguments, **options):
        dependencies = super().connect(*arguments, **options)
        dependencies.lease._turn = Turn(self)
        return dependencies

    def monotonic(self):
        return self.now

    def spend(self, seconds):
        self.sleep(seconds)

    def wait_for_change(self, kind, seconds):
        before, deadline = self.all(kind), self.now + seconds
        while self.now < deadline and self.all(kind) == before:
            self.sleep(0.25)

    def sleep(self, seconds):
        """Let the other processes and the controllers run until then."""
        me, turn = self._current, threading.Event()
        heapq.heappush(self._queue, (self.now + seconds, next(self._order), turn))
        self._switch()
        turn.wait()
        self._current = me
        if self._error and not me:
            raise self._error
        if me and (me.is_killed or self._is_over):
            raise CrashError
        if me and me.suspended_until > self.now:
            self.sleep(me.suspended_until - self.now)

    def _switch(self):
        when, _, turn = heapq.heappop(self._queue)
        try:
            while self._next_tick <= when and not self._is_over:
                self.now, self._next_tick = self._next_tick, self._next_tick + 1
                self.run_controllers()
        except Exception as error:
            self._error = self._error or error
        self.now = max(self.now, when)
        turn.set()

    def start(self, work, process=None):
        """Run `work` beside all else, as a new process or a thread of that one."""
        process, turn = process or Job(), threading.Event()

        def run():
            turn.wait()
            self._current = process
            try:
                process.result = work() or process.result
            except CrashError:
                process.is_killed = True
            except BaseException as error:
                self._error = self._error or error
            process.threads -= 1
            self._switch()

        process.threads += 1
        heapq.heappush(self._queue, (self.now, next(self._order), turn))
        threading.Thread(target=run, daemon=True).start()
        return process

    def repeat(self, seconds, work):
        def run():
            self.sleep(seconds)
            while work():
                self.sleep(seconds)

        self.start(run, self._current)

    def until(self, condition, seconds):
        """Say whether the condition comes to hold within this time."""
        deadline = self.now + seconds
        while not (holds := condition()) and self.now < deadline:
            self.sleep(0.5)
        return bool(holds)

    def close(self):
        self._is_over, self._error = True, None
        while self._queue:
            self.sleep(UPDATE_STATUS)

    def command(self, options, work, skew=0, holder="a command", model=names.COMMAND_LINE):
        """Start `work` with a session like the command's. Its clock is `skew` seconds ahead."""

        def run():
            intent = Intent(options, model, "app/command-line", -1)
            connect = functools.partial(self.connect, holder, skew)
            with Session(intent, connect, lambda _: None) as session:
                return work(session)

        return self.start(run)


class Job:
    threads, is_killed, result, suspended_until = 0, False, None, 0


def _has_labels(selector, manifest):
    for name, sign, value in re.findall(r"([^,!=]+)(!=|=)?([^,]*)", selector):
        found = labels_of(manifest).get(name)
        if not {"": found is not None, "=": found == value, "!=": found != value}[sign]:
            return False
    return True


class Application:
    """A unit's agent, which runs one hook at a time, and that unit's watcher."""

    def __init__(self, world, options):
        self.world, self.options = world, dict(options)
        self.status, self.check_status = None, lambda status, began: None
        self.leader, self.skew, self.sighting = 0, 0, Sighting()
        self.hook, self.jobs, self.is_removed = None, [], False
        self._pacing, self._watches, self._seen = Pacing(), (), {}
        self._wake_at, self._is_in_progress = None, False
        self._outages, self._may_repair = Outages(), False
        self._next_update = world.now
        world.start(self._run)

    def config(self, changes):
        self.options = {k: v for k, v in (self.options | changes).items() if v is not None}
        self.jobs.append(self._reconcile)

    def run(self, action, **parameters):
        def work(session):
            session.intent = replace(session.intent, has_watcher=False)
            return actions.run(action, session, defaults_of(action) | parameters).outcome

        self.jobs.append(work)

    def elect(self, skew=0):
        """The old leader's hook runs on beside the new one's. Its watcher is dismissed."""
        self.leader, self.skew, self.sighting = self.leader + 1, skew, Sighting()
        self.hook, self._pacing = None, Pacing()
        self.jobs.append(self._reconcile)

    def remove(self):
        def stop(session):
            session.intent = replace(session.intent, has_watcher=False)
            session.release()
            self.is_removed = True

        self.jobs += [stop, stop]  # the hooks `stop` and `remove`

    @staticmethod
    def _reconcile(session):
        return session.reconcile()

    def _dispatch(self, work):
        world, leader = self.world, self.leader
        world.sleep(HOOK_START)
        dependencies = world.connect(skew=self.skew)._replace(
            is_leader=lambda: leader == self.leader
        )
        dependencies.lease.sighting, began = self.sighting, world.now
        intent = replace(world.intent(self.options), unit=f"app/{leader}", has_watcher=True)
        with Session(intent, lambda: dependencies, lambda _: None) as session:
            try:
                outcome = work(session)
            except CrashError:
                dependencies.lease._held = None  # a process that is killed releases nothing
                raise
        if outcome and leader == self.leader:
            self.status, self.sighting = (
                status_of(session, outcome.findings),
                dependencies.lease.sighting,
            )
            self.check_status(self.status, began)
            world.peer_copy = record = outcome.record or world.peer_copy or Record()
            self._watches = config.watches_for(record, components.kinds_in_use(record, {}))
            self._may_repair = is_wanted(intent, record)
            self._wake_at = outcome.requeue and world.now + outcome.requeue.after
            self._is_in_progress = bool(outcome.requeue and outcome.requeue.is_in_progress)

    def _watch(self):
        objects, now = self.world.objects, self.world.now
        for key in sorted(
            k for k in objects.keys() | self._seen.keys() if objects.get(k) is not self._seen.get(k)
        ):
            manifest = objects.get(key) or self._seen[key]
            event = WatchEvent(EventType.CHANGED if key in objects else EventType.DELETED, manifest)
            for each in self._watches:
                is_named = each.key.kind == key.kind and each.key.name in ("", key.name)
                if is_named and _has_labels(each.labels, manifest):
                    self._pacing.notice(each, now)
                    if self._outages.may_begin_with(each, event):
                        self._pacing.hurry()
                        self._repair(self.leader)
        self._seen = dict(objects)
        if self._wake_at and self._wake_at <= now:
            self._pacing.notice("the time", now, self._is_in_progress)

    def _repair(self, leader):
        """Run the watcher's own repair, beside any hook or command."""

        def run():
            self.world.sleep(HOOK_START)
            repair.run(self.world.connect(skew=self.skew), "model", f"app/{leader}")

        if self._may_repair and not self.is_removed:
            self.world.start(run)

    def _call(self, work):
        """Run a hook to its end, or until another unit leads. Say whether it succeeded."""
        self.hook = hook = self.world.start(
            lambda: setattr(hook, "is_done", self._dispatch(work) or True)
        )
        hook.is_done = False
        while self.hook is hook and not hook.is_done and not hook.is_killed:
            self.world.sleep(0.1)
        self.hook = None
        return hook.is_done

    def _run(self):
        world = self.world
        while not (self.is_removed and not self.jobs):
            self._watch()
            if (
                not self.is_removed and self._pacing.next_call() <= world.now
            ):  # ahead of Juju's own hooks
                pacing = self._pacing
                pacing.begin_call()
                pacing.end_call(self._call(self._reconcile), world.now)
            elif self.jobs:
                if self._call(self.jobs[0]):
                    self.jobs.pop(0)
                else:
                    world.sleep(5)  # Juju tries a failed hook again
            elif world.now >= self._next_update:
                self._next_update = world.now + UPDATE_STATUS
                self.jobs.append(self._reconcile)
            else:
                world.sleep(0.5)
