"""Ask the pods and the Service real questions, and judge what they say."""

from collections.abc import Callable

from cluster_dns.dns import compare_answers
from cluster_dns.dns.questions import Prober
from cluster_dns.dns.witness import Examiner
from cluster_dns.model.hold import Difference
from cluster_dns.model.names import Role
from cluster_dns.model.observed import Observed, Pod, Probes
from cluster_dns.model.record import Record, Stage
from cluster_dns.model.settings import BUSY_DRAIN

_MOST_PODS_COUNTED = 3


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


def _ask_zones(
    prober: Prober, examiner: Examiner, pods: list[Pod], record: Record, known: dict[str, str]
) -> dict[str, str]:
    """A zone that is dead takes seconds to ask, so `known` has what this hook has found already."""
    pod = next((each for each in pods if record.active and each.revision == record.active.id), None)
    if not pod:
        return {}
    watched = record.watch.zones if record.watch and record.watch.revision == pod.revision else ()
    question, label = examiner.for_pod(pod), compare_answers.fresh_label()
    zones = dict.fromkeys((*watched, *record.unanswered_zones))
    asked = {
        zone: question._replace(name=f"{label}.{zone or 'invalid'}", kind="A")
        for zone in zones
        if zone not in known
    }
    answers = prober.ask(asked.values(), tries=2)
    found = {zone: answers[each] for zone, each in asked.items()}
    # A new zone that is not a forwarder's may be one that an `acl` guards.
    failures = {
        zone: ""
        if each.resolved or (each.outcome == "REFUSED" and zone not in watched)
        else each.outcome
        for zone, each in found.items()
    }
    return {zone: (known | failures)[zone] for zone in zones}


def drained_pods(observed: Observed, drain: int) -> list[Pod]:
    """Return a predecessor's pods, from the end of their drain until they must be stopped."""
    saved = observed.record.predecessor
    if not saved or saved.stage is not Stage.DRAINING:
        return []
    if not drain <= observed.now - saved.since < BUSY_DRAIN:
        return []
    return [pod for pod in observed.with_role(Role.FOREIGN) if pod.ready and pod.addresses]


def are_queried(
    pods: list[Pod], count: Callable[[str], float | None], sleep: Callable[[float], None]
) -> bool:
    """Say whether these pods' metrics show a query within the next second."""
    counts = {pod.addresses[0]: count(pod.addresses[0]) for pod in pods[:_MOST_PODS_COUNTED]}
    before = {address: each for address, each in counts.items() if each is not None}
    if before:
        sleep(1)
    return any((count(address) or 0) > each for address, each in before.items())


def examine(
    prober: Prober, observed: Observed, unit: str, domain: str, earlier: Observed | None
) -> Probes:
    examiner, record = Examiner.of(observed, domain), observed.record
    # Which domain others' pods serve is not known until they have been inherited from.
    roles = [Role.SERVER, Role.CANARY]
    if record.domain:
        roles.append(Role.FOREIGN)
    pods = [pod for pod in observed.pods if pod.ready and pod.addresses and pod.role in roles]
    faults = _ask_pods(prober, examiner, pods)
    probe_ports = {pod.addresses[0]: pod.readiness_port for pod in pods if pod.readiness_port}
    if not (
        "" in faults.values() or unit in record.probers or prober.accepts_connections(probe_ports)
    ):
        return Probes(faults, reaches_pods=False)

    incoming, differences = record.incoming, tuple[Difference, ...]()
    answering = [pod for pod in pods if not faults[pod.name] and pod.name in observed.endpoints]
    canary = incoming and observed.canary_of(incoming.revision)
    if incoming and canary and faults.get(canary.name) == "":
        old = next((pod for pod in answering if pod.revision != incoming.revision.id), None)
        old_pod = examiner.for_pod(old) if old else None
        differences = compare_answers.compare(
            prober, examiner.for_pod(canary), old_pod, incoming.checks, record.hold.from_answers
        )
        faults[canary.name] = _liveness_fault(prober, canary)

    silent = False
    if record.address and answering:
        question = examiner.for_service(record.address)
        silent = not prober.ask([question])[question].resolved
    is_same = earlier and earlier.record.active == record.active
    known = earlier.probes.zones if earlier and is_same else {}
    return Probes(
        faults,
        reaches_pods=True,
        service_silent=silent and reaches_services(prober, observed),
        differences=differences,
        zones=_ask_zones(prober, examiner, answering, record, known),
    )
