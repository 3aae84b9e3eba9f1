"""Its argument is the descriptor of a file that is locked for as long as it runs."""

import os
import pickle
import queue
import subprocess
import sys
import threading
import time

from cluster_dns.kube import watch
from cluster_dns.kube.connection import Connection
from cluster_dns.kube.watch import WatchEvent
from cluster_dns.watcher import config
from cluster_dns.watcher.config import Subject, WatcherConfig
from cluster_dns.watcher.pacing import Pacing

_LOOK_EVERY = 0.5  # seconds, at the reminder
_GATHER = 0.05  # one change of an object sets off several others
_LEAST_LIFE = 30  # or credentials that are rejected would start one watcher after another


class Watcher:
    def __init__(self, given: WatcherConfig, lock: int) -> None:
        self._orders, self._lock, self._pacing = given, lock, Pacing()
        self._signs: queue.SimpleQueue[tuple[Subject, WatchEvent]] = queue.SimpleQueue()
        self._last_signs: dict[Subject, WatchEvent] = {}

    def _follow(self, connection: Connection, subject: Subject) -> None:
        try:
            for sign in watch.follow(connection, *subject):
                self._signs.put((subject, sign))
        finally:  # the next hook starts a whole watcher, where this one would be blind in part
            os._exit(1)

    def _gather(self, seconds: float) -> None:
        try:
            while True:
                subject, sign = self._signs.get(timeout=max(seconds, 0))
                if seconds > 0:
                    time.sleep(_GATHER)
                if sign is WatchEvent.CHANGED or self._last_signs.get(subject) is not sign:
                    self._pacing.notice(subject, time.monotonic())
                self._last_signs[subject], seconds = sign, 0
        except queue.Empty:
            return

    def _call(self) -> bool:
        kinds = {
            each.key.kind for each, sign in self._last_signs.items() if sign is WatchEvent.FORBIDDEN
        }
        refused = ",".join(sorted(kinds))
        command = [word.replace(config.REFUSED, refused) for word in self._orders.command]
        return subprocess.run(command, stdin=subprocess.DEVNULL).returncode == 0

    def run(self) -> None:
        """It ends when its reminder is gone, as that is with the charm's folder."""
        connection, pacing = Connection(self._orders.credentials), self._pacing
        for subject in self._orders.subjects:
            threading.Thread(target=self._follow, args=(connection, subject), daemon=True).start()
        started, task = time.monotonic(), ""
        while reminder := config.read(self._orders.reminder):
            now = time.monotonic()
            if task != (task := reminder.task):
                pacing.start_afresh()
            until_reminded = reminder.wake_at - time.time() if reminder.wake_at else _LOOK_EVERY
            if until_reminded <= 0:
                pacing.notice("the time", now)
                until_reminded = _LOOK_EVERY
            if WatchEvent.UNAUTHORISED in self._last_signs.values() and now > started + _LEAST_LIFE:
                os.close(self._lock)
                self._call()
                return
            if pacing.next_call() <= now:
                pacing.called(self._call(), time.monotonic())
            self._gather(min(pacing.next_call() - time.monotonic(), until_reminded, _LOOK_EVERY))


if __name__ == "__main__":
    Watcher(pickle.load(sys.stdin.buffer), int(sys.argv[1])).run()
