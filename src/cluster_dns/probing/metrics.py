"""Read a pod's own Prometheus metrics."""

import re
import time
from typing import NamedTuple

import httpx2

COREDNS_QUERIES = "coredns_dns_request_duration_seconds_count"
_SAMPLE = re.compile(r"^(\w+)(\{.*\})? (\S+)$", re.M)


class Usage(NamedTuple):
    when: float
    cpu_seconds: float
    memory: float


class Metrics:
    def __init__(self, text: str) -> None:
        self._samples = [each for each in _SAMPLE.findall(text) if not each[0].endswith("_bucket")]

    def total(self, *names: str, having: str = "") -> float:
        """Add up the samples of whichever of these names a release has."""
        samples = (each for each in self._samples if each[0] in names and having in each[1])
        return sum(float(value) for _, _, value in samples)

    def values_of(self, label: str) -> set[str]:
        pattern = re.compile(rf'[{{,]{label}="([^"]*)"')
        return {value for _, labels, _ in self._samples for value in pattern.findall(labels)}


def scrape(endpoint: str) -> Metrics | None:
    try:
        # Plain HTTP, so there is nothing to verify, and loading the CAs would only take time.
        reply = httpx2.get(f"http://{endpoint}/metrics", timeout=2, trust_env=False, verify=False)
    except httpx2.HTTPError:
        return None
    return Metrics(reply.text) if reply.is_success and _SAMPLE.search(reply.text) else None


def process_usage(endpoint: str) -> Usage | None:
    found = scrape(endpoint)
    if not found or not (memory := found.total("process_resident_memory_bytes")):
        return None
    return Usage(time.monotonic(), found.total("process_cpu_seconds_total"), memory)
