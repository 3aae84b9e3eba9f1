"""Hold a change that would lose something, until the operator confirms it."""

import shlex

from cluster_dns.dns.providers import PROVIDERS, inherit
from cluster_dns.machine.step import Context, Step
from cluster_dns.model.history import Entry
from cluster_dns.model.images import PINNED
from cluster_dns.model.intent import Intent, Request
from cluster_dns.model.messages import HeldError, Message, first_few
from cluster_dns.model.record import Record, Revision
from cluster_dns.render.server import Target

Losses = dict[str, str]  # what would be lost, and how to avoid that


def _command(intent: Intent, option: str, value: object) -> str:
    if len(str(value)) > 100 or "\n" in str(value).strip():
        return f"set {option} as it was (the `plan` action prints it)"
    return f"run `juju config {intent.application} {option}={shlex.quote(str(value).strip())}`"


def _dropped_by_reinstall(record: Record, intent: Intent, target: Revision) -> Losses:
    """An earlier install's options are not inherited, but nothing is dropped unasked."""
    same_install = intent.install is not None and intent.install == record.install
    if same_install or not record.active or record.active.id == target.id:
        return {}
    assert record.frontend
    old, new = (inherit.served_by(r, record.frontend.pod_port) for r in (record.active, target))
    earlier = record.options or {}

    def cure(option: str) -> str:
        source = option if earlier.get(option) else "corefile"
        if not earlier.get(source) or earlier[source] == intent.options.get(source):
            return f"set {option} to keep it"
        return _command(intent, source, earlier[source])

    named = new.records.keys() | new.rewrites.keys()
    dropped = {
        "stub-domains": [f"the zone {zone}" for zone in old.stubs if zone not in new.stubs],
        "records": [f"the record {name}" for name in old.records if name not in named],
        "rewrites": [f"the rewrite of {name}" for name in old.rewrites if name not in named],
        "corefile": [extra for extra in old.extras if extra not in new.extras],
    }
    cures = {option: cure(option) for option in dropped}
    return {loss: cures[option] for option, each in dropped.items() for loss in each}


def _losses(record: Record, context: Context, target: Target) -> Losses:
    intent, _, observed = context
    new = target.revision
    found = _dropped_by_reinstall(record, intent, new)
    sources = [record.provider, record.inherited.provider if record.inherited else "", *PROVIDERS]
    other = next(name for name in sources if name not in ("", new.provider))
    for loss in target.lost:
        if record.inherited and loss in record.inherited.left_behind:
            found[loss] = "keep your own DNS with dns-provider=none"
        elif loss in target.too_new:
            found[loss] = _command(intent, PROVIDERS[new.provider].option, PINNED)
        else:
            found[loss] = _command(intent, "dns-provider", other)
    if record.domain and new.domain != record.domain:
        found[f"every name under {record.domain}"] = _command(intent, "domain", record.domain)
    if record.handed_to and observed.handover and observed.handover.address:
        cure = _command(intent, "dns-provider", "none")
        found[f"the settings of {record.handed_to}, which new pods use"] = cure
    return found


def check(step: Step, context: Context, target: Target) -> Step:
    found = _losses(step.record, context, target)
    waived = set(step.record.waived)
    if held := [loss for loss in found if loss not in waived]:
        if context.intent.request is not Request.CONFIRM:
            what = f"{target.revision.provider} {target.revision.version}"
            loss = f"{what} would lose {first_few(held)}"
            raise HeldError(loss, found[held[0]])
        step = step.with_history(Entry(f"a loss is confirmed: {first_few(held, 20)}"))
    if target.lost:
        step = step.with_status(Message.NOT_SERVED(what=first_few(list(target.lost), 2)))
    for hazard in target.hazards:
        step = step.with_status(hazard)
    return step.with_record(waived=tuple(found))
