"""`make demo`: change the provider every way there is, while real queries flow."""

import sys
import time
from collections.abc import Callable

from lab import releases, upstream
from lab.cluster import Cluster
from lab.juju import Application
from lab.queries import API_NAME, Load, resolve


def main() -> int:
    app, cluster = Application(), Cluster()
    loads: list[Load] = []

    def step(command: str, do: Callable[[], object]) -> None:
        print(f"\n$ juju {command}", flush=True)
        started = time.monotonic()
        do()
        print(
            f"  {app.status.level} after {time.monotonic() - started:.0f} s: {app.status.message}"
        )

    def switch(provider: str) -> None:
        with Load(cluster.address()) as load:
            options = {"dns-provider": provider}
            step(f"config cluster-dns dns-provider={provider}", lambda: app.config(options))
        loads.append(load)
        print(f"  queries: {len(load.queries) - len(load.lost)} answered, {len(load.lost)} lost")

    print("A real control plane and CoreDNS; Juju, the kubelet and kube-dns are stand-ins.")
    if releases.DEFAULT in releases.offered():
        print(f"This is the default CoreDNS, {releases.DEFAULT}.")
        step("deploy cluster-dns", app.deploy)
    else:
        old = releases.PACKAGED
        print(f"This is CoreDNS {old}. `lab/run true` installs the default, {releases.DEFAULT}.")
        command = f"deploy cluster-dns --config coredns-image={old}"
        step(command, lambda: app.deploy({"coredns-image": old}))
    print(f"  {API_NAME} is {' '.join(resolve(cluster.address()))}")
    with upstream.behaving(delay=0.05):
        for provider in ("kube-dns", "none", "auto", "coredns"):
            switch(provider)
    lost = sum(len(load.lost) for load in loads)
    print(f"\nIn all: {sum(len(load.queries) for load in loads) - lost} answered, {lost} lost.")
    return 1 if lost or app.status.level != "active" else 0


if __name__ == "__main__":
    sys.exit(main())
