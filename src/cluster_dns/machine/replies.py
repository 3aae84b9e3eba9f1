"""Tell each charm that asked for a record whether it is served."""

from cluster_dns.dns.providers import inherit
from cluster_dns.model.record import Record
from cluster_dns.model.rules import Rules
from cluster_dns.model.settings import DELEGATED
from cluster_dns.options.delegation import Outcome, Ruling

Replies = dict[int, list[dict[str, str]]]  # by relation


def _reply(ruling: Ruling, record: Record, served: Rules, accepted: set[str]) -> dict[str, str]:
    outcome, description = ruling.outcome, ruling.description
    if outcome is Outcome.PENDING and ruling.record:
        if served.has_record(*ruling.record[:3]):
            outcome = Outcome.APPROVED
        elif record.active and not record.incoming and str(ruling.record) in accepted:
            outcome, description = Outcome.FAILURE, f"{record.active.provider} cannot serve it"
        else:
            description = "it is not served yet; the DNS charm's status says why"
    return {"uuid": ruling.uuid, "status": outcome, "description": description}


def to_requests(rulings: dict[int, list[Ruling]], record: Record) -> Replies:
    """A request is approved only once the revision that serves has its record."""
    served, options = Rules(), record.options or {}
    if record.active and record.frontend and any(rulings.values()):
        served = inherit.served_by(record.active, record.frontend.pod_port)
    is_rendered = DELEGATED not in record.changed_since_target
    accepted = set(str(options.get(DELEGATED, "")).splitlines()) if is_rendered else set()
    return {
        relation: [_reply(ruling, record, served, accepted) for ruling in each]
        for relation, each in rulings.items()
    }
