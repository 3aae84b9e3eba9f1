"""The ready pods: that each answers every query, and knows the Services that exist."""

import heapq
from collections.abc import Iterator

from cluster_dns.diagnosis import remedies
from cluster_dns.diagnosis.hops import config
from cluster_dns.diagnosis.measurements import Measurements
from cluster_dns.diagnosis.snapshot import DnsPod, Snapshot
from cluster_dns.diagnosis.symptoms import Symptoms
from cluster_dns.dns.questions import RARE_TYPES
from cluster_dns.kube.client import ANYWHERE
from cluster_dns.model.findings.diagnoses import Diagnosis
from cluster_dns.model.findings.status import Finding, Hop
from cluster_dns.model.objects.names import Key, key_of
from cluster_dns.model.objects.services import addresses

_NEWEST = 5
_CAUGHT_UP_WITHIN = 1.5  # seconds


def unreliable(dns: Snapshot, symptoms: Symptoms) -> Iterator[Finding]:
    for each in dns.servers:
        if (tally := symptoms.pods.get(each.pod.name)) and tally.is_a_symptom:
            remedy = f"check its CPU, and the network and any firewall on {each.pod.node}"
            yield Diagnosis.POD_UNRELIABLE(
                remedy, str(tally), pod=each, node=each.pod.node, rate=tally.rate
            )


def _newest_services(dns: Snapshot, seen: Measurements) -> list[Key]:
    def read() -> list[Key]:
        every = filter(addresses, seen.dependencies.cluster.iterate("Service", None, ANYWHERE))
        newest = heapq.nlargest(_NEWEST, every, lambda each: each["metadata"]["creationTimestamp"])
        return list(map(key_of, newest))

    return dns.gaps.read(Hop.PODS, "list services in all namespaces", read) or []


def _denied(
    seen: Measurements, pairs: list[tuple[DnsPod, Key]], kind: str
) -> list[tuple[DnsPod, Key]]:
    asked = [
        seen.question(e, f"{k.name}.{k.namespace}.svc.{seen.dns.domain}", kind) for e, k in pairs
    ]
    answers = seen.ask(asked)
    return [pair for pair, q in zip(pairs, asked, strict=True) if answers[q].outcome == "NXDOMAIN"]


def stale(dns: Snapshot, seen: Measurements) -> Iterator[Finding]:
    """Yield each pod that denies one of the newest Services, as one does that has lost its watch.

    It first asks for a type that no client does, so that no cache keeps a denial for them.
    """
    pods = [each for each in seen.answering if each.pod.ready]
    services = _newest_services(dns, seen) if pods else []
    if pairs := _denied(seen, [(pod, key) for pod in pods for key in services], RARE_TYPES[0]):
        seen.dependencies.clock.sleep(_CAUGHT_UP_WITHIN)
        pairs = _denied(seen, _denied(seen, pairs, RARE_TYPES[1]), "A")
    is_limited = dns.config and config.kubernetes_setting(dns.config, *config.LIMITS)
    cluster, told = seen.dependencies.cluster, set()
    for pod, key in pairs:
        knowing = len(pods) - sum(other == key for _, other in pairs)
        if pod.pod.name not in told and (knowing or not is_limited) and cluster.get(key):
            told.add(pod.pod.name)
            delete = remedies.kubectl(dns.namespace, "delete", "pod", pod.pod.name)
            remedy = f"{remedies.run(delete)}, and check its way to the API server"
            evidence = f"it gives NXDOMAIN, and {knowing} of the {len(pods)} pods know that name"
            name = f"{key.name}.{key.namespace}.svc.{dns.domain}"
            yield Diagnosis.POD_ANSWERS_STALE(remedy, evidence, pod=pod, name=name)
