"""A Corefile that was written for another release does the same on each that the lab has."""

import subprocess

import dns.query
import dns.zone

from cluster_dns.dns.corefile import versions
from lab import releases
from lab.queries import API_NAME, resolve
from lab.releases import as_numbers
from lab.upstream import ANSWER

OLD = """\
.:53 {
    errors
    health
    kubernetes cluster.local in-addr.arpa ip6.arpa {
        pods insecure
        upstream
        resyncperiod 60s
        transfer to *
        fallthrough in-addr.arpa ip6.arpa
    }
    hosts {
        192.0.2.9 kept.corp.example.com
        fallthrough
    }
    proxy . 10.1.0.54 {
        fail_timeout 10s
        policy first
        spray
    }
    proxy corp.example.com 10.1.0.55 {
        protocol dns force_tcp
    }
    cache 30
}
"""
NEW = """\
.:53 {
    ready {
        monitor continuously
    }
    kubernetes cluster.local {
        startup_timeout 10s
        apiserver_qps 50
    }
    forward . 10.1.0.54 {
        max_connect_attempts 4
        max_idle_conns 10
        max_age 1m
        read_timeout 3s
    }
    cache 30 {
        keepttl
    }
    multisocket 2
    timeouts {
        idle 1m
    }
}
"""


def test_a_corefile_from_before_forward(serve, upstream, release):
    upstream(), upstream(answer="192.0.2.8")
    address = serve({"corefile": OLD})
    assert resolve(address, "a.example.com") == [ANSWER]
    assert resolve(address, "a.corp.example.com") == ["192.0.2.8"]
    assert resolve(address, "kept.corp.example.com") == ["192.0.2.9"]
    if as_numbers(release) < (1, 14, 7):
        return  # some earlier releases panic as they transfer the cluster's zone
    zone = dns.zone.from_xfr(dns.query.xfr(address, "cluster.local", timeout=5), check_origin=False)
    assert zone.get_rdataset("kubernetes.default.svc", "A")


def test_a_corefile_with_the_newest_tuning(serve, upstream):
    upstream()
    address = serve({"corefile": NEW})
    assert resolve(address, "a.example.com") == [ANSWER]
    assert resolve(address, API_NAME) == ["10.152.183.1"]


def test_the_table_has_the_plugins_of_this_release(release):
    listed = subprocess.check_output([releases.program(release), "-plugins"], text=True)
    has = {word.removeprefix("dns.") for word in listed.split()}
    dated = {name: word for name, word in versions.WORDS.items() if " " not in name}
    assert {name for name, word in dated.items() if word.is_known_to(as_numbers(release))} == (
        has & dated.keys()
    )
