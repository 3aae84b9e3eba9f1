"""Start a guest: its place on the lab's bridge, its kubelet's settings, and QEMU's command line."""

import io
import json
import tarfile
import uuid
from collections.abc import Sequence
from ipaddress import ip_network
from pathlib import Path

from lab import go, install, network
from lab.agent import nodes
from lab.api import authority
from lab.control_plane import ControlPlane
from lab.guest import disk, registry
from lab.network import GATEWAY, UPSTREAM, Family

_FIRST_ADDRESS = 100  # a guest's host number on the bridge is this and its own number
_KERNEL_ARGUMENTS = "console=ttyS0 quiet root=/dev/nvme0n1 rootwait rw init=/init panic=-1"
_FOR_SPEED = "mitigations=off init_on_alloc=0 tsc=reliable nowatchdog"


def _qemu() -> Path:
    return install.debian("qemu-system-x86", "qemu-system-common", "qemu-system-data", "seabios")


def prepare() -> None:
    """Install what guests need, while the network can still be reached."""
    _qemu()
    disk.folder()
    go.program(*registry.PEBBLE)


def _pod_range(family: Family, number: int) -> str:
    return f"fd00:2:{number}::/64" if ":" in family.pods else f"10.2.{number}.0/24"


def _network_script(families: Sequence[Family], number: int) -> str:
    lines = ["echo 0 >/proc/sys/net/ipv6/conf/default/accept_dad"]
    lines += ["echo 0 >/proc/sys/net/ipv6/conf/eth0/accept_dad"]
    lines += ["ip link set lo up", "ip link set eth0 up"]
    for family in families:
        length = ip_network(family.pods).prefixlen
        lines.append(f"ip address add {family.host(_FIRST_ADDRESS + number)}/{length} dev eth0")
        lines.append(f"ip route add default via {family.host(GATEWAY)}")
    return "\n".join(lines)


def _settings(plane: ControlPlane, number: int) -> dict[str, str]:
    families, name = plane.families, f"node-{number}"
    addresses = ",".join(family.host(_FIRST_ADDRESS + number) for family in families)
    labels = ",".join(f"{k}={v}" for k, v in nodes.manifest(number)["metadata"]["labels"].items())
    kubelet = {
        "apiVersion": "kubelet.config.k8s.io/v1beta1",
        "kind": "KubeletConfiguration",
        "authentication": {"anonymous": {"enabled": True}, "webhook": {"enabled": False}},
        "authorization": {"mode": "AlwaysAllow"},
        "cgroupDriver": "cgroupfs",
        "clusterDNS": [families[0].service(10)],
        "clusterDomain": "cluster.local",
        "makeIPTablesUtilChains": False,
    }
    addressing = {
        "type": "host-local",
        "ranges": [[{"subnet": _pod_range(family, number)}] for family in families],
    }
    bridge = {"type": "bridge", "isDefaultGateway": True, "ipam": addressing}
    containerd = f"""
        version = 2
        [plugins."io.containerd.grpc.v1.cri"]
        cni = {{bin_dir = "/usr/lib/cni", conf_dir = "/node/cni"}}
        registry.mirrors."*".endpoint = ["http://{authority(plane.address, registry.PORT)}"]
    """
    return {
        "cni/lab.conflist": json.dumps({"cniVersion": "1.0.0", "name": "lab", "plugins": [bridge]}),
        "containerd.toml": containerd,
        "hostname": name,
        "kubeconfig": Path(plane.kubeconfig("agent")).read_text(),
        "kubelet.flags": f"--node-ip={addresses} --node-labels={labels}",
        "kubelet.json": json.dumps(kubelet),
        "machine-id": uuid.uuid4().hex,
        "network": _network_script(families, number),
        "resolv.conf": f"nameserver {families[0].host(UPSTREAM)}\n",
    }


def start(plane: ControlPlane, number: int) -> None:
    tap, settings = f"guest{number}", plane.state / f"node-{number}.tar"
    routes = {_pod_range(f, number): f.host(_FIRST_ADDRESS + number) for f in plane.families}
    network.create_tap(tap, routes)
    with tarfile.open(settings, "w") as tar:
        for name, text in _settings(plane, number).items():
            member = tarfile.TarInfo(name)
            member.size = len(text.encode())
            tar.addfile(member, io.BytesIO(text.encode()))
    qemu, guest = _qemu(), disk.folder()
    plane.spawn(
        f"node-{number}",
        *("env", f"LD_LIBRARY_PATH={install.library_path(qemu)}", f"TMPDIR={plane.state}"),
        f"QEMU_MODULE_DIR={next(qemu.glob('usr/lib/*/qemu'))}",
        qemu / "usr/bin/qemu-system-x86_64",
        *("-L", qemu / "usr/share/qemu", "-L", qemu / "usr/share/seabios"),
        # Software emulation only, so that nothing of the kubelet's reaches this machine's kernel.
        *("-accel", "tcg,thread=multi", "-cpu", "Westmere", "-smp", "2", "-m", "3072"),
        *("-nodefaults", "-no-reboot", "-display", "none", "-serial", "stdio"),
        *("-kernel", guest / "kernel", "-append", f"{_KERNEL_ARGUMENTS} {_FOR_SPEED}"),
        # The kernel has its NVMe driver built in, so it needs no initrd.
        *("-drive", f"id=root,if=none,format=raw,snapshot=on,file={guest / 'disk'}"),
        *("-device", "nvme,serial=root,drive=root", "-device", "virtio-rng-pci"),
        *("-drive", f"if=virtio,format=raw,readonly=on,file={settings}"),
        *("-netdev", f"tap,id=lab,ifname={tap},script=no,downscript=no"),
        *("-device", f"virtio-net-pci,netdev=lab,romfile=,mac=02:00:00:00:01:{number:02x}"),
    )
