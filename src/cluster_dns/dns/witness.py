"""Which questions show that a pod serves DNS, and which answers are right."""

import os
from collections.abc import Sequence
from typing import NamedTuple

from cluster_dns.dns.questions import Answer, Prober, Question, record_type
from cluster_dns.model import names
from cluster_dns.model.observed import Observed, Pod
from cluster_dns.model.record import Check
from cluster_dns.model.rules import Rules

_OUTSIDE = "*.invalid"
_SAMPLE = 5


class Examiner(NamedTuple):
    """Knows the one question that any cluster's DNS can answer, and the right answer."""

    api_address: str
    domain: str
    port: int

    @classmethod
    def of(cls, observed: Observed, domain: str = "") -> "Examiner":
        record = observed.record
        port = record.frontend.pod_port if record.frontend else 53
        return cls(observed.api_address, record.domain or domain or names.DEFAULT_DOMAIN, port)

    def for_service(self, address: str, domain: str = "", port: int = 53) -> Question:
        name = f"kubernetes.default.svc.{domain or self.domain}"
        return Question(address, name, record_type(self.api_address), port)

    def for_pod(self, pod: Pod) -> Question:
        port = pod.annotations.get(names.PORT, "")
        domain = pod.annotations.get(names.DOMAIN, "")
        return self.for_service(
            pod.addresses[0], domain, int(port) if port.isdigit() else self.port
        )

    def fault(self, question: Question, answer: Answer) -> str:
        if self.api_address in answer.records:
            return ""
        return f"asked for {question.name}{' over TCP' if question.tcp else ''}, it gave {answer}"


def choose_checks(old: Rules, new: Rules) -> tuple[Check, ...]:
    """Pick names that are served now and are meant to be afterwards.

    A resolver that is new must answer, whatever the old one does.
    """
    zones = [
        Check(f"*.{zone}", required=old.stubs[zone] != new.stubs[zone])
        for zone in sorted(old.stubs.keys() & new.stubs.keys())
        if len(zone) < 200
    ]
    zones.sort(key=lambda check: not check.required)
    records = [Check(name) for name in sorted(old.records.keys() & new.records.keys())[:_SAMPLE]]
    return (Check(_OUTSIDE, required=old.upstreams != new.upstreams), *zones[:_SAMPLE], *records)


def first_failure(
    prober: Prober, canary: Question, service: str, checks: Sequence[Check]
) -> tuple[str, str]:
    """Return the first check that the canary fails, and how. Both are empty if it fails none."""
    fresh_label = f"cluster-dns-{os.urandom(4).hex()}"  # which no cache holds
    questions = {
        check: canary._replace(name=check.name.replace("*", fresh_label), kind="A")
        for check in checks
    }
    answers = prober.ask(questions.values())
    for check, question in questions.items():
        answer, must_exist = answers[question], "*" not in check.name
        if answer.resolved and not (must_exist and answer.outcome == "NXDOMAIN"):
            continue
        if not check.required:
            control = Question(service, question.name)
            old = prober.ask([control], tries=2)[control]
            if not old.resolved or old.outcome == answer.outcome:
                continue
        name = "an outside name" if check.name == _OUTSIDE else check.name
        return (
            check.name,
            f"asked for {name}, it gave {answer} (`reconcile confirm=true` accepts that)",
        )
    return "", ""
