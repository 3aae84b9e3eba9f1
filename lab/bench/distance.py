"""Put pods a round trip away. A process carries their frames, as not every kernel has netem."""

import collections
import contextlib
import select
import socket
import subprocess
import sys
import time
from collections.abc import Iterator
from ipaddress import ip_address

from lab.install import ROOT

_EVERY_PROTOCOL, _SOL_PACKET = 3, 263
_WITH_OFFLOAD_HEADER, _IGNORE_OUTGOING = 15, 23


def _ip(*lines: str) -> None:
    subprocess.run(["ip", "-batch", "-"], input="\n".join(lines), text=True, check=True)


@contextlib.contextmanager
def far_away(address: str, round_trip: float) -> Iterator[None]:
    number = int(ip_address(address)) % 2**16
    pod, near, far = f"pod{number}", f"near{number}", f"far{number}"
    _ip(
        f"link add {near} type veth peer name {far}",
        f"link set {near} master lab0 up",
        f"link set {far} arp off up",
        f"link set {pod} nomaster arp off",
    )
    command = [sys.executable, "-m", __name__, pod, far, str(round_trip / 2)]
    with subprocess.Popen(command, cwd=ROOT) as carrier:
        try:
            yield
        finally:
            carrier.kill()
            _ip(f"link del {near}", f"link set {pod} master lab0")


def _listen(interface: str) -> socket.socket:
    link = socket.socket(socket.AF_PACKET, socket.SOCK_RAW, socket.htons(_EVERY_PROTOCOL))
    link.setsockopt(_SOL_PACKET, _WITH_OFFLOAD_HEADER, 1)  # or checksums would be left unfinished
    link.setsockopt(_SOL_PACKET, _IGNORE_OUTGOING, 1)
    link.bind((interface, _EVERY_PROTOCOL))
    return link


def _carry(one: socket.socket, other: socket.socket, delay: float) -> None:
    opposite = {one: other, other: one}
    on_the_way = collections.deque[tuple[float, socket.socket, bytes]]()
    while True:
        wait = max(on_the_way[0][0] - time.monotonic(), 0) if on_the_way else None
        for link in select.select(list(opposite), [], [], wait)[0]:
            on_the_way.append((time.monotonic() + delay, opposite[link], link.recv(70_000)))
        while on_the_way and on_the_way[0][0] <= time.monotonic():
            _, link, frame = on_the_way.popleft()
            link.send(frame)


if __name__ == "__main__":
    _carry(_listen(sys.argv[1]), _listen(sys.argv[2]), float(sys.argv[3]))
