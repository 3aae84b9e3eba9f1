"""Keep the list of forwarders that every hook asks a pod about, so that a dead one is named."""

from cluster_dns.dns import checks, served
from cluster_dns.dns.providers import inherit
from cluster_dns.dns.providers.base import ClusterTraits
from cluster_dns.model.state.observed import Observed
from cluster_dns.model.state.record import Forwarders
from cluster_dns.state_machine.plan import Plan

MOST_WATCHED = 10


def _with_outages(watch: Forwarders, observed: Observed) -> Forwarders:
    faults = {zone: how for zone, how in observed.probes.zones.items() if zone in watch.zones}
    answered = {*watch.answered, *(zone for zone, how in faults.items() if not how)}
    down = [zone for zone in answered if faults.get(zone, zone in watch.down_since)]
    since = {zone: watch.down_since.get(zone, int(observed.now)) for zone in down}
    return watch.replace(answered=tuple(sorted(answered)), down_since=since)


def update(plan: Plan, observed: Observed) -> Plan:
    """It is stored, since reading a large config would slow every idle hook."""
    record, active = plan.record, plan.record.active
    unanswered = (zone for zone in record.unanswered_zones if observed.probes.zones.get(zone) != "")
    plan = plan.with_record(unanswered_zones=tuple(unanswered))
    if not active or not record.service:
        return plan
    if record.watch and record.watch.revision == active.id:
        return plan.with_record(watch=_with_outages(record.watch, observed))
    traits = ClusterTraits(
        record.service.pod_port, observed.api_address, False, active.provider, None
    )
    facts = served.read(inherit.config_of(active), observed.configmaps, traits)
    zones = checks.zones_to_watch(facts, MOST_WATCHED)
    return plan.with_record(
        watch=Forwarders(
            active.id, tuple(zone.subject for zone in zones), checks.outside_domain(facts)
        )
    )
