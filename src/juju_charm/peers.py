"""The peer relation: a copy of the record, and what other units report and publish."""

import contextlib
import functools
import json
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import ops

from cluster_dns.model.findings.messages import StatusError
from cluster_dns.model.findings.status import State, Status
from cluster_dns.model.inputs.option_values import digest

if TYPE_CHECKING:
    from cluster_dns.model.state.record import Record
    from cluster_dns.reconciler.driver import Outcome


class Peers:
    """The application's data in the peer relation."""

    def __init__(self, model: ops.Model) -> None:
        self._model = model

    @property
    def _relation(self) -> ops.Relation | None:
        return self._model.get_relation("peers")

    def _get(self, key: str) -> str:
        return self._relation.data[self._model.app].get(key, "") if self._relation else ""

    def _set(self, key: str, value: str) -> None:
        if self._relation and value != self._get(key):
            self._relation.data[self._model.app][key] = value

    @property
    def id(self) -> int | None:
        return self._relation.id if self._relation else None

    @property
    def status(self) -> Status | None:
        return Status(self._get("status"), self._get("message")) if self._get("status") else None

    @property
    def findings(self) -> dict[str, str]:
        """All that the leader's last hook found, of which the status shows the worst."""
        return {key: self._get(key) for key in ("findings", "codes")}

    @property
    def leader(self) -> str:
        """The unit whose hook last wrote here."""
        return self._get("leader")

    def progress(self) -> dict[str, str]:
        """Return which options the leader's last hook saw, and whether it is done with ours."""
        current, seen = digest(self._model.config), self._get("options-digest")
        state = self._get("state") if seen == current else State.RECONCILING.value
        return {"state": state, "options-digest": current, "observed-options-digest": seen}

    @property
    def count(self) -> int:
        return len(self._relation.units) if self._relation else 0

    @property
    def published(self) -> tuple[str, str]:
        return self._get("address"), self._get("domain")

    @property
    def agent_config(self) -> str:
        """What each other unit gives its `cos-agent` relation."""
        return self._get("cos-agent")

    @agent_config.setter
    def agent_config(self, config: str) -> None:
        self._set("cos-agent", config)

    @property
    def failing_names(self) -> list[str]:
        """The required names that failed when they were last asked."""
        return self._get("failing-names").splitlines()

    @failing_names.setter
    def failing_names(self, names: list[str]) -> None:
        self._set("failing-names", "\n".join(names))

    @functools.cached_property
    def _stored(self) -> Any:
        try:
            return json.loads(self._get("record"))
        except ValueError:
            return {}

    @functools.cached_property
    def peer_copy(self) -> "Record | None":
        """The copy of the record, if it can be read. The cluster has the record itself."""
        from cluster_dns.store import stored_record

        try:
            return stored_record.read(self._stored, {})
        except StatusError:
            return None

    @property
    def peer_copy_format(self) -> int:
        from cluster_dns.store import packing

        return packing.format_of(self._stored)

    def share(self, outcome: "Outcome", status: Status, findings: Mapping[str, str]) -> None:
        """Write the leader's status, address and record for the other units."""
        from cluster_dns.store import stored_record

        if not self._relation:
            return
        # A new leader's name changes the data, which wakes the old leader to step back.
        data = {"leader": self._model.unit.name}
        data |= {"status": status.level, "message": status.message, **findings}
        data["state"] = outcome.state.value
        with contextlib.suppress(ops.ModelError):  # which is among the findings
            data["options-digest"] = digest(self._model.config)
        if outcome.published:
            data |= outcome.published._asdict()
        if outcome.record and outcome.record != self.peer_copy:
            configmap = stored_record.to_configmap(outcome.record)
            data["record"] = json.dumps({part: configmap[part] for part in ("data", "binaryData")})
        self._relation.data[self._model.app].update(data)
