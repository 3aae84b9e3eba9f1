"""`lab/run`: enter new namespaces, start a cluster in them, and run the user's command."""

import argparse
import os
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path
from typing import TYPE_CHECKING, NoReturn

from lab import linux, network
from lab.install import CACHE, ROOT, programs, say

if TYPE_CHECKING:
    from lab.control_plane import ControlPlane

_NO_NAMESPACES = """\
lab: cannot create namespaces ({error}).
Run this as root (in a container, a privileged one), or allow user namespaces:
  Ubuntu: sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0
  Debian: sudo sysctl kernel.unprivileged_userns_clone=1 user.max_user_namespaces=10000"""


def _arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser("lab/run", description="Run COMMAND beside a fresh cluster.")
    parser.add_argument("--nodes", type=int, default=1, metavar="N")
    parser.add_argument("--family", choices=network.FAMILIES, default="ipv4")
    parser.add_argument("--lag", type=float, default=0, metavar="SECONDS")
    parser.add_argument("command", nargs=argparse.REMAINDER, metavar="COMMAND")
    arguments = parser.parse_args()
    if arguments.command[:1] == ["--"]:
        del arguments.command[0]
    if not arguments.command or arguments.nodes < 1:
        parser.error("give a command and at least one node, e.g. lab/run kubectl get nodes")
    if not 0 <= arguments.lag <= 10:
        parser.error("--lag must be 0 to 10 seconds; with more, the nodes would count as down")
    return arguments


def _isolate() -> None:
    user, group = os.geteuid(), os.getegid()
    try:
        if user:
            linux.unshare(linux.NEWUSER)
            Path("/proc/self/setgroups").write_text("deny")
            Path("/proc/self/uid_map").write_text(f"0 {user} 1")
            Path("/proc/self/gid_map").write_text(f"0 {group} 1")
        linux.unshare(linux.NEWNS | linux.NEWNET | linux.NEWPID)
    except OSError as error:
        sys.exit(_NO_NAMESPACES.format(error=error.strerror))


def _exit_like(status: int) -> NoReturn:
    code = os.waitstatus_to_exitcode(status)
    os._exit(code if code >= 0 else 128 - code)


def _start_cluster(plane: "ControlPlane", nodes: int, family: str) -> dict[str, str]:
    state, families = plane.state, plane.families
    network.create_bridge(families)
    api = plane.start()
    settings = [f"PYTHONPATH={ROOT}", f"LAB_CACHE={CACHE}"]
    if own := os.environ.get("LAB_PROGRAMS"):
        settings.append(f"LAB_PROGRAMS={Path(own).absolute()}")
    python = ("env", *settings, sys.executable, "-B", "-m")
    plane.spawn("upstream", *python, "lab.upstream", families[0].host(network.UPSTREAM), state)
    plane.spawn("agent", *python, "lab.agent", state, str(nodes), family)
    plane.wait("the nodes", lambda: len(api.items("/api/v1/nodes")) == nodes)
    plane.start_proxy("node-1")

    def ready() -> bool:
        socket.create_connection((families[0].service(1), 443), timeout=0.2).close()
        return not any(node["spec"].get("taints") for node in api.items("/api/v1/nodes")) and all(
            api.call("GET", f"/api/v1/namespaces/{namespace}/{path}")
            for namespace in ("kube-system", "default")
            for path in ("serviceaccounts/default", "configmaps/kube-root-ca.crt")
        )

    plane.wait("the cluster", ready)
    # A proxy of the machine's cannot be reached from here, and must not be asked.
    direct = {"NO_PROXY": "*"} if any(k.lower().endswith("_proxy") for k in os.environ) else {}
    return {
        **direct,
        **{name.lower(): value for name, value in direct.items()},
        "PATH": f"{programs()}:{os.environ.get('PATH', os.defpath)}",
        "KUBECONFIG": plane.kubeconfig("admin"),
        "KUBECACHEDIR": str(state / "kubectl"),
        "LAB_AUDIT_LOG": str(state / "audit.log"),
        "LAB_CACHE": str(CACHE),
        "LAB_FAMILY": family,
        "LAB_STATE": str(state),
    }


def _init(arguments: argparse.Namespace) -> NoReturn:
    """Be process 1. When it ends, the kernel ends all the rest and drops the mounts."""
    # Late, since nothing may start a thread before the user namespace is entered.
    from lab.control_plane import ControlPlane

    started = time.monotonic()
    state = CACHE / "state"
    state.mkdir(exist_ok=True)
    try:
        linux.mount("proc", "/proc")
        linux.mount("tmpfs", str(state))
    except OSError as error:
        sys.exit(_NO_NAMESPACES.format(error=error.strerror))
    state.chmod(0o700)
    say("starting a cluster")
    plane = ControlPlane(state, network.FAMILIES[arguments.family])
    environment = os.environ | _start_cluster(plane, arguments.nodes, arguments.family)
    say(f"{arguments.nodes} node(s) ready in {time.monotonic() - started:.0f} s")
    if arguments.lag:
        plane.lag(arguments.lag)
    try:
        command = subprocess.Popen(arguments.command, env=environment)
    except OSError as error:
        say(f"cannot run {arguments.command[0]}: {error.strerror}")
        os._exit(127)
    while True:
        pid, status = os.wait()
        if pid == command.pid:
            _exit_like(status)
        if words := plane.obituary(pid):
            print(words, file=sys.stderr, flush=True)


def main() -> NoReturn:
    arguments = _arguments()
    programs()
    _isolate()
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    if child := os.fork():
        # Ctrl-C reaches the command too: give it a moment to report before all is ended.
        signal.signal(signal.SIGINT, lambda *_: signal.alarm(2))
        signal.signal(signal.SIGALRM, lambda *_: os._exit(130))
        _exit_like(os.waitpid(child, 0)[1])
    linux.die_with_parent()
    _init(arguments)
