"""What could not be checked, and the right that would allow it."""

from collections.abc import Callable
from typing import TypeVar

from cluster_dns.kube.connection import RefusedError
from cluster_dns.model.findings.messages import StatusError, one_line, shorten
from cluster_dns.model.findings.status import Hop

T = TypeVar("T")


class Gaps:
    def __init__(self) -> None:
        self.by_hop: dict[Hop, dict[str, None]] = {}

    def add(self, hop: Hop, reason: str) -> None:
        self.by_hop.setdefault(hop, {})[reason] = None

    def read(self, hop: Hop, right: str, read: Callable[[], T]) -> T | None:
        """Return what `read` gives, or note why this hop lacks it. `right` is as `list pods`."""
        try:
            return read()
        except StatusError as error:
            is_forbidden = isinstance(error, RefusedError) and error.code == 403
            failure = f"could not {right}: {shorten(one_line(error.finding.cause), 120)}"
            self.add(hop, f"needs the right to {right}" if is_forbidden else failure)
            return None
