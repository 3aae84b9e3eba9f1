"""Read a pod's own Prometheus metrics."""

import re

COREDNS_QUERIES = "coredns_dns_request_duration_seconds_count"
_SAMPLE = re.compile(r"^(\w+)(\{.*\})? (\S+)$", re.M)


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
