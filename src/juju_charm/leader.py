"""The leader's part: tell the core what Juju knows, and tell Juju what came of it."""

import contextlib
import functools
import json
from collections.abc import Callable

import ops

from cluster_dns.kube.client import Cluster
from cluster_dns.kube.clock import Clock
from cluster_dns.kube.lease import Lease, Sighting
from cluster_dns.model.findings.messages import Message
from cluster_dns.model.findings.status import Status, as_results, summarise
from cluster_dns.model.inputs.intent import Intent, RecordRequests
from cluster_dns.model.inputs.option_values import Options
from cluster_dns.model.state.record import Record
from cluster_dns.probing.dependencies import Dependencies
from cluster_dns.reconciler.driver import Outcome
from cluster_dns.reconciler.session import Session
from cluster_dns.state_machine import repair
from juju_charm import (
    commands,
    credentials,
    dns_provider,
    dns_record,
    kube_control,
    observability,
    statuses,
)
from juju_charm.peers import Peers
from juju_charm.tool_errors import ToolErrors
from juju_charm.watcher_manager import WatcherManager


def connect(model: ops.Model, stored: ops.BoundStoredState, is_leaving: bool) -> Dependencies:
    cluster = Cluster(credentials.find(model, stored, is_leaving))
    lease = Lease(cluster, Clock(), f"application {model.app.name} in model {model.uuid}")
    return Dependencies(cluster, Clock(), lease, functools.partial(is_still_leader, model))


def is_still_leader(model: ops.Model) -> bool:
    """Ask Juju whether this unit leads. `Unit.is_leader` may give a remembered answer."""
    try:
        return ops.hookcmds.is_leader()
    except (ops.hookcmds.Error, OSError):
        return model.unit.is_leader()


class Leader:
    """Joins one hook on the leader to the core."""

    def __init__(
        self,
        charm: ops.CharmBase,
        stored: ops.BoundStoredState,
        tool_errors: ToolErrors,
        is_leaving: bool,
        may_be_leaving: bool,
    ) -> None:
        model, self._keeps_tenants = charm.model, is_leaving or may_be_leaving
        self._model, self._stored, self._tool_errors = model, stored, tool_errors
        self.watcher = WatcherManager(charm.charm_dir, model.uuid, model.unit.name)
        self._dependencies: Dependencies | None = None
        self._last_intent: Intent | None = None
        self._peers, self._is_leaving = Peers(model), is_leaving
        self._format_command = functools.partial(commands.to_set, model.app.name)

    def _options(self) -> Options:
        raw = self._model.config.items()
        return {k: v for k, v in raw if isinstance(v, str | int) and k != "kubeconfig"}

    def _connect(self) -> Dependencies:
        self._dependencies = connect(self._model, self._stored, self._is_leaving)
        self._dependencies.lease.sighting = Sighting(*json.loads(str(self._stored.lease_sighting)))
        return self._dependencies

    def _intent(self, may_wait: bool) -> Intent:
        model, peers, tool_errors = self._model, self._peers, self._tool_errors
        needed = ToolErrors()  # without these, a change could be taken for a reinstall
        options = needed.catch("read the options", self._options)
        from_peers = needed.catch(
            "read the peer relation", lambda: (peers.id, peers.peer_copy, peers.peer_copy_format)
        )
        install, peer_copy, peer_copy_format = from_peers or (None, None, 0)
        # A unit that is leaving sees its relations end, though their records must stay.
        requests = (
            RecordRequests((), False)
            if self._keeps_tenants
            else dns_record.requests(model, tool_errors)
        )
        return Intent(
            options=options or {},
            model=model.uuid,
            unit=model.unit.name,
            install=install,
            peer_copy=peer_copy,
            peer_copy_format=peer_copy_format,
            cluster_registry=tool_errors.catch(
                "read kube-control", lambda: kube_control.registry(model)
            )
            or "",
            related=bool(
                tool_errors.catch("read dns-provider", lambda: dns_provider.is_related(model))
            ),
            record_requests=requests,
            options_are_unknown=options is None,
            has_watcher=not may_wait and self.watcher.can_be_relied_on,
            blocking_error=next(iter(needed.failures), None),
        )

    def session(self, show_progress: Callable[[str], None], may_wait: bool = True) -> Session:
        """Return a session for this hook. Only an action waits, if a hook will be woken again."""
        self._last_intent = intent = self._intent(may_wait)

        def show_if_possible(message: str) -> None:
            if not intent.has_watcher:  # or the hook ends in a moment, with the same words
                with contextlib.suppress(ops.ModelError):
                    show_progress(message)

        return Session(intent, self._connect, show_if_possible, self._format_command)

    def _ensure_watcher(self, outcome: Outcome) -> None:
        record = outcome.record or self._peers.peer_copy or Record()
        dependencies = None if self._is_leaving else self._dependencies
        if dependencies:
            self._stored.lease_sighting = json.dumps(dependencies.lease.sighting)
        credentials = dependencies.cluster.credentials if dependencies else None
        intent = self._last_intent
        is_known = intent and not intent.options_are_unknown
        may_repair = repair.is_wanted(intent, record) if intent and is_known else None
        self.watcher.ensure(credentials, record, outcome.requeue, may_repair)

    def _show_version(self, record: Record | None) -> None:
        version = record.active.version if record and record.active else ""
        if record and version != self._stored.version:  # as each call costs a process
            self._model.unit.set_workload_version(version)
            self._stored.version = version

    def share(self, outcome: Outcome) -> Status:
        """Publish the outcome to every relation and the watcher, and return the unit's status."""
        model, peers, tool_errors = self._model, self._peers, self._tool_errors
        tool_errors.catch("start the watcher", lambda: self._ensure_watcher(outcome))
        tool_errors.catch(
            "write to the monitoring relations",
            lambda: observability.publish(model, outcome, peers),
        )
        dns_record.publish(model, outcome.replies, tool_errors)
        tool_errors.catch(
            "write to dns-provider",
            lambda: dns_provider.publish(model, outcome.published or peers.published),
        )
        tool_errors.catch("set the workload's version", lambda: self._show_version(outcome.record))
        found = (*outcome.findings, *self.watcher.problems())
        findings = (*found, *tool_errors.failures)
        status = summarise(*findings, format_command=self._format_command)
        tool_errors.catch(
            "write to the peers",
            lambda: peers.share(outcome, status, as_results(findings, self._format_command)),
        )
        tool_errors.catch(
            "set the status",
            lambda: statuses.show(model.app, status),
        )
        if tool_errors.failures and not is_still_leader(model):
            return summarise(Message.WAITING_FOR_LEADER())  # which is why they failed
        return summarise(*found, *tool_errors.failures, format_command=self._format_command)
