"""Which local program runs in place of an image."""

import os
import re
import sys
from pathlib import Path

from lab.install import CACHE, ROOT, programs

_STAND_IN = [sys.executable, "-I", "-S", str(ROOT / "lab/agent/kube_dns_stand_in.py")]
_KUBE_DNS = re.compile(r"k8s-dns-(kube-dns|dnsmasq-nanny|sidecar)(-amd64|-arm64)?:.+")


def program(image: str) -> list[str] | None:
    """Return the image's entry point, or None for an image that cannot be pulled."""
    name = image.partition("@")[0].rpartition("/")[2]
    if folder := os.environ.get("LAB_PROGRAMS"):
        for candidate in (name, name.partition(":")[0]):
            if Path(folder, candidate).is_file():
                return [str(Path(folder, candidate))]
    if re.fullmatch(r"(.+-)?coredns:v1\.8\.4([-+_].*)?", name):
        return [str(programs() / "coredns")]
    if match := _KUBE_DNS.fullmatch(name):
        return [*_STAND_IN, str(programs()), match[1]]
    return None


def system_mounts() -> list[tuple[str, str]]:
    """Return what those programs need of this machine, each at its own path."""
    paths = ["/usr", "/bin", "/sbin", "/lib", "/lib64", "/dev", "/proc", sys.base_prefix]
    paths += [sys.prefix, str(ROOT / "lab"), os.environ.get("LAB_PROGRAMS", "")]
    paths += [str(programs().parent), *map(str, CACHE.glob("cluster-*"))]
    return [(path, path) for path in sorted(set(paths)) if os.path.exists(path)]
