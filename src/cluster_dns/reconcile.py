"""The path that every hook takes on the leader: observe, decide, apply, and look again."""

import contextlib
import logging
import time
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, replace

from cluster_dns.kube.client import Cluster
from cluster_dns.kube.connection import TransientError
from cluster_dns.kube.observe import observe
from cluster_dns.machine.decide import decide
from cluster_dns.machine.step import Published, Step, Wait
from cluster_dns.model import history, manifests, names, record
from cluster_dns.model.change import Change, Verb
from cluster_dns.model.history import Entry
from cluster_dns.model.intent import Intent, Request
from cluster_dns.model.messages import Message, Status, StatusError, redact, shorten
from cluster_dns.model.names import Key
from cluster_dns.model.observed import Observed
from cluster_dns.model.record import Phase, Record

logger = logging.getLogger(__name__)

BUDGET = 95  # seconds, after which no new step is begun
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


class Reconciler:
    def __init__(
        self,
        cluster: Cluster,
        intent: Intent,
        is_leader: Callable[[], bool],
        progress: Callable[[str], None],
    ) -> None:
        self.cluster, self.intent = cluster, intent
        self.is_leader, self.progress = is_leader, progress
        self.outcome = Outcome(Message.NOT_LEADER())
        self._made: Counter[tuple[str, str]] = Counter()
        self._last_write: float | None = None
        self._faults: list[float] = []

    def run(self) -> Outcome:
        deadline = time.monotonic() + BUDGET
        while time.monotonic() < deadline:
            started = time.monotonic()
            try:
                if not self._turn():
                    break
                self._faults.clear()
            except StatusError as error:
                self.outcome.status = error.status
                break
            except TransientError as error:
                self.outcome.status = Message.UNREACHABLE(reason=error)
                self._faults.append(started)
                lasted = time.monotonic() - self._faults[0]
                if lasted > GIVE_UP_AFTER or len(self._faults) == MOST_FAULTS:
                    break
                time.sleep(0.05 * 2 ** len(self._faults))
        return self.outcome

    def _turn(self) -> bool:
        """Take one step, and say whether there may be another."""
        observed = self.outcome.observed = observe(self.cluster, self.intent, self.outcome.observed)
        step = decide(self.intent, observed)
        status = step.report
        before, self.outcome.status = self.outcome.status, status
        self.outcome.published = step.published or self.outcome.published
        if observed.stored and observed.record.owner == self.intent.owner:
            self.outcome.record = observed.record
        if self._write(step, observed):
            return True
        recent = self._last_write and time.monotonic() - self._last_write < AFTER_A_CHANGE
        if step.wait is Wait.NO or (step.wait is Wait.IF_CHANGED and not recent):
            return False
        if status != before:
            self.progress(status.message)
        if observed.endpoints_lag:
            self.cluster.wait_for_change("EndpointSlice", 1)
        else:
            self.cluster.wait_for_change("Pod", step.recheck_after)
        return True

    def _wrote(self) -> None:
        self._last_write = time.monotonic()
        self._faults.clear()

    def _must_lead(self) -> None:
        if not self.is_leader():
            raise StatusError(Message.NOT_LEADER())

    def _is_worth_making(self, change: Change) -> bool:
        too_late = change.verb is Verb.SWEEP and self.cluster.time_to_sweep <= 0
        return not too_late and self._made[_identity(change)] < MOST_REPEATS

    def _write(self, step: Step, observed: Observed) -> bool:
        changes = list(filter(self._is_worth_making, step.changes))
        saves = step.must_save(observed)
        stored = observed.stored
        if saves or changes:
            self._must_lead()
            self._log(step.entries)
        if saves:
            stored = self.cluster.save(record.to_configmap(step.record), stored)
            self.outcome.record = step.record
            self._wrote()
        if self.intent.request is not Request.RELEASE:  # the record now carries what was asked
            self.intent = replace(self.intent, request=None)
        for change in changes:
            self._must_lead()  # Juju vouches for a leader only for a moment
            if change.takes_away:
                latest = self.cluster.get(Key("ConfigMap", names.RECORD))
                if not latest or not stored or latest["metadata"] != stored["metadata"]:
                    raise TransientError("the record changed meanwhile")
            logger.info("%s", change)
            self.cluster.make(change)
            self._made[_identity(change)] += 1
            if change.verb is not Verb.SWEEP:  # which repairs nothing, so is no reason to wait on
                self._wrote()
        return bool(saves or changes)

    def _log(self, entries: tuple[Entry, ...]) -> None:
        if not entries:
            return
        when = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime())
        stored = self.cluster.get(Key("ConfigMap", names.HISTORY))
        known = history.read(stored)
        extended = history.extend(known, list(entries), when)
        if extended is known:
            return
        self.cluster.save(history.to_configmap(extended), stored)
        self._wrote()
        for entry in entries:
            logger.info("%s", redact(entry.why))
            if entry.after in tuple(Phase):
                with contextlib.suppress(StatusError, TransientError):  # a courtesy, no more
                    self.cluster.create(_event(entry, when))


def _identity(change: Change) -> tuple[str, str]:
    return str(change), manifests.digest(change.body)


def _event(entry: Entry, when: str) -> names.Json:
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
