"""What the pods' logs show: failures, the busiest clients, and search-path waste."""

import contextlib
from collections import Counter

from cluster_dns.actions.report import Report, Urgency
from cluster_dns.kube.client import Cluster
from cluster_dns.model.findings.messages import StatusError, shorten
from cluster_dns.model.objects.names import Key
from cluster_dns.model.state.observed import Pod
from cluster_dns.probing.logs import LogCounts

LINES = 2_000  # from the end of each log
MAX_PODS = 10
TOP = 5
ENOUGH_QUERIES = 20
MUCH_WASTE = 0.3


def _top(counts: Counter[str]) -> str:
    return ", ".join(f"{shorten(name, 80)} ({count:,})" for name, count in counts.most_common(TOP))


def _named(cluster: Cluster, address: str) -> str:
    with contextlib.suppress(StatusError):
        if pod := cluster.pod_at(address):
            return f"{pod.namespace}/{pod.name}"
    return address


def _wasted(counts: LogCounts, domain: str) -> Counter[str]:
    """Count the names that were tried with a search suffix, though they have dots of their own."""
    found: Counter[str] = Counter()
    for name, count in counts.missing_names.items():
        rest = name.removesuffix(f".{domain}")
        if rest != name and rest.removesuffix(".svc").count(".") >= 1:
            found[rest] += count
    return found


def examine(
    report: Report, cluster: Cluster, pods: list[Pod], container: str, domain: str
) -> dict[str, LogCounts]:
    """Return what each log that could be read shows."""
    counts, by_pod = LogCounts(), dict[str, LogCounts]()
    for pod in pods[:MAX_PODS]:
        try:
            counts.add(log := cluster.log(Key("Pod", pod.name), container, LINES))
            by_pod.setdefault(pod.name, LogCounts()).add(log)
        except StatusError:
            report.unreadable.append(
                f"the log of {pod.name}, which takes the right to get pods/log"
            )
    lines = {
        "failing names": _top(counts.failing_names),
        "failing resolvers": _top(counts.failing_resolvers),
    }
    if queries := counts.clients.total():
        busiest = counts.clients.most_common(TOP)
        lines["busiest clients"] = _top(Counter({_named(cluster, a): n for a, n in busiest}))
        wasted = _wasted(counts, domain)
        lines["search-path waste"] = (
            f"{min(wasted.total() / queries, 1):.0%} of {queries:,} queries"
        )
        if queries >= ENOUGH_QUERIES and wasted.total() > MUCH_WASTE * queries:
            example = f"{wasted.most_common(1)[0][0]}.{domain}"
            what = f"{lines['search-path waste']} only try a search suffix, as in {example}"
            remedy = "end such names with a dot, or lower ndots in those pods' dnsConfig"
            report.found(Urgency.WASTEFUL, what, remedy)
    else:
        report.unreadable.append(
            "the busiest clients and search-path waste, which take log-queries=true"
        )
    report.sections["logs"] = "\n".join(
        f"{what}: {found}" for what, found in lines.items() if found
    )
    return by_pod
