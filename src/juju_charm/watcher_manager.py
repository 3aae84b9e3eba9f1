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
from cluster_dns.state_machine import components
from cluster_dns.state_machine.plan import Requeue, Wait
from cluster_dns.watcher import config
from cluster_dns.watcher.config import WakeRequest, WatcherConfig
from juju_charm.watcher_process import WatcherProcess

_WOKEN = "CLUSTER_DNS_WOKEN"  # set in a hook that the watcher has called, to what it may not watch
_DISPATCH = f"{_WOKEN}={config.REFUSED} JUJU_DISPATCH_PATH=hooks/update-status ./dispatch"
OVERDUE = 180  # seconds, which is longer than the watcher ever backs off


class WatcherManager:
    """Keeps the watcher running, and tells it when the next hook is due."""

    def __init__(self, charm_folder: Path, model: str, unit: str) -> None:
        self._process, self._model, self._unit = WatcherProcess(charm_folder), model, unit
        self._program, self._is_woken = shutil.which("juju-exec"), _WOKEN in os.environ
        self._before = config.read(self._process.wake_request)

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

    def problems(self) -> list[Finding]:
        """Return what an operator can put right."""
        if self._program and self._is_overdue:
            return [
                Message.WATCHER_NOT_WORKING(
                    reason="the watcher's calls fail", remedy="check juju-exec"
                )
            ]
        return [Message.WATCH_FORBIDDEN(kinds=self._refused)] if self._refused else []

    def notes(self) -> list[Finding]:
        """Return why hooks are not woken, if they are not."""
        if not self._program:
            return [
                Message.WATCHER_NOT_WORKING(reason="there is no juju-exec on the PATH", remedy="")
            ]
        if not self._process.is_running:
            return [
                Message.WATCHER_NOT_WORKING(
                    reason="the watcher is not running", remedy="run `reconcile`"
                )
            ]
        return self.problems()

    @property
    def last_error(self) -> str:
        return self._process.last_error

    def ensure(
        self,
        credentials: Credentials | None,
        record: Record,
        requeue: Requeue | None,
        may_repair: bool | None,
    ) -> None:
        """Ask for the next call. Start the watcher if it is missing or out of date.

        `may_repair` is None if the options could not be read, and then stays as it was.
        """
        process = self._process
        if not self._program or not credentials:
            process.stop("there are no credentials, or the unit is leaving")
            return
        if self._is_woken and not self._before:
            return  # this call was already waiting when its watcher was dismissed
        command = (self._program, "-u", self._unit, _DISPATCH)
        watches = config.watches_for(record, components.kinds_in_use(record, {}))
        given = WatcherConfig(
            credentials,
            self._model,
            self._unit,
            watches,
            command,
            process.wake_request,
            process.log,
        )
        digest = manifests.digest([repr(given), os.stat(config.__file__).st_mtime_ns])
        stays = self._before and self._before.config_digest == digest and process.is_running
        if not stays:
            process.end("its code, credentials or watches have changed")
            requeue = Requeue(0, Wait.RECHECK)  # which shows that its calls come through
        wake_at = self._unanswered_since or (time.time() + requeue.after if requeue else None)
        if may_repair is None:
            may_repair = bool(self._before and self._before.may_repair)
        is_in_progress = bool(requeue and requeue.is_in_progress)
        request = WakeRequest(wake_at, is_in_progress, digest, self._refused, may_repair)
        if request != self._before:
            config.write(process.wake_request, request)
        if not stays:
            process.start(pickle.dumps(given))
