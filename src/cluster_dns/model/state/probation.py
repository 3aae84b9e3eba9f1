"""Tell whether a revision that has passed its canary fails in service."""

from cluster_dns.model.objects.names import Role
from cluster_dns.model.state.observed import Observed, Pod
from cluster_dns.model.state.record import MANAGED
from cluster_dns.model.state.revision import Revision

LENGTH = 600  # seconds, so that `update-status` alone checks at least once
CRASHES = 2  # of one pod; a single event can restart every pod once
WRONG_FOR = 10  # seconds


def pods_of(revision: Revision, observed: Observed) -> list[Pod]:
    servers = observed.with_role(Role.SERVER)
    return [pod for pod in servers if pod.revision == revision.id and observed.is_alive(pod)]


def crashes(pods: list[Pod]) -> dict[str, int]:
    """Count each pod's crashes. One that ended for an unknown reason went down with its node."""
    return {pod.name: pod.crashes for pod in pods if pod.crashes and pod.last_end != "Unknown"}


def answer_wrongly(pods: list[Pod], observed: Observed) -> bool:
    """Say whether all ready pods give a wrong answer.

    Silence is no proof, as this unit may have lost its route. A pod that hangs is restarted.
    """
    ready = {pod.name for pod in pods if pod.ready}
    return bool(ready) and ready <= observed.probes.answering_wrongly


def is_forwarder_down(observed: Observed) -> bool:
    """Say whether queries may be piling up for a dead forwarder, which can crash any revision."""
    known, probes = observed.record.forwarders, observed.probes
    down = (known.down_since.keys() | probes.zone_errors.keys()) - probes.answering_zones
    return not down.isdisjoint(known.answered)


def failure(observed: Observed) -> str | None:
    """Return how the active revision has failed its probation, if it has."""
    record = observed.record
    probation, active = record.probation, record.active
    if not probation or not active or record.phase not in MANAGED or is_forwarder_down(observed):
        return None
    if not 0 <= observed.now - probation.since < LENGTH:
        return None
    pods = pods_of(active, observed)
    counts = crashes(pods)
    for pod in pods:
        if counts.get(pod.name, 0) - probation.excused_crashes.get(pod.name, 0) >= CRASHES:
            return f"crashed ({pod.failure_reason or pod.last_end})"
    has_lasted = 0 < probation.wrong_since <= observed.now - WRONG_FOR
    return "failed the cluster's names" if has_lasted and answer_wrongly(pods, observed) else None
