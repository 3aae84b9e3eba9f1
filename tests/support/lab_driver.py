import contextlib
import functools
import json
import os
import shutil
import signal
import tempfile
import time
from pathlib import Path

import httpx2
import pytest

from cluster_dns.model.inputs.option_values import digest
from lab import images
from lab.cluster import Cluster, has_real_kubelet, until
from lab.install import ROOT
from lab.juju import Application, Hook, HookError
from support import warm
from support.findings import Status

LONGEST_WAIT = 200  # seconds
WOKEN = {"CLUSTER_DNS_WOKEN": "", "JUJU_DISPATCH_PATH": "hooks/update-status"}


def has_state(charm):
    """Say whether this charm says when it is done, which none did before the record's format 5."""
    return (charm / "src/juju_charm/statuses.py").exists()


@functools.cache
def _api():
    return Cluster.parts_api() if "LAB_STATE" in os.environ else Cluster().api


def wait_for_a_pod(seconds):
    """Return when a pod in kube-system changes, or when the time is up."""
    path = Cluster.path("pods")
    with contextlib.suppress(httpx2.TimeoutException):
        since = _api().call("GET", path, None, limit="1")["metadata"]["resourceVersion"]
        query = {"watch": "true", "resourceVersion": since}
        with _api().http.stream("GET", path, params=query, timeout=seconds) as reply:
            next(reply.iter_lines(), None)
        time.sleep(0.2)  # one change sets off others


class LabDriver(Application):
    """An application whose commands return once the charm says that it is done.

    The watcher is held back, and its calls are made here, so that nothing happens between two steps
    of a test. After `let_watcher_run` it is the real one.

    Most of a test's CPU would go on hooks that only repeat the one before. Unless `every_hook` is
    set, the leader is spared those.
    """

    every_hook, waits, starts_cold = True, True, False
    _deploying = False

    def __init__(self, juju_exec=True, **arguments):
        super().__init__(juju_exec=juju_exec, **arguments)
        self._hold = self.folder / "tools/systemd-run.hold"
        self._hold.touch()
        self._offer_juju_exec()

    def _offer_juju_exec(self):
        """Hide juju-exec from an older charm, whose hooks then wait by themselves."""
        tool, hidden = self.folder / "tools/juju-exec", self.folder / "juju-exec"
        here, there = (hidden, tool) if has_state(self.charm) else (tool, hidden)
        if here.is_symlink():
            here.rename(there)

    def let_watcher_run(self):
        """Let the watcher repair and call by itself, and wait for its first call."""
        self._hold.unlink()
        count = len(self.wakes)
        for number in self.watchers():
            os.kill(number, signal.SIGCONT)
        until(lambda: len(self.wakes) > count or not self.watchers(), "the watcher", period=0.05)
        self.rest()
        return self

    def close(self):
        for number in self.watchers() if self._hold.exists() else ():
            os.kill(number, signal.SIGKILL)
        super().close()

    @property
    def is_done(self):
        current = digest(self.state.config)
        return self.shared.get("options-digest", current) == current and super().is_done

    def settle(self):
        self.run_due_hooks()
        return self.settle_until(lambda: self.is_done) if self.waits else self.status

    def settle_until(self, condition):
        """Let the watcher's calls come until the condition holds, or fail."""
        self.run_due_hooks()
        if not self._hold.exists():
            until(condition, "the watcher's calls", LONGEST_WAIT, period=0.05)
            return self.status
        deadline = time.monotonic() + LONGEST_WAIT
        while not condition():
            assert time.monotonic() < deadline, f"it does not get there: {self.status}"
            self._wait_for_cause()
            self.wake()
        return self.status

    def _wait_for_cause(self):
        """Wait as the watcher would: until a pod changes, or the time that the hook asked for."""
        path = self.state.units[self.state.leader].folder / ".watcher.json"
        wake_at = json.loads(path.read_text()).get("wake_at") if path.exists() else None
        seconds = min(wake_at - time.time(), 5) if wake_at else 1
        if seconds > 0:
            wait_for_a_pod(seconds)

    def wake(self):
        """Make one call of the watcher's."""
        with self._machine.ahead():
            self.dispatch(Hook(self.state.leader, "", WOKEN))
        return self.run_due_hooks()

    def add_to_environment(self, variables):
        """Wait for a hook that lacks them, which could otherwise act on the next options."""
        with self._machine.in_turn():
            self.env |= variables

    def check_options(self, options):
        wants_kube_dns = options.get("dns-provider") == "kube-dns"
        if wants_kube_dns and has_real_kubelet() and not images.has_real_kube_dns():
            pytest.skip("a real kubelet cannot run the stand-in: put kube-dns in LAB_PROGRAMS")
        super().check_options(options)

    @property
    def status(self):
        level, message = super().status
        return Status.of({**self.shared, "status": level, "message": message})

    @property
    def findings(self):
        """All that the last hook found, in full, as the `status` action gives it."""
        return self.status.findings

    def found(self, options=None):
        """Set the options, or fire a hook without, and return the findings."""
        self.config(options) if options else self.fire("update-status")
        return self.findings

    def deploy(self, options=None, units=1):
        self._deploying = True
        super().deploy(options, units)
        self._deploying = False
        return self

    def dispatch(self, hook, parameters=None):
        echo = hook.name == "peers-relation-changed" and not hook.env["JUJU_REMOTE_UNIT"]
        start_up = self._deploying and hook.name in ("leader-elected", "config-changed", "start")
        is_spare = hook.unit == self.state.leader and (echo or (start_up and self.shared))
        if is_spare and not self.every_hook:
            return None
        tools = super().dispatch(hook, parameters)
        status = self.state.units[hook.unit].status
        assert self.charm != ROOT or status.as_shown == status, "the status is cut short"
        return tools

    def spawn(self, folder, env, output):
        is_copy = self.charm.is_relative_to(self.folder) or (self.charm / "dispatch").exists()
        if is_copy or self.starts_cold:
            return super().spawn(folder, env, output)
        return warm.hook(self.charm, folder, env, output)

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
        self.charm = charm
        self._offer_juju_exec()
        return super().refresh(charm)

    def killed_after_every_write(self, proxy, start):
        """Run `start`, killing each hook at its first write and giving the next to another unit."""
        writes = []

        def kill(request):
            # The Lease is renewed by the clock, and a hook that is killed for that gets no further.
            is_gone_already = request.method == "DELETE" and writes[-1:] == [request.path]
            if request.writes and not (is_gone_already or (writes and "/leases" in request.path)):
                writes.append(request.path)
                self.process.kill()

        proxy.after = kill
        try:
            start()
        except HookError:
            for _ in range(300):
                others = [unit for unit in self.state.units if unit != self.state.leader]
                self.state.leader = others[0] if others else self.state.leader
                self._queue.clear()
                with contextlib.suppress(HookError):
                    self.fire("config-changed")
                    break
        finally:
            proxy.after = lambda _: None
        return len(writes)
