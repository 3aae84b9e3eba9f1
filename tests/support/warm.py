"""Hooks and commands that are forked from a process which has the code loaded.

Loading it is most of their CPU. The demo, the benchmarks, the tutorials, the installed command and
a packed or refreshed charm start from nothing.
"""

import atexit
import contextlib
import functools
import json
import os
import select
import signal
import socket
import subprocess
import sys
import tempfile
from pathlib import Path

from lab import command
from lab.install import ROOT


@functools.cache
def _server(charm):
    """Start the fork server of this charm, and return its address."""
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind("")
        listener.listen()
        script, number = Path(__file__).with_name("fork_server.py"), listener.fileno()
        words = [sys.executable, script, charm, str(number)]
        server = subprocess.Popen(words, stdin=subprocess.DEVNULL, pass_fds=[number])
        atexit.register(server.kill)
        return listener.getsockname()


class Forked:
    """As much of `subprocess.Popen` as the tests use."""

    returncode = None

    def __init__(self, charm, outputs, **request):
        self._outputs, self._link = outputs, socket.socket(socket.AF_UNIX)
        self._link.connect(_server(charm))
        socket.send_fds(self._link, [b"-"], [each.fileno() for each in outputs])
        self._link.sendall(json.dumps(request).encode() + b"\n")
        self._replies = self._link.makefile("rb", buffering=0)
        self.pid = int(self._replies.readline())

    def wait(self):
        if self.returncode is None:
            with self._link, self._replies:
                self.returncode = int(self._replies.readline())
        return self.returncode

    def poll(self):
        has_ended = self.returncode is not None or select.select([self._link], [], [], 0)[0]
        return self.wait() if has_ended else None

    def communicate(self):
        self.wait()
        for each in self._outputs:
            each.seek(0)
        return [each.read() for each in self._outputs]

    def send_signal(self, number):
        if self.returncode is None:
            with contextlib.suppress(ProcessLookupError):
                os.kill(self.pid, number)

    kill = functools.partialmethod(send_signal, signal.SIGKILL)
    terminate = functools.partialmethod(send_signal, signal.SIGTERM)


def hook(charm, folder, env, output):
    with output.open("w") as file:
        return Forked(charm, [file, file], folder=str(folder), env=env, words=None)


def start(*words, code=ROOT, **env):
    """Start the command, as `lab.command.start` does."""
    outputs = [tempfile.TemporaryFile("w+") for _ in range(2)]  # noqa: SIM115
    return Forked(code, outputs, folder="/", env=os.environ | env, words=list(map(str, words)))


finish = command.finish


def run(*words, **env):
    return finish(start(*words, **env))
