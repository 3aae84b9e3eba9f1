"""Ask the DNS Service from each node, through a relay there."""

from cluster_dns.diagnosis import measurements
from cluster_dns.diagnosis.measurements import NO_PORT_FORWARD, Measurements
from cluster_dns.diagnosis.network_policies import Port, denying, named
from cluster_dns.diagnosis.snapshot import Snapshot
from cluster_dns.dns.questions import Answer, Question, record_type
from cluster_dns.model.findings.messages import first_few
from cluster_dns.model.findings.status import Hop
from cluster_dns.model.objects import names
from cluster_dns.model.objects.names import Json, key_of
from cluster_dns.model.state import summaries
from cluster_dns.model.state.observed import Route
from cluster_dns.probing import jobs
from cluster_dns.render import relay, short_lived

_PORT, _QUESTIONS = 5353, 5
_START_WITHIN, _LIFETIME = 40, 60  # seconds


def _jobs(dns: Snapshot, run: str, nodes: list[str]) -> list[Json]:
    """Return a relay for each node. No DNS Service selects it, so it gets no client's query."""
    program = relay.program((each.manifest["spec"] for each in dns.pods), dns.record)
    templates = (relay.template({_PORT: [(dns.address, 53)]}, node, program, {}) for node in nodes)
    return [
        short_lived.job(f"cluster-dns-probe-{run}-{number}", run, template, _LIFETIME)
        for number, template in enumerate(templates)
    ]


def _ask(
    dns: Snapshot, seen: Measurements, made: list[Json], nodes: list[str]
) -> dict[str, list[Answer]]:
    ready, reason = jobs.wait_for_pods(seen.dependencies, made, _START_WITHIN)
    if absent := sorted(set(nodes) - {pod.node for pod in ready}):
        dns.gaps.add(Hop.NODE, f"no probe started on {first_few(absent)} ({reason[:120]})")
    # Through the API server, a node whose pods this machine cannot reach is still asked.
    access = measurements.access_to(seen.dependencies, dns, ready, Route.PORT_FORWARD)
    name, kind = f"kubernetes.default.svc.{dns.domain}", record_type(dns.api_address)
    spellings = [name[:n] + name[n].upper() + name[n + 1 :] for n in range(_QUESTIONS)]  # to differ
    asked = {
        p.node: [Question(p.addresses[0], each, kind, _PORT) for each in spellings] for p in ready
    }
    questions = [question for each in asked.values() for question in each]
    answers = access.asker.ask(questions, 1, 2)
    if access.is_refused and not seen.access.is_direct:
        dns.gaps.add(Hop.NODE, f"no probe could be asked, which {NO_PORT_FORWARD}")
        return {}
    answers = seen.access.asker.ask(questions, 1, 2) if access.is_refused else answers
    return {node: [answers[question] for question in each] for node, each in asked.items()}


def ask_from_each_node(dns: Snapshot, seen: Measurements) -> dict[str, list[Answer]]:
    """Return what the Service answers a pod on each node of the sample."""
    cluster, run = seen.dependencies.cluster, jobs.new_run()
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
    made = _jobs(dns, run, nodes)

    def ask() -> dict[str, list[Answer]]:
        with jobs.running(seen.dependencies, made):
            return _ask(dns, seen, made, nodes)

    try:
        return dns.gaps.read(Hop.NODE, "create jobs", ask) or {}
    finally:
        jobs.wait_until_gone(seen.dependencies, run)
