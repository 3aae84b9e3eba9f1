"""The DNS that is there before the charm has touched it: what it is, and what is wrong with it."""

from collections.abc import Iterator

from cluster_dns.actions.report import Report, Urgency
from cluster_dns.actions.served_config import ServedConfig
from cluster_dns.model.answers.facts import POD_PARTS
from cluster_dns.model.findings.messages import StatusError, shorten
from cluster_dns.model.inputs.settings import RuntimeSettings
from cluster_dns.model.objects import manifests
from cluster_dns.model.objects.names import Role, key_of
from cluster_dns.model.state.observed import Observed
from cluster_dns.model.state.record import Record
from cluster_dns.observation import for_change, for_repair
from cluster_dns.probing import probes
from cluster_dns.reconciler.session import Session
from cluster_dns.state_machine import health
from cluster_dns.state_machine.plan import Context, Plan
from cluster_dns.state_machine.predecessor import discovery
from cluster_dns.state_machine.rollout import stages, target

_MAX_SETTINGS = 20


def as_if_inherited(session: Session, observed: Observed) -> Observed:
    """Return the cluster with a revision that sets no option, which serves what its DNS does."""
    plan = discovery.discover_predecessor(
        Plan(observed.record), Context(session.intent, RuntimeSettings(), observed)
    )
    if not plan.record.predecessor:
        return observed
    revision = target.of_options(plan.record, {}, observed).revision
    observed = observed.replace(record=stages.with_active(plan, revision).record)
    dependencies, settings = session.dependencies, RuntimeSettings()
    observed = for_change.with_answers(dependencies, session.intent.unit, observed, "", None)
    return for_change.with_forwarders(
        dependencies, probes.ask_service(dependencies, observed, ""), settings
    )


def _weaknesses(observed: Observed) -> Iterator[tuple[str, str]]:
    record, serving = observed.record, observed.serving(Role.FOREIGN)
    if serving and len({pod.node for pod in serving}) == 1 and len(observed.nodes) > 1:
        yield f"all DNS pods are on {serving[0].node}", "run at least two, on different nodes"
    if any(not pod.readiness_port for pod in serving):
        yield "its pods get queries before they can answer", "give them a readiness probe"
    if record.predecessor and record.inherited and record.inherited.provider == "coredns":
        containers = manifests.pod_spec(record.predecessor.workload)["containers"]
        has_pause = any("preStop" in each.get("lifecycle", {}) for each in containers)
        if not has_pause and not any(
            "lameduck" in each for each in record.inherited.files.values()
        ):
            yield "a pod that is replaced drops its queries", "add `lameduck` to `health`"


def judge(report: Report, session: Session, observed: Observed) -> None:
    if not observed.service:
        report.found(
            Urgency.OUTAGE, "there is no DNS Service in kube-system", "let cluster-dns make one"
        )
        return
    pods = [pod for pod in observed.with_role(Role.FOREIGN) if not pod.is_being_deleted]
    if not observed.serving():
        report.found(Urgency.OUTAGE, f"no pod answers behind {key_of(observed.service)}", "")
    for pod in pods:
        if reason := health.failure_reason([pod], observed) or (
            "" if pod.ready else "it is not ready"
        ):
            report.found(Urgency.FAILING, f"Pod {pod.name}: {reason}", "")
    for node, dead in for_repair.foreign_dead_pods(session.cluster, observed.service).items():
        what = f"{dead.count:,} of its pods have died on {node} ({dead.reason})"
        report.found(
            Urgency.FAILING if dead.is_flood else Urgency.WASTEFUL, what, "repair that node"
        )
    for what, remedy in _weaknesses(observed):
        report.found(Urgency.WASTEFUL, what, remedy)


def _inherited(record: Record, observed: Observed) -> Iterator[str]:
    assert record.predecessor
    if config := record.inherited:
        size = "as its autoscaler says" if config.scaler or config.hpa else str(config.replicas)
        yield f"from {key_of(record.predecessor.workload)} and ConfigMap {config.source}"
        yield f"image: {', '.join(config.images.values())}"
        yield f"domain: {config.domain or record.revisions.domain}"
        yield f"replicas: {size}"
        yield f"files: {', '.join(config.files) or 'none'}"
        yield f"of its pods: resources, {', '.join(config.pod)}"
    if observed.record.active:
        serving = ServedConfig(observed)
        keys = [key for key in serving.facts if key.kind not in POD_PARTS]
        yield from (
            shorten(f"{key}: {serving.describe(key)}".removesuffix(": "), 100)
            for key in keys[:_MAX_SETTINGS]
        )
        if len(keys) > _MAX_SETTINGS:
            yield f"and {len(keys) - _MAX_SETTINGS:,} more settings"


def summary(session: Session, observed: Observed, planned: Record) -> dict[str, str]:
    report = Report()
    try:
        observed = as_if_inherited(session, observed)
    except StatusError as error:  # which the options that are planned may get round
        report.found(Urgency.BLOCKED, error.finding.cause, "")
    judge(report, session, observed)
    return {
        "inherited": "\n".join(_inherited(planned, observed)),
        "problems": "\n".join(report.worst_first),
    }


def what_serves(session: Session) -> ServedConfig:
    """Return the config that serves. For the command, that may be DNS it never managed."""
    observed = session.observe()
    if (
        session.intent.is_command
        and observed.record.options is None
        and not observed.blocking_error
    ):
        observed = as_if_inherited(session, observed)
    return ServedConfig(observed)
