"""Follow a query through every hop, and put what is found in order."""

import contextlib
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from cluster_dns.diagnosis import measurements, node_probes, snapshot
from cluster_dns.diagnosis.gaps import Gaps
from cluster_dns.diagnosis.hops import (
    client,
    config,
    forwarders,
    kubelet,
    name,
    node,
    pods,
    policies,
    search_path,
    service,
)
from cluster_dns.diagnosis.hops.forwarders import Zone
from cluster_dns.diagnosis.measurements import Measurements
from cluster_dns.diagnosis.snapshot import Snapshot
from cluster_dns.dns.questions import Answer, Question, has_fresh_label
from cluster_dns.model.answers import values
from cluster_dns.model.answers.facts import OUTSIDE, forwarder_of
from cluster_dns.model.answers.rules import within
from cluster_dns.model.findings.diagnoses import Diagnosis
from cluster_dns.model.findings.messages import InputError
from cluster_dns.model.findings.status import Finding, Hop, Severity
from cluster_dns.model.objects.names import Key
from cluster_dns.model.state.observed import Route
from cluster_dns.model.state.record import Record
from cluster_dns.probing.dependencies import Dependencies
from cluster_dns.traffic import query_log
from cluster_dns.traffic.query_log import Query

_MAX_NAMES, _MAX_IN_USE = 5, 20


class Scope(NamedTuple):
    """What to check, beyond the hops that every query takes."""

    kubelets: bool = False
    nodes: bool = False
    pod: Key | None = None
    name: str = ""
    kind: str = "A"
    outside_name: str = "example.com"  # that is known to exist; empty if none is


@dataclass
class Diagnosed:
    dns: Snapshot
    seen: Measurements
    findings: list[Finding] = field(default_factory=list)  # the worst first, then by hop
    zones: list[Zone] = field(default_factory=list)
    queries: list[Query] = field(default_factory=list)  # that the pods have logged
    answers: dict[str, Answer] = field(default_factory=dict)  # for the name that was asked about


def is_problem(finding: Finding) -> bool:
    return finding.severity <= Severity.PROBLEM


def _in_order(findings: Iterable[Finding]) -> list[Finding]:
    """Sort them, and let one pod's finding stand for the others' of the same kind."""
    hops, groups = list(Hop), dict[object, list[Finding]]()
    for each in sorted(
        findings, key=lambda each: (each.severity, hops.index(each.hop or Hop.FORWARDERS))
    ):
        groups.setdefault(each.pattern or each.cause, []).append(each)
    return [
        first._replace(cause=f"{first.cause} (and {len(others)} more like it)") if others else first
        for first, *others in groups.values()
    ]


def _existing_names(dns: Snapshot, scope: Scope) -> list[str]:
    """Return outside names that should resolve. A resolver need know only one of them."""
    if not scope.outside_name:
        return []
    images = dns.config.server.images.values() if dns.config else ()
    registries = (image.partition("/")[0].partition(":")[0] for image in images if "/" in image)
    required = (each.name for each in dns.record.settings.required_names)
    in_use = (
        each.name
        for each in dns.record.traffic.names[:100]
        if "A" in each.kinds and not each.is_denied
    )
    facts = dns.config.facts if dns.config else {}
    others = (n for n in (*registries, *required, *in_use) if "." in n and not values.is_address(n))
    outside = (n for n in others if forwarder_of(n, facts) == OUTSIDE and not within(n, dns.domain))
    return list(dict.fromkeys([scope.outside_name, *outside]))[:_MAX_NAMES]


def _names_that_fail(found: Diagnosed) -> Iterator[Finding]:
    """Ask again for the names that the logs show to have failed lately."""
    lines = (line.raw for each in found.dns.servers for line in each.log.recent.lines)
    failures = [
        each for each in map(query_log.failure, lines) if each and each.kind in ("A", "AAAA")
    ]
    counts = Counter((f.name, f.kind) for f in failures if not has_fresh_label(f.name))
    asked: dict[Question, int] = {}
    for (failed, kind), count in counts.most_common(_MAX_NAMES):
        with contextlib.suppress(InputError):
            asked |= {
                found.seen.question(e, values.name(failed), kind): count
                for e in found.seen.replying[:1]
            }
    for question, answer in found.seen.ask(asked).items():
        if not answer.resolved:
            remedy = f"run `diagnose name={question.name}`"
            evidence = f"it has failed {asked[question]:,} times lately"
            finding = Diagnosis.NAME_FAILS(
                remedy, evidence, name=question.name, answer=answer, reason=""
            )
            yield finding.at_most(Severity.NOTE)


def _names_in_use(dns: Snapshot, seen: Measurements) -> Iterator[Finding]:
    """Ask for the busiest names of the last sample. One that is denied may have been deleted."""
    busiest = [each for each in dns.record.traffic.names[:_MAX_IN_USE] if not each.is_denied]
    asked = {
        n: seen.question(each, n.name, n.kinds[0]) for n in busiest for each in seen.replying[:1]
    }
    answers = seen.ask(asked.values())
    for each, question in asked.items():
        if (answer := answers[question]).outcome != "NOERROR":
            evidence = f"it resolved {each.count:,} times in a sample of real queries"
            finding = Diagnosis.NAME_FAILS(
                f"run `diagnose name={each.name}`",
                evidence,
                name=each.name,
                answer=answer,
                reason=", though workloads have asked for it",
            )
            yield finding.at_most(Severity.NOTE) if answer.resolved else finding


def _node(dns: Snapshot, seen: Measurements, scope: Scope, is_explained: bool) -> Iterator[Finding]:
    """Yield what the way to the Service shows, unless a later hop would lose those queries too."""
    yield from node.kube_proxy(dns)
    if is_explained:
        dns.gaps.add(Hop.NODE, "queries to the Service would fail at a later hop")
        return
    yield from node.from_this_machine(dns, seen)
    if scope.nodes:
        yield from node.from_probes(dns, node_probes.ask_from_each_node(dns, seen))
    else:
        asked = (
            "the Service was asked only from this machine"
            if seen.has_asked_service
            else "the Service was not asked"
        )
        dns.gaps.add(Hop.NODE, f"{asked}; `diagnose nodes=true` asks it from each node")


def diagnose(
    dependencies: Dependencies, record: Record, scope: Scope, route: Route = Route.UNKNOWN
) -> Diagnosed:
    """Check each hop. Only `scope.nodes` writes anything."""
    cluster, gaps = dependencies.cluster, Gaps()
    asker = client.read(cluster, gaps, scope.pod) if scope.pod else None
    its_node = list(filter(None, [asker.spec.get("nodeName")])) if asker else []
    dns = snapshot.take(cluster, record, gaps, its_node if scope.kubelets else None)
    seen = measurements.take(dependencies, dns, route)
    found = Diagnosed(dns, seen)
    lines = (line.raw for each in dns.servers for line in each.log.lines)
    found.queries = [query for query, count in query_log.queries(lines) for _ in range(count)]

    findings = [
        *service.check(dns),
        *policies.check(dns),
        *pods.check(dns, seen),
        *config.check(dns, seen),
    ]
    is_explained = any(
        each.severity is Severity.DOWN
        or (each.hop in (Hop.SERVICE, Hop.POLICIES) and is_problem(each))
        for each in findings
    )
    findings += [*kubelet.check(dns), *_node(dns, seen, scope, is_explained)]
    findings += client.check(dns, asker) if asker else ()
    of_forwarders, found.zones = forwarders.check(
        dns, seen, _existing_names(dns, scope), scope.name
    )
    if not of_forwarders:  # which would be the cause of these too
        searches = asker.searches(dns.domain) if asker else []
        findings += [
            *search_path.captures(dns, seen, found.queries, searches),
            *_names_in_use(dns, seen),
            *_names_that_fail(found),
        ]
    findings += [*of_forwarders, *search_path.waste(dns, found.queries)]
    if scope.name:
        tried = asker.names_tried(scope.name, dns.domain) if asker else [scope.name]
        found.answers = name.look_up(seen, tried, scope.kind)
        findings += name.check(seen, asker, scope.name, found.answers)
    if not scope.pod:
        gaps.add(Hop.CLIENT, "`diagnose pod=namespace/name` checks one")
    found.findings = _in_order(findings)
    return found
