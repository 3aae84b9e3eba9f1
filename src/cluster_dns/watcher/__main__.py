"""Run the watcher. Its argument is the descriptor of a file that is locked while it runs."""

import contextlib
import functools
import logging.handlers
import math
import os
import pickle
import queue
import subprocess
import sys
import threading
import time
from collections.abc import Callable

from cluster_dns.kube import watch
from cluster_dns.kube.connection import Connection
from cluster_dns.kube.watch import EventType, WatchEvent
from cluster_dns.model.findings.messages import finding_of, one_line, shorten
from cluster_dns.model.findings.redaction import redact, redact_log
from cluster_dns.watcher import config
from cluster_dns.watcher.config import WakeRequest, Watch, WatcherConfig
from cluster_dns.watcher.outages import Outages
from cluster_dns.watcher.pacing import Pacing

logger = logging.getLogger("cluster_dns")
_POLL = 0.5  # seconds between two reads of the wake request
_GATHER = 0.05  # one change of an object sets off several others
_MIN_LIFE = 30  # or credentials that are rejected would start one watcher after another
_LAST_LINES = 8
_LOG_BYTES = 64_000  # in each of two files
_LOG_FORMAT = "%(asctime)s %(levelname)s %(message)s"


class Watcher:
    """Follows objects and the last hook's timer. It repairs an outage, and then has a hook run."""

    def __init__(self, given: WatcherConfig, lock: int) -> None:
        self._config, self._lock, self._outages = given, lock, Outages()
        self._hooks, self._repairs = Pacing(), Pacing()
        # What other threads have for the main one to do.
        self._work: queue.SimpleQueue[Callable[[], None]] = queue.SimpleQueue()
        self._refusals: dict[Watch, EventType] = {}

    def _follow(self, connection: Connection, each: Watch) -> None:
        try:
            for event in watch.follow(connection, *each):
                self._work.put(functools.partial(self._note, each, event))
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
        self._hooks.notice(each, time.monotonic())
        if self._outages.may_begin_with(each, event):
            self._repairs.notice(each, time.monotonic())
            self._repairs.hurry()
            self._hooks.hurry()

    def _gather(self, seconds: float) -> None:
        """Wait this long for an event, and take all that follow it at once."""
        with contextlib.suppress(queue.Empty):
            self._work.get(timeout=max(seconds, 0))()
            time.sleep(_GATHER if seconds > 0 else 0)
            while True:
                self._work.get_nowait()()

    def _in_background(self, pacing: Pacing, what: str, call: Callable[[], bool]) -> None:
        def run() -> None:
            has_succeeded = call()
            self._work.put(lambda: pacing.end_call(has_succeeded, time.monotonic()))

        logger.info("%s for: %s", what, ", ".join(sorted(map(str, pacing.begin_call()))))
        threading.Thread(target=run, daemon=True).start()

    def _wake_hook(self) -> bool:
        refusals = self._refusals.copy().items()
        kinds = {w.key.kind for w, why in refusals if why is EventType.FORBIDDEN}
        command = [w.replace(config.REFUSED, ",".join(sorted(kinds))) for w in self._config.command]
        code, output = _run(command)
        if code:  # Juju gives the hook's output to its caller alone
            logger.error("juju-exec exited with %s: %s", code, output)
        return not code

    def _repair(self) -> bool:
        command = [sys.executable, "-m", "cluster_dns.watcher.repair"]
        code, output = _run(command, pickle.dumps(self._config))
        if output:
            logger.info("the repair says: %s", output)
        return not code

    def _start_what_is_due(self, request: WakeRequest) -> float:
        """Start the repair or the hook if either is due, and return when the next may be."""
        hooks, repairs, now = self._hooks, self._repairs, time.monotonic()
        if not request.may_repair and not repairs.is_calling:
            self._repairs = repairs = Pacing()
        if repairs.next_call() <= now:
            self._in_background(repairs, "repairing", self._repair)
        if repairs.is_calling:
            return math.inf
        if hooks.next_call() <= now:
            self._in_background(hooks, "waking a hook", self._wake_hook)
        return min(hooks.next_call(), repairs.next_call())

    def run(self) -> None:
        connection, hooks = Connection(self._config.credentials), self._hooks
        for each in self._config.watches:
            threading.Thread(target=self._follow, args=(connection, each), daemon=True).start()
        started = time.monotonic()
        logger.info("started")
        while request := config.read(self._config.wake_request):
            now = time.monotonic()
            until_due = request.wake_at - time.time() if request.wake_at else _POLL
            if until_due <= 0:
                if not hooks.is_calling:  # or that hook is about to ask for another time
                    hooks.notice("the time that a hook asked for", now, request.is_in_progress)
                until_due = _POLL
            if EventType.UNAUTHORISED in self._refusals.values() and now > started + _MIN_LIFE:
                logger.error("stopped, as the API server rejects its credentials")
                os.close(self._lock)
                self._wake_hook()
                return
            self._gather(min(self._start_what_is_due(request) - time.monotonic(), until_due, _POLL))
        logger.info("stopped, as its wake request is gone with the charm's folder")


def _run(command: list[str], given: bytes = b"") -> tuple[int, str]:
    """Run a command. Return its exit code, and the end of its output without credentials."""
    try:
        done = subprocess.run(
            command, input=given, stdout=subprocess.PIPE, stderr=subprocess.STDOUT
        )
    except OSError as error:
        return 127, str(error)
    lines = redact(done.stdout.decode(errors="replace")).strip().splitlines()[-_LAST_LINES:]
    return done.returncode, " | ".join(shorten(one_line(redact_log(line[:2000]))) for line in lines)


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
