"""What every part of the agent shares."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from lab.agent.logs import Log
from lab.api import Api, Json
from lab.network import GATEWAY, Family, Sandbox

KUBELET_PORT = 10250
LONGEST_GRACE = "longest-grace"  # a file in the lab's state
DOMAIN = "cluster.local"


@dataclass(frozen=True)
class Site:
    api: Api
    state: Path
    families: Sequence[Family]
    policies: dict[str, Json] = field(default_factory=dict)  # every NetworkPolicy, by UID
    faults: dict[str, str] = field(default_factory=dict)  # by node; empty when it is well
    sandboxes: dict[str, Sandbox] = field(default_factory=dict)  # by the pod's address

    @property
    def node_addresses(self) -> list[str]:
        return [family.host(GATEWAY) for family in self.families]

    @property
    def cluster_dns(self) -> str:
        return self.families[0].service(10)

    @property
    def longest_grace(self) -> float:
        limit = self.state / LONGEST_GRACE
        return float(limit.read_text()) if limit.exists() else math.inf

    def log(self, namespace: str, pod: str, container: str) -> Log:
        return Log(self.state / "logs" / f"{namespace}_{pod}_{container}.log")
