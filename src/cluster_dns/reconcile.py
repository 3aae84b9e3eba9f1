"""The path that every hook takes on the leader: observe, decide, apply, and look again."""

import contextlib
import logging
import time
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field, replace

from cluster_dns.kube.connection import TransientError
from cluster_dns.kube.observe import Surroundings, observe
from cluster_dns.machine.decide import decide
from cluster_dns.machine.step import Published, Step, Wait
from cluster_dns.model import history, manifests, names, record
from cluster_dns.model.change import Change, Verb
from cluster_dns.model.history import Entry
from cluster_dns.model.intent import Intent
from cluster_dns.model.messages import Message, StatusError, shorten
from cluster_dns.model.names import Json, Key, key_of
from cluster_dns.model.observed import Observed
from cluster_dns.model.record import Phase, Record, Request
from cluster_dns.model.redaction import redact
from cluster_dns.model.status import Finding, Severity, Status, summarise

logger = logging.getLogger(__name__)

BUDGET = 95  # seconds, after which nothing more is written
AFTER_A_CHANGE = 30  # how long to wait for a repair to show
GIVE_UP_AFTER = 12  # seconds of nothing but faults
MOST_FAULTS = 6
MOST_REPEATS = 3  # of one change in one hook, should something keep undoing it


@dataclass
class Outcome:
    status: Status
    record: Record | None = None  # as it stands in the cluster, if it is ours
    observed: Observed | None = None
    published: Published | None = None
    replies: dict[int, list[dict[str, str]]] = field(default_factory=dict)  # to dns-record requests


class Reconciler:
    def __init__(
        self,
        surroundings: Surroundings,
        intent: Intent,
        is_leader: Callable[[], bool],
        show_progress: Callable[[str], None],
    ) -> None:
        self._surroundings, self._intent = surroundings, intent
        self._cluster, self._clock = surroundings.cluster, surroundings.clock
        self._is_leader, self._show_progress = is_leader, show_progress
        self._outcome = Outcome(summarise(Message.NOT_LEADER()))
        self._findings: tuple[Finding, ...] = ()  # of this turn
        self._made: Counter[tuple[str, str]] = Counter()
        self._last_write: float | None = None
        self._fault_times: list[float] = []

    def run(self) -> Outcome:
        deadline = self._clock.monotonic() + BUDGET
        while True:
            started, self._findings = self._clock.monotonic(), ()
            try:
                # The last turn only looks, so that the status tells of what the others did.
                if not self._turn(may_write=started < deadline):
                    break
                self._fault_times.clear()
            except StatusError as error:
                self._report(error.finding)
                break
            except TransientError as error:
                self._report(error.finding)
                self._fault_times.append(started)
                now, count = self._clock.monotonic(), len(self._fault_times)
                if (
                    now > min(self._fault_times[0] + GIVE_UP_AFTER, deadline)
                    or count == MOST_FAULTS
                ):
                    break
                self._clock.sleep(0.05 * 2**count)
        return self._outcome

    def _report(self, fault: Finding) -> None:
        """What stopped the hook hides no outage that it had seen."""
        health = [each for each in self._findings if each.severity < Severity.PROBLEM]
        as_cause = fault._replace(severity=Severity.PROBLEM) if health else fault
        self._outcome.status = summarise(*health, as_cause)

    def _turn(self, may_write: bool) -> bool:
        """Take one step, and say whether there may be another."""
        outcome, shown = self._outcome, self._outcome.status
        observed = outcome.observed = observe(self._surroundings, self._intent, outcome.observed)
        step = decide(self._intent, observed)
        self._findings, outcome.status = step.findings, step.status
        outcome.published = step.published or outcome.published
        if observed.stored and observed.record.owner == self._intent.owner:
            outcome.record = observed.record
        if not may_write:
            return False
        if self._write(step, observed):
            return True
        if not self._is_worth_waiting(step.wait):
            return False
        if outcome.status != shown:
            self._show_progress(outcome.status.message)
        if observed.endpoints_lag:
            self._cluster.wait_for_change("EndpointSlice", 1)
        else:
            self._cluster.wait_for_change("Pod", step.recheck_after)
        return True

    def _is_worth_waiting(self, wait: Wait) -> bool:
        if wait is Wait.IF_CHANGED and self._last_write is not None:
            return self._clock.monotonic() - self._last_write < AFTER_A_CHANGE
        return wait is Wait.YES

    def _is_worth_making(self, change: Change) -> bool:
        too_late = change.verb is Verb.SWEEP and self._cluster.time_to_sweep <= 0
        return not too_late and self._made[_identity(change)] < MOST_REPEATS

    def _note_write(self) -> None:
        self._last_write = self._clock.monotonic()
        self._fault_times.clear()

    def _require_leadership(self) -> None:
        if not self._is_leader():
            raise StatusError(Message.NOT_LEADER())

    def _write(self, step: Step, observed: Observed) -> bool:
        """Write the history, then the record, then the changes. Say whether there was any."""
        changes = list(filter(self._is_worth_making, step.changes))
        saves, stored = step.must_save(observed), observed.stored
        if saves or changes:
            self._require_leadership()
            self._write_history(step.entries)
        if saves:
            stored = self._cluster.save(record.to_configmap(step.record), stored)
            self._outcome.record = step.record
            self._note_write()
        if self._intent.request is not Request.RELEASE:  # the record now carries what was asked
            self._intent = replace(self._intent, request=None)
        for change in changes:
            self._require_leadership()  # Juju vouches for a leader only for a moment
            if change.takes_away:
                latest = self._cluster.get(Key("ConfigMap", names.RECORD))
                if not latest or not stored or latest["metadata"] != stored["metadata"]:
                    raise TransientError("the stored record changed meanwhile")
            logger.info("%s", change)
            self._cluster.make(change)
            self._made[_identity(change)] += 1
            if change.verb is not Verb.SWEEP:  # which repairs nothing, so is no reason to wait on
                self._note_write()
        return bool(saves or changes)

    def _write_history(self, entries: tuple[Entry, ...]) -> None:
        if not entries:
            return
        when = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(self._clock.time()))
        stored = self._cluster.get(Key("ConfigMap", names.HISTORY))
        try:
            known = history.read(stored)
        except history.DamagedError:
            self._cluster.create(copy := history.set_aside(stored or {}))
            known = [Entry(Message.HISTORY_DAMAGED(name=key_of(copy).name).message, when=when)]
        extended = history.extend(known, list(entries), when)
        if extended is known:
            return
        self._cluster.save(history.to_configmap(extended), stored)
        self._note_write()
        for entry in entries:
            logger.info("%s", redact(entry.why))
            if entry.after in tuple(Phase):
                with contextlib.suppress(StatusError, TransientError):  # Events are a courtesy.
                    self._cluster.create(_event(entry, when))


def _identity(change: Change) -> tuple[str, str]:
    return str(change), manifests.digest(change.body)


def _event(entry: Entry, when: str) -> Json:
    about = {"apiVersion": "v1", "kind": "ConfigMap", "name": names.RECORD}
    return {
        "apiVersion": "v1",
        "kind": "Event",
        "metadata": {"name": f"cluster-dns.{time.time_ns():x}", "namespace": names.NAMESPACE},
        "involvedObject": about | {"namespace": names.NAMESPACE},
        "type": "Warning" if entry.after == Phase.FAILED else "Normal",
        "reason": entry.after.title().replace("-", ""),
        "message": shorten(redact(f"{entry.before} to {entry.after}: {entry.why}"), 1000),
        "source": {"component": "cluster-dns"},
        "firstTimestamp": when,
        "lastTimestamp": when,
    }
