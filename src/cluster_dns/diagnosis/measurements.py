"""Ask a cluster's DNS the questions that tell its hops apart."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field

from cluster_dns.comparison.asker import Asker
from cluster_dns.diagnosis.snapshot import DnsPod, Snapshot, in_parallel
from cluster_dns.dns.questions import Answer, Question, record_type
from cluster_dns.model.findings.status import Hop
from cluster_dns.model.objects import names
from cluster_dns.model.state.observed import Observed, Pod, Probes, Route
from cluster_dns.probing.dependencies import Dependencies
from cluster_dns.probing.metrics import Metrics
from cluster_dns.probing.pod_access import PodAccess, choose_route

_POD_TIMEOUT = 1  # seconds for each of two tries
FORWARDER_TIMEOUT = 3  # CoreDNS gives a resolver 2 s, and then tries another
_FAILED_CHECKS = (
    "coredns_proxy_healthcheck_failures_total",
    "coredns_forward_healthcheck_failures_total",
)
NO_PORT_FORWARD = "needs the right to create pods/portforward, or a machine in the pod network"


def listening_port(each: DnsPod) -> int:
    ports = (p for c in each.manifest["spec"]["containers"] for p in c.get("ports", ()))
    declared = [port["containerPort"] for port in ports if port.get("protocol") == "UDP"]
    written = each.config.ports if each.config else ()
    return next(iter([*(p for p in declared if p in written), *written, *declared]), 53)


def access_to(
    dependencies: Dependencies, dns: Snapshot, pods: list[Pod], route: Route
) -> PodAccess:
    """Return the way to these pods, with the route chosen if it is not known."""
    observed = Observed(dns.now, "", dns.record, {}, pods=tuple(pods), api_address=dns.api_address)
    if route is Route.UNKNOWN:
        route = choose_route(dependencies.network, observed, "", None)
    return PodAccess(dependencies, observed.replace(probes=Probes(route)))


@dataclass
class Measurements:
    """What the pods and the Service answer. It asks further questions for the hops."""

    dns: Snapshot
    access: PodAccess
    dependencies: Dependencies
    answers: dict[str, Answer] = field(default_factory=dict)  # by pod, for the cluster's own name
    unreachable: dict[str, str] = field(default_factory=dict)  # by pod, the protocol that fails
    service_fails: list[str] = field(default_factory=list)  # over these protocols
    has_asked_service: bool = False
    metrics: dict[str, list[Metrics]] = field(default_factory=dict)  # by pod

    def question(self, each: DnsPod, name: str = "", kind: str = "") -> Question:
        """Return a question for this pod, by default for the cluster's own name."""
        domain = (each.config and each.config.server.domain) or self.dns.domain
        name = name or f"kubernetes.default.svc.{domain}"
        kind = kind or record_type(self.dns.api_address)
        return Question(each.pod.addresses[0], name, kind, listening_port(each))

    def is_right(self, answer: Answer | None) -> bool:
        return answer is not None and self.dns.api_address in answer.records

    @property
    def answering(self) -> list[DnsPod]:
        """The servers that answer the cluster's own name rightly, ready or not."""
        return [each for each in self.dns.servers if self.is_right(self.answers.get(each.pod.name))]

    @property
    def replying(self) -> list[DnsPod]:
        """The servers that reply at all, and so can be asked about their forwarders."""
        asked = (each for each in self.dns.servers if each.pod.name in self.answers)
        return self.answering or [each for each in asked if self.answers[each.pod.name].is_a_reply]

    @property
    def is_over_tcp(self) -> bool:
        """Whether questions go through the API server, which carries no UDP."""
        return not self.access.is_direct or bool(self.unreachable)

    @property
    def way_there(self) -> float:
        """The seconds that the way through the API server adds to an answer."""
        times = [each.seconds for each in self.answers.values() if each.is_a_reply]
        return min(times, default=0) if self.is_over_tcp else 0

    def ask(
        self, questions: Iterable[Question], timeout: float = FORWARDER_TIMEOUT
    ) -> dict[Question, Answer]:
        asker = Asker(self.access.forwarded) if self.is_over_tcp else self.access.asker
        return asker.ask(questions, 1, timeout)

    def read_metrics(self, pods: list[DnsPod]) -> None:
        def read(each: DnsPod) -> None:
            listeners = each.config.directives("prometheus") if each.config else []
            written = ("".join(entry.arguments).rpartition(":")[2] for entry in listeners)
            ports = {int(port) for port in written if port.isdecimal()} or set(
                each.pod.metrics_ports
            )
            pages = (self.access.metrics(each.pod, port) for port in ports or {names.METRICS_PORT})
            self.metrics[each.pod.name] = list(filter(None, pages))

        in_parallel(
            read, [each for each in pods if self.answers.get(each.pod.name, Answer("")).is_a_reply]
        )

    def failed_health_checks(self) -> Counter[str]:
        """Count, by resolver, the failures of the checks that CoreDNS sends after any error."""
        found: Counter[str] = Counter()
        for page in (page for pages in self.metrics.values() for page in pages):
            for resolver in page.values_of("to"):
                found[resolver] += int(page.total(*_FAILED_CHECKS, having=f'to="{resolver}"'))
        return +found


def _best_answers(asker: Asker, questions: Iterable[Question]) -> dict[Question, Answer]:
    """Ask each question in several ways at once, and twice, so that chance fails none."""
    ways = {
        each: [
            each._replace(name=name, checking_disabled=flag)
            for name in (each.name, each.name.upper())
            for flag in (False, True)
        ]
        for each in questions
    }
    got = asker.ask((way for each in ways.values() for way in each), 1, _POD_TIMEOUT)
    failed = (each for each in ways.values() if not any(got[way].resolved for way in each))
    got |= asker.ask((way for each in failed for way in each), 1, _POD_TIMEOUT)
    return {
        question: max(
            (got[way] for way in each), key=lambda a: (a.resolved, a.is_a_reply, a.was_asked)
        )
        for question, each in ways.items()
    }


def _is_bound(each: DnsPod) -> bool:
    """Say whether it may listen only on its own address, which a port-forward does not reach."""
    return bool(each.config and each.config.directives("bind"))


def _ask_through_api_server(found: Measurements, pods: list[DnsPod]) -> None:
    replies = _best_answers(found.access.asker, map(found.question, pods))
    for each in pods:
        if (answer := replies[found.question(each)]).outcome == "connection refused" and _is_bound(
            each
        ):
            found.dns.gaps.add(Hop.PODS, "`bind` keeps them from being asked by a port-forward")
        elif answer.was_asked:
            found.answers[each.pod.name] = answer
        elif not found.access.is_refused:
            found.dns.gaps.add(Hop.PODS, f"not all could be asked: {answer}")


def _ask_directly(found: Measurements, asked: dict[str, Question]) -> None:
    """Ask each pod over UDP and TCP, and where either is silent, from inside the pod too."""
    both = {
        (pod, tcp): each._replace(tcp=tcp) for pod, each in asked.items() for tcp in (True, False)
    }
    replies = _best_answers(found.access.asker, both.values())
    found.answers = {pod: replies[both[pod, False]] for pod in asked}
    silent = {
        pod: "TCP" if tcp else "UDP" for (pod, tcp), q in both.items() if not replies[q].is_a_reply
    }
    inside = Asker(found.access.forwarded).ask([asked[pod] for pod in silent], 2, _POD_TIMEOUT)
    for pod, protocol in silent.items():
        if inside[asked[pod]].is_a_reply:
            found.answers[pod], found.unreachable[pod] = inside[asked[pod]], protocol


def _ask_service(found: Measurements) -> None:
    dns = found.dns
    name, kind = f"kubernetes.default.svc.{dns.domain}", record_type(dns.api_address)
    asked = {p: Question(dns.address, name, kind, tcp=p == "TCP") for p in ("UDP", "TCP")}
    replies = _best_answers(Asker(found.dependencies.network), asked.values())
    found.service_fails = [
        protocol for protocol, each in asked.items() if not replies[each].is_a_reply
    ]
    found.has_asked_service = True


def take(dependencies: Dependencies, dns: Snapshot, route: Route) -> Measurements:
    """Ask each running pod, and the Service where a kube-proxy serves this machine."""
    running = [
        each
        for each in dns.pods
        if each.pod.addresses
        if any(
            "running" in c.get("state", {})
            for c in each.manifest["status"].get("containerStatuses", ())
        )
    ]
    found = Measurements(
        dns, access_to(dependencies, dns, [each.pod for each in running], route), dependencies
    )
    if found.access.is_direct:
        _ask_directly(found, {each.pod.name: found.question(each) for each in running})
    elif running:
        _ask_through_api_server(found, running)
    if found.access.is_refused:
        dns.gaps.add(Hop.PODS, f"none could be asked, which {NO_PORT_FORWARD}")
    has_ready_pod = any(each.pod.ready for each in found.answering)
    if dns.address and has_ready_pod and found.access.is_direct and found.access.reaches_services():
        _ask_service(found)
    return found
