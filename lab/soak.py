"""`make soak`: draw changes and faults against the real API server, under load, for a set time.

After each round DNS must answer, come to rest with no temporary edit left, and then be left alone.
No query may be lost in a round whose faults do not themselves take DNS down.
"""

import argparse
import contextlib
import random
import signal
import sys
import threading
import time
from collections.abc import Callable
from typing import Any

from lab import command, upstream
from lab.agent import nodes
from lab.api import Json
from lab.cluster import Cluster, is_ready, until
from lab.juju import Application, HookError
from lab.juju.application import ActionError
from lab.proxy import Proxy, Request
from lab.queries import API_NAME, Load, answers
from lab.stall import pods_stalled

ANSWERS_WITHIN, AT_REST_WITHIN = 30, 240  # seconds after the faults have stopped
BASE = {"records": "kept.example 192.0.2.7"}
CHANGES: dict[str, list[Any]] = {
    "dns-provider": ["auto", "coredns", "kube-dns"],
    "topology": ["deployment", "daemonset"],
    "node-cache": [True, False],
    "replicas": ["2", "3", "unmanaged"],
    "cache-ttl": [None, 5, 60],
}
# Each of these lasts for one round, or it would stand in the way of all the rest.
DETOURS: list[dict[str, Any]] = [
    {"dns-provider": "wrong"},
    {"coredns-image": "absent.example/coredns:v1"},
    {"upstreams": "10.1.0.1:9"},
    {"dns-provider": "none", "none-policy": "handover"},
    {"dns-provider": "none", "none-policy": "keep"},
]
ACTIONS: list[tuple[str, dict[str, Any]]] = [
    *((name, {}) for name in ("rollback", "rollback", "restart", "inherit", "reconcile", "verify")),
    ("reconcile", {"confirm": True}),
    ("top", {"seconds": 3}),
    ("diagnose", {"nodes": True}),
    ("plan", {"canary": True, "options": "cache-ttl=7"}),
]
COMMANDS = ["top", "diagnose --nodes", "plan --canary --set cache-ttl=7", "verify", "repair"]
RECORD = "cluster-dns-record"
_WRONG_CLOCK = "import time\nreal = time.time\ntime.time = lambda: real() + {}\n"


class Faults:
    """Each method starts a fault, and `undo` ends it."""

    def __init__(self, app: Application, proxy: Proxy, dice: random.Random) -> None:
        self._app, self._proxy, self._dice, self._cluster = app, proxy, dice, Cluster()
        self.undo = contextlib.ExitStack()
        self.records: list[Json] = []  # as it was stored before each round

    def _repeat(self, seconds: float, work: Callable[[], None]) -> None:
        def run() -> None:
            while not stop.wait(seconds):
                work()

        stop = threading.Event()
        (thread := threading.Thread(target=run)).start()
        self.undo.callback(thread.join)
        self.undo.callback(stop.set)

    def _intercept(self, before: Callable[[Request], int | None]) -> None:
        self._proxy.before = before
        self.undo.callback(setattr, self._proxy, "before", lambda _: None)

    def silent_resolvers(self) -> None:
        self.undo.enter_context(upstream.behaving(down=True))

    def a_missing_service(self) -> None:
        self._cluster.delete("services", "kube-dns")

    def a_damaged_service(self) -> None:
        tcp = {"name": "dns-tcp", "port": 53, "protocol": "TCP"}
        damage = self._dice.choice([{"ports": [tcp]}, {"selector": {"k8s-app": "other"}}])
        self._cluster.patch("services", "kube-dns", {"spec": damage})

    def zero_replicas(self) -> None:
        for name in self._cluster.names("deployments", "cluster-dns/owned"):
            self._cluster.patch("deployments", name, {"spec": {"replicas": 0}})

    def pod_churn(self) -> None:
        def delete_one() -> None:
            pods = self._cluster.all("pods", "cluster-dns/role=server,!cluster-dns/probe")
            for pod in sorted(filter(is_ready, pods), key=str)[1:2]:
                self._cluster.delete("pods", pod["metadata"]["name"])

        self._repeat(8, delete_one)

    def a_slow_api_server(self) -> None:
        self._intercept(lambda _: time.sleep(0.3))

    def api_errors(self) -> None:
        codes = [409, 429, 500, None, None, None]
        self._intercept(lambda request: self._dice.choice(codes) if request.writes else None)

    def a_denied_write(self) -> None:
        plural = self._dice.choice(["services", "pods", "replicasets", "endpointslices", "leases"])
        self._intercept(lambda request: 403 if request.writes and plural in request.path else None)

    def killed_hooks(self) -> None:
        def kill(request: Request) -> None:
            if request.writes and self._app.process and self._dice.random() < 0.2:
                self._app.process.kill()

        self._proxy.after = kill
        self.undo.callback(setattr, self._proxy, "after", lambda _: None)

    def a_change_of_leader(self) -> None:
        state = self._app.state
        self._app.elect(next(unit for unit in state.units if unit != state.leader))

    def a_second_writer(self) -> None:
        stuck = "{pod-template: 'spec: {volumes: [{name: a, configMap: {name: absent}}]}'}"
        process = command.start("plan", "--canary", "--options", stuck)
        self.undo.callback(command.finish, process)
        self.undo.callback(self._dice.choice([process.terminate, process.kill]))

    def an_api_server_that_is_away(self) -> None:
        until = time.monotonic() + 8
        self._intercept(lambda _: 503 if time.monotonic() < until else None)

    def a_dead_node(self) -> None:
        self._cluster.set_fault(node := self._dice.choice(["node-2", "node-3"]), "down")
        self.undo.callback(self._cluster.set_fault, node, None)

    def an_older_record(self) -> None:
        copy = self._dice.choice(self.records)
        self._cluster.patch("configmaps", RECORD, {k: copy[k] for k in ("data", "binaryData")})

    def a_manager(self) -> None:
        def reset() -> None:
            selector = {"spec": {"selector": {"cluster-dns/role": None}}}
            path = self._cluster.path("services", "kube-dns")
            self._cluster.api.call("PATCH", path, selector, fieldManager="a-manager")

        self._repeat(self._dice.choice([0.2, 3]), reset)

    def a_quota(self) -> None:
        room = len(self._cluster.all("pods")) + 1
        self._cluster.kubectl("create", "quota", "soak", f"--hard=pods={room}")
        self.undo.callback(self._cluster.delete, "resourcequotas", "soak")

    def full_nodes(self) -> None:
        for node in self._cluster.all("nodes"):
            name, cpus = node["metadata"]["name"], int(node["status"]["allocatable"]["cpu"])
            size = {"requests": {"cpu": f"{cpus * 1000 - 200}m"}}
            containers = [{"name": "work", "image": "absent:1", "resources": size}]
            spec = {"nodeName": name, "containers": containers, "terminationGracePeriodSeconds": 0}
            pod = {"metadata": {"name": name, "annotations": {nodes.FAULT: "ignore"}}, "spec": spec}
            self._cluster.api.call("POST", self._cluster.path("pods", "", "default"), pod)
            self.undo.callback(
                self._cluster.api.call, "DELETE", self._cluster.path("pods", name, "default")
            )

    def new_pods_that_hang(self) -> None:
        servers = list(filter(is_ready, self._cluster.servers()))
        newest = max(servers, key=lambda pod: pod["metadata"]["creationTimestamp"], default=None)
        if newest:
            revision = newest["metadata"]["labels"]["cluster-dns/revision"]
            pods = self._cluster.names("pods", f"cluster-dns/revision={revision}")
            self.undo.enter_context(pods_stalled(pods))

    def an_interrupted_command(self) -> None:
        process = command.start(*self._dice.choice(COMMANDS).split())
        time.sleep(self._dice.uniform(1, 5))
        process.send_signal(self._dice.choice([signal.SIGINT, signal.SIGTERM, signal.SIGHUP]))
        command.finish(process)

    def a_wrong_clock(self) -> None:
        (folder := self._app.folder / "clock").mkdir(exist_ok=True)
        (folder / "sitecustomize.py").write_text(_WRONG_CLOCK.format(self._dice.choice([-35, 35])))
        self._app.env["PYTHONPATH"] = str(folder)
        self.undo.callback(self._app.env.pop, "PYTHONPATH")


FAULTS = [name for name in vars(Faults) if not name.startswith("_")]
OUTAGES = {"silent_resolvers", "a_missing_service", "a_damaged_service", "zero_replicas"}
OUTAGES |= {"a_dead_node", "new_pods_that_hang"}


class Soak:
    def __init__(self, seed: int) -> None:
        self._dice, self._cluster, proxy = random.Random(seed), Cluster(), Proxy()
        self.app = Application(kubeconfig=proxy.kubeconfig, juju_exec=True).deploy(BASE, units=2)
        self.app.rest()
        self._faults, self._address = Faults(self.app, proxy, self._dice), self._cluster.address()
        self._proxy, self._due = proxy, list[str]()

    def _leftovers(self) -> list[str]:
        cluster, is_cached = self._cluster, self.app.state.config["node-cache"]
        roles = "canary,draining" + ("" if is_cached else ",cache")
        found = cluster.names("pods", f"cluster-dns/role in ({roles})")
        found += cluster.names("jobs")
        revisions = {pod["metadata"]["labels"]["cluster-dns/revision"] for pod in cluster.servers()}
        found += sorted(revisions) if len(revisions) > 1 else []
        found += [name for name in cluster.names("endpointslices") if "-drain-" in name]
        for workload in cluster.all("deployments") + cluster.all("daemonsets"):
            found += sorted(workload["spec"].keys() & {"minReadySeconds", "paused"})
        role = cluster.get("services", "kube-dns")["spec"]["selector"].get("cluster-dns/role")
        return found + [f"the role {role}"] * (role != ("cache" if is_cached else None))

    def _is_at_rest(self) -> bool:
        """Say whether it is active and tidy, and whether the next hook then writes nothing."""
        if self.app.status.level != "active" or self._leftovers():
            return False
        before = len(self._proxy.requests)
        self.app.fire("update-status")
        return not any(request.writes for request in self._proxy.requests[before:])

    def _operate(self, change: dict[str, Any], faults: list[str]) -> None:
        dice = self._dice
        with self._faults.undo:
            self.app.config(change)
            time.sleep(dice.choice([0, 2, 5, 10]))
            for fault in faults:
                with contextlib.suppress(HookError):
                    getattr(self._faults, fault)()
            if dice.random() < 0.5:
                action, parameters = dice.choice(ACTIONS)
                print(f"    {action}", parameters, flush=True)
                with contextlib.suppress(HookError, ActionError):
                    self.app.run(action, **parameters)
            time.sleep(dice.choice([5, 15, 30]))

    def round(self) -> tuple[int, list[str]]:
        """Return the number of queries that had to be answered, and what went wrong."""
        dice, before = self._dice, dict(self.app.state.config)
        name = dice.choice(list(CHANGES))
        detour = dice.choice([*DETOURS, *[{}] * len(DETOURS)])
        self._due = self._due if self._due[1:] else dice.sample(FAULTS, len(FAULTS))
        change = {name: dice.choice(CHANGES[name])} | detour
        faults = [self._due.pop(), self._due.pop()]  # so that each has its turn
        print(change, *faults, flush=True)
        problems = []
        self._faults.records.append(self._cluster.get("configmaps", RECORD))
        with Load(self._address, names=(API_NAME, "kept.example")) as load:
            self._operate(change, faults)
            ending = {name: before.get(name) for name in detour}
            self.app.config(ending)
            self.app.settle()
            try:
                until(lambda: answers(self._address, "kept.example"), "an answer", ANSWERS_WITHIN)
                until(self._has_come_to_rest, "it to come to rest", AT_REST_WITHIN, period=1)
            except TimeoutError as error:
                problems.append(f"{error}: {self.app.status}, {self._leftovers()}")
        if OUTAGES & {*faults}:
            return 0, problems
        return len(load.queries), problems + [f"lost: {query}" for query in load.lost[:5]]

    def _has_come_to_rest(self) -> bool:
        if "ChangeHeld" in self.app.shared["codes"] and "roll" in self.app.status.message:
            self.app.run("reconcile", confirm=True)
        return self._is_at_rest()


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=float, default=5)
    parser.add_argument("--seed", type=int, default=random.randrange(10**6))
    arguments = parser.parse_args()
    print(f"seed {arguments.seed}")
    Cluster.limit_grace(15)
    soak, end = Soak(arguments.seed), time.monotonic() + arguments.minutes * 60
    rounds, queries, problems = 0, 0, list[str]()
    with upstream.behaving(delay=0.05):
        while time.monotonic() < end:
            logged = len(soak.app.state.log)
            sent, found = soak.round()
            print(f"    {soak.app.status.level}: {soak.app.status.message}", *found, sep="\n    ")
            print(*soak.app.state.log[logged:] if found else (), sep="\n", end="", flush=True)
            rounds, queries, problems = rounds + 1, queries + sent, problems + found
    problems += [line for line in soak.app.state.log if " ERROR " in line]
    soak.app.close()
    print(f"{rounds} rounds, {queries:,} queries that had to be answered, {len(problems)} problems")
    return 1 if problems else 0


if __name__ == "__main__":
    sys.exit(main())
