"""One hook's or action's use of the cluster. Whatever goes wrong becomes a finding here."""

import contextlib
import functools
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import Self

from cluster_dns.kube.client import Cluster
from cluster_dns.model.findings.messages import Message, StatusError, finding_of
from cluster_dns.model.findings.status import (
    CommandFormatter,
    Finding,
    Severity,
    Status,
    no_commands,
    summarise,
    worst_first,
)
from cluster_dns.model.inputs.intent import Intent
from cluster_dns.model.inputs.request import Request
from cluster_dns.model.state.observed import Observed
from cluster_dns.model.state.record import Record
from cluster_dns.options import tenants
from cluster_dns.options.settings import settings_of
from cluster_dns.probing.dependencies import Dependencies
from cluster_dns.probing.pod_access import PodAccess
from cluster_dns.reconciler import driver
from cluster_dns.reconciler.driver import Outcome
from cluster_dns.reconciler.live import LiveBackend
from cluster_dns.state_machine import status, tenant_replies
from cluster_dns.state_machine.decide import decide
from cluster_dns.state_machine.plan import Plan
from cluster_dns.state_machine.repair import paused_by

HOOK_SECONDS = 95  # for which a hook or an action waits
_STOP_WITHIN = 8
WATCHED_HOOK_SECONDS = 5  # the same for a hook that the watcher will call again


@dataclass
class Session:
    """The cluster, for one hook, action or command. Leaving it releases the Lease."""

    intent: Intent
    connect: Callable[[], Dependencies]
    show_progress: Callable[[str], None]
    format_command: CommandFormatter = no_commands
    last_observed: Observed | None = None
    patience: float = HOOK_SECONDS  # for how long to wait, where no watcher will call again

    @functools.cached_property
    def dependencies(self) -> Dependencies:
        return self.connect()

    @property
    def cluster(self) -> Cluster:
        return self.dependencies.cluster

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if "dependencies" in vars(self):
            self.dependencies.lease.release()

    def pods(self, observed: Observed) -> PodAccess:
        return PodAccess(self.dependencies, observed)

    def status(self, findings: Iterable[Finding]) -> Status:
        return summarise(*findings, format_command=self.format_command)

    def observe(self, intent: Intent | None = None) -> Observed:
        """Read and ask all that a pass would. What only a change needs may be missing."""
        intent, backend = intent or self.intent, LiveBackend(self.dependencies)
        observed = backend.observe_for_repair(intent)
        try:
            observed = backend.observe_for_change(intent, observed)
            self.last_observed = backend.ask_through_service(intent, observed, is_at_rest=True)
        except Exception as error:
            self.last_observed = observed.replace(blocking_error=finding_of(error))
        return self.last_observed

    def inspect(self, observed: Observed) -> tuple[Plan, tuple[Finding, ...]]:
        """Return what the next pass would do, and the findings until it has."""
        plan = decide(self.intent, observed)
        findings = status.report(self.intent, plan, observed, is_written=False)
        return plan, (*findings, *status.of_split_answers(self.intent, observed))

    def reconcile(self, request: Request | None = None, seconds: float | None = None) -> Outcome:
        """Run the driver on the real cluster, and return where it got to."""
        seconds = seconds or (WATCHED_HOOK_SECONDS if self.intent.has_watcher else self.patience)
        try:
            intent = replace(self.intent, request=request, asked_at=f"{self.cluster.now():.3f}")
            outcome = self._follow(driver.run(intent, LiveBackend(self.dependencies), seconds))
        except Exception as error:
            outcome = Outcome((finding_of(error),))
        outcome.findings += status.of_split_answers(self.intent, outcome.observed)
        try:
            if not outcome.observed and not self.intent.options_are_unknown:
                settings_of(self.intent.options)  # what the operator just typed matters most
            elif outcome.plan and self.intent.record_requests.readable:
                record, requests = outcome.record or Record(), self.intent.record_requests
                tenancy = outcome.plan.tenancy or tenants.read(requests, record.accepted.tenants)
                outcome.replies = tenant_replies.to_requests(tenancy, record)
        except Exception as error:
            outcome.findings = (finding_of(error), *outcome.findings)
        return outcome

    def repair(self, seconds: float | None = None) -> Outcome:
        """Put back what served, from the stored record alone, and consider no change."""
        note = Message.ONLY_REPAIRING()
        self.intent = replace(self.intent, options_are_unknown=True, blocking_error=note)
        outcome = self.reconcile(seconds=seconds)
        outcome.findings = tuple(each for each in outcome.findings if each != note) or (note,)
        return outcome

    def stop_early(self) -> bool:
        """Go on briefly if new pods already get queries, and say whether one revision serves.

        A change that has not got that far is left where it is.
        """
        backend = LiveBackend(self.dependencies)

        def is_split() -> bool:
            observed = backend.observe_for_repair(self.intent)
            rollout = observed.record.incoming
            return bool(observed.serving_revisions[1:] or (rollout and rollout.canary_passed))

        with contextlib.suppress(StatusError):
            passes = driver.run(self.intent, backend, _STOP_WITHIN)
            end = backend.clock.monotonic() + _STOP_WITHIN
            while is_split():
                if backend.clock.monotonic() > end or not next(passes, None):
                    return False
            return True
        return False

    def store(self, change: Callable[[Plan], Plan]) -> None:
        """Store what an action has learnt, if that can be done now. No change is advanced."""
        backend = LiveBackend(self.dependencies)
        with contextlib.suppress(StatusError):
            observed = backend.observe_for_repair(self.intent)
            if observed.record_configmap and not paused_by(self.intent, observed):
                backend.write(change(Plan(observed.record)), observed)

    def release(self) -> None:
        """See a rollout out, as no later hook would, and then leave DNS for anyone to manage."""
        with contextlib.suppress(StatusError):
            if LiveBackend(self.dependencies).observe_for_repair(self.intent).record.is_under_way:
                self.reconcile()
        self.reconcile(Request.RELEASE)

    def _follow(self, outcomes: Iterable[Outcome]) -> Outcome:
        """Show each new status that is waited on, and return the last outcome."""
        shown = ""
        for outcome in outcomes:
            message, requeue = self.status(outcome.findings).message, outcome.requeue
            is_waited_on = requeue and requeue.is_in_progress and requeue.after
            is_verdict = worst_first(outcome.findings)[0].severity is Severity.PROBLEM
            if is_waited_on and message != shown and not is_verdict:
                self.show_progress(message)
                shown = message
        return outcome
