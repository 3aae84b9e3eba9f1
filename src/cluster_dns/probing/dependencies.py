"""All that a reconcile pass reads and writes through, so that a test can stand in for it."""

from collections.abc import Callable, Mapping
from typing import NamedTuple

from cluster_dns.dns.questions import Network, PortForwarder
from cluster_dns.kube.client import Cluster
from cluster_dns.kube.clock import Clock
from cluster_dns.kube.lease import Lease
from cluster_dns.model.objects.names import Key
from cluster_dns.probing import network


def _port_forward(cluster: Cluster, pods: Mapping[str, Key]) -> PortForwarder:
    from cluster_dns.probing.port_forward import PortForward  # which most units never need

    return PortForward(cluster.http, pods)


class Dependencies(NamedTuple):
    cluster: Cluster
    clock: Clock
    lease: Lease
    is_leader: Callable[[], bool] = lambda: True
    network: Network = network
    port_forward: Callable[[Cluster, Mapping[str, Key]], PortForwarder] = _port_forward
