"""Keep the leader awake between hooks, where Juju lets a charm call itself."""

import os
import pickle
import shutil
import time
from pathlib import Path

from cluster_dns.authentication.credentials import Credentials
from cluster_dns.model.findings.messages import Message
from cluster_dns.model.findings.status import Finding
from cluster_dns.model.objects import manifests
from cluster_dns.model.state.record import Record
from cluster_dns.watcher import config
from cluster_dns.watcher.config import Reminder, WatcherConfig
from juju_charm.watcher_process import WatcherProcess

_WOKEN = "CLUSTER_DNS_WOKEN"  # set in a hook that the watcher has called, to what it may not watch
_DISPATCH = f"{_WOKEN}={config.REFUSED} JUJU_DISPATCH_PATH=hooks/update-status ./dispatch"
OVERDUE = 180  # seconds, which is longer than the watcher ever backs off


class Waking:
    def __init__(self, charm_folder: Path, unit: str) -> None:
        self._process, self._unit = WatcherProcess(charm_folder), unit
        self._program, self._is_woken = shutil.which("juju-exec"), _WOKEN in os.environ
        self._before = config.read(self._process.reminder)

    @property
    def _unanswered_since(self) -> float | None:
        """When the charm had asked to be called, if it has not been yet."""
        asked = self._before.wake_at if self._before and not self._is_woken else None
        return asked if asked and asked <= time.time() else None

    @property
    def _is_overdue(self) -> bool:
        return time.time() - (self._unanswered_since or time.time()) > OVERDUE

    @property
    def can_be_relied_on(self) -> bool:
        return self._program is not None and not self._is_overdue

    @property
    def _refused(self) -> str:
        return os.environ.get(_WOKEN, self._before.refused if self._before else "")

    def faults(self) -> list[Finding]:
        """Return what an operator can put right."""
        if self._program and self._is_overdue:
            return [Message.ASLEEP(reason="the watcher's calls fail", remedy="check juju-exec")]
        return [Message.UNWATCHED(kinds=self._refused)] if self._refused else []

    def notes(self) -> list[Finding]:
        if not self._program:
            return [Message.ASLEEP(reason="there is no juju-exec on the PATH", remedy="")]
        if not self._process.is_running:
            return [Message.ASLEEP(reason="the watcher is not running", remedy="run `reconcile`")]
        return self.faults()

    def arrange(
        self, credentials: Credentials | None, record: Record, wake_at: float | None
    ) -> None:
        """Start the watcher if it is missing, or if its code or its orders have changed."""
        if not self._program or not credentials:
            self._process.dismiss()
            return
        if self._is_woken and not self._before:
            return  # this call was already waiting when its watcher was dismissed
        command = (self._program, "-u", self._unit, _DISPATCH)
        given = WatcherConfig(
            credentials, config.subjects_for(record), command, self._process.reminder
        )
        digest = manifests.digest([repr(given), os.stat(config.__file__).st_mtime_ns])
        stays = self._before and self._before.orders == digest and self._process.is_running
        if not stays:
            self._process.end()
            wake_at = time.time()  # which shows that its calls come through
        task = f"{record.phase} {record.latest and record.latest.id}"
        reminder = Reminder(self._unanswered_since or wake_at, task, digest, self._refused)
        if reminder != self._before:
            config.write(self._process.reminder, reminder)
        if not stays:
            self._process.start(pickle.dumps(given))
