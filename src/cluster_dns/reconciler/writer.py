"""Carry a step out: the history first, then the record, then the changes in order."""

import contextlib
import logging
import time
from collections import Counter
from collections.abc import Iterator

from cluster_dns.kube.connection import TransientError
from cluster_dns.model.findings.messages import Message, StatusError, finding_of, shorten
from cluster_dns.model.findings.redaction import redact
from cluster_dns.model.findings.status import Finding
from cluster_dns.model.objects import manifests, names
from cluster_dns.model.objects.names import Json, key_of
from cluster_dns.model.objects.writes import Change, Verb
from cluster_dns.model.state.history import HistoryEntry
from cluster_dns.model.state.observed import Observed
from cluster_dns.model.state.record import Phase, Record
from cluster_dns.observation.dependencies import Dependencies
from cluster_dns.state_machine.plan import Plan
from cluster_dns.store import stored_history, stored_record

logger = logging.getLogger(__name__)

MOST_TRIES = 4  # of one change in one hook, should it keep failing or being undone


class Writer:
    """One hook's writes."""

    def __init__(self, dependencies: Dependencies) -> None:
        self._cluster, self._clock = dependencies.cluster, dependencies.clock
        self._may_write, self._lock = dependencies.may_write, dependencies.lock
        self._tries: Counter[tuple[str, str]] = Counter()
        self._faults: dict[tuple[str, str], Finding] = {}  # of optional changes
        self.last_write: float | None = None
        self.saved: Record | None = None

    def faults(self, plan: Plan) -> list[Finding]:
        """Return why those of its changes failed that the others went ahead without."""
        failed = (self._faults.get(_identity(change)) for change in plan.changes if self._faults)
        return list(filter(None, failed))

    def write(self, plan: Plan, observed: Observed) -> bool:
        """Say whether to look again, as after any write."""
        changes = list(filter(self._is_worth_making, plan.changes))
        saves, stored = plan.must_save(observed), observed.stored
        saves_first = saves and not _only_notes_times(plan, observed)
        if not saves_first and not changes:
            return False
        if not self._has_held_the_lock():
            return True
        self._write_history(plan.entries, observed.record)
        if saves_first:
            stored = self._save(plan.record, stored)
        made = self._make(changes, stored)
        if made and saves and not saves_first:
            self._save(plan.record, stored)
        return made or saves_first

    def write_repair(self, plan: Plan, observed: Observed) -> bool:
        """DNS comes back even where the history or the record cannot be written."""
        if not (changes := list(filter(self._is_worth_making, plan.changes))):
            return False
        if not self._has_held_the_lock():
            return True
        saves, saves_last = plan.record != observed.record, _only_notes_times(plan, observed)
        with _if_possible():
            self._write_history(plan.entries, observed.record)
        if saves and not saves_last:
            with _if_possible():
                self._save(plan.record, observed.stored)
        made = self._make(changes, observed.stored)
        if made and saves and saves_last:
            with _if_possible():
                self._save(plan.record, observed.stored)
        return made

    def _is_worth_making(self, change: Change) -> bool:
        too_late = change.verb is Verb.SWEEP and self._cluster.time_to_sweep <= 0
        return not too_late and self._tries[_identity(change)] < MOST_TRIES

    def _has_held_the_lock(self) -> bool:
        if not self._may_write():
            raise StatusError(Message.NOT_LEADER())
        return not self._lock or self._lock.hold()

    def _note_write(self) -> None:
        self.last_write = self._clock.monotonic()

    def _save(self, record: Record, as_read: Json | None) -> Json:
        stored = self._cluster.save(stored_record.to_configmap(record), as_read)
        self.saved = record
        self._note_write()
        return stored

    def _make(self, changes: list[Change], stored: Json | None) -> bool:
        made, passing_fault = False, None
        for change in changes:
            if not self._has_held_the_lock():  # leadership too is vouched for only for a moment
                raise TransientError("the lock was lost meanwhile")
            if change.takes_away:
                latest = self._cluster.get(stored_record.KEY)
                if not latest or not stored or latest["metadata"] != stored["metadata"]:
                    raise TransientError("the stored record changed meanwhile")
            logger.info("%s", change)
            identity = _identity(change)
            try:
                self._cluster.make(change)
            except StatusError as error:
                if not change.is_optional:
                    raise
                may_pass = isinstance(error, TransientError)
                self._tries[identity] += 1 if may_pass else MOST_TRIES
                self._faults[identity] = error.finding
                passing_fault = error if may_pass else passing_fault
                continue
            self._tries[identity] += 1
            self._faults.pop(identity, None)
            made = True
            if change.verb is not Verb.SWEEP:  # which repairs nothing, so is no reason to wait on
                self._note_write()
        if passing_fault:
            raise passing_fault
        return made

    def _write_history(self, entries: tuple[HistoryEntry, ...], record: Record) -> None:
        if not entries:
            return
        when = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(self._clock.time()))
        stored = self._cluster.get(stored_history.KEY)
        try:
            known = stored_history.read(stored, record)
        except stored_history.DamagedError:
            self._cluster.create(copy := stored_history.set_aside(stored or {}))
            known = [
                HistoryEntry(
                    Message.HISTORY_DAMAGED(name=key_of(copy).name).cause, when=when, change=1
                )
            ]
        extended = stored_history.extend(known, list(entries), when)
        if extended is known:
            return
        self._cluster.save(stored_history.to_configmap(extended), stored)
        self._note_write()
        for entry in entries:
            logger.info("%s", redact(entry.why))
            if entry.after in tuple(Phase):
                with contextlib.suppress(StatusError):  # Events are a courtesy.
                    self._cluster.create(_event(entry, when))


@contextlib.contextmanager
def _if_possible() -> Iterator[None]:
    try:
        yield
    except Exception as error:
        logger.warning("%s", finding_of(error).cause)


def _only_notes_times(plan: Plan, observed: Observed) -> bool:
    """The time of a change differs on each try, so it is saved only once the change is made.

    Otherwise hooks that keep dying after one write would never get to the change.
    """
    known = observed.record
    timeless = plan.record.replace(
        undone=known.undone, workload_deleted_at=known.workload_deleted_at
    )
    return bool(plan.changes and observed.stored) and timeless == known


def _identity(change: Change) -> tuple[str, str]:
    return str(change), manifests.digest(change.body)


def _event(entry: HistoryEntry, when: str) -> Json:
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
