"""Each pod's errors, cache hits, latency and restarts, since its process started."""

from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

from cluster_dns.actions.diagnose.queries import LINES
from cluster_dns.actions.report import Report, Urgency
from cluster_dns.model.findings.messages import first_few
from cluster_dns.model.state.observed import Observed, Pod
from cluster_dns.probing import metrics
from cluster_dns.probing.logs import LogCounts
from cluster_dns.probing.metrics import Metrics
from cluster_dns.probing.pod_access import PodAccess
from cluster_dns.results import Table

ENOUGH_QUERIES = 20  # with fewer, a share means nothing
MANY_ERRORS = 0.05
SLOW = 0.1  # seconds, on average
MAX_ROWS = 10


class Traffic(NamedTuple):
    """None is what the provider does not measure."""

    queries: float
    cache_hits: float
    errors: float | None = None
    seconds: float | None = None

    def share(self, count: float | None) -> str:
        return "-" if count is None or not self.queries else f"{count / self.queries:.0%}"


def _traffic(found: list[Metrics]) -> Traffic | None:
    def total(*names: str, having: str = "") -> float:
        return sum(each.total(*names, having=having) for each in found)

    if queries := total(metrics.COREDNS_QUERIES):
        responses = ("coredns_dns_responses_total", "coredns_dns_response_rcode_count_total")
        return Traffic(
            queries,
            cache_hits=total("coredns_cache_hits_total"),
            errors=total(*responses, having='rcode="SERVFAIL"'),
            seconds=total("coredns_dns_request_duration_seconds_sum") / queries,
        )
    hits, misses = total("kubedns_dnsmasq_hits"), total("kubedns_dnsmasq_misses")
    return Traffic(hits + misses, hits) if hits + misses else None


def _of_clients(
    traffic: Traffic | None, log: LogCounts | None, observed: Observed
) -> Traffic | None:
    """Take out the charm's own questions, which fail on every hook where there is no way out."""
    if not traffic or not traffic.errors:
        return traffic
    if not log:  # then only a pod whose forwarders answer can be judged
        return None if observed.probes.zone_errors else traffic
    own = float(log.own_failures)
    if own and log.lines >= LINES:  # the rest of the log is taken to be like its end
        own = traffic.errors * own / (own + log.failing_names.total())
    own = min(own, traffic.errors)
    seconds = None if own else traffic.seconds  # their time cannot be taken out
    return Traffic(traffic.queries - own, traffic.cache_hits, traffic.errors - own, seconds)


def _evaluate(report: Report, pod: Pod, traffic: Traffic | None) -> None:
    if pod.last_end == "OOMKilled":
        remedy = "run `recommend-resources`, and raise the limit in resources"
        report.found(
            Urgency.FAILING, f"Pod {pod.name} was killed for want of memory (OOMKilled)", remedy
        )
    elif pod.restarts:
        remedy = f"see `kubectl -n kube-system logs --previous --all-containers {pod.name}`"
        report.found(
            Urgency.SLOW,
            f"Pod {pod.name} has had {pod.restarts} restart(s) ({pod.last_end})",
            remedy,
        )
    if not traffic or traffic.queries < ENOUGH_QUERIES:
        return
    if (traffic.errors or 0) > MANY_ERRORS * traffic.queries:
        what = f"Pod {pod.name} has failed {traffic.share(traffic.errors)} of its queries"
        report.found(Urgency.FAILING, what, "see the failing names and resolvers below")
    elif (traffic.seconds or 0) > SLOW:
        what = f"Pod {pod.name} takes {(traffic.seconds or 0) * 1000:,.0f} ms on average"
        report.found(Urgency.SLOW, what, "see the forwarders below, and its node's load")


def examine(
    report: Report,
    access: PodAccess,
    observed: Observed,
    pods: list[Pod],
    logs: dict[str, LogCounts],
    section: str = "pods",
) -> set[str]:
    """Return the resolvers that the pods say they have sent queries to."""

    def scrape(pod: Pod) -> list[Metrics]:
        ports = access.metrics_ports(pod) if pod.addresses else ()
        return list(filter(None, (access.metrics(pod, port) for port in ports)))

    with ThreadPoolExecutor(10) as pool:
        scraped = list(pool.map(scrape, pods))
    rows = []
    for pod, traffic in zip(pods, map(_traffic, scraped), strict=True):
        _evaluate(report, pod, _of_clients(traffic, logs.get(pod.name), observed))
        seen = traffic or Traffic(0, 0)
        mean = "-" if seen.seconds is None else f"{seen.seconds * 1000:,.1f} ms"
        restarts = f"{pod.restarts} {pod.last_end}".strip()
        row = (
            pod.name,
            pod.node,
            f"{seen.queries:,.0f}",
            seen.share(seen.errors),
            seen.share(seen.cache_hits),
            mean,
            restarts,
        )
        rows.append(((-pod.restarts, -(seen.errors or 0)), row))
    heading = ("POD", "NODE", "QUERIES", "FAILED", "CACHED", "MEAN", "RESTARTS")
    report.sections[section] = str(Table(heading, [row for _, row in sorted(rows)[:MAX_ROWS]]))
    if silent := [pod.name for pod, found in zip(pods, scraped, strict=True) if not found]:
        report.unreadable.append(f"the metrics of {first_few(silent)}, which this unit cannot read")
    return {to for found in scraped for each in found for to in each.values_of("to")}
