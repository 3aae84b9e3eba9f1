"""Ask the pods and the Service real questions, and judge what they say."""

from collections.abc import Sequence
from dataclasses import replace

from cluster_dns.dns import compare_answers
from cluster_dns.dns.health_query import HealthQuery
from cluster_dns.dns.questions import DnsClient, Prober
from cluster_dns.kube.client import Cluster
from cluster_dns.model.answers.rules import RequiredName
from cluster_dns.model.inputs.settings import RuntimeSettings
from cluster_dns.model.objects.names import Role
from cluster_dns.model.state.observed import Comparison, Observed, Pod, Probes
from cluster_dns.model.state.record import Forwarders, Record


def reaches_services(prober: Prober, observed: Observed) -> bool:
    """A unit with no kube-proxy of its own reaches no Service, not even the API server's."""
    return prober.accepts_connections([(observed.api_address, 443)])


def _ask_pods(
    prober: DnsClient, health_query: HealthQuery, pods: list[Pod]
) -> tuple[dict[str, str], frozenset[str]]:
    """Return what is wrong with each pod's answer, if anything, and those that gave a wrong one."""
    asked = [(pod.name, health_query.for_pod(pod)) for pod in pods]
    canaries = (pod for pod in pods if pod.role is Role.CANARY)
    asked += [(pod.name, health_query.for_pod(pod)._replace(tcp=True)) for pod in canaries]
    answers = prober.ask(question for _, question in asked)
    faults: dict[str, str] = {}
    for name, question in asked:
        faults[name] = faults.get(name) or health_query.fault(question, answers[question])
    replied = {name for name, question in asked if answers[question].is_a_reply}
    return faults, frozenset(filter(faults.get, replied))


def _liveness_fault(prober: Prober, pod: Pod) -> str:
    """The kubelet would find out only a minute later, and then kill every such pod at once."""
    address = pod.addresses[0]
    for port, path in pod.liveness:
        # A NetworkPolicy may keep this unit from every port.
        if prober.refuses_connections(address, port) and prober.accepts_connections(
            [(address, pod.readiness_port)]
        ):
            return f"nothing listens on port {port} for its liveness probe"
        # A 5xx may pass as the pod warms up, and a path that is not there never will.
        if path and 400 <= (status := prober.http_status(address, port, path) or 0) < 500:
            return f"its liveness probe gets {status} for {path}"
    return ""


def _active_pod(pods: list[Pod], record: Record) -> Pod | None:
    return next((pod for pod in pods if record.active and pod.revision == record.active.id), None)


def _ask_zones(
    client: DnsClient,
    health_query: HealthQuery,
    pods: list[Pod],
    record: Record,
    earlier: Observed | None,
) -> dict[str, str]:
    """A zone that is dead takes seconds to ask, so what this hook has found already stands."""
    known = earlier.probes.zones if earlier and earlier.record.active == record.active else {}
    pod = _active_pod(pods, record)
    if not pod:
        return {}
    watch = (
        record.watch
        if record.watch and record.watch.revision == pod.revision
        else Forwarders("", ())
    )
    watched = watch.zones
    question, label = health_query.for_pod(pod), compare_answers.fresh_label()
    zones = dict.fromkeys((*watched, *record.unanswered_zones))
    asked = {
        zone: question._replace(name=f"{label}.{zone or watch.outside}", kind="A")
        for zone in zones
        if zone not in known
    }
    answers = client.ask(asked.values(), tries=2, patience=1.5)
    found = {zone: answers[each] for zone, each in asked.items()}
    # A new zone that is not a forwarder's may be one that an `acl` guards.
    failures = {
        zone: ""
        if each.resolved or (each.outcome == "REFUSED" and zone not in watched)
        else each.outcome
        for zone, each in found.items()
    }
    return {zone: (known | failures)[zone] for zone in zones}


def _compare(
    client: DnsClient,
    health_query: HealthQuery,
    observed: Observed,
    old: list[Pod],
    fresh: Pod | None,
) -> Comparison:
    record = observed.record
    assert record.incoming
    canary = observed.canary_of(record.incoming.revision)
    assert canary
    other = fresh or next((pod for pod in old if pod.revision != canary.revision), None)
    found = compare_answers.compare(
        client,
        health_query.for_pod(canary),
        health_query.for_pod(other) if other else None,
        record.incoming.checks,
        record.hold.from_answers,
    )
    return found._replace(is_with_fresh_pod=fresh is not None)


def _ask_required(
    client: DnsClient, health_query: HealthQuery, pods: list[Pod], required: Sequence[RequiredName]
) -> dict[RequiredName, str]:
    if not pods or not required:
        return {}
    pod = health_query.for_pod(pods[0])
    asked = {each: pod._replace(name=each.name, kind=each.kind) for each in required}
    answers = client.ask(asked.values(), tries=2, patience=2.5)
    found = {each: answers[question] for each, question in asked.items()}
    return {
        each: str(answer) for each, answer in found.items() if not each.is_met_by(answer.records)
    }


def _canaries(observed: Observed) -> tuple[Pod | None, Pod | None]:
    """Return the rollout's canary, and the fresh pod of the old revision, if they are ready."""
    incoming, active = observed.record.incoming, observed.record.active
    found = [
        each and observed.canary_of(each)
        for each in (incoming and incoming.revision, incoming and active)
    ]
    canary, fresh = (pod if pod and pod.ready and pod.addresses else None for pod in found)
    return canary, fresh


def _servers(pods: list[Pod], observed: Observed) -> list[Pod]:
    return [pod for pod in pods if pod.name in observed.endpoints and pod.role is not Role.CACHE]


def _through_api_server(
    cluster: Cluster,
    health_query: HealthQuery,
    observed: Observed,
    pods: list[Pod],
    runtime: RuntimeSettings,
    earlier: Observed | None,
) -> Probes:
    """Each question costs the API server, so only what is on trial is asked, and one server."""
    (canary, fresh), old = _canaries(observed), _servers(pods, observed)
    cache = observed.record.node_cache
    untried = [pod for pod in pods if pod.role is Role.CACHE and cache and not cache.is_in_use]
    on_trial = [*filter(None, [canary]), *untried[:3]]
    tunnel = cluster.tunnel({pod.addresses[0]: pod.name for pod in pods})
    faults, _ = _ask_pods(tunnel, health_query, on_trial)
    comparison = Comparison() if canary else None
    if canary and not faults[canary.name]:
        comparison = _compare(tunnel, health_query, observed, old, fresh)
    unmet = _ask_required(tunnel, health_query, old, runtime.required_names)
    zones = _ask_zones(tunnel, health_query, old, observed.record, earlier)
    has_new_failure = any(zones.values()) and not (earlier and earlier.probes.zones == zones)
    if has_new_failure and (asked := _active_pod(old, observed.record)):
        # The silence may be the pod's own, or its node's.
        own_faults, _ = _ask_pods(tunnel, health_query, [asked])
        zones = {} if own_faults[asked.name] else zones
    if tunnel.is_refused:
        return Probes()
    return Probes(faults, comparison=comparison, zones=zones, unmet_names=unmet)


def _reaches(
    prober: Prober, health_query: HealthQuery, pods: list[Pod], earlier: Observed | None
) -> bool:
    """Where packets vanish, finding that out takes a second, so it is done once in a hook."""
    if earlier and earlier.probes.is_out_of_reach:
        return False
    ports = (
        (pod, port) for pod in pods for port in (health_query.for_pod(pod).port, pod.readiness_port)
    )
    return prober.accepts_connections((pod.addresses[0], port) for pod, port in ports if port)


def examine(
    prober: Prober,
    cluster: Cluster,
    observed: Observed,
    unit: str,
    runtime: RuntimeSettings,
    earlier: Observed | None,
) -> Probes:
    health_query, record = HealthQuery.of(observed, runtime.domain), observed.record
    # Which domain others' pods serve is not known until they have been inherited from.
    roles = [Role.SERVER, Role.CANARY, Role.CACHE]
    if record.domain:
        roles.append(Role.FOREIGN)
    pods = [pod for pod in observed.pods if pod.ready and pod.addresses and pod.role in roles]
    if unit not in record.probers and not _reaches(prober, health_query, pods, earlier):
        found = _through_api_server(cluster, health_query, observed, pods, runtime, earlier)
        return replace(found, is_out_of_reach=bool(pods))
    faults, answering_wrongly = _ask_pods(prober, health_query, pods)
    answering = [pod for pod in _servers(pods, observed) if not faults[pod.name]]
    (canary, fresh), comparison = _canaries(observed), None
    if canary and not faults[canary.name]:
        fresh = fresh if fresh and not faults[fresh.name] else None
        comparison = _compare(prober, health_query, observed, answering, fresh)
        faults[canary.name] = _liveness_fault(prober, canary)
    silent = False
    if record.address and answering:
        question = health_query.for_service(record.address)
        silent = not prober.ask([question])[question].resolved
    return Probes(
        faults,
        reaches_pods=True,
        answering_wrongly=answering_wrongly,
        service_silent=silent and reaches_services(prober, observed),
        comparison=comparison,
        zones=_ask_zones(prober, health_query, answering, record, earlier),
        unmet_names=_ask_required(prober, health_query, answering, runtime.required_names),
    )
