"""Read what a pod's process has used from its own Prometheus metrics."""

import re
import time
from typing import NamedTuple

import httpx2


class Usage(NamedTuple):
    when: float
    cpu_seconds: float
    memory: float


def process_usage(endpoint: str) -> Usage | None:
    try:
        # Plain HTTP, so there is nothing to verify, and loading the CAs would only take time.
        reply = httpx2.get(f"http://{endpoint}/metrics", timeout=2, trust_env=False, verify=False)
        gauges = dict(re.findall(r"^process_(\w+) (\S+)$", reply.text, re.M))
        cpu, memory = gauges["cpu_seconds_total"], gauges["resident_memory_bytes"]
        return Usage(time.monotonic(), float(cpu), float(memory))
    except (httpx2.HTTPError, KeyError, ValueError):
        return None
