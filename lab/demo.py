"""`make demo`: under load, try to break a name, switch provider, and find a dead resolver."""

import shlex
import sys
import textwrap
import time
from collections.abc import Callable

from lab import network, releases, upstream
from lab.cluster import Cluster
from lab.juju import Application
from lab.queries import API_NAME, Load, resolve

IN_USE = "db.corp.example"
COMPANY, PUBLIC = map(network.IPV4.host, network.SPARE)


def main() -> int:
    app, cluster = Application(juju_exec=True), Cluster()
    loads: list[Load] = []
    company = upstream.Resolver(COMPANY, 53, "192.0.2.8", ("corp.example", "example.com"))
    company.behaviour = upstream.Behaviour(delay=0.05)
    upstream.Resolver(PUBLIC, 53)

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
        with Load(cluster.address(), names=(API_NAME, IN_USE)) as load:
            step(f"config cluster-dns {typed}", lambda: app.config(options))
        loads.append(load)
        print(f"  queries: {len(load.queries) - len(load.lost)} answered, {len(load.lost)} lost")

    print("A real control plane and CoreDNS; Juju, the kubelet and kube-dns are stand-ins.")
    options = {"upstreams": COMPANY}
    if releases.DEFAULT not in releases.offered():
        print(f"`lab/run true` installs the default CoreDNS, {releases.DEFAULT}.")
        options["coredns-image"] = releases.PACKAGED
    flags = " ".join(f"--config {name}={value}" for name, value in options.items())
    step(f"deploy cluster-dns {flags}", lambda: app.deploy(options))
    print(f"  {IN_USE} is {' '.join(resolve(cluster.address(), IN_USE))}")

    print(f"\nWorkloads ask for {IN_USE}. No option names it, and {PUBLIC} does not know it.")
    change({"upstreams": PUBLIC})
    is_held = app.status.message.startswith(f"held: {IN_USE}")
    change({"upstreams": COMPANY, "dns-provider": "kube-dns"})
    for provider in ("none", "auto", "coredns"):
        change({"dns-provider": provider})

    print(
        f"\nNow the resolver at {COMPANY} dies.\n\n$ juju run cluster-dns/leader diagnose --wait=5m"
    )
    company.behaviour = upstream.Behaviour(down=True)
    cause = app.run("diagnose")["report"].partition("\n\n")[0]
    print(textwrap.indent(cause, "  "))
    app.close()
    lost = sum(len(load.lost) for load in loads)
    print(f"\nIn all: {sum(len(load.queries) for load in loads) - lost} answered, {lost} lost.")
    return 0 if is_held and COMPANY in cause and not lost else 1


if __name__ == "__main__":
    sys.exit(main())
