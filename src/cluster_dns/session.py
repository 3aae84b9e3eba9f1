"""One hook's or action's use of the cluster. Whatever goes wrong becomes a finding here."""

import functools
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import Self

from cluster_dns.kube import observe
from cluster_dns.kube.client import Cluster
from cluster_dns.kube.connection import ConflictError
from cluster_dns.kube.lock import LockedError
from cluster_dns.kube.surroundings import Surroundings
from cluster_dns.machine import replies
from cluster_dns.machine.step import Step
from cluster_dns.model.intent import Intent
from cluster_dns.model.messages import finding_of
from cluster_dns.model.observed import Observed
from cluster_dns.model.record import Record
from cluster_dns.model.request import Request
from cluster_dns.model.status import Finding, Status, Voice, no_commands, summarise
from cluster_dns.options import tenants
from cluster_dns.options.settings import settings_of
from cluster_dns.turn import Outcome, Reconciler, look_further


@dataclass
class Session:
    intent: Intent
    connect: Callable[[], Surroundings]
    show_progress: Callable[[str], None]
    voice: Voice = no_commands
    last_look: Observed | None = None

    @functools.cached_property
    def surroundings(self) -> Surroundings:
        return self.connect()

    @property
    def cluster(self) -> Cluster:
        return self.surroundings.cluster

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if "surroundings" in vars(self) and self.surroundings.lock:
            self.surroundings.lock.release()

    def wait_for_lock(self, seconds: float = 60) -> None:
        """For what writes by itself. It also renews the lock."""
        lock, clock = self.surroundings.lock, self.surroundings.clock
        deadline = clock.monotonic() + seconds
        while lock:
            try:
                lock.hold()
                return
            except (LockedError, ConflictError) as error:
                if clock.monotonic() > deadline:
                    raise
                self.show_progress(error.finding.cause)
                clock.sleep(1)

    def status(self, findings: Iterable[Finding]) -> Status:
        return summarise(*findings, voice=self.voice)

    def observe(self, intent: Intent | None = None) -> Observed:
        """What only a change would need may be missing, and is then named as the obstacle."""
        intent = intent or self.intent
        observed = observe.for_repair(self.surroundings, intent, None)
        try:
            self.last_look = look_further(self.surroundings, intent, observed)
        except Exception as error:
            self.last_look = replace(observed, obstacle=finding_of(error))
        return self.last_look

    def reconcile(self, request: Request | None = None) -> Outcome:
        shown = ""

        def show_progress(step: Step) -> None:
            nonlocal shown
            if shown != (shown := self.status(step.findings).message):
                self.show_progress(shown)

        try:
            asked_at = f"{self.surroundings.clock.time():.3f}"
            intent = replace(self.intent, request=request, asked_at=asked_at)
            outcome = Reconciler(self.surroundings, intent, show_progress).run()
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
                outcome.replies = replies.to_requests(tenancy, record)
        except Exception as error:
            outcome.findings = (finding_of(error), *outcome.findings)
        return outcome
