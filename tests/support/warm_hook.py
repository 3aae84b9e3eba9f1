"""A hook's process, forked from one that has the code loaded, which is most of a hook's CPU.

The demo, the benchmarks, and a packed or refreshed charm start their hooks from nothing.
"""

import functools
import multiprocessing
import multiprocessing.forkserver
import os
import runpy
import socket
import subprocess
import sys
import types
from unittest import mock


@functools.cache
def _context():
    multiprocessing.set_forkserver_preload(["support.warm_up"])
    with mock.patch.dict(os.environ, PYTHONPATH=os.pathsep.join(sys.path)):
        multiprocessing.forkserver.ensure_running()
    return multiprocessing.get_context("forkserver")


def _call_tool(arguments, input, **_):
    """Do what lab/juju/hook_tool does, without a process for each call."""
    fields = (os.environ["JUJU_CONTEXT_ID"], str(len(arguments) + 1), input or "", *arguments)
    assert max(len(each.encode()) for each in arguments) < 2**17, "Linux takes no such argument"
    with socket.create_connection(("127.0.0.1", os.environ["JUJU_AGENT_SOCKET_ADDRESS"])) as link:
        link.sendall("".join(f"{field}\0" for field in fields).encode())
        head, _, output = link.makefile("rb").read().decode().partition("\n")
    if not head.startswith("0 "):
        raise subprocess.CalledProcessError(1, arguments, "", output)
    return subprocess.CompletedProcess(arguments, 0, output)


def _run(folder, env, output):
    assert "support.warm_up" in sys.modules, "it failed to import, which the server keeps quiet"
    descriptor = os.open(output, os.O_WRONLY | os.O_CREAT | os.O_TRUNC)
    os.dup2(descriptor, 1)
    os.dup2(descriptor, 2)
    os.chdir(folder)
    os.environ.clear()
    os.environ.update(env)
    tools = types.SimpleNamespace(run=_call_tool, CalledProcessError=subprocess.CalledProcessError)
    with mock.patch("ops.hookcmds._utils.subprocess", tools):
        runpy.run_path("src/charm.py", run_name="__main__")


class WarmHook:
    def __init__(self, folder, env, output):
        self._process = _context().Process(target=_run, args=(str(folder), env, str(output)))
        self._process.start()
        self.kill = self._process.kill

    def wait(self):
        self._process.join()
        return self._process.exitcode
