"""A STAND-IN for a network plugin's NetworkPolicies, as far as DNS can tell.

It looks only at whom a policy selects and which ports it opens to everyone. Rules that name peers
open nothing, since the lab's queries come from no pod.
"""

import subprocess

from lab.api import Json
from lab.install import programs
from lab.network import Sandbox

_DNS_PORT = 53


def _is_open(policies: list[Json], labels: dict[str, str], direction: str) -> bool:
    peers = "from" if direction == "Ingress" else "to"
    specs = [
        spec
        for spec in (policy["spec"] for policy in policies)
        if direction in spec["policyTypes"]
        and spec["podSelector"].get("matchLabels", {}).items() <= labels.items()
    ]
    return not specs or any(
        not rule.get(peers)
        and (not rule.get("ports") or _DNS_PORT in (port.get("port") for port in rule["ports"]))
        for spec in specs
        for rule in spec.get(direction.lower(), [])
    )


def rules(policies: list[Json], pod: Json) -> list[str]:
    """Return the iptables rules that keep queries from the pod, and the pod from everything."""
    labels, found = pod["metadata"].get("labels", {}), []
    if not _is_open(policies, labels, "Ingress"):
        found += [f"-A INPUT -i eth0 -p {p} --dport {_DNS_PORT} -j DROP" for p in ("udp", "tcp")]
    if not _is_open(policies, labels, "Egress"):
        found.append("-A OUTPUT -o eth0 -m conntrack --ctstate NEW -j DROP")
    return found


def enforce(sandbox: Sandbox, wanted: list[str]) -> None:
    text = "\n".join(["*filter", *wanted, "COMMIT", ""])
    for address in sandbox.addresses:
        restore = programs() / ("ip6tables-restore" if ":" in address else "iptables-restore")
        command = ["nsenter", f"--net=/proc/{sandbox.pid}/ns/net", str(restore)]
        subprocess.run(command, input=text, text=True, check=True)
