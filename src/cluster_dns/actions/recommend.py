"""The `recommend-resources` action."""

import json
import math
import time
from typing import NamedTuple

from lightkube import operators

from cluster_dns.actions.result import Result
from cluster_dns.dns.providers import PROVIDERS
from cluster_dns.kube.client import OURS, Cluster
from cluster_dns.model.answers.rules import Resolver
from cluster_dns.model.findings.messages import StatusError
from cluster_dns.model.inputs.settings import MAIN_CONTAINER
from cluster_dns.model.objects import names
from cluster_dns.model.objects.names import Role
from cluster_dns.model.state.observed import Observed
from cluster_dns.options.pods import amount
from cluster_dns.options.results import Command, Table
from cluster_dns.probing import metrics
from cluster_dns.reconciler.session import Session

MIB = 2**20
CPU_HEADROOM, MEMORY_HEADROOM = 2, 1.5
_WINDOW = 2  # seconds between two readings of a pod's CPU time
_MOST_PODS = 10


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
        pods = list(cluster.each("PodMetrics", {**OURS, names.ROLE: operators.equal(Role.SERVER)}))
    except StatusError:
        return {}
    return _peak(
        [
            (each["name"], Use(*(float(amount(each["usage"][part])) for part in ("cpu", "memory"))))
            for pod in pods
            for each in pod["containers"]
        ]
    )


def _from_pods(observed: Observed) -> dict[str, Use]:
    targets = [
        (container, Resolver(pod.addresses[0], port).endpoint)
        for pod in observed.serving(Role.SERVER)[:_MOST_PODS]
        if observed.probes.reaches_pods
        for container, port in observed.metrics_ports(pod).items()
    ]

    def read() -> dict[tuple[str, str], metrics.Usage]:
        return {target: usage for target in targets if (usage := metrics.process_usage(target[1]))}

    if not (first := read()):
        return {}
    time.sleep(_WINDOW)
    return _peak(
        [
            (target[0], Use(max(cpu - first[target][1], 0) / (when - first[target][0]), memory))
            for target, (when, cpu, memory) in read().items()
            if target in first
        ]
    )


def show(session: Session) -> Result:
    observed = session.observe()
    if not (active := observed.record.active):
        return Result({}, "the charm runs no DNS pods, so there is nothing to size")
    own = PROVIDERS[active.provider].images  # a sidecar's size is set in pod-template
    containers = [each for each in active.template["spec"]["containers"] if each["name"] in own]
    source, use = "metrics-api", _from_metrics_api(session.cluster)
    if not use:
        source, use = "pod-metrics", _from_pods(observed)
    if not use:
        # CoreDNS's own sizing rule. It says nothing of CPU, which follows the query rate.
        things = session.cluster.count("Pod") + session.cluster.count("Service")
        source, use = (
            "cluster-size",
            {containers[0]["name"]: Use(math.nan, (things / 1000 + 54) * 1e6)},
        )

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
    value = json.dumps(option)
    return Result(
        {
            "source": source,
            "table": Table(("CONTAINER", "RESOURCE", "USE", "REQUEST", "RECOMMENDED"), rows),
            "resources": value,
            "command": Command({"resources": value}),
        }
    )
