"""Read what a sample of real queries needs: whether there is traffic, and at its end the log."""

import itertools
from collections import Counter

from cluster_dns.dns.providers import PROVIDERS
from cluster_dns.model.findings.messages import StatusError, shorten
from cluster_dns.model.inputs.intent import Intent
from cluster_dns.model.inputs.request import Request
from cluster_dns.model.objects.names import Role
from cluster_dns.model.state.observed import Observed, Probes, Route
from cluster_dns.model.state.record import RolloutStage
from cluster_dns.model.state.traffic import Sampling, TrafficObserved
from cluster_dns.probing import probes, query_counts
from cluster_dns.probing.dependencies import Dependencies
from cluster_dns.probing.pod_access import PodAccess
from cluster_dns.traffic import sample

_COUNT_FOR = 2  # seconds
_SILENT_AFTER = 1
_MAX_PODS = 20
_MAX_LOG_BYTES = 200_000_000  # of all pods, which is over a million queries


def _busiest_node(access: PodAccess, dependencies: Dependencies, observed: Observed) -> str | None:
    """Return the node whose pods get most queries: None if none gets any, and empty if unknown."""
    front = observed.serving(observed.role_in_front) or observed.serving()
    pods = [pod for pod in front if pod.addresses][:_MAX_PODS]
    if not pods:
        return ""
    counts = query_counts.queries_within(_COUNT_FOR, access, dependencies.clock, observed, pods)
    by_node: Counter[str] = Counter()
    for pod in pods:
        by_node[pod.node] += int(counts.get(pod.name, 0))
    if busiest := (+by_node).most_common(1):
        return busiest[0][0]
    return None if len(counts) == len(front) else ""


def _with_sample(dependencies: Dependencies, observed: Observed, sampling: Sampling) -> Observed:
    active = observed.record.active
    assert active
    pods = observed.serving(Role.SAMPLER if sampling.needs_pod else Role.SERVER)[:_MAX_PODS]
    container, seconds = PROVIDERS[active.provider].resolver, int(observed.now) - sampling.since + 1
    limits = {"sinceSeconds": seconds, "limitBytes": _MAX_LOG_BYTES // max(len(pods), 1)}
    logs = (dependencies.cluster.log(pod.key, container, **limits) for pod in pods)
    try:
        found = sample.read(itertools.chain.from_iterable(logs), active.domain)
    except StatusError as error:
        reason = f"its log could not be read ({shorten(error.finding.cause, 100)})"
        return observed.replace(traffic=TrafficObserved(read_error=reason))
    return observed.replace(sample=found._replace(since=sampling.since))


def _is_before_risky_change(observed: Observed) -> bool:
    """Say whether a risky change waits for this. Its canary is made first, to start meanwhile."""
    rollout = observed.record.incoming
    if not rollout or not rollout.is_risky or rollout.stage is not RolloutStage.PREPARING:
        return False
    return bool(observed.record.settings.sample_seconds and observed.canary_of(rollout.revision))


def observe(
    dependencies: Dependencies, intent: Intent, observed: Observed, earlier: Observed | None
) -> Observed:
    """Add what there is to see of traffic, if a sample is wanted or under way."""
    record, is_for_top = observed.record, intent.request is Request.SAMPLE
    sampling, access = record.traffic.sampling, PodAccess(dependencies, observed)
    observed = observed.replace(sample=earlier.sample if earlier else None)
    if sampling and sampling.is_due(observed.now) and record.active:
        return _with_sample(dependencies, observed, sampling)
    if not (sampling or is_for_top or _is_before_risky_change(observed)):
        return observed
    if observed.probes.route not in (Route.DIRECT, Route.PORT_FORWARD):
        return observed.replace(traffic=TrafficObserved(busiest_node=""))
    failing = probes.failing_zones(access, observed, _SILENT_AFTER)
    if access.is_refused:  # so no canary could be asked for the names either
        return observed.replace(traffic=TrafficObserved(), probes=Probes(Route.NONE))
    is_settled = sampling or failing or record.traffic.is_recent(observed.now)
    node = "" if is_settled and not is_for_top else _busiest_node(access, dependencies, observed)
    return observed.replace(traffic=TrafficObserved(failing, node), now=dependencies.cluster.now())
