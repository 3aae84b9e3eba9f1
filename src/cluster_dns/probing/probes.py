"""Ask the pods and the Service real questions, and judge their answers."""

from collections.abc import Iterable

from cluster_dns.comparison import judge
from cluster_dns.comparison.asker import Asker
from cluster_dns.dns.health_query import HealthQuery
from cluster_dns.dns.questions import Answer, Network, fresh_label
from cluster_dns.model.inputs.settings import RuntimeSettings
from cluster_dns.model.objects.names import Role
from cluster_dns.model.state.observed import Observed, Pod, Probes, Route
from cluster_dns.model.state.record import Phase, Record
from cluster_dns.model.state.revision import Revision
from cluster_dns.probing.dependencies import Dependencies
from cluster_dns.probing.pod_access import PodAccess

_SILENT_AFTER = 1.5  # seconds
_MAX_NEW_CACHES = 3  # that are asked by port-forward, where each question costs the API server


def _with_answers(probes: Probes, query: HealthQuery, pods: list[Pod], asker: Asker) -> Probes:
    """Ask each pod for the cluster's own name, and a canary over TCP too."""
    asked = [(pod.name, query.for_pod(pod)) for pod in pods]
    asked += [(p.name, query.for_pod(p)._replace(tcp=True)) for p in pods if p.role is Role.CANARY]
    answers = asker.ask(question for _, question in asked)
    asked = [(name, question) for name, question in asked if answers[question].was_asked]
    errors = {
        name: error
        for name, each in reversed(asked)
        if (error := query.problem(each, answers[each]))
    }
    replied = {name for name, question in asked if answers[question].is_a_reply}
    return probes.replace(
        errors=errors,
        answering=frozenset(name for name, _ in asked if name not in errors),
        answering_wrongly=frozenset(replied & errors.keys()),
    )


def liveness_error(network: Network, pod: Pod) -> str | None:
    """Try the pod's liveness probes. A kubelet would fail them later, on all pods at once."""
    address = pod.addresses[0]
    for port, path in pod.liveness:
        # A NetworkPolicy may keep this unit from every port.
        is_closed = network.refuses_connections(address, port)
        if is_closed and network.accepts_connections([(address, pod.readiness_port)]):
            return f"nothing listens on port {port} for its liveness probe"
        # A 5xx may pass as the pod warms up, and a path that is not there never will.
        if path and (page := network.http_get(address, port, path)) and 400 <= page.status < 500:
            return f"its liveness probe gets {page.status} for {path}"
    return None


def _ready_canary(revision: Revision | None, observed: Observed) -> Pod | None:
    pod = observed.canary_of(revision) if revision else None
    return pod if pod and pod.ready and pod.addresses else None


def _servers(observed: Observed) -> list[Pod]:
    """Return the pods that get the Service's queries in the end, and are not known to fail."""
    return [pod for pod in observed.serving() if pod.addresses]


def _pods_to_ask(observed: Observed, canary: Pod | None, is_direct: bool) -> list[Pod]:
    record = observed.record
    ready = [pod for pod in observed.pods if pod.ready and pod.addresses]
    if is_direct:
        # Which domain others' pods serve is not known until they have been inherited from.
        others = [Role.FOREIGN] if record.revisions.domain else []
        asked = (Role.SERVER, Role.CANARY, Role.CACHE, *others)
        return [pod for pod in ready if pod.role in asked]
    is_cache_new = record.node_cache and not record.node_cache.is_in_use
    caches = [pod for pod in ready if pod.role is Role.CACHE and is_cache_new]
    is_draining = record.phase is Phase.DRAINING or record.draining  # old pods stop if these answer
    servers = [pod for pod in ready if pod.role is Role.SERVER and is_draining]
    return [*filter(None, [canary]), *caches[:_MAX_NEW_CACHES], *servers]


def ask_pods(dependencies: Dependencies, observed: Observed, domain: str) -> Observed:
    """Add what the pods answer by themselves."""
    access, query = PodAccess(dependencies, observed), HealthQuery.of(observed, domain)
    incoming = observed.record.incoming
    canary = _ready_canary(incoming.revision if incoming else None, observed)
    if not (pods := _pods_to_ask(observed, canary, access.is_direct)):
        return observed
    probes = _with_answers(observed.probes, query, pods, access.asker)
    is_answering = canary and access.is_direct and canary.name in probes.answering
    if canary and is_answering and (error := liveness_error(dependencies.network, canary)):
        probes = probes.replace(errors=probes.errors | {canary.name: error})
    return observed.replace(probes=Probes(Route.NONE) if access.is_refused else probes)


def ask_service(dependencies: Dependencies, observed: Observed, domain: str) -> Observed:
    """Add whether the DNS Service is silent though its pods answer."""
    access, address = PodAccess(dependencies, observed), observed.record.address
    if not access.is_direct or not address or not _servers(observed):
        return observed
    question = HealthQuery.of(observed, domain).for_service(address)
    is_silent = not access.asker.ask([question])[question].resolved and access.reaches_services()
    return observed.replace(probes=observed.probes.replace(service_silent=is_silent))


def _zones_to_ask(record: Record, pod: Pod) -> tuple[str, ...]:
    known = record.forwarders
    if not record.active or pod.revision != record.active.id:
        return ()
    return (*(known.zones if known.revision == pod.revision else ()), *known.unanswered)


def failing_zones(
    access: PodAccess, observed: Observed, pod: Pod, zones: Iterable[str] | None = None
) -> dict[str, Answer]:
    """Return the zones for which the pod gets no answer, of these or else of the watched ones."""
    known, server = observed.record.forwarders, HealthQuery.of(observed).for_pod(pod)
    asked = {
        server._replace(name=f"{fresh_label()}.{zone or known.outside}", kind="A"): zone
        for zone in ((known.zones or ("",)) if zones is None else zones)
        for _ in range(3)  # as one packet may be lost
    }
    answers = access.asker.ask(asked, 1, _SILENT_AFTER)
    working = {zone for question, zone in asked.items() if answers[question].resolved}
    return {zone: answers[question] for question, zone in asked.items() if zone not in working}


def ask_forwarders(
    dependencies: Dependencies, observed: Observed, settings: RuntimeSettings
) -> Observed:
    """Add what one server answers for each forwarded zone and each required name."""
    record, probes = observed.record, observed.probes
    active = record.active.id if record.active else ""
    pod = min(_servers(observed), key=lambda each: each.revision != active, default=None)
    if not pod or probes.route in (Route.UNKNOWN, Route.NONE):
        return observed
    access, query = PodAccess(dependencies, observed), HealthQuery.of(observed, settings.domain)
    own, label = query.for_pod(pod), fresh_label()
    zones = {
        zone: own._replace(name=f"{label}.{zone or record.forwarders.outside}", kind="A")
        for zone in _zones_to_ask(record, pod)
    }
    required = {r: own._replace(name=r.name, kind=r.kind) for r in settings.required_names}
    timeout = 2.5 if required else _SILENT_AFTER
    answers = access.asker.ask([own, *zones.values(), *required.values()], 2, timeout)
    if access.is_refused:
        return observed.replace(probes=probes.replace(route=Route.NONE))
    if not answers[own].is_a_reply:  # the silence is the pod's own, or its node's
        return observed
    # A new zone that is not a forwarder's may be one that an `acl` guards.
    errors = {
        zone: answer.outcome
        for zone, question in zones.items()
        if not (answer := answers[question]).resolved and answer.was_asked
        if answer.outcome != "REFUSED" or zone in record.forwarders.zones
    }
    unmet = {
        r: str(answers[q])
        for r, q in required.items()
        if answers[q].was_asked and not judge.is_as_expected(r.check, answers[q])
    }
    probes = probes.replace(
        answering=probes.answering | (set() if query.problem(own, answers[own]) else {pod.name}),
        forwarders_asked_at=observed.now,
        zone_errors=errors,
        answering_zones=frozenset(
            z for z, q in zones.items() if z not in errors and answers[q].was_asked
        ),
        unmet_names=unmet,
    )
    return observed.replace(probes=probes)
