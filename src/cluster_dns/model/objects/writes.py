"""A write to the cluster, as a value that can be planned, logged and tested."""

from enum import StrEnum
from typing import NamedTuple

from cluster_dns.model.objects.names import Json, Key


class Verb(StrEnum):
    APPLY = "apply"  # server-side, under the charm's field manager
    SEED = "seed"  # apply `replicas` under a second manager, so that giving it up keeps its value
    CARRY = "carry"  # apply what others had added, under a manager of its own
    CREATE = "create"  # unless it exists
    PATCH = "patch"
    BIND = "bind"
    DELETE = "delete"  # its body may hold the options `propagationPolicy` and `gracePeriodSeconds`
    SWEEP = "sweep"  # delete our dead pods


class Change(NamedTuple):
    verb: Verb
    key: Key
    body: Json = {}
    takes_away: bool = False  # whether it stops something from serving
    is_optional: bool = False  # whether the changes after it go ahead if it fails

    def __str__(self) -> str:
        return f"{self.verb} {self.key}"
