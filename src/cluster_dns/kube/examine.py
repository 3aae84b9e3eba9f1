"""Ask the pods and the Service real questions, and judge what they say."""

import os
from typing import NamedTuple

from cluster_dns.dns import prober
from cluster_dns.dns.prober import Answer, Question
from cluster_dns.model import names
from cluster_dns.model.intent import Intent
from cluster_dns.model.names import DEFAULT_DOMAIN
from cluster_dns.model.observed import Observed, Pod, Probes


class Examiner(NamedTuple):
    """Knows the one question that any cluster's DNS can answer, and the right answer."""

    api_address: str
    domain: str
    port: int

    def of_service(self, address: str, domain: str = "", port: int = 53) -> Question:
        kind = prober.record_type(self.api_address)
        return Question(address, f"kubernetes.default.svc.{domain or self.domain}", kind, port)

    def of_pod(self, pod: Pod) -> Question:
        port = pod.annotations.get(names.PORT, "")
        domain = pod.annotations.get(names.DOMAIN, "")
        return self.of_service(pod.addresses[0], domain, int(port) if port.isdigit() else self.port)

    def fault(self, question: Question, answer: Answer) -> str:
        if self.api_address in answer.records:
            return ""
        return f"asked for {question.name}{' over TCP' if question.tcp else ''}, it gave {answer}"


def examiner(observed: Observed, domain: str = "") -> Examiner:
    record = observed.record
    port = record.frontend.pod_port if record.frontend else 53
    return Examiner(observed.api_address, record.domain or domain or DEFAULT_DOMAIN, port)


def reaches_services(observed: Observed) -> bool:
    """A unit with no kube-proxy of its own reaches no Service, not even the API server's."""
    return prober.accepts_connections({observed.api_address: 443})


def _compare(canary: Question, service: str, checks: tuple[str, ...]) -> str:
    """Return the first name that the Service resolves and the canary does not."""
    fresh = [name.replace("*", f"cluster-dns-{os.urandom(4).hex()}") for name in checks]
    new = prober.ask(canary._replace(name=name, kind="A") for name in fresh)
    failed = [
        question
        for question, answer in new.items()
        if not answer.resolved or (answer.outcome == "NXDOMAIN" and question.name in checks)
    ]
    old = prober.ask((Question(service, question.name) for question in failed), tries=2)
    for question in failed:
        before = old[Question(service, question.name)]
        if before.resolved and before.outcome != new[question].outcome:
            name = checks[fresh.index(question.name)].replace("*.invalid", "an outside name")
            return (
                f"asked for {name}, it gave {new[question]} where the old pods answer "
                "(`reconcile confirm=true` accepts that)"
            )
    return ""


def examine(intent: Intent, observed: Observed, domain: str) -> Probes:
    judge, record = examiner(observed, domain), observed.record
    pods = [p for p in observed.pods if p.ready and p.addresses and p.role != "autoscaler"]
    if not record.domain:  # which domain others' pods serve is not known yet
        pods = [pod for pod in pods if pod.role != "foreign"]
    questions = {pod.name: [judge.of_pod(pod)] for pod in pods}
    for pod in (pod for pod in pods if pod.role == "canary"):
        questions[pod.name].append(judge.of_pod(pod)._replace(tcp=True))
    answers = prober.ask(question for each in questions.values() for question in each)
    faults = {
        name: next(filter(None, (judge.fault(q, answers[q]) for q in each)), "")
        for name, each in questions.items()
    }
    reaches = (
        "" in faults.values()
        or intent.unit in record.probers
        or prober.accepts_connections({p.addresses[0]: p.probe_port for p in pods if p.probe_port})
    )
    address = record.address
    if not reaches or not observed.endpoints or not address:
        return Probes(faults, reaches)
    if record.incoming:
        name = names.canary(record.incoming.revision.id)
        if faults.get(name) == "":
            faults[name] = _compare(questions[name][0], address, record.incoming.checks)
        return Probes(faults, reaches)
    question = judge.of_service(address)
    silent = not prober.ask([question])[question].resolved
    return Probes(faults, reaches, silent and reaches_services(observed))
