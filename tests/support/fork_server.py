"""A process that has a charm's code loaded, and forks a hook or a command for each request.

Its arguments are the charm's folder, and the descriptor of a listening socket.
"""

import contextlib
import gc
import importlib
import json
import os
import pkgutil
import runpy
import signal
import socket
import subprocess
import sys
import traceback
import types

_USED_LATE = ("dns.rdtypes.IN.A", "httpcore2", "ops._main", "ops.hookcmds", "rich.status")
_RECORD_TYPES = ("SOA", "NS", "CNAME", "TXT", "PTR", "OPT")


def load(charm):
    sys.path[0] = source = f"{charm}/src"
    found = (each.name for each in pkgutil.walk_packages([source]))
    for name in (*found, *_USED_LATE, *(f"dns.rdtypes.ANY.{each}" for each in _RECORD_TYPES)):
        if not name.endswith(("__main__", "cli.main")):
            importlib.import_module(name)
    if os.path.exists(f"{charm}/tests"):  # it is this checkout, so compile the usual templates
        sys.path += [charm, f"{charm}/tests"]
        importlib.import_module("support.rendering").target({})
    gc.freeze()


def call_tool(arguments, input, **_):
    """Do what lab/juju/hook_tool does, without a process for each call."""
    fields = (os.environ["JUJU_CONTEXT_ID"], str(len(arguments) + 1), input or "", *arguments)
    assert max(len(each.encode()) for each in arguments) < 2**17, "Linux takes no such argument"
    with socket.create_connection(("127.0.0.1", os.environ["JUJU_AGENT_SOCKET_ADDRESS"])) as link:
        link.sendall("".join(f"{field}\0" for field in fields).encode())
        head, _, output = link.makefile("rb").read().decode().partition("\n")
    if not head.startswith("0 "):
        raise subprocess.CalledProcessError(1, arguments, "", output)
    return subprocess.CompletedProcess(arguments, 0, output)


def become(folder, env, words):
    """Run a hook, or with `words` the command."""
    os.chdir(folder)
    os.environ.clear()
    os.environ.update(env)
    if extra := env.get("PYTHONPATH"):
        sys.path.insert(0, extra)
        sys.modules.pop("sitecustomize", None)
        importlib.import_module("sitecustomize")
    if words is None:
        tools = types.SimpleNamespace(
            run=call_tool, CalledProcessError=subprocess.CalledProcessError
        )
        sys.modules["ops.hookcmds._utils"].subprocess = tools
        runpy.run_path("src/charm.py", run_name="__main__")
    else:
        sys.argv[1:] = words
        runpy.run_module("cluster_dns.cli.main", run_name="__main__")


def run(request, descriptors):
    for number, descriptor in enumerate(descriptors, 1):
        os.dup2(descriptor, number)
        os.close(descriptor)
    code = 0
    try:
        become(**request)
    except SystemExit as stop:
        code = stop.code or 0
    except BaseException:
        traceback.print_exc()
        code = 1
    sys.stdout.flush()
    sys.stderr.flush()
    os._exit(code)


def serve(listener):
    """Reply to each request with the process's id, and later with its exit code."""
    waiting = {}

    def report(*_):
        with contextlib.suppress(ChildProcessError):
            while (ended := os.waitpid(-1, os.WNOHANG))[0]:
                with waiting.pop(ended[0]) as link, contextlib.suppress(OSError):
                    link.sendall(b"%d\n" % os.waitstatus_to_exitcode(ended[1]))

    signal.signal(signal.SIGCHLD, report)
    while True:
        link = listener.accept()[0]
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGCHLD])
        descriptors = socket.recv_fds(link, 1, 2)[1]
        request = json.loads(link.makefile("rb").readline())
        if not (number := os.fork()):
            signal.signal(signal.SIGCHLD, signal.SIG_DFL)
            signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGCHLD])
            for each in (listener, link, *waiting.values()):
                each.close()
            run(request, descriptors)
        for descriptor in descriptors:
            os.close(descriptor)
        waiting[number] = link
        link.sendall(b"%d\n" % number)
        signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGCHLD])


if __name__ == "__main__":
    load(sys.argv[1])
    serve(socket.socket(fileno=int(sys.argv[2])))
