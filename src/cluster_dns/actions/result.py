"""What an action returns."""

from collections.abc import Mapping
from typing import NamedTuple

from cluster_dns.reconciler.driver import Outcome
from cluster_dns.results import Value


class Result(NamedTuple):
    values: Mapping[str, Value]
    failure: str = ""
    outcome: Outcome | None = None  # if it reconciled
