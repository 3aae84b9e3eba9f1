"""The leader's part: tell the core what Juju knows, and tell Juju what came of it."""

import contextlib
import functools
from collections.abc import Callable

import ops

from cluster_dns.kube.client import Cluster
from cluster_dns.kube.credentials import Credentials
from cluster_dns.kube.lock import Lock
from cluster_dns.kube.surroundings import Surroundings
from cluster_dns.model.intent import Intent, RecordRequests
from cluster_dns.model.messages import Message
from cluster_dns.model.option_values import Options
from cluster_dns.model.record import Record
from cluster_dns.model.status import Status, in_full, summarise
from cluster_dns.session import Session
from cluster_dns.turn import Outcome
from juju_edge import commands, credentials, dns_provider, dns_record, kube_control, observability
from juju_edge.attempts import Attempts
from juju_edge.peers import Peers
from juju_edge.waking import Waking


def connect(model: ops.Model, stored: ops.BoundStoredState, is_leaving: bool) -> Surroundings:
    cluster = Cluster(credentials.find(model, stored, is_leaving))
    lock = Lock(cluster, f"application {model.app.name} in model {model.uuid}")
    return Surroundings(cluster, functools.partial(is_still_leader, model), lock=lock)


def is_still_leader(model: ops.Model) -> bool:
    """`Unit.is_leader` remembers its answer for as long as the lease lasts, so it comes second."""
    try:
        return ops.hookcmds.is_leader()
    except (ops.hookcmds.Error, OSError):
        return model.unit.is_leader()


class Leader:
    def __init__(
        self,
        charm: ops.CharmBase,
        stored: ops.BoundStoredState,
        attempts: Attempts,
        is_leaving: bool,
        may_be_leaving: bool,
    ) -> None:
        model, self._keeps_tenants = charm.model, is_leaving or may_be_leaving
        self._model, self._stored, self._attempts = model, stored, attempts
        self.waking = Waking(charm.charm_dir, model.unit.name)
        self._credentials: Credentials | None = None
        self._peers, self._is_leaving = Peers(model), is_leaving
        self._voice = functools.partial(commands.to_set, model.app.name)

    def _options(self) -> Options:
        typed = self._model.config.items()
        return {k: v for k, v in typed if isinstance(v, str | int) and k != "kubeconfig"}

    def _connect(self) -> Surroundings:
        surroundings = connect(self._model, self._stored, self._is_leaving)
        self._credentials = surroundings.cluster.credentials
        return surroundings

    def _intent(self, may_wait: bool) -> Intent:
        model, peers, attempts = self._model, self._peers, self._attempts
        needed = Attempts()  # without these, a change could be taken for a reinstall
        options = needed.to("read the options", self._options)
        from_peers = needed.to(
            "read the peer relation", lambda: (peers.id, peers.mirror, peers.mirror_format)
        )
        install, mirror, mirror_format = from_peers or (None, None, 0)
        # A unit that is leaving sees its relations end, though their records must stay.
        requests = (
            RecordRequests((), False)
            if self._keeps_tenants
            else dns_record.requests(model, attempts)
        )
        return Intent(
            options=options or {},
            model=model.uuid,
            unit=model.unit.name,
            install=install,
            mirror=mirror,
            mirror_format=mirror_format,
            cluster_registry=attempts.to("read kube-control", lambda: kube_control.registry(model))
            or "",
            related=bool(attempts.to("read dns-provider", lambda: dns_provider.is_related(model))),
            record_requests=requests,
            options_are_unknown=options is None,
            is_woken_again=not may_wait and self.waking.can_be_relied_on,
            obstacle=next(iter(needed.failures), None),
        )

    def session(self, show_progress: Callable[[str], None], may_wait: bool = True) -> Session:
        """An action waits for its result. A hook need not, if it will be woken again."""

        def show_if_possible(message: str) -> None:
            with contextlib.suppress(ops.ModelError):
                show_progress(message)

        return Session(self._intent(may_wait), self._connect, show_if_possible, self._voice)

    def _stay_awake(self, outcome: Outcome) -> None:
        record = outcome.record or self._peers.mirror or Record()
        self.waking.arrange(
            None if self._is_leaving else self._credentials, record, outcome.wake_at
        )

    def _show_version(self, record: Record | None) -> None:
        version = record.active.version if record and record.active else ""
        if record and version != self._stored.version:  # as each call costs a process
            self._model.unit.set_workload_version(version)
            self._stored.version = version

    def share(self, outcome: Outcome) -> Status:
        """Return the unit's status."""
        model, peers, attempts = self._model, self._peers, self._attempts
        attempts.to("start the watcher", lambda: self._stay_awake(outcome))
        attempts.to(
            "write to the monitoring relations", lambda: observability.publish(model, outcome)
        )
        dns_record.publish(model, outcome.replies, attempts)
        attempts.to(
            "write to dns-provider",
            lambda: dns_provider.publish(model, outcome.published or peers.published),
        )
        attempts.to("set the workload's version", lambda: self._show_version(outcome.record))
        found = (*outcome.findings, *self.waking.faults())
        findings = (*found, *attempts.failures)
        status = summarise(*findings, voice=self._voice)
        attempts.to(
            "write to the peers",
            lambda: peers.share(outcome, status, in_full(findings, self._voice)),
        )
        attempts.to(
            "set the status",
            lambda: setattr(model.app, "status", ops.StatusBase.from_name(*status)),
        )
        if attempts.failures and not is_still_leader(model):
            return summarise(Message.NOT_LEADER())  # which is why they failed
        return summarise(*found, *attempts.failures, voice=self._voice)
