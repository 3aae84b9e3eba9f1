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

from lab import linux, network, releases
from lab.install import CACHE, KUBERNETES, ROOT, programs, say

if TYPE_CHECKING:
    from lab.control_plane import ControlPlane

_MOST_GUESTS = 8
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
    parser.add_argument(
        "--coredns",
        type=releases.parse,
        action="append",
        default=[],
        metavar="VERSION",
        help=f"install and offer this release, besides {releases.DEFAULT} and {releases.PACKAGED}",
    )
    parser.add_argument(
        "--no-build",
        action="store_true",
        help=f"go without CoreDNS {releases.DEFAULT} if it is not installed yet",
    )
    parser.add_argument(
        "--kubelet", action="store_true", help="run each node as a QEMU guest, with a real kubelet"
    )
    parser.add_argument("command", nargs=argparse.REMAINDER, metavar="COMMAND")
    arguments = parser.parse_args()
    if arguments.command[:1] == ["--"]:
        del arguments.command[0]
    if not arguments.command or arguments.nodes < 1:
        parser.error("give a command and at least one node, e.g. lab/run kubectl get nodes")
    if not 0 <= arguments.lag <= 10:
        parser.error("--lag must be 0 to 10 seconds; with more, the nodes would count as down")
    if arguments.kubelet and arguments.nodes > _MOST_GUESTS:
        parser.error(f"--kubelet emulates a machine for each node; ask for at most {_MOST_GUESTS}")
    return arguments


def _install(arguments: argparse.Namespace) -> dict[str, str]:
    """Install what this lab needs, and return the settings that tell its parts what there is."""
    programs()
    with_default = not arguments.no_build or releases.is_installed(releases.DEFAULT)
    offered = [releases.DEFAULT] * with_default + [releases.PACKAGED, *arguments.coredns]
    for release in offered:
        releases.program(release)
    if arguments.kubelet:
        # In a process of its own, since its imports may start threads.
        prepare = "from lab.guest import machine; machine.prepare()"
        if code := subprocess.run([sys.executable, "-B", "-c", prepare], cwd=ROOT).returncode:
            sys.exit(code)
    settings = {
        releases.VARIABLE: " ".join(dict.fromkeys(offered)),
        "LAB_CACHE": str(CACHE),
        "LAB_FAMILY": arguments.family,
        "LAB_KUBERNETES": KUBERNETES,
        "LAB_KUBELET": "real" if arguments.kubelet else "stand-in",
        "LAB_STATE": str(CACHE / "state"),
    }
    if own := os.environ.get("LAB_PROGRAMS"):
        settings["LAB_PROGRAMS"] = str(Path(own).absolute())
    return settings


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


def _start_cluster(
    plane: "ControlPlane", arguments: argparse.Namespace, settings: dict[str, str]
) -> dict[str, str]:
    """Return what the user's command needs in its environment."""
    state, families, nodes = plane.state, plane.families, arguments.nodes
    network.create_bridge(families)
    (state / "programs").mkdir()
    # A real kubelet reports every 10 s, so it gets Kubernetes's own 50. The agent is quicker.
    api = plane.start(seconds_until_node_is_down=50 if arguments.kubelet else 20)
    variables = (f"{name}={value}" for name, value in settings.items())
    python = ("env", f"PYTHONPATH={ROOT}", *variables, sys.executable, "-B", "-m")
    plane.spawn("upstream", *python, "lab.upstream", families[0].host(network.UPSTREAM))
    if arguments.kubelet:
        from lab.guest import machine

        plane.spawn("registry", *python, "lab.guest.registry", plane.address)
        for number in range(1, nodes + 1):
            machine.start(plane, number)
    else:
        plane.spawn("agent", *python, "lab.agent", state, str(nodes), arguments.family)
    plane.wait("the nodes", lambda: len(api.items("/api/v1/nodes")) == nodes)
    plane.start_proxy("node-1", has_guests=arguments.kubelet)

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
        **settings,
    }


def _init(arguments: argparse.Namespace, settings: dict[str, str]) -> NoReturn:
    """Be process 1. When it ends, the kernel ends all the rest and drops the mounts."""
    # Late, since nothing may start a thread before the user namespace is entered.
    from lab.control_plane import ControlPlane

    started = time.monotonic()
    state = Path(settings["LAB_STATE"])
    state.mkdir(exist_ok=True)
    try:
        linux.mount("proc", "/proc")
        linux.mount("tmpfs", str(state))
    except OSError as error:
        sys.exit(_NO_NAMESPACES.format(error=error.strerror))
    state.chmod(0o700)
    say("starting a cluster")
    plane = ControlPlane(state, network.FAMILIES[arguments.family])
    environment = os.environ | _start_cluster(plane, arguments, settings)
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
        if not plane.restarts(pid) and (words := plane.exit_report(pid)):
            print(words, file=sys.stderr, flush=True)


def main() -> NoReturn:
    arguments = _arguments()
    settings = _install(arguments)
    _isolate()
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    if child := os.fork():
        # Ctrl-C reaches the command too: give it a moment to report before all is ended.
        signal.signal(signal.SIGINT, lambda *_: signal.alarm(2))
        signal.signal(signal.SIGALRM, lambda *_: os._exit(130))
        _exit_like(os.waitpid(child, 0)[1])
    linux.die_with_parent()
    _init(arguments, settings)
