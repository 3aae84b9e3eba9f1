"""What real clients get: glibc and musl through a pod's search path, and plain queries.

Nothing here imports the charm.
"""

import contextlib
import functools
import os
import subprocess
import sys
import sysconfig
import threading
from pathlib import Path

import dns.exception
import dns.message
import dns.query
import dns.rcode

from lab import install
from lab.queries import API_NAME, Load

SEARCH = "prod.svc.cluster.local svc.cluster.local cluster.local corp.example"
_WITH_GLIBC = """
import socket, sys
for name in sys.argv[1:]:
    try:
        print(name, *(each[4][0] for each in socket.getaddrinfo(name, None)))
    except OSError:
        print(name)
"""
_WITH_RESOLV_CONF = (
    "unshare",
    "--mount",
    "sh",
    "-c",
    'mount --bind "$0" /etc/resolv.conf && exec "$@"',
)


@functools.cache
def _with_musl():
    """Return the command of lookup.c, built for Debian's musl. Call it once outside a lab."""
    debian, source = install.debian("tcc", "musl", "musl-dev"), Path(__file__).with_name("lookup.c")
    arch = sysconfig.get_config_var("MULTIARCH").replace("gnu", "musl")
    libc = debian / f"lib/{arch}/libc.so"

    def build(folder):
        flags = (
            "-nostdinc",
            "-nostdlib",
            f"-I{debian}/usr/include/{arch}",
            "-o",
            folder / "lookup",
        )
        install.run(debian / "usr/bin/tcc", *flags, debian / f"usr/lib/{arch}/crt1.o", source, libc)

    return libc, install.once("lookup", source.read_text(), "a client with musl", build) / "lookup"


@functools.cache
def _resolv_conf(server):
    path = Path(os.environ["LAB_STATE"], f"resolv-{server}.conf")
    path.write_text(f"nameserver {server}\nsearch {SEARCH}\noptions ndots:5 timeout:2 attempts:1\n")
    return path


def _start(server, *command):
    words = [*_WITH_RESOLV_CONF, _resolv_conf(server), *command]
    return subprocess.Popen(words, stdout=subprocess.PIPE, text=True)


def _plain(server, name, kind):
    with contextlib.suppress(OSError, dns.exception.DNSException):
        reply = dns.query.udp(dns.message.make_query(name, kind), server, timeout=2)
        return {str(item) for rrset in reply.answer for item in rrset}
    return set()


def answers(server, questions):
    """Return what each kind of client gets. A question is a name, or a name and a type."""
    names = [each for each in questions if " " not in each]
    running = {
        "glibc": _start(server, sys.executable, "-IS", "-c", _WITH_GLIBC, *names),
        "musl": _start(server, *_with_musl(), *names),
    }
    found = {(each, "plain"): _plain(server, *each.split()) for each in questions if " " in each}
    for client, process in running.items():
        for name, *addresses in map(str.split, process.communicate()[0].splitlines()):
            found[name, client] = set(addresses)
    assert len(found) == len(questions) + len(names)
    return found


@contextlib.contextmanager
def asking(server, questions):
    """Have clients ask these questions again and again, for as long as the block lasts."""

    def work():
        while not stop.wait(1):
            names = [each for each in questions if " " not in each]
            _start(server, *_with_musl(), *names).communicate()
            for each in (each for each in questions if " " in each):
                _plain(server, *each.split())

    stop = threading.Event()
    (thread := threading.Thread(target=work)).start()
    try:
        with Load(server, 5, (API_NAME,), has_fresh_names=False):  # so that it is never idle
            yield
    finally:
        stop.set()
        thread.join()


if __name__ == "__main__":
    _with_musl()


def any_fails(server, questions):
    """Say whether a plain query for one of these gets an error or no reply."""
    for name, kind, *_ in (f"{each} A".split() for each in questions):
        try:
            reply = dns.query.udp(dns.message.make_query(name, kind), server, timeout=2)
        except (OSError, dns.exception.DNSException):
            return True
        if reply.rcode() not in (dns.rcode.NOERROR, dns.rcode.NXDOMAIN):
            return True
    return False
