"""The DNS that is there before the charm has touched it: what it is, and what is wrong with it."""

import contextlib
from collections.abc import Iterator
from dataclasses import replace

from cluster_dns.actions import trial
from cluster_dns.actions.served_config import ServedConfig
from cluster_dns.comparison.change import Side
from cluster_dns.dns.providers import inherit
from cluster_dns.model.answers.facts import POD_PARTS, served_as
from cluster_dns.model.findings.messages import StatusError, shorten
from cluster_dns.model.findings.status import Finding
from cluster_dns.model.inputs.request import Request
from cluster_dns.model.inputs.settings import RuntimeSettings
from cluster_dns.model.objects.names import key_of
from cluster_dns.model.state.observed import Observed
from cluster_dns.model.state.record import Record
from cluster_dns.reconciler.session import Session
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
    return observed.replace(record=stages.with_active(plan, revision).record)


def _inherited(record: Record, observed: Observed) -> Iterator[str]:
    assert record.predecessor
    if config := record.inherited:
        size = "as its autoscaler says" if config.scaler or config.hpa else str(config.replicas)
        domain = config.domain or record.revisions.domain
        yield f"from {key_of(record.predecessor.workload)} and ConfigMap {config.source}"
        yield f"image: {', '.join(config.images.values())}"
        yield f"domain: {domain}; replicas: {size}; files: {', '.join(config.files) or 'none'}"
    if observed.record.active:
        serving = ServedConfig(observed)
        keys = [key for key in serving.facts if key.kind not in POD_PARTS]
        yield from (
            shorten(f"{key}: {served_as(key, serving.facts)}".removesuffix(": "), 100)
            for key in keys[:_MAX_SETTINGS]
        )
        if len(keys) > _MAX_SETTINGS:
            yield f"and {len(keys) - _MAX_SETTINGS:,} more settings"


def summary(
    session: Session, observed: Observed, planned: Record, found: list[Finding]
) -> dict[str, str]:
    """Return what a takeover would inherit, and what is wrong with that DNS now."""
    problems = [each.format(session.format_command) for each in found]
    try:
        observed = as_if_inherited(session, observed)
    except StatusError as error:  # which the options that are planned may get round
        problems.append(error.finding.cause)
    return {"inherited": "\n".join(_inherited(planned, observed)), "problems": "\n".join(problems)}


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


def whatever_serves(session: Session, observed: Observed) -> tuple[Observed, Side]:
    """Return the cluster with its DNS's domain and port known, and that DNS's config as written."""
    if active := observed.record.active:
        return observed, trial.side_of(inherit.config_of(active), observed.configmaps, observed)
    context = Context(replace(session.intent, request=Request.INHERIT), RuntimeSettings(), observed)
    with contextlib.suppress(StatusError):  # DNS that cannot be read can still be asked
        record = discovery.discover_predecessor(Plan(observed.record), context).record
        observed = observed.replace(record=record)
    return observed, trial.side_of(observed.record.inherited, observed.configmaps, observed)
