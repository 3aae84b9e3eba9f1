"""Set a unit's or the application's status."""

import contextlib

import ops

from cluster_dns.model.findings.status import Status


def is_shown(owner: ops.Unit | ops.Application, status: Status) -> bool:
    with contextlib.suppress(ops.ModelError):
        return (owner.status.name, owner.status.message) == status
    return False


def show(owner: ops.Unit | ops.Application, status: Status) -> None:
    """Set the status if it has changed, so that Juju's log of statuses lists only changes."""
    if not is_shown(owner, status):
        owner.status = ops.StatusBase.from_name(*status)
