"""Run by test_address_families, in a lab of its own."""

import contextlib
import os

from lab import install, network
from lab.cluster import Cluster
from lab.queries import resolve
from support.lab_driver import LabDriver
from support.traffic import no_loss, steady_queries


@contextlib.contextmanager
def no_loss_but_in_flight(cluster):
    """Allow that a pod's departure cuts the queries in flight to all pods: see docs/limits.md."""
    with steady_queries(cluster) as load:
        yield
    assert len(load.lost) <= 25  # each of two pods cuts about 5, and a gap of a second loses 110


def test_dns_answers_on_every_family_and_a_switch_loses_nothing():
    families, cluster = network.FAMILIES[os.environ["LAB_FAMILY"]], Cluster()
    app = LabDriver().deploy()
    addresses = cluster.get("services", "kube-dns")["spec"]["clusterIPs"]
    assert (len(addresses), addresses[0]) == (len(families), families[0].service(10))
    assert app.run("verify")["failed"] == "0"
    is_lossy = install.PROXY_RUNS_CONNTRACK and ":" in addresses[0]
    with no_loss_but_in_flight(cluster) if is_lossy else no_loss(cluster):
        status = app.config({"dns-provider": "kube-dns"})
        if len(families) == 2:
            assert status.has("ChangeHeld", "IPv6 addresses on a dual-stack cluster")
            app.config({"dns-provider": "coredns", "cache-ttl": 9})
    cluster.delete("services", "kube-dns")
    assert app.fire("update-status").level == "active"
    assert cluster.get("services", "kube-dns")["spec"]["clusterIPs"] == addresses
    for address in addresses:
        name, kind = "kube-dns.kube-system.svc.cluster.local", "AAAA" if ":" in address else "A"
        assert resolve(address, name, kind) == resolve(address, name, kind, tcp=True) == [address]
