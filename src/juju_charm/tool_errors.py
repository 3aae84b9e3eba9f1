"""Turn a hook tool's failure into a finding.

Tools can fail, as on a relation whose other model is gone, and that must stop nothing else.
"""

import logging
from collections.abc import Callable
from typing import TypeVar

import ops

from cluster_dns.model.findings.messages import Message, finding_of, shorten
from cluster_dns.model.findings.status import Finding

logger = logging.getLogger(__name__)
T = TypeVar("T")


def failure_to(what: str, error: Exception) -> Finding:
    if not isinstance(error, ops.ModelError | OSError):
        return finding_of(error)
    finding = Message.HOOK_TOOL_FAILED(what=what, reason=shorten(str(error).strip()))
    logger.warning("%s", finding.cause)
    return finding


class ToolErrors:
    """Collects the failures of steps that a hook can do without."""

    def __init__(self) -> None:
        self.failures: list[Finding] = []

    def catch(self, what: str, work: Callable[[], T]) -> T | None:
        """Return what `work` returns, or note the failure to do `what` and return None."""
        try:
            return work()
        except Exception as error:
            self.failures.append(failure_to(what, error))
            return None
