"""Run the comparison on two real pods, with no hook around it."""

import time

from cluster_dns.comparison.asker import Asker
from cluster_dns.comparison.change import Change, Side
from cluster_dns.comparison.compare import Inputs, compare
from cluster_dns.comparison.sides import Sides
from cluster_dns.dns import served
from cluster_dns.dns.providers import inherit
from cluster_dns.dns.providers.base import ClusterTraits
from cluster_dns.dns.questions import Question
from cluster_dns.model.answers.fact_key import FactKey, FactKind
from cluster_dns.model.state.traffic import NameInUse
from cluster_dns.probing import network

TRAITS = ClusterTraits(53, "10.152.183.1", False, "coredns", None)


def objections(old_revision, new_revision, old_pod, new_pod, entries=(), in_use=()):
    """Return what the charm's own comparison finds, when it takes these revisions to be served."""
    configs = map(inherit.config_of, (old_revision, new_revision))
    old, new = (Side(served.read(each, {}, TRAITS), each, "cluster.local") for each in configs)
    change = Change(old, new, {FactKey(FactKind.RECORD, name) for name in entries})
    inputs = Inputs(change, names=tuple(NameInUse(name, ("A",), 9, 0) for name in in_use))
    sides = Sides(Asker(network), Question(new_pod, ""), [Question(old_pod, "")])
    return list(map(str, compare(inputs, sides, (), time.monotonic).reasons))
