"""Give any Corefile what the pod around it needs: probes, metrics and a lame-duck period."""

import re
from collections.abc import Mapping
from typing import NamedTuple

from cluster_dns.dns.corefile.servers import Servers
from cluster_dns.dns.corefile.syntax import Entry
from cluster_dns.model.findings.messages import InputError
from cluster_dns.model.objects import names


class Ports(NamedTuple):
    health: int
    ready: int
    ready_path: str
    metrics: int
    lame_duck: int


def _ensure_listener(servers: Servers, home: Entry, plugin: str, default: int) -> int:
    """Make the plugin listen on every address, adding it if need be, and return its port."""
    if not servers.directives(plugin):
        home.add(Entry([plugin, f":{default}"]))
    addresses = [address for entry in servers.directives(plugin) for address in entry.arguments]
    match = re.search(r":([0-9]+)$", addresses[0]) if addresses else None
    port = int(match[1]) if match else default
    for entry in servers.directives(plugin):
        # The kubelet and Prometheus come from outside the pod. Only `prometheus` defaults to less.
        host, _, own_port = "".join(entry.arguments[:1]).rpartition(":")
        if host not in ("", "0.0.0.0") and "{" not in host:
            entry.words[1:] = [f":{own_port}"]
        elif plugin == "prometheus" and not entry.arguments:
            entry.words[1:] = [f":{port}"]
    return port


def seconds(duration: str) -> float:
    """Return a Go duration, such as `1m30s`, in seconds."""
    units = {"ms": 0.001, "s": 1, "m": 60, "h": 3600}
    parts = re.findall(r"([0-9]{1,9}(?:\.[0-9]+)?)(ms|s|m|h)", duration)
    return sum(float(number) * units[unit] for number, unit in parts)


def ensure(
    servers: Servers,
    domain: str,
    has_ready_plugin: bool,
    least_lame_duck: int,
    environment: Mapping[str, str],
) -> Ports:
    """Add `health`, `ready`, `prometheus` and `lameduck` where they are missing."""
    for entry in (
        each for name in ("health", "ready", "prometheus") for each in servers.directives(name)
    ):
        # The probes need the port now. Where its value is not known, the usual one takes its place.
        known = [
            re.sub(r"\{\$(\w+)\}$", lambda m: environment.get(m[1], ""), w) for w in entry.words[1:]
        ]
        entry.words[1:] = [word for word in known if word and not word.endswith(":")]
    if servers.blocks and not servers.by_zone:
        problem = (
            f"no server block listens on port {servers.port}, which gets the Service's queries"
        )
        raise InputError(problem, servers.blocks[0].line, f"use .:{servers.port}")
    home = (servers.answering(domain) or servers.blocks or [servers.add("")])[0]
    health = _ensure_listener(servers, home, "health", 8080)
    ready, ready_path = health, "/health"
    if has_ready_plugin:
        ready, ready_path = _ensure_listener(servers, home, "ready", 8181), "/ready"
    metrics = _ensure_listener(servers, home, "prometheus", names.METRICS_PORT)
    periods = [e for each in servers.directives("health") for e in each.all("lameduck")]
    lame_duck = sum(seconds("".join(period.arguments)) for period in periods)
    if lame_duck < least_lame_duck:
        for each in servers.directives("health"):
            each.drop("lameduck")
        servers.directives("health")[0].add(Entry(["lameduck", f"{least_lame_duck}s"]))
    return Ports(health, ready, ready_path, metrics, round(max(lame_duck, least_lame_duck)))
