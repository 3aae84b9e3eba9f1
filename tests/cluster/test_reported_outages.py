"""Outages from public reports, each put to `diagnose` as its reporter could have."""

import time

import pytest

from lab import upstream
from lab.firewall import firewall
from lab.queries import API_NAME, Load
from support import installers
from support.broken_cluster import ADDRESS, BrokenCluster, diagnose, results_of
from support.installers import corefile, thing

REPORTS = {}


def report(code):
    return lambda cause: REPORTS.setdefault(cause.__name__, (cause, code))


class OddResolver(upstream.Resolver):
    """It cuts its reply for `big` short, and gives none for `quiet`."""

    def _reply(self, query, over_udp):
        behaviour, reply = super()._reply(query, over_udp)
        return behaviour._replace(down=b"\x05quiet" in query), reply[
            : -3 if b"\x03big" in query else None
        ]


def forward_to_an_odd_resolver(broken):
    broken.callback((odd := OddResolver("10.1.0.1")).close)
    broken.forward_to(f"10.1.0.1:{odd.port}")


@report("ClusterNamesNotServed")
def template_that_denies_every_service(broken):
    """SREGym/SREGym#48."""
    broken.start(corefile("template ANY ANY svc.cluster.local {\nrcode NXDOMAIN\n}"))
    broken.until_ready()


@report("NameFailsForSome")
def rewrite_that_does_not_put_the_name_back(broken):
    """coredns/coredns#4833."""
    broken.install(corefile("rewrite name substring cloud.example example.com"))
    return ["--name=db.cloud.example"]


@report("NameFailsForSome")
def every_aaaa_question_denied(broken):
    """axeII/home-ops#3806."""
    broken.install(corefile("template ANY AAAA {\nrcode NXDOMAIN\n}"))


@report("CorefileRejected")
def two_rules_in_one_rewrite(broken):
    """coredns/coredns#1708."""
    broken.start(corefile("rewrite continue {\nname regex a.example b.example\ntype ANY A\n}"))
    broken.until_crashing()


@report("CorefileRejected")
def hosts_file_that_is_imported_as_a_corefile(broken):
    """clusterlink-net/clusterlink#656."""
    data = {"Corefile": corefile("import custom.hosts"), "custom.hosts": "192.0.2.7 a.example\n"}
    broken.cluster.apply(*installers.plain(data=data))
    broken.until_crashing()


@report("NameFails")
def reverse_zones_without_fallthrough(broken):
    """kubernetes/kubernetes#120585."""
    broken.install(corefile().replace("fallthrough in-addr.arpa ip6.arpa", ""))
    return ["--name=192.0.2.1"]


@report("NameFails")
def kubernetes_without_reverse_zones(broken):
    """coredns/coredns#1241."""
    broken.install(corefile().replace("cluster.local in-addr.arpa ip6.arpa", "cluster.local"))
    return ["--name=10.152.183.1"]


@report("NameFails")
def reply_that_cannot_be_unpacked(broken):
    """coredns/coredns#3941."""
    forward_to_an_odd_resolver(broken)
    return ["--name=big.example.com"]


@report("ForwarderUnreliable")
def upstream_that_ignores_some_names(broken):
    """kubernetes/dns#235."""
    forward_to_an_odd_resolver(broken)
    broken.enter_context(Load(ADDRESS, 10, (API_NAME, "quiet.example.com"), has_fresh_names=False))
    time.sleep(9)  # by when CoreDNS has given up on the first


@report("NameFails")
def external_name_in_a_zone_that_is_not_forwarded(broken):
    """kubernetes/dns#243."""
    broken.install()
    spec = {"type": "ExternalName", "externalName": "db.corp.example"}
    broken.cluster.apply(thing("Service", "db", namespace="default", spec=spec))
    return ["--name=db"]


@report("PodUnreachable")
def one_pod_that_the_network_does_not_reach(broken):
    """coredns/coredns#7168."""
    broken.install(replicas=2)
    broken.enter_context(
        firewall(f"ip daddr {broken.pods()[0]['status']['podIP']} udp dport 53 drop")
    )


@report("PodOverloaded")
def more_queries_than_the_remaining_pod_takes(broken):
    """RebelMouse's incident of 19 May 2025. A low `max_concurrent` stands in for the load."""
    broken.forward_to(broken.resolver(delay=0.3), "{\nmax_concurrent 5\n}")
    broken.enter_context(Load(ADDRESS, 60, ("www.example.com",)))
    time.sleep(3)


@pytest.mark.parametrize("name", REPORTS)
def test_the_first_finding_is_its_cause_or_its_symptom(cluster, name):
    cause, code = REPORTS[name]
    with BrokenCluster(cluster) as broken:
        results = results_of(diagnose(*cause(broken) or []))
    assert (results["exit"], results["codes"].partition(",")[0]) == (2, code), results["report"]
