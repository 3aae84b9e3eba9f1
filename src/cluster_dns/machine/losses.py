"""Hold a change that would lose something, until the operator confirms it."""

import shlex

from cluster_dns.dns.providers import PROVIDERS, inherit
from cluster_dns.machine.step import Context, Step
from cluster_dns.model.history import Entry
from cluster_dns.model.images import PINNED
from cluster_dns.model.intent import Intent
from cluster_dns.model.loss import Loss, LossKind
from cluster_dns.model.messages import HeldError, Message, first_few
from cluster_dns.model.record import Record, Request, Revision
from cluster_dns.render.server import Target

Cures = dict[Loss, str]  # how to avoid each loss


def _set_option(intent: Intent, option: str, value: object) -> str:
    if len(str(value)) > 100 or "\n" in str(value).strip():
        return f"set {option} as it was (the `plan` action prints it)"
    return f"run `juju config {intent.application} {option}={shlex.quote(str(value).strip())}`"


def _dropped_by_reinstall(record: Record, intent: Intent, target: Revision) -> Cures:
    """An earlier install's options are not inherited, but nothing is dropped unasked."""
    is_same_install = intent.install is not None and intent.install == record.install
    if is_same_install or not record.active or record.active.id == target.id:
        return {}
    assert record.frontend
    old, new = (inherit.served_by(r, record.frontend.pod_port) for r in (record.active, target))
    earlier = record.options or {}

    def cure(option: str) -> str:
        source = option if earlier.get(option) else "corefile"
        if not earlier.get(source) or earlier[source] == intent.options.get(source):
            return f"set {option} to keep it"
        return _set_option(intent, source, earlier[source])

    kept = new.records.keys() | new.rewrites.keys()
    dropped = {
        "stub-domains": [Loss(LossKind.ZONE, zone) for zone in old.stubs if zone not in new.stubs],
        "records": [Loss(LossKind.RECORD, name) for name in old.records if name not in kept],
        "rewrites": [Loss(LossKind.REWRITE, name) for name in old.rewrites if name not in kept],
        "corefile": [extra for extra in old.extras if extra not in new.extras],
    }
    cures = {option: cure(option) for option in dropped}
    return {loss: cures[option] for option, losses in dropped.items() for loss in losses}


def _find(record: Record, context: Context, target: Target) -> Cures:
    intent, _, observed = context
    new = target.revision
    found = _dropped_by_reinstall(record, intent, new)
    sources = [record.provider, record.inherited.provider if record.inherited else "", *PROVIDERS]
    other_provider = next(name for name in sources if name not in ("", new.provider))
    for loss in target.lost:
        if loss.kind in (LossKind.CONTAINER, LossKind.HOST_PORT):
            found[loss] = "keep your own DNS with dns-provider=none"
        elif loss.kind is LossKind.NEWER_DIRECTIVE:
            found[loss] = _set_option(intent, PROVIDERS[new.provider].option, PINNED)
        elif loss.kind is LossKind.REMOVED_DIRECTIVE:
            found[loss] = f"keep {PROVIDERS[new.provider].option} before {loss.detail}"
        else:
            found[loss] = _set_option(intent, "dns-provider", other_provider)
    if record.domain and new.domain != record.domain:
        found[Loss(LossKind.DOMAIN, record.domain)] = _set_option(intent, "domain", record.domain)
    if record.handed_to and observed.handover and observed.handover.address:
        loss = Loss(LossKind.HANDOVER_SERVICE, record.handed_to)
        found[loss] = _set_option(intent, "dns-provider", "none")
    return found


def check(step: Step, context: Context, target: Target) -> Step:
    intent, cures = context.intent, _find(step.record, context, target)
    waived = set(step.record.waived)
    if held := [loss for loss in cures if loss not in waived]:
        if intent.request is not Request.CONFIRM:
            what, cure = f"{target.revision.provider} {target.revision.version}", cures[held[0]]
            if intent.inheritance_request(step.record):
                what, cure = "`inherit`", "run `reconcile` to drop that request"
            raise HeldError(f"{what} would lose {first_few(held)}", cure)
        step = step.with_history(Entry(f"a loss is confirmed: {first_few(held, 20)}"))
    if target.lost:
        step = step.with_findings(Message.NOT_SERVED(what=first_few(target.lost, 2)))
    return step.with_findings(*target.hazards).with_record(waived=tuple(cures))
