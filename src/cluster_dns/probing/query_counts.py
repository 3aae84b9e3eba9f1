"""Count the queries that old pods still get, so that none is stopped while it has clients."""

import functools
import re
import time
from collections.abc import Callable, Iterator

from cluster_dns.dns.health_query import HealthQuery
from cluster_dns.dns.questions import DnsClient
from cluster_dns.kube.client import Cluster
from cluster_dns.model.answers.rules import Resolver
from cluster_dns.model.objects import names
from cluster_dns.model.objects.names import Role
from cluster_dns.model.state import drain_times
from cluster_dns.model.state.observed import Observed, Pod
from cluster_dns.model.state.record import Stage
from cluster_dns.probing import metrics, network
from cluster_dns.probing.metrics import Metrics

MOST_AT_ONCE = 100
_SIDECARS_PROBES = ("kubedns_probe_dnsmasq_latency_ms_count", "kubedns_probe_dnsmasq_errors")
_LISTENER = re.compile(r"^\s*prometheus\s+\S*:([0-9]{1,5})\b", re.M)
Scrape = Callable[[], Metrics | None]
Count = Callable[[], float | None]


def due(observed: Observed, least: int) -> list[Pod]:
    """Return the pods that have left the Service, and may be stopped once they are quiet."""
    now, saved = observed.now, observed.record.predecessor
    ours = observed.with_role(Role.DRAINING)
    pods = [pod for pod in ours if now - pod.draining_since >= drain_times.first_count(least)]
    if (
        saved
        and saved.stage is Stage.DRAINING
        and now - saved.since >= least - drain_times.COUNTING
    ):
        pods += observed.with_role(Role.FOREIGN)
    return [pod for pod in pods if pod.ready and pod.addresses]


def metrics_ports(pod: Pod, observed: Observed) -> list[int]:
    """A predecessor need not declare the port that its Corefile names."""
    inherited = observed.record.inherited if pod.role is Role.FOREIGN else None
    written = _LISTENER.findall("\n".join(inherited.files.values())) if inherited else []
    ports = (*map(int, written), *reversed(pod.metrics_ports))
    return [port for port in dict.fromkeys(ports) if 0 < port < 65_536] or [names.METRICS_PORT]


def _of_coredns(scrape: Scrape) -> float | None:
    found = scrape()
    is_coredns = found and found.total("coredns_build_info")
    return found.total(metrics.COREDNS_QUERIES) if found and is_coredns else None


def _of_dnsmasq(client: DnsClient, pod: Pod, observed: Observed, scrape: Scrape) -> float | None:
    """Its sidecar's figures are seconds old. Over TCP, these questions do not count."""
    server = HealthQuery.of(observed).for_pod(pod)._replace(kind="TXT", record_class="CH", tcp=True)
    answers = client.ask([server._replace(name=name) for name in ("hits.bind", "misses.bind")], 1)
    counts = ["".join(answer.records).strip('"') for answer in answers.values()]
    if not all(map(str.isdecimal, counts)):
        return None
    sidecar = scrape()
    return sum(map(int, counts)) - (sidecar.total(*_SIDECARS_PROBES) if sidecar else 0)


def _ways_to_count(cluster: Cluster, pod: Pod, observed: Observed) -> Iterator[Count]:
    """Port-forward also reaches metrics that listen on localhost, or that a policy shuts off."""
    address, ports = pod.addresses[0], metrics_ports(pod, observed)

    def directly(port: int) -> Metrics | None:
        return metrics.scrape(Resolver(address, port).endpoint)

    def forwarded(port: int) -> Metrics:
        return Metrics(cluster.tunnel({address: pod.name}).get(address, port, "/metrics"))

    for scrape in (directly, forwarded) if observed.probes.reaches_pods else (forwarded,):
        scrapes = [functools.partial(scrape, port) for port in ports]
        if pod.runs_dnsmasq:
            client = network if scrape is directly else cluster.tunnel({address: pod.name})
            yield functools.partial(_of_dnsmasq, client, pod, observed, scrapes[0])
        else:
            yield from (functools.partial(_of_coredns, each) for each in scrapes)


def _is_quiet(cluster: Cluster, observed: Observed, pod: Pod) -> bool:
    for count in _ways_to_count(cluster, pod, observed):
        if (before := count()) is not None:
            time.sleep(drain_times.COUNTING)
            return count() == before
    return False


def queried(cluster: Cluster, observed: Observed, pods: list[Pod]) -> frozenset[str]:
    """Return those that get a query in the next second, or that cannot be counted."""
    from concurrent.futures import ThreadPoolExecutor  # which an idle hook does not need

    counted = pods[:MOST_AT_ONCE]  # clients are spread evenly, so these stand for any more
    with ThreadPoolExecutor(len(counted)) as pool:
        quiet = pool.map(functools.partial(_is_quiet, cluster, observed), counted)
        return frozenset(pod.name for pod, each in zip(counted, quiet, strict=True) if not each)
