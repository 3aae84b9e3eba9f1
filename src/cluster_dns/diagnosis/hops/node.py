"""The node: kube-proxy, and the way from a node to the Service and to the pods."""

from collections.abc import Iterator

from cluster_dns.diagnosis import remedies
from cluster_dns.diagnosis.hops.policies import isolates_ingress
from cluster_dns.diagnosis.measurements import Measurements
from cluster_dns.diagnosis.node_probes import FromNode
from cluster_dns.diagnosis.rates import Tally
from cluster_dns.diagnosis.snapshot import Snapshot
from cluster_dns.diagnosis.symptoms import Symptoms
from cluster_dns.model.findings.diagnoses import Diagnosis
from cluster_dns.model.findings.messages import first_few
from cluster_dns.model.findings.status import Finding, Severity
from cluster_dns.model.objects.names import key_of
from cluster_dns.model.state import summaries

_STARTING = 30  # seconds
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


def from_this_machine(dns: Snapshot, seen: Measurements, symptoms: Symptoms) -> Iterator[Finding]:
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
    elif symptoms.service.is_a_symptom and not symptoms.has_unreliable_pod:
        yield _lossy(dns, {"this machine": symptoms.service})


def _lossy(dns: Snapshot, by_node: dict[str, Tally]) -> Finding:
    """Explain queries to the Service that are all lost, all slow, or only some of each."""
    nodes, worst = (
        first_few(list(by_node), 10),
        max(by_node.values(), key=lambda e: e.bad / e.total),
    )
    evidence = "; ".join(f"{node}: {each}" for node, each in by_node.items())
    remedy, address = _REMEDY.format(nodes), dns.address_given_on(next(iter(by_node)))
    if worst.is_dead:
        values = {"protocol": "UDP", "nodes": nodes, "address": address}
        return Diagnosis.SERVICE_TRAFFIC_FAILS(remedy, evidence, **values)
    if worst.slow == worst.total:
        return Diagnosis.SERVICE_TRAFFIC_SLOW(remedy, evidence, nodes=nodes)
    return Diagnosis.SERVICE_TRAFFIC_UNRELIABLE(
        remedy, evidence, rate=worst.rate, nodes=nodes, address=address
    )


def _pods_to_blame(probes: dict[str, FromNode]) -> dict[str, Tally]:
    """Return the DNS pods that lose the probes' queries, if other pods lose none."""
    asked = [pair for each in probes.values() for pair in each.pods.items()]
    failing = {pod: tally for pod, tally in asked if tally.is_a_symptom}
    has_good_pod = bool({pod for pod, _ in asked} - failing.keys())
    # One node that cannot reach a pod which other nodes can is at fault itself.
    losing = sum(each.given.is_a_symptom for each in probes.values())
    return failing if has_good_pod and losing >= len(probes) - len(failing) else {}


def from_probes(dns: Snapshot, probes: dict[str, FromNode]) -> Iterator[Finding]:
    """Judge how a pod on each node has fared."""
    blamed = _pods_to_blame(probes)
    for each in (each for each in dns.servers if each.pod.name in blamed):
        tally, values = blamed[each.pod.name], {"pod": each, "node": each.pod.node}
        remedy = f"check the network plugin, and any firewall on {each.pod.node}"
        if tally.is_dead:
            finding = Diagnosis.POD_UNREACHABLE(remedy, str(tally), protocol="UDP", **values)
            yield finding.at_most(Severity.DEGRADED)
        else:
            yield Diagnosis.POD_UNRELIABLE(remedy, str(tally), rate=tally.rate, **values)
    failing = {node: each.given for node, each in probes.items() if each.given.is_a_symptom}
    if failing and not blamed:
        finding = _lossy(dns, failing)
        yield finding if len(failing) == len(probes) else finding.at_most(Severity.DEGRADED)
