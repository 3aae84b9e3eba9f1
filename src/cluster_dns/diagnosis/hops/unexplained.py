"""The symptoms that no hop explains. Each is a finding all the same."""

from collections import Counter
from collections.abc import Iterator

from cluster_dns.diagnosis import rates, remedies
from cluster_dns.diagnosis.hops import forwarders
from cluster_dns.diagnosis.logs import Line
from cluster_dns.diagnosis.snapshot import Snapshot
from cluster_dns.diagnosis.symptoms import Symptoms
from cluster_dns.diagnosis.zones import Zone
from cluster_dns.dns.questions import has_fresh_label
from cluster_dns.model.answers.facts import forwarder_of
from cluster_dns.model.findings.diagnoses import Diagnosis
from cluster_dns.model.findings.status import Finding, Severity
from cluster_dns.traffic import query_log

_LATELY = 60  # seconds
_MANY_ERRORS, _LEAST_SHARE = 3, 0.01
_SEE_NAMES = "run `top`, which shows the names, and then `diagnose name=` with one of them"


def _errors_since_ready(dns: Snapshot) -> list[Line]:
    """Return the last minute's errors, but none that a question of ours has caused."""
    return [
        line
        for each in dns.servers
        if each.pod.ready
        for line in each.log.recent.errors
        if line.age < min(_LATELY, dns.now - (each.pod.ready_since or 0) - 1)
        if not has_fresh_label(line.raw) and " HINFO: " not in line.raw  # which `loop` asks
    ]


def _of_logs(dns: Snapshot, zones: list[Zone], symptoms: Symptoms) -> Finding | None:
    errors, clients = _errors_since_ready(dns), symptoms.clients
    failures = [(line, found) for line in errors if (found := query_log.failure(line.raw))]
    per_minute = clients.tally.total * _LATELY / max(symptoms.seconds, 1) if clients else 0
    total = min(per_minute, clients.first.queries.total()) if clients else 0
    if len(failures) < max(_MANY_ERRORS, _LEAST_SHARE * total):
        if len(others := set(errors) - {line for line, _ in failures}) < _MANY_ERRORS:
            return None
        line = min(others, key=lambda each: each.age)
        pod = next(each for each in dns.servers if line in each.log.lines)
        remedy = f"see `{remedies.kubectl(dns.namespace, 'logs', pod.pod.name)}`"
        logged = Diagnosis.ERROR_IN_LOG(
            remedy, f"{len(others):,} in the last minute", pod=pod, line=line
        )
        return logged._replace(severity=Severity.PROBLEM)
    ever = clients.first.queries.total() if clients else 0
    whole = total if total > len(failures) else ever
    amount = rates.share(len(failures), whole) if whole >= len(failures) else f"{len(failures):,}"
    evidence = f"{len(failures):,} have failed in the last minute: {failures[0][0]}"
    facts = dns.config.facts if dns.config else {}
    forwarded = Counter(forwarder_of(each.name, facts) for _, each in failures if each.resolver)
    for zone in sorted((z for z in zones if z.key in forwarded), key=lambda z: -forwarded[z.key]):
        return forwarders.unreliable(dns, zone, amount, evidence)
    remedy = f"run `diagnose name={failures[0][1].name}`"
    fate = f"have failed: {failures[0][1].reason}"
    return Diagnosis.QUERIES_FAIL(remedy, evidence, amount=amount, fate=fate)


def check(dns: Snapshot, zones: list[Zone], symptoms: Symptoms) -> Iterator[Finding]:
    """Yield what the logs and the counters show of clients' queries."""
    clients = symptoms.clients
    if found := _of_logs(dns, zones, symptoms):
        yield found
    elif clients and clients.is_a_symptom:
        evidence = f"by CoreDNS's counters, in {symptoms.seconds:.0f} s: {clients.tally}"
        fate = "fail, are refused or are slow"
        yield Diagnosis.QUERIES_FAIL(_SEE_NAMES, evidence, amount=clients.tally.rate, fate=fate)
    elif clients and clients.has_failed_earlier:
        rate = rates.share(clients.first.failed.total(), clients.first.queries.total())
        yield Diagnosis.QUERIES_FAILED_EARLIER("`diagnose seconds=60` waits for more", rate=rate)
