"""Run by test_address_families, in a lab of its own."""

import contextlib
import os

from lab import install, network
from lab.cluster import Cluster
from lab.queries import resolve
from support.lab_driver import LabDriver
from support.traffic import no_loss


def test_dns_answers_on_every_family_and_a_switch_loses_nothing():
    families, cluster = network.FAMILIES[os.environ["LAB_FAMILY"]], Cluster()
    app = LabDriver().deploy()
    addresses = cluster.get("services", "kube-dns")["spec"]["clusterIPs"]
    assert (len(addresses), addresses[0]) == (len(families), families[0].service(10))
    assert app.run("verify")["failed"] == "0"
    # There, any pod's departure cuts the queries in flight to all of them: see docs/limits.md.
    is_lossy = install.PROXY_RUNS_CONNTRACK and ":" in addresses[0]
    with contextlib.nullcontext() if is_lossy else no_loss(cluster):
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
