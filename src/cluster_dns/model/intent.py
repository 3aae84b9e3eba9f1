"""What Juju tells the charm: the options, who it is, and what an action asks for."""

from dataclasses import dataclass, field

from cluster_dns.model.history import Entry
from cluster_dns.model.record import UNDER_NONE, Record, Request
from cluster_dns.model.settings import Options


@dataclass(frozen=True)
class Intent:
    options: Options
    model: str
    unit: str
    install: int | None = None  # unknown until the peer relation exists
    mirror: Record | None = None
    cluster_registry: str = ""
    related: bool = False  # whether anyone takes the DNS address from us
    request: Request | None = None
    asked_at: str = ""
    rollback_to: Entry | None = None  # the one that replaced that revision
    mirror_format: int = 0  # a newer one gives no `mirror`
    # By relation: the application, and the records that it asks for, as it wrote them.
    record_requests: dict[int, tuple[str, str]] = field(default_factory=dict)

    @property
    def application(self) -> str:
        return self.unit.partition("/")[0]

    @property
    def owner(self) -> str:
        return f"{self.model}/{self.application}"

    def inheritance_request(self, record: Record) -> Request | None:
        """Return the `inherit` that is asked for now, or that was held and has not been dropped."""
        if self.request in (Request.INHERIT, Request.FORGET):
            return self.request
        return None if self.request is Request.RETRY else record.held_request

    def looks_for_predecessor(self, record: Record) -> bool:
        return record.phase in UNDER_NONE or self.inheritance_request(record) is not None
