"""Keep the list of forwarders that every hook asks a pod about, so that a dead one is named."""

from collections.abc import Iterable

from cluster_dns.dns import forwarded_zones, served
from cluster_dns.dns.forwarded_zones import MAX_WATCHED
from cluster_dns.dns.providers import inherit
from cluster_dns.dns.providers.base import ClusterTraits
from cluster_dns.model.state.observed import Observed
from cluster_dns.model.state.record import Forwarders
from cluster_dns.state_machine.plan import Plan

_MAX_UNANSWERED = 20


def with_new_zones(plan: Plan, zones: Iterable[str]) -> Plan:
    """Note zones that a change has added, to be asked until they answer."""
    known = plan.record.forwarders
    unanswered = tuple(dict.fromkeys((*zones, *known.unanswered)))[:_MAX_UNANSWERED]
    return plan.with_record(forwarders=known.replace(unanswered=unanswered))


def follow_active_revision(plan: Plan, observed: Observed) -> Plan:
    """Read the zones from a new revision. They are stored, as reading is slow for a large one."""
    known, active, service = plan.record.forwarders, plan.record.active, plan.record.service
    if not active or not service or known.revision == active.id:
        return plan
    traits = ClusterTraits(service.pod_port, observed.api_address, False, active.provider, None)
    facts = served.read(inherit.config_of(active), observed.configmaps, traits)
    zones = tuple(zone.subject for zone in forwarded_zones.to_watch(facts, MAX_WATCHED))
    found = Forwarders(
        active.id, zones, forwarded_zones.outside_domain(facts), unanswered=known.unanswered
    )
    return plan.with_record(forwarders=found)


def with_answers(plan: Plan, observed: Observed) -> Plan:
    """Note which zones have answered, and since when any of those has not."""
    known, probes = plan.record.forwarders, observed.probes
    answered = {*known.answered, *probes.answering_zones.intersection(known.zones)}
    down = answered & {*known.down_since, *probes.zone_errors} - probes.answering_zones
    found = known.replace(
        answered=tuple(sorted(answered)),
        down_since={zone: known.down_since.get(zone, int(observed.now)) for zone in sorted(down)},
        unanswered=tuple(zone for zone in known.unanswered if zone not in probes.answering_zones),
    )
    return plan.with_record(forwarders=found)
