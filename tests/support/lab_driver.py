import contextlib
import json
import math
import shutil
import tempfile
import threading
import time
from pathlib import Path

import pytest

from lab import images
from lab.cluster import has_real_kubelet, until
from lab.install import ROOT
from lab.juju import Application, HookError
from support.findings import Status
from support.warm_hook import WarmHook

LONGEST_WAIT = 120  # seconds, as a hook that has no watcher gives up too
AFTER_A_WRITE = 30  # for which a hook that has no watcher would wait for its effect
QUIET = 0.7  # after a hook, in which the watcher would call for what that has written


class LabDriver(Application):
    """An application with the watcher on, whose commands return once the watcher's calls end.

    Most of a test's CPU would go on hooks that only repeat the one before. Unless `every_hook` is
    set, the leader is spared those.
    """

    every_hook, waits = True, True
    _is_held_up = False
    _deploying, _written_at, _last_written = False, -math.inf, frozenset()

    def __init__(self, juju_exec=True, **arguments):
        self._watcher_call = threading.Lock()
        super().__init__(juju_exec=juju_exec, **arguments)

    def settle(self):
        status = super().settle()
        is_the_test = threading.current_thread() is threading.main_thread()
        return self.wait_for_watcher() if self.waits and is_the_test else status

    def wait_for_watcher(self):
        if not self._is_held_up:
            with contextlib.suppress(TimeoutError):
                until(self._has_no_call_due, "the watcher's calls", LONGEST_WAIT, period=0.05)
        return self.status

    def _has_no_call_due(self):
        if not (leader := self.state.units.get(self.state.leader)) or not self._juju_exec:
            return True
        with self._machine.in_turn():
            path, last = leader.folder / ".watcher.json", self.runs[-1] if self.runs else None
            if not last or not path.exists():
                return True
            request, now = json.loads(path.read_text()), time.monotonic()
            is_near = request.get("wake_at", math.inf) <= time.time() + 5
            is_expected = request.get("is_in_progress") or now - self._written_at < AFTER_A_WRITE
            has_just_written = (
                self._written_at >= last.began and now - last.began - last.seconds < QUIET
            )
            return not (is_near and is_expected) and not has_just_written and not self._queue

    @contextlib.contextmanager
    def held_up(self):
        """Let the watcher's call end and keep its next waiting, as another charm's hook would."""
        with self._watcher_call:
            self._is_held_up = True
            try:
                yield
            finally:
                self._is_held_up = False

    def add_to_environment(self, variables):
        """Wait for a hook that lacks them, which could otherwise act on the next options."""
        with self._machine.in_turn():
            self.env |= variables

    def _execute(self, unit, env):
        with self._watcher_call:
            return super()._execute(unit, env)

    def _run_pending(self):
        if not self._is_held_up:
            super()._run_pending()

    def check_options(self, options):
        wants_kube_dns = options.get("dns-provider") == "kube-dns"
        if wants_kube_dns and has_real_kubelet() and not images.has_real_kube_dns():
            pytest.skip("a real kubelet cannot run the stand-in: put kube-dns in LAB_PROGRAMS")
        super().check_options(options)

    @property
    def status(self):
        level, message = super().status
        peers = [each for each in self.state.relations.values() if each.endpoint == "peers"]
        shared = peers[0].bags.get(self.state.name, {}) if peers else {}
        return Status.of({**shared, "status": level, "message": message})

    @property
    def findings(self):
        """All that the last hook found, in full, as the `status` action gives it."""
        return self.status.findings

    def found(self, options=None):
        """Set the options, or fire a hook without, and return the findings."""
        self.config(options) if options else self.fire("update-status")
        return self.findings

    @property
    def is_at_rest(self):
        is_down = self.status.message.startswith("DNS is down")
        return self.status.level in ("active", "blocked") and not is_down

    def deploy(self, options=None, units=1):
        self._deploying = True
        super().deploy(options, units)
        self._deploying = False
        return self

    def dispatch(self, hook, parameters=None):
        echo = hook.name == "peers-relation-changed" and not hook.env["JUJU_REMOTE_UNIT"]
        start_up = self._deploying and hook.name in ("leader-elected", "config-changed", "start")
        at_rest = hook.unit == self.state.leader and self.is_at_rest
        is_spare = (echo and hook.unit == self.state.leader) or (at_rest and start_up)
        if is_spare and not self.every_hook and (at_rest or self._juju_exec):
            return None
        logged = len(self.state.log)
        tools = super().dispatch(hook, parameters)
        written = {x for x in self.state.log[logged:] if " INFO " in x and "failed pods" not in x}
        is_retry = written <= self._last_written and self.status.level == "blocked"
        if written and not is_retry:
            self._written_at = time.monotonic()
        self._last_written = written if hook.unit == self.state.leader else self._last_written
        status = self.state.units[hook.unit].status
        assert self.charm != ROOT or status.as_shown == status, "the status is cut short"
        return tools

    def spawn(self, folder, env, output):
        if self.charm != ROOT or "PYTHONPATH" in env:
            return super().spawn(folder, env, output)
        return WarmHook(folder, env, output)

    def unit_statuses(self):
        return [unit.status for unit in self.state.units.values()]

    def remove_leader(self):
        self.remove_unit(self.state.leader)

    def refresh(self, charm=None):
        if not charm:
            charm = Path(tempfile.mkdtemp(dir=self.folder))
            for name in ("src", "templates"):
                shutil.copytree(ROOT / name, charm / name)
            for path in ROOT.glob("*.yaml"):
                shutil.copy(path, charm)
        return super().refresh(charm)

    def killed_after_every_write(self, proxy, start):
        """Run `start`, killing each hook at its first write and giving the next to another unit."""
        crashes = 0

        def kill(request):
            if request.writes:
                self.process.kill()

        def at_rest():
            return self.is_at_rest or (self.fire("update-status") and self.is_at_rest)

        proxy.after = kill
        try:
            start()
        except HookError:
            for crashes in range(1, 100):
                others = [unit for unit in self.state.units if unit != self.state.leader]
                self.state.leader = others[0] if others else self.state.leader
                self._queue.clear()
                with contextlib.suppress(HookError):
                    self.fire("config-changed")
                    # A hook that has written nothing does not wait for the controllers.
                    until(at_rest, "a hook that finds nothing under way")
                    return crashes
        finally:
            proxy.after = lambda _: None
        return crashes
