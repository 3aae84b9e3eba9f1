"""Find the kinds of policy that can overrule a NetworkPolicy, or deny what none does."""

from typing import NamedTuple

from cluster_dns.kube.client import Cluster
from cluster_dns.model.findings.messages import StatusError

_CILIUM = "cilium.io"
_KINDS = {
    _CILIUM: ("ciliumnetworkpolicies", "ciliumclusterwidenetworkpolicies"),
    "crd.antrea.io": ("clusternetworkpolicies", "networkpolicies"),
    "crd.projectcalico.org": ("globalnetworkpolicies", "networkpolicies"),
    "policy.networking.k8s.io": (
        "adminnetworkpolicies",
        "baselineadminnetworkpolicies",
        "clusternetworkpolicies",
    ),
}


class OtherPolicies(NamedTuple):
    present: tuple[str, ...] = ()  # the kinds of which there are some
    unread: tuple[str, ...] = ()
    has_cilium: bool = False


def read(cluster: Cluster) -> OtherPolicies:
    groups, present, unread = cluster.api_groups(), [], []
    for group in sorted(groups.keys() & _KINDS.keys()):
        for plural in _KINDS[group]:
            try:
                present += [f"{plural}.{group}"] * cluster.has_any(f"{groups[group]}/{plural}")
            except StatusError:
                unread.append(f"{plural}.{group}")
    return OtherPolicies(tuple(present), tuple(unread), _CILIUM in groups)
