"""The `recommend-resources` action."""

import json
import math
from typing import NamedTuple

from lightkube import operators

from cluster_dns.actions.result import Result
from cluster_dns.dns.providers import PROVIDERS
from cluster_dns.kube.client import OURS, Cluster
from cluster_dns.model.findings.messages import StatusError
from cluster_dns.model.inputs.settings import MAIN_CONTAINER
from cluster_dns.model.objects import names
from cluster_dns.model.objects.names import Role
from cluster_dns.model.state.observed import Observed
from cluster_dns.options.parsers.pods import amount
from cluster_dns.probing.metrics import Metrics
from cluster_dns.reconciler.session import Session
from cluster_dns.results import Command, Table

MIB = 2**20
CPU_HEADROOM, MEMORY_HEADROOM = 2, 1.5
_WINDOW = 2  # seconds between two readings of a pod's CPU time
_MAX_PODS = 10
_CPU_SECONDS = "process_cpu_seconds_total"


class Use(NamedTuple):
    cores: float
    memory: float


def _peak(readings: list[tuple[str, Use]]) -> dict[str, Use]:
    found: dict[str, Use] = {}
    for container, use in readings:
        found[container] = Use(*map(max, found.get(container, use), use))
    return found


def _from_metrics_api(cluster: Cluster) -> dict[str, Use]:
    try:
        pods = list(
            cluster.iterate("PodMetrics", {**OURS, names.ROLE: operators.equal(Role.SERVER)})
        )
    except StatusError:
        return {}
    return _peak(
        [
            (each["name"], Use(*(float(amount(each["usage"][part])) for part in ("cpu", "memory"))))
            for pod in pods
            for each in pod["containers"]
        ]
    )


def _from_pods(session: Session, observed: Observed) -> dict[str, Use]:
    access, clock = session.pods(observed), session.dependencies.clock
    targets = [
        (pod, container, port)
        for pod in observed.serving(Role.SERVER)[:_MAX_PODS]
        for container, port in observed.metrics_ports(pod).items()
    ]

    def read() -> list[tuple[float, Metrics | None]]:
        return [(clock.monotonic(), access.metrics(pod, port)) for pod, _, port in targets]

    first, readings = read(), []
    clock.sleep(_WINDOW if any(found for _, found in first) else 0)
    for (_, container, _), (then, old), (now, new) in zip(targets, first, read(), strict=True):
        if old and new and (memory := new.total("process_resident_memory_bytes")):
            cpu = new.total(_CPU_SECONDS) - old.total(_CPU_SECONDS)
            readings.append((container, Use(max(cpu, 0) / (now - then), memory)))
    return _peak(readings)


def show(session: Session) -> Result:
    observed = session.observe()
    if not (active := observed.record.active):
        return Result({}, "cluster-dns runs no DNS pods, so there is nothing to size")
    own = PROVIDERS[active.provider].images  # a sidecar's size is set in pod-template
    containers = [each for each in active.template["spec"]["containers"] if each["name"] in own]
    source, use = "metrics-api", _from_metrics_api(session.cluster)
    if not use:
        source, use = "pod-metrics", _from_pods(session, observed)
    if not use:
        # CoreDNS's own sizing rule. It says nothing of CPU, which follows the query rate.
        things = session.cluster.count("Pod") + session.cluster.count("Service")
        source = "cluster-size"
        use = {containers[0]["name"]: Use(math.nan, (things / 1000 + 54) * 1e6)}

    asked = observed.record.settings.resources
    option = {name: dict(each) for name, each in asked.items() if name != MAIN_CONTAINER}
    rows = []
    for container in containers:
        name, now = container["name"], container.get("resources", {})
        requests, used = dict(now.get("requests", {})), use.get(name)
        cpu = memory = "not measured"
        if used:
            memory = f"{used.memory / MIB:.0f}Mi"
            requests["memory"] = (
                f"{max(2, math.ceil(used.memory * MEMORY_HEADROOM / MIB / 10)) * 10}Mi"
            )
        if used and not math.isnan(used.cores):
            cpu = f"{used.cores * 1000:.0f}m"
            requests["cpu"] = f"{max(2, math.ceil(used.cores * CPU_HEADROOM * 200)) * 5}m"
        option[name] = {"requests": requests}
        if limits := now.get("limits"):
            option[name]["limits"] = {
                k: max(v, requests.get(k, v), key=amount) for k, v in limits.items()
            }
        before = now.get("requests", {})
        rows += [
            (name, part, seen_use, before.get(part, "none"), requests.get(part, "none"))
            for part, seen_use in (("cpu", cpu), ("memory", memory))
        ]
    value = json.dumps(option, separators=(",", ":"))  # with no space at which it could be folded
    return Result(
        {
            "source": source,
            "table": Table(("CONTAINER", "RESOURCE", "USE", "REQUEST", "RECOMMENDED"), rows),
            "resources": value,
            "command": Command({"resources": value}),
        }
    )
