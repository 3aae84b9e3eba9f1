"""The `hand-back` action: test the predecessor as it would now answer, and bring it back."""

import contextlib
from collections.abc import Iterator

from cluster_dns.actions import trial
from cluster_dns.actions.changes import reconcile_with
from cluster_dns.actions.result import Result
from cluster_dns.dns.providers import inherit
from cluster_dns.kube.client import Cluster
from cluster_dns.model.answers.reasons import (
    Gap,
    MeasuredReason,
    NotChecked,
    accept_keys,
    entry_for,
)
from cluster_dns.model.answers.verdict import Evidence, Verdict
from cluster_dns.model.findings.messages import Message, StatusError, first_few
from cluster_dns.model.findings.status import Remedy, as_results
from cluster_dns.model.inputs.request import Request
from cluster_dns.model.inputs.settings import NONE, RuntimeSettings
from cluster_dns.model.objects import manifests, names
from cluster_dns.model.objects.names import key_of
from cluster_dns.model.objects.writes import Delete
from cluster_dns.model.state.observed import ACCESS_KINDS, Observed, is_running
from cluster_dns.model.state.record import Predecessor
from cluster_dns.model.state.traffic import Sampled
from cluster_dns.options.settings import settings_of
from cluster_dns.probing.trial_pod import NotStartedError
from cluster_dns.reconciler.session import Session
from cluster_dns.state_machine.plan import Plan
from cluster_dns.state_machine.predecessor import takeover
from cluster_dns.state_machine.repair import paused_by
from cluster_dns.state_machine.rollout import sampling


@contextlib.contextmanager
def _with_its_rights(cluster: Cluster, saved: Predecessor) -> Iterator[None]:
    """Make the predecessor's account and roles for as long as the block lasts, if they are gone."""
    with contextlib.ExitStack() as made:
        for each in saved.saved_dependencies:
            if each["kind"] in ACCESS_KINDS and not cluster.get(key_of(each)):
                labels = manifests.labels(each) | names.OUTLIVES_APPLICATION
                cluster.create(each | {"metadata": each["metadata"] | {"labels": labels}})
                made.callback(cluster.write, Delete(key_of(each)))
        yield


def _try(
    session: Session, observed: Observed, saved: Predecessor, settings: RuntimeSettings
) -> trial.Tried:
    active = observed.record.active
    old = trial.side_of(
        inherit.config_of(active) if active else None, observed.configmaps, observed
    )
    gone = {
        key_of(each).name: each
        for each in saved.saved_dependencies
        if each["kind"] == "ConfigMap" and key_of(each) not in observed.objects
    }
    template = observed.objects.get(key_of(saved.workload), saved.workload)["spec"]["template"]
    try:
        with _with_its_rights(session.cluster, saved):
            return trial.run(session, observed, old, template, gone, settings)
    except (NotStartedError, StatusError) as error:
        gap = NotChecked(Gap.ANSWERS, f"a pod of it does not start ({error})", "correct that")
        return trial.Tried(Verdict(not_checked=(gap,)), Evidence(), Sampled())


def _held(
    session: Session, tried: trial.Tried, reasons: list[MeasuredReason], shown: tuple[str, ...]
) -> Result:
    """Store what is shown, which is all that a confirmation then accepts, and report it."""

    def remembering(plan: Plan) -> Plan:
        saved, keys = plan.record.predecessor, (*shown, *accept_keys(reasons))
        plan = sampling.with_names(plan, tried.sampled, int(session.cluster.now()))
        return takeover.with_predecessor(plan, saved.replace(shown_losses=keys)) if saved else plan

    session.store(remembering)
    finding = Message.HAND_BACK_HELD(reasons=first_few(reasons, limit=240))
    values = {
        **as_results([finding], session.format_command),
        "held": "\n".join(map(str, reasons)),
        "accept-losses": ",".join(accept_keys(reasons)),
        "comparison": f"held: {tried.evidence}",
    }
    return Result(values, finding.format())


def run(session: Session, confirm: bool = False) -> Result:
    settings = settings_of(session.intent.options).runtime
    if settings.wants_dns:
        remedy = Remedy("set dns-provider=none", {"dns-provider": NONE})
        return Result(
            {}, f"it would be taken over again; first {remedy.format(session.format_command)}"
        )
    observed = session.observe()
    if not (saved := observed.record.predecessor):
        return Result({}, "there is nothing to hand back: no DNS was taken over")
    is_back = is_running(observed.objects.get(key_of(saved.workload)))
    if is_back or not observed.behind_service() or paused_by(session.intent, observed):
        return reconcile_with(session, Request.HAND_BACK)
    shown = saved.shown_losses if confirm else ()
    settings = settings.replace(accept_losses=(*settings.accept_losses, *shown))
    tried = _try(session, observed, saved, settings)
    reasons = [
        r for r in tried.verdict.reasons if not entry_for(r, frozenset(settings.accept_losses))
    ]
    if reasons and (shown or not confirm):
        return _held(session, tried, reasons, shown)
    result = reconcile_with(session, Request.HAND_BACK)
    lost = "\n".join(map(str, tried.verdict.reasons))
    return result._replace(
        values={**result.values, "confirmed": lost, "comparison": f"passed: {tried.evidence}"}
    )
