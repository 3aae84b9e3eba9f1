"""The guest's kernel and disk, built once from Debian's packages and the lab's kubelet."""

import os
import platform
import shutil
import sys
from pathlib import Path

from lab import install

_SUITE = "bookworm"
_PACKAGES = (
    *("busybox-static", "containerd", "containernetworking-plugins", "kmod"),
    *("linux-image-cloud-amd64", "mount"),
)
_INIT = Path(__file__).with_name("init")


def _build(folder: Path) -> None:
    tools = install.debian("mmdebstrap", "debian-archive-keyring", "e2fsprogs", "kmod")
    env = os.environ | {
        "LD_LIBRARY_PATH": install.library_path(tools),
        "PATH": f"{tools}/usr/bin:{tools}/usr/sbin:{tools}/sbin:{tools}/bin:/usr/bin:/bin",
    }
    root = folder / "root"
    keyring = tools / "usr/share/keyrings/debian-archive-keyring.gpg"
    # The packages are only unpacked, so none of their scripts runs and no root is needed.
    how = ("--mode=chrootless", "--variant=extract", f"--keyring={keyring}")
    install.run("mmdebstrap", *how, f"--include={','.join(_PACKAGES)}", _SUITE, root, env=env)
    [kernel] = root.glob("boot/vmlinuz-*")
    (folder / "depmod").symlink_to(shutil.which("kmod", path=env["PATH"]) or "kmod")
    install.run(folder / "depmod", "-b", root, kernel.name.removeprefix("vmlinuz-"), env=env)
    kernel.rename(folder / "kernel")
    shutil.copy(root / "bin/busybox", folder)
    shutil.copy(_INIT, root)
    shutil.copy(install.conda("cluster", install.CLUSTER) / "kubelet", root / "usr/bin")
    install.run("mke2fs", "-q", "-t", "ext4", "-d", root, folder / "disk", "16G", env=env)
    shutil.rmtree(root)


def folder() -> Path:
    """Return a folder with the `kernel`, the `disk`, and a static `busybox` for images."""
    if platform.machine() != "x86_64":
        sys.exit("lab: --kubelet puts this machine's programs in an x86-64 guest; run it on x86-64")
    key = f"{_SUITE}{_PACKAGES}{install.KUBERNETES}{_INIT.read_text()}"
    return install.once("guest", key, "the guest's disk", _build)
