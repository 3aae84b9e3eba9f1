"""Ask the pods and the Service real questions, and judge what they say."""

from cluster_dns.dns import witness
from cluster_dns.dns.questions import Prober
from cluster_dns.dns.witness import Examiner
from cluster_dns.model.names import Role
from cluster_dns.model.observed import Observed, Pod, Probes


def reaches_services(prober: Prober, observed: Observed) -> bool:
    """A unit with no kube-proxy of its own reaches no Service, not even the API server's."""
    return prober.accepts_connections({observed.api_address: 443})


def _ask_pods(prober: Prober, examiner: Examiner, pods: list[Pod]) -> dict[str, str]:
    """Return what is wrong with each pod's answer, which is empty if nothing is."""
    questions = {pod.name: [examiner.for_pod(pod)] for pod in pods}
    for pod in (pod for pod in pods if pod.role is Role.CANARY):
        questions[pod.name].append(examiner.for_pod(pod)._replace(tcp=True))
    answers = prober.ask(question for each in questions.values() for question in each)
    return {
        name: next(filter(None, (examiner.fault(q, answers[q]) for q in each)), "")
        for name, each in questions.items()
    }


def _liveness_fault(prober: Prober, pod: Pod) -> str:
    """The kubelet would find out only a minute later, and then kill every such pod at once."""
    address = pod.addresses[0]
    if not pod.liveness_port or not prober.refuses_connections(address, pod.liveness_port):
        return ""
    if not prober.accepts_connections({address: pod.readiness_port}):
        return ""  # a NetworkPolicy keeps this unit from both ports
    return f"nothing listens on port {pod.liveness_port} for its liveness probe"


def examine(prober: Prober, observed: Observed, unit: str, domain: str) -> Probes:
    examiner, record = Examiner.of(observed, domain), observed.record
    # Which domain others' pods serve is not known until they have been inherited from.
    roles = (Role.SERVER, Role.CANARY, *[Role.FOREIGN] * bool(record.domain))
    pods = [pod for pod in observed.pods if pod.ready and pod.addresses and pod.role in roles]
    faults = _ask_pods(prober, examiner, pods)
    probe_ports = {pod.addresses[0]: pod.readiness_port for pod in pods if pod.readiness_port}
    if not (
        "" in faults.values() or unit in record.probers or prober.accepts_connections(probe_ports)
    ):
        return Probes(faults, reaches_pods=False)

    canary = record.incoming and observed.canary_of(record.incoming.revision)
    failed_check = ""
    if record.incoming and canary and faults.get(canary.name) == "":
        question, checks = examiner.for_pod(canary), record.incoming.checks
        failed_check, fault = witness.first_failure(prober, question, record.address, checks)
        faults[canary.name] = fault or _liveness_fault(prober, canary)

    silent = False
    if record.address and any(faults.get(name) == "" for name in observed.endpoints):
        question = examiner.for_service(record.address)
        silent = not prober.ask([question])[question].resolved
    return Probes(
        faults,
        reaches_pods=True,
        service_silent=silent and reaches_services(prober, observed),
        failed_check=failed_check,
    )
