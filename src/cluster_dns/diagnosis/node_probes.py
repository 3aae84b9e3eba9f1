"""Ask the DNS Service from each node, through a short-lived pod there that forwards to it.

Each pod is a Job's, which Kubernetes removes by itself if this process is killed.
"""

import os

from lightkube import operators

from cluster_dns import templates
from cluster_dns.diagnosis import measurements
from cluster_dns.diagnosis.measurements import NO_PORT_FORWARD, Measurements
from cluster_dns.diagnosis.network_policies import Port, denying, named
from cluster_dns.diagnosis.snapshot import Snapshot
from cluster_dns.dns.providers import PROVIDERS
from cluster_dns.dns.questions import Answer, Question, record_type
from cluster_dns.kube.client import Cluster
from cluster_dns.model.findings.messages import first_few
from cluster_dns.model.findings.status import Hop
from cluster_dns.model.objects import images, names
from cluster_dns.model.objects.names import Json, key_of
from cluster_dns.model.objects.writes import Delete
from cluster_dns.model.state.observed import Pod, Route
from cluster_dns.observation import summaries

_PORT, _QUESTIONS = 5353, 5
_START_WITHIN, _LIFETIME, _GONE_WITHIN = 40, 60, 15  # seconds


def _jobs(dns: Snapshot, run: str, nodes: list[str]) -> list[Json]:
    """Return the Jobs. They take the DNS pods' own image if they can, as nodes can pull that."""
    server = dns.config.server if dns.config else None
    accepted, pinned = dns.record.accepted, PROVIDERS["coredns"].images["coredns"]
    own = images.choose(pinned, "", "", accepted.settings.registry, accepted.cluster_registry)
    is_usable = server and server.provider == "coredns"
    corefile = templates.text("node-probe/Corefile.j2", port=_PORT, address=dns.address)
    return templates.manifests(
        "node-probe/jobs.yaml.j2",
        run=run,
        jobs={f"cluster-dns-probe-{run}-{number}": node for number, node in enumerate(nodes)},
        image=server.images["coredns"] if server and is_usable else own,
        launch=server.launch if server and is_usable else None,
        pull_secrets=server.pod.get("imagePullSecrets", []) if server else [],
        corefile=corefile,
        port=_PORT,
        lifetime=_LIFETIME,
    )


def _pods(cluster: Cluster, run: str) -> list[Pod]:
    found = cluster.iterate("Pod", {names.PROBE: operators.equal(run)}, follow=True)
    return [summaries.pod(each, ()) for each in found]


def _ask(dns: Snapshot, seen: Measurements, run: str, nodes: list[str]) -> dict[str, list[Answer]]:
    cluster, clock = seen.dependencies.cluster, seen.dependencies.clock
    deadline = clock.monotonic() + _START_WITHIN
    while True:
        pods = _pods(cluster, run)
        settled = [pod for pod in pods if pod.ready or pod.failure_reason]
        if len(settled) >= len(nodes) or clock.monotonic() > deadline:
            break
        cluster.wait_for_change("Pod", 1)
    ready = [pod for pod in pods if pod.ready]
    if absent := sorted(set(nodes) - {pod.node for pod in ready}):
        reasons = (pod.failure_reason or pod.waiting_for for pod in pods if not pod.ready)
        reason = next(filter(None, reasons), "none was made")
        dns.gaps.add(Hop.NODE, f"no probe started on {first_few(absent)} ({reason[:120]})")
    # Through the API server, a node whose pods this machine cannot reach is still asked.
    access = measurements.access_to(seen.dependencies, dns, ready, Route.PORT_FORWARD)
    name, kind = f"kubernetes.default.svc.{dns.domain}", record_type(dns.api_address)
    spellings = [name[:n] + name[n].upper() + name[n + 1 :] for n in range(_QUESTIONS)]  # to differ
    asked = {
        p.node: [Question(p.addresses[0], each, kind, _PORT) for each in spellings] for p in ready
    }
    questions = [question for each in asked.values() for question in each]
    answers = access.client.ask(questions, 1, 2)
    if access.is_refused and not seen.access.is_direct:
        dns.gaps.add(Hop.NODE, f"no probe could be asked, which {NO_PORT_FORWARD}")
        return {}
    answers = seen.access.client.ask(questions, 1, 2) if access.is_refused else answers
    return {node: [answers[question] for question in each] for node, each in asked.items()}


def _clean_up(seen: Measurements, run: str, jobs: list[Json]) -> None:
    cluster, clock = seen.dependencies.cluster, seen.dependencies.clock
    for job in jobs:
        cluster.write(Delete(key_of(job)))
    deadline = clock.monotonic() + _GONE_WITHIN
    while jobs and _pods(cluster, run) and clock.monotonic() < deadline:
        cluster.wait_for_change("Pod", 1)


def ask_from_each_node(dns: Snapshot, seen: Measurements) -> dict[str, list[Answer]]:
    """Return what the Service answers a pod on each node of the sample."""
    cluster, run = seen.dependencies.cluster, os.urandom(3).hex()
    summarised = map(summaries.node, dns.nodes.values())
    nodes = [
        n.name for n in summarised if n.ready and n.labels.get("kubernetes.io/os") != "windows"
    ]
    here = [each for each in dns.policies if key_of(each).namespace == names.NAMESPACE]
    if policies := denying(here, "Egress", {names.PROBE: run}, None, Port(53, "UDP")):
        dns.gaps.add(Hop.NODE, f"{named(policies)} would keep the probes from DNS")
        return {}
    if not nodes:
        dns.gaps.add(Hop.NODE, "needs the right to list nodes, and a node that is ready")
        return {}
    if (total := cluster.count("Node")) > len(dns.nodes):
        dns.gaps.add(Hop.NODE, f"only {len(nodes)} of the {total:,} nodes were asked")
    made: list[Json] = []

    def start() -> bool:
        for job in _jobs(dns, run, nodes):
            made.append(job)
            cluster.create(job)
        return True

    try:
        return _ask(dns, seen, run, nodes) if dns.gaps.read(Hop.NODE, "create jobs", start) else {}
    finally:
        dns.gaps.read(Hop.NODE, "delete jobs", lambda: _clean_up(seen, run, made))
