"""The `diagnose` action: one screen that says what is wrong and what to do. It changes nothing."""

import contextlib
import textwrap
from collections.abc import Iterator

from cluster_dns.actions import kubelets, unmanaged
from cluster_dns.actions.diagnose import forwarders, pods, queries
from cluster_dns.actions.diagnose.name import explain
from cluster_dns.actions.report import Report, Urgency
from cluster_dns.actions.resolve import name_and_type
from cluster_dns.actions.result import Result
from cluster_dns.actions.served_config import ServedConfig
from cluster_dns.dns.health_query import HealthQuery
from cluster_dns.dns.providers import PROVIDERS
from cluster_dns.dns.questions import Question
from cluster_dns.model.findings.messages import finding_of
from cluster_dns.model.findings.status import Severity
from cluster_dns.model.objects.names import Role
from cluster_dns.model.state.observed import Observed
from cluster_dns.probing import network
from cluster_dns.probing.pod_access import PodAccess
from cluster_dns.reconciler.session import Session

MAX_PROBLEMS = 12
_MAX_PODS = 50
_URGENCY = {
    Severity.DOWN: Urgency.OUTAGE,
    Severity.DEGRADED: Urgency.FAILING,
    Severity.PROBLEM: Urgency.BLOCKED,
}


def _examine_name(
    report: Report,
    access: PodAccess,
    serving: ServedConfig,
    pod: Question | None,
    name: str,
    kind: str,
) -> None:
    lines = list(explain(serving, name))
    if pod:
        question = pod._replace(name=name, kind=kind)
        answer = access.client.ask([question], tries=1, timeout=network.CLIENT_TIMEOUT)[question]
        how_soon = f", in {answer.seconds * 1000:,.0f} ms" if answer.resolved else ""
        lines.append(f"a pod gives {answer}{how_soon}")
        if not answer.resolved:
            report.found(
                Urgency.FAILING, f"{name} gives {answer}", "see below which rule answers it"
            )
    report.sections["name"] = "\n".join(lines)


def _examine_servers(
    report: Report, session: Session, observed: Observed, role: Role, name: str, kind: str
) -> None:
    serving = ServedConfig(observed)
    access = session.pods(observed)
    answering = [pod for pod in observed.serving(role) if pod.name in observed.probes.answering]
    pod = HealthQuery.of(observed).for_pod(answering[0]) if answering else None
    if name:
        _examine_name(report, access, serving, pod, name, kind)
    ours = [each for each in observed.with_role(role) if not each.is_being_deleted]
    ours.sort(key=lambda each: -each.restarts)
    if len(ours) > _MAX_PODS:
        report.unreadable.append(f"all but {_MAX_PODS} of the {len(ours)} pods")
    container = PROVIDERS[serving.revision.provider].resolver
    running = [
        each for each in ours if each.revision in ("", serving.revision.id) and each.addresses
    ]
    logs = queries.examine(report, session.cluster, running, container, serving.revision.domain)
    resolvers = pods.examine(report, access, observed, ours[:_MAX_PODS], logs)
    if caches := [each for each in observed.with_role(Role.CACHE) if not each.is_being_deleted]:
        caches.sort(key=lambda each: -each.restarts)
        pods.examine(report, access, observed, caches[:_MAX_PODS], {}, "node caches")
        if len(caches) > _MAX_PODS:
            report.unreadable.append(f"all but {_MAX_PODS} of the {len(caches)} node caches")
    if pod:
        forwarders.examine(report, access, serving, pod, resolvers)
        forwarders.examine_zone_files(report, access, serving, pod)
    else:
        report.unreadable.append("the upstreams and stub zones, as no pod answers this unit")


def _examine_kubelets(report: Report, session: Session, observed: Observed) -> None:
    wrong, unreadable = kubelets.check(session.cluster, observed)
    for what in wrong:
        remedy = "correct its clusterDNS or clusterDomain, unless that is a node cache"
        report.found(Urgency.FAILING, what, remedy)
    report.unreadable += unreadable


@contextlib.contextmanager
def _as_far_as_possible(report: Report, what: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        report.unreadable.append(f"{what}: {finding_of(error).cause}")


def _screen(report: Report) -> str:
    problems = report.worst_first
    lines = [f"{n}. {text}" for n, text in enumerate(problems[:MAX_PROBLEMS], 1)]
    if len(problems) > MAX_PROBLEMS:
        lines.append(f"and {len(problems) - MAX_PROBLEMS} more")
    parts = ["\n".join(lines) or "Nothing wrong was found."]
    sections = {
        title: report.sections.get(title, "")
        for title in ("name", "forwarders", "pods", "node caches", "logs")
    }
    sections["not looked at"] = "\n".join(report.unreadable)
    parts += [
        f"{title.capitalize()}:\n{textwrap.indent(body, '  ')}"
        for title, body in sections.items()
        if body
    ]
    return "\n\n".join(parts)


def show(session: Session, name: str) -> Result:
    name, kind = name_and_type(name, "A") if name.strip() else ("", "")
    observed, report = session.observe(), Report()
    for finding in session.inspect(observed)[1]:
        is_judged_below = finding.severity is Severity.DOWN and observed.record.options is None
        if finding.severity in _URGENCY and not is_judged_below:
            report.found(
                _URGENCY[finding.severity],
                finding.cause,
                finding.remedy.format(session.format_command),
            )
    if observed.record.active:
        with _as_far_as_possible(report, "some of the pods, logs and forwarders"):
            _examine_servers(report, session, observed, Role.SERVER, name, kind)
    elif not observed.blocking_error and not session.intent.blocking_error:
        with _as_far_as_possible(report, "its pods, logs and forwarders"):
            observed = unmanaged.as_if_inherited(session, observed)
        if observed.record.options is None:  # or an outage is among the findings already
            unmanaged.judge(report, session, observed)
        if observed.record.active:
            with _as_far_as_possible(report, "some of its pods, logs and forwarders"):
                _examine_servers(report, session, observed, Role.FOREIGN, name, kind)
    if observed.service:
        with _as_far_as_possible(report, "the kubelets"):
            _examine_kubelets(report, session, observed)
    return Result({"report": _screen(report), "problems": str(len(report.problems))})
