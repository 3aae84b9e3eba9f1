"""Start and end the unit's watcher. A lock on a file, and not a process id, says that it runs."""

import contextlib
import fcntl
import os
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path
from typing import IO

_ENDS_WITHIN = 2  # seconds


def _takes(lock: IO[str]) -> bool:
    try:
        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


def _own_scope() -> list[str]:
    """Return the words that start a program outside the agent's systemd unit, if that can be done.

    A restart of the agent ends all that is in its unit, and fires no hook to start it again.
    """
    if not (program := shutil.which("systemd-run")):
        return []
    words = [program, "--scope", "--collect", "--quiet", "--description=cluster-dns watcher"]
    with contextlib.suppress(OSError, subprocess.SubprocessError):
        subprocess.run([*words, "true"], capture_output=True, check=True, timeout=5)
        return words
    return []


class WatcherProcess:
    def __init__(self, charm_folder: Path) -> None:
        self._lock = charm_folder / ".watcher.lock"  # holds the id of the process that has it
        self.wake_request = charm_folder / ".watcher.json"
        self.log = charm_folder / ".watcher.log"

    @property
    def last_error(self) -> str:
        logs = (path for path in (Path(f"{self.log}.1"), self.log) if path.exists())
        lines = (line for path in logs for line in path.read_text(errors="replace").splitlines())
        return next((line for line in reversed(list(lines)) if " ERROR " in line), "")

    @property
    def is_running(self) -> bool:
        if not self._lock.exists():
            return False
        with self._lock.open() as lock:
            return not _takes(lock)

    def end(self, reason: str) -> None:
        """Kill the watcher. A call that it has made may be this very hook, so that goes on."""
        if self.is_running:
            with contextlib.suppress(ProcessLookupError, ValueError):
                os.kill(int(self._lock.read_text()), signal.SIGKILL)
            with self.log.open("a") as log:
                print(time.strftime("%F %T"), "INFO stopped by a hook, as", reason, file=log)
        deadline = time.monotonic() + _ENDS_WITHIN
        while self.is_running and time.monotonic() < deadline:
            time.sleep(0.01)

    def stop(self, reason: str) -> None:
        """End the watcher, and withdraw the request for its next call."""
        self.wake_request.unlink(missing_ok=True)
        self.end(reason)

    def start(self, config: bytes) -> None:
        """Start the watcher, detached.

        It gets none of the hook's files, as Juju waits until a hook's output is closed.
        """
        # juju-exec refuses to run in what looks like a hook.
        environment = {
            name: value for name, value in os.environ.items() if name != "JUJU_CONTEXT_ID"
        }
        environment["PYTHONPATH"] = os.pathsep.join(map(os.path.abspath, sys.path))
        with self._lock.open("a") as lock:
            if not _takes(lock):
                return
            lock.truncate(0)
            process = subprocess.Popen(
                [*_own_scope(), sys.executable, "-m", "cluster_dns.watcher", str(lock.fileno())],
                stdin=subprocess.PIPE,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                pass_fds=[lock.fileno()],
                start_new_session=True,
                cwd="/",
                env=environment,
            )
            lock.write(str(process.pid))
        assert process.stdin
        with process.stdin as pipe:  # it ends by itself if this hook dies before that is sent
            pipe.write(config)
