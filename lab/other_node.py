"""A client's view from another node: a network namespace with a kube-proxy of its own."""

import contextlib
import os
import subprocess
from collections.abc import Iterator
from pathlib import Path

from lab import linux, network
from lab.control_plane import proxy_command

_FIRST_HOST = 100  # on the bridge, below the pods


class OtherNode:
    def __init__(self, number: int) -> None:
        self._sandbox = network.Sandbox([network.IPV4], _FIRST_HOST + number)
        command = proxy_command(Path(os.environ["LAB_STATE"]), f"node-{number}")
        with self.entered():
            self._proxy = subprocess.Popen(command, stderr=subprocess.DEVNULL)

    @contextlib.contextmanager
    def entered(self) -> Iterator[None]:
        """Put the sockets, threads and processes that are made meanwhile on that node."""
        there = f"/proc/{self._sandbox.pid}/ns/net"
        with open("/proc/thread-self/ns/net") as home, open(there) as away:
            linux.enter_network(away.fileno())
            try:
                yield
            finally:
                linux.enter_network(home.fileno())

    def close(self) -> None:
        self._proxy.kill()
        self._proxy.wait()
        self._sandbox.close()
