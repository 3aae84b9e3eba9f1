"""The quick tier: one real CoreDNS pod for each test, with no hook and no rollout."""

import itertools
import os

import pytest

from cluster_dns import templates
from cluster_dns.model.objects.services import STOCK
from cluster_dns.model.state.record import NodeCache, Record, Revisions
from cluster_dns.render import node_cache
from lab import network
from lab.cluster import Cluster, is_ready, until
from lab.upstream import Resolver
from support.rendering import target

NUMBERS = itertools.count()


@pytest.fixture(scope="package")
def cluster():
    if "LAB_STATE" not in os.environ:
        pytest.exit("these tests need a lab: run `make dns`", 1)
    (cluster := Cluster()).reset()  # of what a cluster test has left in this lab
    return cluster


@pytest.fixture
def upstream(cluster):
    """Start one more resolver, which the next pod's resolv.conf names."""
    addresses = map(network.IPV4.host, network.SPARE)

    def start(**settings):
        address = next(addresses)
        start.running[address] = Resolver(address, 53, **settings)
        return start.running[address]

    start.running = {}
    yield start
    for resolver in start.running.values():
        resolver.close()


@pytest.fixture
def serve(cluster, release, upstream):
    """Start the pod that the charm renders for these options, and return its address."""
    started = []

    def run(spec, *needed):
        started.append(name := f"coredns-{next(NUMBERS)}")
        pod = {"kind": "Pod", "metadata": {"name": name}, "spec": spec | {"nodeName": "node-1"}}
        for manifest in (*needed, pod):
            plural = f"{manifest['kind'].lower()}s"
            if not cluster.get(plural, manifest["metadata"]["name"]):
                cluster.api.call("POST", cluster.path(plural), manifest)
        return name

    def create(revision):
        account = revision.account
        access = templates.manifests("common/access.yaml.j2", name=account, rules=revision.access)
        resolv_conf = {"dnsPolicy": "None", "dnsConfig": {"nameservers": list(upstream.running)}}
        return run(revision.template["spec"] | resolv_conf, *access, revision.config)

    def address_of(name):
        def ready():
            pod = cluster.get("pods", name)
            for container in pod["status"].get("containerStatuses", []):
                assert not container["restartCount"], container["lastState"]
            return is_ready(pod) and pod["status"]["podIP"]

        return until(ready, "the pod", period=0.1)

    def render(options=None, inherited=None, tenants=()):
        options = {"coredns-image": release} | (options or {})
        return target(options, options.get("dns-provider", "coredns"), inherited, tenants).revision

    def start(options=None, inherited=None, tenants=()):
        return address_of(create(render(options, inherited, tenants)))

    def cache_for(server):
        """Start a node cache that forwards to this pod."""
        revisions = Revisions(domain="cluster.local")
        record = Record(service=STOCK, revisions=revisions, node_cache=NodeCache({}, (), server))
        _, config, workload = node_cache.render(record, {}, set())
        template = workload["spec"]["template"]
        return address_of(run(template["spec"], config))

    start.render, start.cache_for = render, cache_for
    start.all = lambda *revisions: list(map(address_of, list(map(create, revisions))))
    yield start
    for name in started:
        cluster.api.call("DELETE", cluster.path("pods", name), gracePeriodSeconds="0")
