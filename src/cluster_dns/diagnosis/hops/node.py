"""The node: kube-proxy, and the way from a node to the Service and to the pods."""

from collections.abc import Iterator

from cluster_dns.diagnosis import remedies
from cluster_dns.diagnosis.hops.policies import isolates_ingress
from cluster_dns.diagnosis.measurements import Measurements
from cluster_dns.diagnosis.snapshot import Snapshot
from cluster_dns.dns.questions import Answer
from cluster_dns.model.findings.diagnoses import Diagnosis
from cluster_dns.model.findings.messages import first_few
from cluster_dns.model.findings.status import Finding, Severity
from cluster_dns.model.objects.names import key_of
from cluster_dns.model.state import summaries

_SLOW = 0.5  # seconds
_STARTING = 30
_REMEDY = "check kube-proxy, the network plugin and any firewall on {}"


def kube_proxy(dns: Snapshot) -> Iterator[Finding]:
    for daemonset in (
        each for each in dns.neighbours if key_of(each).name.startswith("kube-proxy")
    ):
        down = {name for name, node in dns.nodes.items() if not summaries.node(node).ready}
        unready = [
            pod
            for pod in dns.unready_daemons.get(key_of(daemonset).name, ())
            if pod.node not in down and (pod.failure_reason or dns.now - pod.created > _STARTING)
        ]
        if unready:
            pod = unready[0]
            finding = Diagnosis.KUBE_PROXY_DOWN(
                f"see `{remedies.kubectl(pod.namespace, 'describe', 'pod', pod.name)}`",
                f"{pod.key}: {pod.failure_reason or pod.waiting_for or 'it is not ready'}",
                nodes=first_few([each.node or each.pinned_to for each in unready]),
            )
            yield (
                finding.at_most(Severity.DEGRADED)
                if daemonset["status"].get("numberReady")
                else finding
            )


def from_this_machine(dns: Snapshot, seen: Measurements) -> Iterator[Finding]:
    """Yield where queries from here are lost, though the pods answer them from inside."""
    if isolates_ingress(dns):
        return
    cut_off = [each for each in dns.pods if each.pod.ready and each.pod.name in seen.unreachable]
    is_total = len(cut_off) >= sum(each.pod.ready for each in dns.servers)
    for each in cut_off:
        protocol = seen.unreachable[each.pod.name]
        finding = Diagnosis.POD_UNREACHABLE(
            f"check the network plugin, and that no firewall drops {protocol} between the nodes",
            "it answers through the API server's port-forward",
            pod=each,
            protocol=protocol,
            node=each.pod.node,
        )
        yield finding if is_total and protocol == "UDP" else finding.at_most(Severity.DEGRADED)
    if seen.service_fails and not cut_off:
        values = {
            "protocol": seen.service_fails[0],
            "nodes": "this machine",
            "address": dns.address,
        }
        finding = Diagnosis.SERVICE_TRAFFIC_FAILS(_REMEDY.format("this machine"), **values)
        yield finding if "UDP" in seen.service_fails else finding.at_most(Severity.DEGRADED)


def from_probes(dns: Snapshot, answers: dict[str, list[Answer]]) -> Iterator[Finding]:
    """Judge what a pod on each node got from the Service."""
    lost = {
        node: sum(dns.api_address not in each.records for each in got)
        for node, got in answers.items()
    }
    if failing := [node for node, count in lost.items() if count]:
        evidence = ", ".join(
            f"{node}: {lost[node]} of {len(answers[node])} lost" for node in failing
        )
        values = {"protocol": "UDP", "nodes": first_few(failing, 10), "address": dns.address}
        finding = Diagnosis.SERVICE_TRAFFIC_FAILS(
            _REMEDY.format(first_few(failing)), evidence, **values
        )
        yield finding if len(failing) == len(answers) else finding.at_most(Severity.DEGRADED)
    times = {
        node: sorted(each.seconds for each in got)[len(got) // 2] for node, got in answers.items()
    }
    if slow := [node for node, seconds in times.items() if seconds > _SLOW and node not in failing]:
        evidence = ", ".join(f"{node}: {times[node] * 1000:,.0f} ms" for node in slow)
        yield Diagnosis.SERVICE_TRAFFIC_SLOW(
            _REMEDY.format(first_few(slow)), evidence, nodes=first_few(slow, 10)
        )
