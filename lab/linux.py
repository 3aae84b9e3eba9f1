"""The system calls behind the lab's isolation. Standard library only: containers start here too."""

import ctypes
import json
import os
import signal
import sys
from typing import Any

NEWNS, NEWUSER, NEWPID, NEWNET = 0x20000, 0x10000000, 0x20000000, 0x40000000
_READ_ONLY, _REMOUNT, _BIND, _RECURSIVE, _PRIVATE = 0x1, 0x20, 0x1000, 0x4000, 0x40000
_libc = ctypes.CDLL(None, use_errno=True)


def _call(name: str, *args: bytes | int | None) -> None:
    if getattr(_libc, name)(*args):
        raise OSError(ctypes.get_errno(), f"{name}: {os.strerror(ctypes.get_errno())}")


def unshare(flags: int) -> None:
    _call("unshare", flags)
    if flags & NEWNS:
        _call("mount", b"none", b"/", None, _RECURSIVE | _PRIVATE, None)


def mount(kind: str, target: str) -> None:
    _call("mount", kind.encode(), os.fsencode(target), kind.encode(), 0, None)


def bind(source: str, target: str) -> None:
    if os.path.isdir(source):
        os.makedirs(target, exist_ok=True)
    elif not os.path.exists(target):
        os.makedirs(os.path.dirname(target), exist_ok=True)
        open(target, "w").close()
    _call("mount", os.fsencode(source), os.fsencode(target), None, _BIND | _RECURSIVE, None)


def enter_network(namespace: int) -> None:
    """Move this thread, and those that it starts, into the network namespace of an open file."""
    _call("setns", namespace, NEWNET)


def die_with_parent() -> None:
    _call("prctl", 1, signal.SIGKILL)  # PR_SET_PDEATHSIG


def _become_container(spec: dict[str, Any]) -> None:
    """Join a pod's network, take a root of our own, and become the container's program."""
    enter_network(os.open(f"/proc/{spec['sandbox']}/ns/net", os.O_RDONLY))
    unshare(NEWNS)
    mount("tmpfs", spec["root"])
    os.makedirs(spec["root"] + "/var/run")
    os.mkdir(spec["root"] + "/tmp")
    mount("tmpfs", spec["root"] + "/tmp")  # always writable, for stand-ins and scripts
    for target, source in spec["mounts"]:
        bind(source, spec["root"] + target)
    if spec["read_only"]:
        _call("mount", None, os.fsencode(spec["root"]), None, _REMOUNT | _BIND | _READ_ONLY, None)
    os.chroot(spec["root"])
    os.chdir(spec["cwd"])
    os.execve(spec["argv"][0], spec["argv"], spec["env"])


if __name__ == "__main__":
    _become_container(json.load(sys.stdin))
