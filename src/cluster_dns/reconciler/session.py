"""One hook's or action's use of the cluster. Whatever goes wrong becomes a finding here."""

import functools
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import Self

from cluster_dns.kube.client import Cluster
from cluster_dns.kube.connection import ConflictError
from cluster_dns.kube.lease import LeaseHeldError
from cluster_dns.model.findings.messages import finding_of
from cluster_dns.model.findings.status import (
    CommandFormatter,
    Finding,
    Status,
    no_commands,
    summarise,
)
from cluster_dns.model.inputs.intent import Intent
from cluster_dns.model.inputs.request import Request
from cluster_dns.model.state.observed import Observed
from cluster_dns.model.state.record import Record
from cluster_dns.observation import for_repair
from cluster_dns.observation.dependencies import Dependencies
from cluster_dns.options import tenants
from cluster_dns.options.settings import settings_of
from cluster_dns.reconciler.driver import Outcome, Reconciler, look_further
from cluster_dns.state_machine import tenant_replies
from cluster_dns.state_machine.plan import Plan


@dataclass
class Session:
    intent: Intent
    connect: Callable[[], Dependencies]
    show_progress: Callable[[str], None]
    format_command: CommandFormatter = no_commands
    last_look: Observed | None = None

    @functools.cached_property
    def dependencies(self) -> Dependencies:
        return self.connect()

    @property
    def cluster(self) -> Cluster:
        return self.dependencies.cluster

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if "surroundings" in vars(self) and self.dependencies.lock:
            self.dependencies.lock.release()

    def wait_for_lock(self, seconds: float = 60) -> None:
        """For what writes by itself. It also renews the lock."""
        lock, clock = self.dependencies.lock, self.dependencies.clock
        deadline = clock.monotonic() + seconds
        while lock:
            try:
                lock.hold()
                return
            except (LeaseHeldError, ConflictError) as error:
                if clock.monotonic() > deadline:
                    raise
                self.show_progress(error.finding.cause)
                clock.sleep(1)

    def status(self, findings: Iterable[Finding]) -> Status:
        return summarise(*findings, format_command=self.format_command)

    def observe(self, intent: Intent | None = None) -> Observed:
        """What only a change would need may be missing, and is then named as the obstacle."""
        intent = intent or self.intent
        observed = for_repair.for_repair(self.dependencies, intent, None)
        try:
            self.last_look = look_further(self.dependencies, intent, observed)
        except Exception as error:
            self.last_look = replace(observed, blocking_error=finding_of(error))
        return self.last_look

    def reconcile(self, request: Request | None = None) -> Outcome:
        shown = ""

        def show_progress(plan: Plan) -> None:
            nonlocal shown
            if shown != (shown := self.status(plan.findings).message):
                self.show_progress(shown)

        try:
            asked_at = f"{self.dependencies.clock.time():.3f}"
            intent = replace(self.intent, request=request, asked_at=asked_at)
            outcome = Reconciler(self.dependencies, intent, show_progress).run()
        except Exception as error:
            outcome = Outcome((finding_of(error),))
        try:
            if not outcome.observed and not self.intent.options_are_unknown:
                settings_of(
                    self.intent.options
                )  # what the operator just typed matters most to them
            elif outcome.observed and self.intent.record_requests.readable:
                record = outcome.record or Record()
                tenancy = outcome.tenancy or tenants.read(
                    self.intent.record_requests, record.tenants
                )
                outcome.replies = tenant_replies.to_requests(tenancy, record)
        except Exception as error:
            outcome.findings = (finding_of(error), *outcome.findings)
        return outcome
