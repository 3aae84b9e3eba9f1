"""Whether a revision that has passed its canary fails in service."""

from cluster_dns.model.objects.names import Role
from cluster_dns.model.state.observed import Observed, Pod
from cluster_dns.model.state.record import MANAGED, Probation, Revision

LENGTH = 600  # seconds, so that `update-status` alone looks at least once
CRASHES = 2  # one may be chance
WRONG_FOR = 10  # seconds


def pods_of(revision: Revision, observed: Observed) -> list[Pod]:
    servers = observed.with_role(Role.SERVER)
    return [pod for pod in servers if pod.revision == revision.id and observed.is_alive(pod)]


def restarts(pods: list[Pod]) -> int:
    """A container that ended for an unknown reason went down with its node."""
    return sum(pod.restarts for pod in pods if pod.last_end != "Unknown")


def answer_wrongly(pods: list[Pod], observed: Observed) -> bool:
    """Silence is no proof, as this unit may have lost its way. A pod that hangs is restarted."""
    ready = {pod.name for pod in pods if pod.ready}
    return bool(ready) and ready <= observed.probes.answering_wrongly


def running(observed: Observed) -> Probation | None:
    record = observed.record
    probation = record.probation if record.active and record.phase in MANAGED else None
    return probation if probation and 0 <= observed.now - probation.since < LENGTH else None


def has_outage(observed: Observed) -> bool:
    """Queries that pile up for a dead forwarder can bring down any revision."""
    watch, zones = observed.record.watch, observed.probes.zones
    return bool(watch and any(zones.get(z, z in watch.down_since) for z in watch.answered))


def failure(observed: Observed) -> str:
    """Return how the active revision has failed its probation, if it has."""
    probation, active = running(observed), observed.record.active
    if not probation or not active or has_outage(observed):
        return ""
    pods = pods_of(active, observed)
    if restarts(pods) - probation.restarts >= CRASHES:
        worst = max(pods, key=lambda pod: pod.restarts)
        return f"crashed ({worst.trouble or worst.last_end})"
    has_lasted = 0 < probation.wrong_since <= observed.now - WRONG_FOR
    return "failed the cluster's names" if has_lasted and answer_wrongly(pods, observed) else ""
