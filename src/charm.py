#!/usr/bin/env python3
"""Juju only: events in, status and relation data out."""

import gc
import logging
import sys
from collections.abc import Callable
from typing import TYPE_CHECKING

import ops

from cluster_dns.model.messages import Message
from cluster_dns.model.status import Status, summarise
from relations import dns_provider, dns_record, kube_control, observability
from relations.peers import Peers

if TYPE_CHECKING:
    from cluster_dns.reconcile import Outcome
    from cluster_dns.session import Session

logger = logging.getLogger(__name__)


class ClusterDnsCharm(ops.CharmBase):
    """Only the leader talks to the cluster, so only it pays for importing what that takes."""

    def __init__(self, framework: ops.Framework) -> None:
        super().__init__(framework)
        logging.getLogger().setLevel(logging.INFO)  # each line costs a process
        gc.set_threshold(100_000)  # imports make many objects, and little garbage
        self._peers = Peers(self.model)
        self._status: Status | None = None
        on = self.on
        hooks = [on.install, on.start, on.config_changed, on.upgrade_charm, on.update_status]
        hooks += [on.leader_elected, on.secret_changed]
        for name in self.meta.relations:
            each = on[name]
            hooks += [each.relation_created, each.relation_joined, each.relation_changed]
            hooks += [each.relation_departed, each.relation_broken]
        for hook in hooks:
            framework.observe(hook, self._on_hook)
        for name in self.meta.actions:
            framework.observe(on[name].action, self._on_action)
        framework.observe(on.stop, self._on_removal)
        framework.observe(on.remove, self._on_removal)
        framework.observe(on.collect_unit_status, self._on_collect_status)

    def _on_hook(self, event: ops.HookEvent) -> None:
        if (
            isinstance(event, ops.RelationDepartedEvent | ops.RelationBrokenEvent)
            and self._is_leaving()
        ):
            return  # its relations end only for itself, so their records must stay
        kube_control.request_credentials(self.model)
        if not self.unit.is_leader():
            self._status = self._peers.status or summarise(Message.NOT_LEADER())
            dns_provider.publish(self.model, self._peers.published)
            observability.withdraw(self.model)
            return
        self._share(self._session(self._show_progress).reconcile())

    def _is_leaving(self) -> bool:
        goal = ops.hookcmds.goal_state().units.get(self.unit.name)
        return not goal or goal.status == "dying"

    def _on_removal(self, _: ops.HookEvent) -> None:
        """DNS stays. With the last unit, another application may have it without asking."""
        if self.unit.is_leader() and not self.app.planned_units():
            self._session(logger.info).release()

    def _on_action(self, event: ops.ActionEvent) -> None:
        name = event.handle.kind.removesuffix("_action").replace("_", "-")
        if not self.unit.is_leader():
            if name == "status" and (status := self._peers.status):
                event.set_results({"status": status.level, "message": status.message})
            else:
                command = f"juju run {self.app.name}/leader {name} --wait=5m"
                event.fail(f"only the leader can do this; run `{command}`")
            return
        from cluster_dns import actions

        # Not every Juju fills in the defaults.
        declared = self.meta.actions[name].parameters
        defaults = {key: each["default"] for key, each in declared.items() if "default" in each}
        result = actions.run(name, self._session(event.log), defaults | event.params)
        if result.outcome:
            self._share(result.outcome)
        if result.values:
            event.set_results(result.values)
        if result.failure:
            event.fail(result.failure)

    def _on_collect_status(self, event: ops.CollectStatusEvent) -> None:
        if self._status:
            event.add_status(ops.StatusBase.from_name(*self._status))

    def _show_progress(self, message: str) -> None:
        self.unit.status = ops.MaintenanceStatus(message)

    def _session(self, progress: Callable[[str], None]) -> "Session":
        from cluster_dns.model.intent import Intent
        from cluster_dns.session import Session
        from relations import credentials

        options = {k: v for k, v in self.config.items() if isinstance(v, str | int)}
        intent = Intent(
            options={name: value for name, value in options.items() if name != "kubeconfig"},
            model=self.model.uuid,
            unit=self.unit.name,
            install=self._peers.id,
            mirror=self._peers.mirror,
            mirror_format=self._peers.mirror_format,
            cluster_registry=kube_control.registry(self.model),
            related=dns_provider.is_related(self.model),
            record_requests=dns_record.requests(self.model),
        )
        # Not `unit.is_leader`, which remembers its answer for as long as the lease may last.
        return Session(
            intent, lambda: credentials.find(self.model), ops.hookcmds.is_leader, progress
        )

    def _share(self, outcome: "Outcome") -> None:
        self._status = outcome.status
        try:
            self._peers.share(outcome)
            observability.publish(self.model, outcome)
            dns_record.publish(self.model, outcome.replies)
            self.app.status = ops.StatusBase.from_name(*outcome.status)
        except (ops.ModelError, RuntimeError):
            # Leadership ended during the hook, and the new leader reports.
            self._status = summarise(Message.NOT_LEADER())
            return
        dns_provider.publish(self.model, outcome.published or self._peers.published)
        if outcome.record:
            active = outcome.record.active
            self.unit.set_workload_version(active.version if active else "")


if __name__ == "__main__":
    # The HTTP client loads these if it can, for HTTP/2 and async, which the charm does not use.
    sys.modules.update(h2=None, anyio=None)  # type: ignore[call-overload]
    ops.main(ClusterDnsCharm)
    gc.freeze()  # or Python collects every module on its way out
