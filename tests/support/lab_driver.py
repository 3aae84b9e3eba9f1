import contextlib
import shutil
import tempfile
from pathlib import Path

import pytest

from lab import images
from lab.cluster import has_real_kubelet, until
from lab.install import ROOT
from lab.juju import Application, HookError
from support.warm_hook import WarmHook


class LabDriver(Application):
    """Most of a test's CPU would go on hooks that only repeat the one before. Unless `every_hook`
    is set, a leader that has come to rest is spared those, so one hook must do the whole job.
    """

    every_hook = True
    _deploying = False

    def check_options(self, options):
        wants_kube_dns = options.get("dns-provider") == "kube-dns"
        if wants_kube_dns and has_real_kubelet() and not images.has_real_kube_dns():
            pytest.skip("a real kubelet cannot run the stand-in: put kube-dns in LAB_PROGRAMS")
        super().check_options(options)

    @property
    def findings(self):
        """All that the last hook found, in full, as the `status` action gives it."""
        [peers] = (each for each in self.state.relations.values() if each.endpoint == "peers")
        return peers.bags[self.state.name]["findings"]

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
        if at_rest and (echo or start_up) and not self.every_hook:
            return None
        tools = super().dispatch(hook, parameters)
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
