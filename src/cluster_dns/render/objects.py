"""Render every object that the record calls for."""

from cluster_dns.model.names import Json, Topology, key_of
from cluster_dns.model.observed import Observed
from cluster_dns.model.record import Record
from cluster_dns.model.settings import Scaling, Settings
from cluster_dns.render.autoscaler import autoscaler
from cluster_dns.render.workload import access, budget, scaling, workload


def render(settings: Settings, record: Record, observed: Observed) -> list[Json]:
    """What serves comes first, so that a fault in something new cannot hold up its repair."""
    active, incoming = record.active, record.incoming
    revisions = [each for each in (active, incoming and incoming.revision) if each]
    running = [each for each in revisions if each is active or (incoming and incoming.proven)]
    # Where two revisions share a workload, it has the template of the newer.
    by_workload = {observed.workload_key(revision): revision for revision in running}
    found: list[Json] = []
    for revision in revisions:
        found += [*access(revision.account, revisions), revision.config]
        if by_workload.get(observed.workload_key(revision)) is revision:
            found.append(workload(revision, settings, record, observed))
    if deployments := [each for each in running if each.topology is Topology.DEPLOYMENT]:
        found += budget(deployments[0], observed)
        if scaling(settings, record) is Scaling.PROPORTIONAL:
            found += autoscaler(deployments[0], settings, record, observed)
    return list({key_of(manifest): manifest for manifest in found}.values())
