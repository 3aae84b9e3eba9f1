#!/usr/bin/env python3
"""Juju's events, each routed to the leader's part or another unit's."""

import gc
import logging
import os
import sys
import time
from typing import TYPE_CHECKING

import ops

from cluster_dns.model.findings.messages import Message
from cluster_dns.model.findings.status import State, Status, summarise
from juju_charm import dns_provider, kube_control, observability, statuses
from juju_charm.peers import Peers
from juju_charm.tool_errors import ToolErrors
from juju_charm.watcher_process import WatcherProcess

if TYPE_CHECKING:
    from juju_charm.leader import Leader

logger = logging.getLogger(__name__)
_RESULTS_AT_ONCE = 16
_JUST_NOW = 120  # seconds


class ClusterDnsCharm(ops.CharmBase):
    """The charm. Only the leader talks to the cluster, so only it imports what that takes."""

    _stored = ops.StoredState()  # type: ignore[no-untyped-call]

    def __init__(self, framework: ops.Framework) -> None:
        super().__init__(framework)
        logging.getLogger().setLevel(logging.INFO)  # each line costs a process
        gc.set_threshold(100_000)  # imports make little garbage; this saves 8% of an idle hook
        self._stored.set_default(is_leaving=False, credentials="", version=None, departed_at=0.0)
        self._stored.set_default(lease_sighting="[]")
        self._peers, self._tool_errors = Peers(self.model), ToolErrors()
        self._may_be_leaving = False
        on = self.on
        hooks = [on.install, on.start, on.config_changed, on.update_status]
        hooks += [on.leader_elected, on.secret_changed]
        for name in self.meta.relations:
            each = on[name]
            hooks += [each.relation_created, each.relation_joined, each.relation_changed]
            framework.observe(each.relation_departed, self._on_relation_departed)
            framework.observe(each.relation_broken, self._on_relation_broken)
        for hook in hooks:
            framework.observe(hook, self._on_hook)
        for name in self.meta.actions:
            framework.observe(on[name].action, self._on_action)
        framework.observe(on.upgrade_charm, self._on_upgrade)
        framework.observe(on.stop, self._on_removal)
        framework.observe(on.remove, self._on_removal)

    def _leader(self, is_leaving: bool = False) -> "Leader":
        from juju_charm.leader import Leader

        is_leaving = is_leaving or bool(self._stored.is_leaving)
        return Leader(self, self._stored, self._tool_errors, is_leaving, self._may_be_leaving)

    def _on_hook(self, _: ops.HookEvent) -> None:
        self._tool_errors.catch(
            "write to kube-control", lambda: kube_control.request_credentials(self.model)
        )
        if not self.unit.is_leader():
            self._follow()
            return
        leader = self._leader()
        with leader.session(self._show_progress, may_wait=False) as session:
            outcome = session.reconcile()
        self._set_status(leader.share(outcome))

    def _on_upgrade(self, event: ops.HookEvent) -> None:
        self._stop_watcher("it runs the code from before a refresh")
        self._on_hook(event)

    def _stop_watcher(self, reason: str) -> None:
        self._tool_errors.catch(
            "end the watcher", lambda: WatcherProcess(self.charm_dir).stop(reason)
        )

    def _follow(self) -> None:
        """Repeat the leader's status and address, as every other unit does."""
        tool_errors, peers, self._stored.credentials = self._tool_errors, self._peers, ""
        # An election can take half a minute, in which this unit's watcher is the only one.
        if ToolErrors().catch("read the peer relation", lambda: peers.leader) != self.unit.name:
            self._stop_watcher("this unit is not the leader")
        status = tool_errors.catch("read the peer relation", lambda: peers.status)
        tool_errors.catch(
            "write to dns-provider", lambda: dns_provider.publish(self.model, peers.published)
        )
        tool_errors.catch(
            "write to cos-agent", lambda: observability.publish_without_targets(self.model, peers)
        )
        self._set_status(status or summarise(Message.WAITING_FOR_LEADER(), *tool_errors.failures))

    def _on_relation_departed(self, event: ops.RelationDepartedEvent) -> None:
        """Reconcile, or release the cluster if this unit is the one that departs.

        It is, when the unit or its application is being removed.
        """
        if event.departing_unit == self.unit:
            self._stored.is_leaving = True
        (self._on_removal if self._stored.is_leaving else self._on_hook)(event)
        self._stored.departed_at = time.time()

    def _on_relation_broken(self, event: ops.RelationBrokenEvent) -> None:
        """Reconcile, or release the cluster if the application is being removed.

        Where no unit has just departed, nothing shows whose doing the relation's end is.
        """
        self._may_be_leaving = time.time() - float(self._stored.departed_at) > _JUST_NOW
        is_leaving = self._stored.is_leaving or self._planned_units() == 0
        (self._on_removal if is_leaving else self._on_hook)(event)

    def _planned_units(self) -> int | None:
        return ToolErrors().catch("read the goal state", self.app.planned_units)

    def _on_removal(self, _: ops.HookEvent) -> None:
        """Leave DNS serving. With the last unit, let another application have it without asking."""
        self._stop_watcher("this unit is being removed")
        if not self.unit.is_leader() or (planned := self._planned_units()) is None:
            return
        # An application is marked as dying before its units, which then all still count as planned.
        if not planned or (self._stored.is_leaving and planned > self._peers.count):
            with self._leader(is_leaving=True).session(logger.info) as session:
                session.release()

    def _on_action(self, event: ops.ActionEvent) -> None:
        name = event.handle.kind.removesuffix("_action").replace("_", "-")
        findings = ToolErrors().catch("read the peer relation", lambda: self._peers.findings) or {}
        progress = ToolErrors().catch("read the peer relation", self._peers.progress) or {}
        if not self.unit.is_leader():
            if name == "status" and (status := self._peers.status):
                if not statuses.is_shown(self.unit, status):  # its own hook has yet to run
                    progress["state"] = State.RECONCILING.value
                shown = {"status": status.level, "message": status.message}
                event.set_results(shown | findings | progress)
            else:
                command = f"juju run {self.app.name}/leader {name} --wait=5m"
                event.fail(f"only the leader can do this; run `{command}`")
            return
        from cluster_dns import actions

        # Not every Juju fills in the defaults.
        declared = self.meta.actions[name].parameters
        defaults = {key: each["default"] for key, each in declared.items() if "default" in each}
        leader = self._leader()
        with leader.session(event.log) as session:
            values, failure, outcome = actions.run(name, session, defaults | event.params)
        if outcome:
            self._set_status(leader.share(outcome))
        if name == "status" and not failure:
            # This has what only writing shows, such as a 403.
            values["last-hook"] = findings.get("findings", "")
            if progress.get("state") == State.READY:
                del progress["state"]  # as this action has looked since
            values |= progress
            values["watcher-error"] = leader.watcher.last_error
            notes = (values["notes"], *(each.format() for each in leader.watcher.notes()))
            values["notes"] = "\n".join(filter(None, notes))
        _set_results(event, values)
        if failure:
            event.fail(failure)

    def _show_progress(self, message: str) -> None:
        statuses.show(self.unit, Status("maintenance", message))

    def _set_status(self, status: Status) -> None:
        self._tool_errors.catch("set the status", lambda: statuses.show(self.unit, status))


def _set_results(event: ops.ActionEvent, values: dict[str, str]) -> None:
    """Set the results a few at a time, as Linux bounds all of a program's arguments together."""
    pairs = list(values.items())
    for start in range(0, len(pairs), _RESULTS_AT_ONCE):
        event.set_results(dict(pairs[start : start + _RESULTS_AT_ONCE]))


if __name__ == "__main__":
    try:
        ops.main(ClusterDnsCharm)
    except ops.ModelError as error:
        # ops itself needs some hook tools. A unit in error would run no hook, and repair nothing.
        if os.environ.get("JUJU_ACTION_NAME"):
            raise
        print(f"this hook is skipped, as a hook tool fails: {error}", file=sys.stderr)
    gc.freeze()  # or Python collects every module on its way out, which takes a sixth of the time
