"""The scenarios' driver for a real Juju model. pytest-operator makes the model and removes it."""

import json
import os
import subprocess

import pytest

from lab.cluster import Cluster, until
from lab.juju.state import Status
from support.real_cluster import clear_dns


class JujuDriver:
    name = "cluster-dns"

    def __init__(self, model, options, units):
        self.model, self.charm = model, os.environ["CHARM"]
        secret = f"kubeconfig-{os.urandom(3).hex()}"
        uri = self.juju("add-secret", secret, f"kubeconfig#file={os.environ['KUBECONFIG']}").strip()
        settings = [f"--config={pair}" for pair in self._pairs(options)]
        self.juju("deploy", self.charm, self.name, f"--num-units={units}", *settings)
        self.juju("grant-secret", secret, self.name)
        self.juju("config", self.name, f"kubeconfig={uri}")  # only now, as a grant fires no hook
        until(lambda: len(self._units()) == units, "the units", 900)
        self._settle()

    def juju(self, command, *arguments):
        words = ["juju", command, "--model", self.model, *arguments]
        return subprocess.run(words, check=True, stdout=subprocess.PIPE, text=True).stdout

    @staticmethod
    def _pairs(options):
        return [f"{k}={str(v).lower() if isinstance(v, bool) else v}" for k, v in options.items()]

    def _application(self):
        return json.loads(self.juju("status", "--format=json"))["applications"].get(self.name)

    def _units(self):
        return (self._application() or {}).get("units", {})

    def _is_done(self, unit):
        """Ask the charm, as the manual tells a script to. It cannot say without a leader."""
        task = self._task(unit, "status", wait="15m")
        return task["results"].get("state") in ("ready", "stalled")

    def _settle(self):
        until(lambda: all(map(self._is_done, self._units())), "the charm to be done", 900, period=2)
        return self.status

    def _leader(self):
        return next(name for name, unit in self._units().items() if unit.get("leader"))

    @staticmethod
    def _status(unit):
        return Status(
            unit["workload-status"]["current"], unit["workload-status"].get("message", "")
        )

    @property
    def status(self):
        return self._status(self._units()[self._leader()])

    def unit_statuses(self):
        return [self._status(unit) for unit in self._units().values()]

    def config(self, options):
        self.juju("config", self.name, *self._pairs(options))
        return self._settle()

    def fire(self, hook):
        self.juju(
            "exec", "--unit", self._leader(), "--", f"JUJU_DISPATCH_PATH=hooks/{hook} ./dispatch"
        )
        return self._settle()

    def _task(self, unit, action, *pairs, wait="5m"):
        printed = self.juju("run", unit, action, "--format=json", f"--wait={wait}", *pairs)
        [task] = json.loads(printed).values()
        return {"results": {}} | task

    def run(self, action, **parameters):
        task = self._task(self._leader(), action, *self._pairs(parameters))
        assert task["status"] == "completed", task  # `juju run` exits with 0 either way
        return {key: str(value) for key, value in task["results"].items()}

    def remove_leader(self):
        leader = self._leader()
        self.juju("remove-unit", "--no-prompt", leader)
        until(lambda: leader not in self._units(), "the unit to go", 600)
        until(lambda: any(unit.get("leader") for unit in self._units().values()), "a leader", 600)
        self._settle()

    def refresh(self):
        self.juju("refresh", self.name, "--path", self.charm)
        self._settle()

    def remove(self):
        if self._application():
            self.juju("remove-application", "--no-prompt", self.name)
            until(lambda: not self._application(), "the application to go", 600)


@pytest.fixture
def cluster():
    if not os.environ.get("DISPOSABLE_CLUSTER"):
        pytest.exit("these tests delete the cluster's DNS: set DISPOSABLE_CLUSTER=1 to agree", 1)
    clear_dns(cluster := Cluster())
    return cluster


@pytest.fixture
def deploy(ops_test, cluster):
    apps = []

    def deploy(options=None, units=1):
        apps.append(JujuDriver(ops_test.model_full_name, options or {}, units))
        return apps[-1]

    yield deploy
    for app in apps:
        app.remove()
