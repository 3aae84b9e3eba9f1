"""A STAND-IN for the three kube-dns images, which no package registry carries.

It takes each container's real arguments and ConfigMap. dnsmasq is real, and CoreDNS answers for
the cluster in kubedns's place. It runs inside the container, on the standard library alone.
"""

import json
import os
import re
import signal
import socket
import subprocess
import sys
import threading
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import Any


def _flags(arguments: list[str], name: str) -> list[str]:
    return [a.partition("=")[2] for a in arguments if a.lstrip("-").startswith(f"{name}=")]


def _flag(arguments: list[str], name: str, default: str) -> str:
    return [default, *_flags(arguments, name)][-1]


def _setting(folder: str, key: str, default: Any) -> Any:
    path = Path(folder, key)
    return json.loads(path.read_text()) if path.exists() else default


def _serve(port: int, healthy: Callable[[str], bool], metrics: Callable[[], str] = str) -> None:
    server = socket.create_server(("::", port), family=socket.AF_INET6, dualstack_ipv6=True)

    def answer(link: socket.socket) -> None:
        with link:
            if request := link.recv(4096).split():
                status = "200 OK" if healthy(request[1].decode()) else "503 Unavailable"
                link.sendall(f"HTTP/1.0 {status}\r\n\r\n# kube-dns stand-in\n{metrics()}".encode())

    while True:
        threading.Thread(target=answer, args=(server.accept()[0],), daemon=True).start()


def _resolves(server: str, name: str) -> bool:
    host, _, port = server.rpartition(":")
    labels = b"".join(bytes([len(part)]) + part.encode() for part in name.strip(".").split("."))
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as link:
        try:
            link.settimeout(2)
            link.connect((host, int(port)))
            link.send(b"\0\1\1\0\0\1\0\0\0\0\0\0" + labels + b"\0\0\1\0\1")
            return link.recv(4096)[3] & 0xF == 0
        except OSError:
            return False


def kubedns(arguments: list[str]) -> None:
    domain, port = _flag(arguments, "domain", "cluster.local."), _flag(arguments, "dns-port", "53")
    upstreams = _setting(_flag(arguments, "config-dir", "/none"), "upstreamNameservers", [])
    # The real kubedns has no dns-version record.
    # It reads Endpoints, so its role has no right to the slices that CoreDNS reads.
    Path("/tmp/Corefile").write_text(
        f""".:{port} {{
            kubernetes {domain} in-addr.arpa ip6.arpa {{
                kubeconfig /lab/reader.kubeconfig lab
                pods insecure
                fallthrough in-addr.arpa ip6.arpa
                ttl 30
            }}
            template IN TXT dns-version.{domain} {{
                rcode NXDOMAIN
            }}
            forward . {" ".join(upstreams) or "/etc/resolv.conf"}
        }}"""
    )
    signal.signal(signal.SIGTERM, signal.SIG_IGN)  # as the real one does
    coredns = subprocess.Popen(["/lab/bin/coredns", "-quiet", "-conf", "/tmp/Corefile"])

    def ready(_: str) -> bool:
        return _resolves(f"127.0.0.1:{port}", f"kubernetes.default.svc.{domain}")

    for http in {"8081", os.environ.get("PROMETHEUS_PORT", "8081")}:
        threading.Thread(target=_serve, args=(int(http), ready), daemon=True).start()
    sys.exit(coredns.wait())


def nanny(arguments: list[str]) -> None:
    def server(address: str) -> str:
        return re.sub(r"^([^:]+|\[.*\]):(\d+)$", r"\1#\2", address)

    split = arguments.index("--")
    folder = _flag(arguments[:split], "configDir", "/etc/k8s/dns/dnsmasq-nanny")
    argv = [str(Path(__file__).with_name("dnsmasq")), *arguments[split + 1 :]]
    for zone, addresses in _setting(folder, "stubDomains", {}).items():
        argv += [f"--server=/{zone}/{server(address)}" for address in addresses]
    if upstreams := _setting(folder, "upstreamNameservers", []):
        argv += ["--no-resolv", *(f"--server={server(address)}" for address in upstreams)]
    os.execv(argv[0], argv)


def sidecar(arguments: list[str]) -> None:
    probes = [probe.split(",") for probe in _flags(arguments, "probe")]
    targets = {f"/healthcheck/{label}": (server, name) for label, server, name, *_ in probes}
    sent: Counter[str] = Counter()

    def healthy(path: str) -> bool:
        sent[path] += 1
        return _resolves(*targets[path]) if path in targets else path == "/metrics"

    def metrics() -> str:
        return f"kubedns_probe_dnsmasq_latency_ms_count {sent['/healthcheck/dnsmasq']}\n"

    _serve(10054, healthy, metrics)


if __name__ == "__main__":
    print(f"lab stand-in for {sys.argv[1]}, not the real program", flush=True)
    roles = {"kube-dns": kubedns, "dnsmasq-nanny": nanny, "sidecar": sidecar}
    roles[sys.argv[1].removeprefix("k8s-dns-")](sys.argv[2:])
