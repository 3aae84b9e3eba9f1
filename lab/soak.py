"""`make soak`: random changes, crashes and outside edits under load, for a set time."""

import argparse
import contextlib
import random
import sys
import time
from collections.abc import Callable
from typing import Any

from lab import releases, upstream
from lab.cluster import Cluster, is_ready, until
from lab.juju import Application, HookError
from lab.proxy import Proxy, Request
from lab.queries import API_NAME, Load

BAD = ("wrong", "absent.example/coredns:v1", "127.0.0.1")
CHOICES: dict[str, list[Any]] = {
    "dns-provider": ["auto", "none", "coredns", "kube-dns", "wrong"],
    "coredns-image": ["", releases.PACKAGED, "absent.example/coredns:v1"],
    "topology": ["deployment", "daemonset"],
    "replicas": ["1", "2", "3", "unmanaged"],
    "cache-ttl": [None, 5, 60],
    "upstreams": ["", "10.1.0.53", "127.0.0.1"],
    "management-mode": ["reconcile", "ensure-exists"],
}


class Soak:
    def __init__(self, seed: int) -> None:
        self.random, self.cluster, self.proxy = random.Random(seed), Cluster(), Proxy()
        self.app = Application()
        self.app.use_kubeconfig(self.proxy.kubeconfig)

    def configure(self) -> str:
        name = self.random.choice([*CHOICES, "dns-provider"])
        value = self.random.choice(CHOICES[name])
        # A bad value lasts for one change, or it would stand in the way of all the rest.
        corrected = {k: CHOICES[k][0] for k, v in self.app.state.config.items() if v in BAD}
        self.app.config(corrected | {name: value}, settle=False)
        return f"{name}={value}"

    def delete_something(self) -> str:
        ready = [pod["metadata"]["name"] for pod in self.cluster.servers() if is_ready(pod)]
        victims = [("configmaps", "cluster-dns-record"), ("poddisruptionbudgets", "cluster-dns")]
        plural, name = self.random.choice(victims + [("pods", name) for name in ready[1:2]])
        self.cluster.delete(plural, name)
        self.app.fire("update-status", settle=False)
        return f"delete {name}"

    def fault(self) -> str:
        """Pick what goes wrong with the hooks that follow."""
        left = self.random.randint(1, 8)
        kind = self.random.choice(["no fault", "a crash", "API errors"])

        def crash(request: Request) -> None:
            nonlocal left
            left -= request.writes
            if request.writes and not left and self.app.process:
                self.app.process.kill()

        def refuse(request: Request) -> int | None:
            return self.random.choice([409, 429, 500, None, None, None]) if request.writes else None

        self.proxy.after = crash if kind == "a crash" else lambda _: None
        self.proxy.before = refuse if kind == "API errors" else lambda _: None
        return kind

    def step(self) -> None:
        moves: list[Callable[[], str]] = [self.configure] * 3 + [self.delete_something]
        what = f"{self.random.choice(moves)()}, {self.fault()}"
        with contextlib.suppress(HookError):
            self.app.settle()
        self.app.elect(self.random.choice(sorted(self.app.state.units)))
        print(f"{what}\n    {self.app.status.level}: {self.app.status.message[:110]}", flush=True)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=float, default=5)
    parser.add_argument("--seed", type=int, default=random.randrange(10**6))
    arguments = parser.parse_args()
    print(f"seed {arguments.seed}")
    soak, base = Soak(arguments.seed), {"records": "kept.example 192.0.2.7"}
    soak.app.deploy(base, units=2)
    end = time.monotonic() + arguments.minutes * 60
    load = Load(
        soak.cluster.address(), names=(API_NAME, "kept.example"), limit=arguments.minutes * 60 + 600
    )
    with upstream.behaving(delay=0.05), load:
        while time.monotonic() < end:
            with contextlib.suppress(HookError):  # the crash may come late
                soak.step()
        soak.proxy.before = soak.proxy.after = lambda _: None
        soak.app.config(dict.fromkeys(CHOICES) | base)
        status = soak.app.fire("update-status")
        until(lambda: all(map(is_ready, soak.cluster.servers())), "the old pods to go")
    faults = [line for line in soak.app.state.log if " ERROR " in line]
    print(*faults, *load.lost[:20], sep="\n")
    print(f"{len(load.queries)} queries sent, {len(load.lost)} lost; it ends {status.level}")
    return 1 if load.lost or faults or status.level != "active" else 0


if __name__ == "__main__":
    sys.exit(main())
