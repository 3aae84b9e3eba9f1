"""Run the watcher. Its argument is the descriptor of a file that is locked while it runs."""

import contextlib
import logging.handlers
import os
import pickle
import queue
import subprocess
import sys
import threading
import time

from cluster_dns.kube import watch
from cluster_dns.kube.connection import Connection
from cluster_dns.kube.watch import EventType, WatchEvent
from cluster_dns.model.findings.messages import finding_of
from cluster_dns.watcher import config
from cluster_dns.watcher.config import Watch, WatcherConfig
from cluster_dns.watcher.pacing import Pacing

logger = logging.getLogger("cluster_dns")
_POLL = 0.5  # seconds between two reads of the wake request
_GATHER = 0.05  # one change of an object sets off several others
_MIN_LIFE = 30  # or credentials that are rejected would start one watcher after another
_LOG_BYTES = 64_000  # in each of two files
_LOG_FORMAT = "%(asctime)s %(levelname)s %(message)s"


class Watcher:
    """Follows objects and the last hook's timer, and runs `juju-exec` when either calls for it."""

    def __init__(self, given: WatcherConfig, lock: int) -> None:
        self._config, self._lock, self._pacing = given, lock, Pacing()
        self._events: queue.SimpleQueue[tuple[Watch, WatchEvent]] = queue.SimpleQueue()
        self._refusals: dict[Watch, EventType] = {}

    def _follow(self, connection: Connection, each: Watch) -> None:
        try:
            for event in watch.follow(connection, *each):
                self._events.put((each, event))
        except Exception as error:
            logger.error("stopped, as the watch of %s failed: %s", each, finding_of(error).cause)
        os._exit(1)  # the next hook starts a whole watcher, where this one would be blind in part

    def _note(self, each: Watch, event: WatchEvent) -> None:
        if event.type in (EventType.CHANGED, EventType.DELETED):
            self._refusals.pop(each, None)
        elif self._refusals.get(each) is event.type:
            return
        else:
            logger.error("cannot watch %s: %s", each, event.type.name.lower())
            self._refusals[each] = event.type
        self._pacing.notice_event(each, event, time.monotonic())

    def _gather(self, seconds: float) -> None:
        """Wait this long for an event, and take all that follow it at once."""
        with contextlib.suppress(queue.Empty):
            self._note(*self._events.get(timeout=max(seconds, 0)))
            time.sleep(_GATHER if seconds > 0 else 0)
            while True:
                self._note(*self._events.get_nowait())

    def _call(self) -> bool:
        kinds = {w.key.kind for w, why in self._refusals.items() if why is EventType.FORBIDDEN}
        command = [w.replace(config.REFUSED, ",".join(sorted(kinds))) for w in self._config.command]
        logger.info("waking a hook for: %s", ", ".join(sorted(map(str, self._pacing.pending))))
        code = subprocess.run(command, stdin=subprocess.DEVNULL).returncode
        if code:  # its output is the hook's, which Juju's own log has
            logger.error("juju-exec exited with %s", code)
        return not code

    def run(self) -> None:
        connection, pacing = Connection(self._config.credentials), self._pacing
        for each in self._config.watches:
            threading.Thread(target=self._follow, args=(connection, each), daemon=True).start()
        started = time.monotonic()
        logger.info("started")
        while request := config.read(self._config.wake_request):
            now = time.monotonic()
            until_due = request.wake_at - time.time() if request.wake_at else _POLL
            if until_due <= 0:
                pacing.notice("the time that a hook asked for", now, request.is_in_progress)
                until_due = _POLL
            if EventType.UNAUTHORISED in self._refusals.values() and now > started + _MIN_LIFE:
                logger.error("stopped, as the API server rejects its credentials")
                os.close(self._lock)
                self._call()
                return
            if pacing.next_call() <= now:
                pacing.called(self._call(), time.monotonic())
            self._gather(min(pacing.next_call() - time.monotonic(), until_due, _POLL))
        logger.info("stopped, as its wake request is gone with the charm's folder")


def main() -> None:
    given: WatcherConfig = pickle.load(sys.stdin.buffer)
    handler = logging.handlers.RotatingFileHandler(given.log, maxBytes=_LOG_BYTES, backupCount=1)
    logging.basicConfig(level=logging.INFO, format=_LOG_FORMAT, handlers=[handler])
    try:
        Watcher(given, int(sys.argv[1])).run()
    except Exception as error:
        logger.error("stopped: %s", finding_of(error).cause)


if __name__ == "__main__":
    main()
