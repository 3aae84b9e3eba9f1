"""Tell each charm that asked for a record whether it is served."""

from cluster_dns.dns.providers import inherit
from cluster_dns.model.answers.rules import Rules
from cluster_dns.model.state.record import Record
from cluster_dns.model.state.revision import Revision
from cluster_dns.options.tenants import RequestStatus, Ruling, Tenancy

Replies = dict[int, list[dict[str, str]]]  # by relation


def _reply(ruling: Ruling, active: Revision | None, served: Rules) -> dict[str, str]:
    status, description = ruling.status, ruling.description
    if grant := ruling.grant:
        if served.has_record(grant.name, grant.kind, grant.data):
            status = RequestStatus.APPROVED
        elif active and grant in active.source.tenants:
            status, description = RequestStatus.FAILURE, f"{active.provider} cannot serve it"
        else:
            description = "it is not served yet; the DNS charm's status says why"
    return {"uuid": ruling.uuid, "status": status, "description": description}


def to_requests(tenancy: Tenancy, record: Record) -> Replies:
    """Return the replies. A request is approved only once the active revision has its record."""
    served, replies = Rules(), Replies({relation: [] for relation in tenancy.relations})
    if record.active and record.service and tenancy.rulings:
        served = inherit.served_by(record.active, record.service.pod_port)
    for ruling in tenancy.rulings:
        if ruling.relation is not None:
            replies[ruling.relation].append(_reply(ruling, record.active, served))
    return replies
