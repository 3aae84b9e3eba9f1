"""`make demo`: change the provider every way there is, and try to lose an answer, under load."""

import shlex
import sys
import time
from collections.abc import Callable

from lab import releases, upstream
from lab.cluster import Cluster
from lab.juju import Application
from lab.queries import API_NAME, Load, resolve

REWRITE, REWRITTEN = "*.old.example: *.default.svc.cluster.local", "kubernetes.old.example"


def main() -> int:
    app, cluster = Application(juju_exec=True), Cluster()
    loads: list[Load] = []

    def step(command: str, do: Callable[[], object]) -> None:
        print(f"\n$ juju {command}", flush=True)
        started = time.monotonic()
        do()
        app.rest()
        print(
            f"  {app.status.level} after {time.monotonic() - started:.0f} s: {app.status.message}"
        )

    def change(options: dict[str, str]) -> None:
        typed = " ".join(f"{name}={shlex.quote(value)}" for name, value in options.items())
        with Load(cluster.address()) as load:
            step(f"config cluster-dns {typed}", lambda: app.config(options))
        loads.append(load)
        print(f"  queries: {len(load.queries) - len(load.lost)} answered, {len(load.lost)} lost")

    def look_up(name: str) -> list[str]:
        found = resolve(cluster.address(), name)
        print(f"  {name} is {' '.join(found) or 'not found'}")
        return found

    print("A real control plane and CoreDNS; Juju, the kubelet and kube-dns are stand-ins.")
    if releases.DEFAULT in releases.offered():
        print(f"This is the default CoreDNS, {releases.DEFAULT}.")
        step("deploy cluster-dns", app.deploy)
    else:
        old = releases.PACKAGED
        print(f"This is CoreDNS {old}. `lab/run true` installs the default, {releases.DEFAULT}.")
        command = f"deploy cluster-dns --config coredns-image={old}"
        step(command, lambda: app.deploy({"coredns-image": old}))
    answer = look_up(API_NAME)
    with upstream.behaving(delay=0.05):
        for provider in ("kube-dns", "none", "auto"):
            change({"dns-provider": provider})
        change({"dns-provider": "coredns", "rewrites": REWRITE})
        look_up(REWRITTEN)
        print("\nkube-dns cannot give that answer, so the next change must not go through.")
        change({"dns-provider": "kube-dns"})
        is_held = look_up(REWRITTEN) == answer and app.status.message.startswith("held: ")
    app.close()
    lost = sum(len(load.lost) for load in loads)
    print(f"\nIn all: {sum(len(load.queries) for load in loads) - lost} answered, {lost} lost.")
    return 0 if is_held and not lost else 1


if __name__ == "__main__":
    sys.exit(main())
