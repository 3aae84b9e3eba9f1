"""Tell each charm that asked for a record whether it is served."""

from cluster_dns.dns.providers import inherit
from cluster_dns.model.answers.rules import Rules
from cluster_dns.model.state.record import Record
from cluster_dns.model.state.revision import Revision
from cluster_dns.options.tenants import Decision, RequestStatus, TenantDecisions

Replies = dict[int, list[dict[str, str]]]  # by relation


def _reply(decision: Decision, active: Revision | None, served: Rules) -> dict[str, str]:
    status, description = decision.status, decision.description
    if grant := decision.grant:
        if served.has_record(grant.name, grant.kind, grant.data):
            status = RequestStatus.APPROVED
        elif active and grant in active.source.tenants:
            status, description = RequestStatus.FAILURE, f"{active.provider} cannot serve it"
        else:
            description = "it is not served yet; the DNS charm's status says why"
    return {"uuid": decision.uuid, "status": status, "description": description}


def to_requests(tenancy: TenantDecisions, record: Record) -> Replies:
    """Return the replies. A request is approved only once the active revision has its record."""
    served, replies = Rules(), Replies({relation: [] for relation in tenancy.relations})
    if record.active and record.service and tenancy.decisions:
        served = inherit.served_by(record.active, record.service.pod_port)
    for decision in tenancy.decisions:
        if decision.relation is not None:
            replies[decision.relation].append(_reply(decision, record.active, served))
    return replies
