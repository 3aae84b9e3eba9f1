"""The question that shows that a pod serves DNS, and its right answer."""

from typing import NamedTuple

from cluster_dns.dns.questions import Answer, Question, record_type
from cluster_dns.model.objects import names
from cluster_dns.model.state.observed import Observed, Pod


class HealthQuery(NamedTuple):
    """The one question that any cluster's DNS can answer, and its right answer."""

    api_address: str
    domain: str
    port: int

    @classmethod
    def of(cls, observed: Observed, domain: str = "") -> "HealthQuery":
        record = observed.record
        port = record.service.pod_port if record.service else 53
        return cls(
            observed.api_address, record.revisions.domain or domain or names.DEFAULT_DOMAIN, port
        )

    def for_service(self, address: str, domain: str = "", port: int = 53) -> Question:
        name = f"kubernetes.default.svc.{domain or self.domain}"
        return Question(address, name, record_type(self.api_address), port)

    def for_pod(self, pod: Pod) -> Question:
        port = pod.annotations.get(names.PORT, "")
        domain = pod.annotations.get(names.DOMAIN, "")
        return self.for_service(
            pod.addresses[0], domain, int(port) if port.isdigit() else self.port
        )

    def problem(self, question: Question, answer: Answer) -> str | None:
        """Return what is wrong with the answer, if anything is."""
        if self.api_address in answer.records:
            return None
        return f"asked for {question.name}{' over TCP' if question.tcp else ''}, it gave {answer}"
