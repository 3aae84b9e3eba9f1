"""The `top` action: sample real queries now, and show who asks for what."""

import json
from collections import Counter
from typing import NamedTuple

from cluster_dns.actions import unmanaged
from cluster_dns.actions.result import Result
from cluster_dns.kube.client import ANYWHERE, Cluster
from cluster_dns.kube.connection import RefusedError
from cluster_dns.model.answers.reasons import Gap, NotChecked
from cluster_dns.model.findings.messages import bad_option
from cluster_dns.model.objects.names import Json
from cluster_dns.model.state import summaries
from cluster_dns.model.state.traffic import Sample, SampleRequest
from cluster_dns.probing import sampler
from cluster_dns.reconciler.session import Session
from cluster_dns.results import Table, Value
from cluster_dns.state_machine.repair import paused_by
from cluster_dns.state_machine.rollout import sampling
from cluster_dns.traffic.sample import AVOIDABLE, FAILED, NEEDS_THREE, QUERIES, SEARCHED

_MAX_SECONDS = 60  # so that an action ends within its time
_ROWS = 10
_WORTH_CHANGING = 0.1  # the share of a workload's queries that a lower ndots must spare


class _Workload(NamedTuple):
    name: str
    ndots: int = 5


def _workload_of(manifest: Json) -> _Workload:
    pod, spec = summaries.pod(manifest, ()), manifest["spec"]
    if spec.get("hostNetwork"):  # all of which have the node's address
        return _Workload(f"node/{pod.node}", 1)
    key = summaries.workload_of(pod.controller) if pod.controller else pod.key
    options = spec.get("dnsConfig", {}).get("options", ())
    ndots = next((str(each.get("value")) for each in options if each["name"] == "ndots"), "")
    name = f"{key.namespace}/{key.kind.lower()}/{key.name}"
    return _Workload(name, int(ndots)) if ndots.isdecimal() else _Workload(name)


def _by_workload(cluster: Cluster, sample: Sample) -> dict[_Workload, Counter[str]]:
    """Sum up the clients. One that is no known pod keeps its address as its name."""
    try:
        owners = {
            each["ip"]: _workload_of(pod)
            for pod in cluster.iterate("Pod", None, ANYWHERE, fields={"status.phase": "Running"})
            for each in pod["status"].get("podIPs", ())
            if each["ip"] in sample.clients
        }
    except RefusedError:
        owners = {}
    found: dict[_Workload, Counter[str]] = {}
    for address, client in sample.clients.items():
        found.setdefault(owners.get(address, _Workload(address)), Counter()).update(client.totals)
    return dict(sorted(found.items(), key=lambda each: -each[1][QUERIES]))


def _search_path(workloads: dict[_Workload, Counter[str]]) -> Table:
    """List the workloads that would gain from a lower ndots, with the lowest that is safe."""
    rows = []
    for workload, totals in sorted(workloads.items(), key=lambda each: -each[1][AVOIDABLE]):
        ndots, spared = 3 if totals[NEEDS_THREE] else 2, min(totals[AVOIDABLE], totals[SEARCHED])
        if workload.ndots > ndots and spared > _WORTH_CHANGING * totals[QUERIES]:
            setting = json.dumps({"options": [{"name": "ndots", "value": str(ndots)}]})
            rows.append((workload.name, f"{spared / totals[QUERIES]:.0%}", f"dnsConfig: {setting}"))
    return Table(("WORKLOAD", "SPARED", "ADD"), rows[:_ROWS])


def _tables(cluster: Cluster, sample: Sample) -> dict[str, Value]:
    total, workloads = sample.total(QUERIES), _by_workload(cluster, sample)
    resolved: Counter[tuple[str, str]] = Counter()
    for client in sample.clients.values():
        resolved.update(client.resolved)
    names = [(*key, count, f"{count / total:.0%}") for key, count in resolved.most_common(_ROWS)]
    clients = [(w.name, n[QUERIES], n[FAILED], n[SEARCHED]) for w, n in workloads.items()]
    failures = [(*key, count) for key, count in sample.failures.most_common(_ROWS)]
    slowest = sorted(sample.slow.items(), key=lambda each: -each[1])[:_ROWS]
    return {
        "names": Table(("NAME", "TYPE", "QUERIES", "SHARE"), names),
        "workloads": Table(("WORKLOAD", "QUERIES", "FAILED", "SEARCHED"), clients[:_ROWS]),
        "failures": Table(("NAME", "TYPE", "ANSWER", "QUERIES"), failures),
        "slow": Table(("NAME", "TYPE", "SECONDS"), [(*key, time) for key, time in slowest]),
        "search-path": _search_path(workloads),
    }


def show(session: Session, seconds: int) -> Result:
    if not 1 <= seconds <= _MAX_SECONDS:
        raise bad_option("seconds", f"{seconds} is out of range", f"use 1 to {_MAX_SECONDS}")
    observed = session.observe()
    if pause := paused_by(session.intent, observed):
        return Result({}, f"no sample is taken, as DNS is paused by {pause}; unpause it first")
    session.show_progress(f"sampling queries for {seconds} s")
    seen, side = unmanaged.whatever_serves(session, observed)
    wanted = SampleRequest(seconds, side.config, side.facts, needs_clients=True)
    sampled = sampler.take(session.dependencies, seen, wanted)
    if sampled.failure or not (sample := sampled.sample):
        gap = sampled.failure or NotChecked(Gap.TRAFFIC, "no DNS pod answers", "see `diagnose`")
        return Result({}, f"no sample could be taken, as {gap.cause}; {gap.cure}")
    if observed.record.settings.sample_seconds:
        session.store(lambda plan: sampling.with_names(plan, sampled, int(session.cluster.now())))
    total = sample.total(QUERIES)
    about = f"a sample of {total:,} queries, taken in {seconds} s"
    about += f"; {sample.total(SEARCHED) / total:.0%} only tried a search domain" if total else ""
    values = {"about": about, "queries": str(total), **_tables(session.cluster, sample)}
    return Result(values)
