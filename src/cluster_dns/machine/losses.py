"""Hold a change that would lose something, until the operator confirms it."""

import shlex
from collections.abc import Iterator

from cluster_dns.dns.providers import PROVIDERS
from cluster_dns.machine import additions
from cluster_dns.machine.contract import Comparison
from cluster_dns.machine.step import Context, Step
from cluster_dns.model.history import Entry
from cluster_dns.model.images import PINNED
from cluster_dns.model.intent import Intent
from cluster_dns.model.loss import Loss, LossKind
from cluster_dns.model.messages import HeldError, Message, first_few
from cluster_dns.model.names import key_of
from cluster_dns.model.record import Record, Request, Revision
from cluster_dns.model.settings import DELEGATED
from cluster_dns.render.server import Target

_OPTIONS = {
    LossKind.UPSTREAMS: "upstreams",
    LossKind.ZONE: "stub-domains",
    LossKind.RECORD: "records",
    LossKind.ZONE_RECORD: "records",
    LossKind.REWRITE: "rewrites",
    LossKind.BLOCK: "blocked-domains",
    LossKind.AAAA_FILTER: "filter-aaaa",
    LossKind.FORWARD_POLICY: "forward-policy",
    **dict.fromkeys((LossKind.POD_ANNOTATION, LossKind.POD_LABEL), "pod-template"),
    **dict.fromkeys((LossKind.PULL_SECRET, LossKind.VOLUME), "pod-template"),
}


def _set_option(intent: Intent, option: str, value: object) -> str:
    value = str(value).lower() if isinstance(value, bool) else value
    if len(str(value)) > 100 or "\n" in str(value).strip():
        return f"set {option} as it was (the `plan` action prints it)"
    return f"run `juju config {intent.application} {option}={shlex.quote(str(value).strip())}`"


def _option_to_restore(loss: Loss, record: Record, intent: Intent) -> str:
    option, earlier = _OPTIONS.get(loss.kind, "corefile"), record.options or {}
    for source in (option, "corefile-extra", "corefile", "files", "upstream-ca"):
        if earlier.get(source) and earlier[source] != intent.options.get(source):
            return _set_option(intent, source, earlier[source])
    if loss.subject in str(earlier.get(DELEGATED, "")) and option in ("records", "rewrites"):
        return "relate dns-record and set delegated-zones as they were"
    return f"set {option} to keep it"


def _cure(loss: Loss, record: Record, intent: Intent, target: Target) -> str:
    provider = PROVIDERS[target.revision.provider]
    match loss.kind:
        case LossKind.CONTAINER | LossKind.HOST_PORT:
            return "keep your own DNS with dns-provider=none"
        case LossKind.NEWER_DIRECTIVE:
            return _set_option(intent, provider.option, PINNED)
        case LossKind.REMOVED_DIRECTIVE:
            return f"keep {provider.option} before {loss.detail}"
        case LossKind.DOMAIN:
            return _set_option(intent, "domain", record.domain)
        case LossKind.HANDOVER_SERVICE:
            return _set_option(intent, "dns-provider", "none")
    is_switch = record.provider not in ("", provider.name)
    if is_switch or loss.key in target.lost or loss.kind is LossKind.SERVICE_NAMES:
        sources = [record.provider, record.inherited.provider if record.inherited else ""]
        other = next(name for name in (*sources, *PROVIDERS) if name not in ("", provider.name))
        return _set_option(intent, "dns-provider", other)
    return _option_to_restore(loss, record, intent)


def is_new(revision: Revision, record: Record) -> bool:
    known = (record.active, record.incoming and record.incoming.revision)
    return revision.id not in (each.id for each in known if each)


def _find(record: Record, context: Context, target: Target) -> Iterator[Loss]:
    intent, _, observed = context
    if record.domain and target.revision.domain != record.domain:
        yield Loss(LossKind.DOMAIN, record.domain)
    if record.handed_to and observed.handover and observed.handover.address:
        yield Loss(LossKind.HANDOVER_SERVICE, record.handed_to)
    yield from target.lost
    if is_new(target.revision, record):
        comparison = Comparison(record, context, target.revision)
        comparison.check_imports()
        yield from comparison.unasked_losses()
        yield from additions.left_behind(record, observed, target.revision)
    saved, found = (each.predecessor for each in (observed.record, record))
    is_replaced = saved and found and key_of(saved.workload) != key_of(found.workload)
    if saved and is_replaced and intent.inheritance_request(record):
        yield Loss(LossKind.PREDECESSOR, str(key_of(saved.workload)))


def check(step: Step, context: Context, target: Target) -> Step:
    record, intent = step.record, context.intent
    # Of two ways to say one loss, the later says more.
    found = list({loss.key: loss for loss in _find(record, context, target)}.values())
    waived = {loss.key for loss in record.waived}
    if held := [loss for loss in found if loss.key not in waived]:
        # Only what was shown can be confirmed, once there is a record to keep that in.
        was_shown = record.options is None or record.held == HeldError.digest_of(held)
        if intent.request is not Request.CONFIRM or not was_shown:
            what = f"{target.revision.provider} {target.revision.version}"
            cure = _cure(held[0], record, intent, target)
            if intent.inheritance_request(record):
                what, cure = "`inherit`", "run `reconcile` to drop that request"
            raise HeldError(f"{what} would lose {first_few(held, limit=160)}", cure, held)
        step = step.with_history(Entry(f"a loss is confirmed: {first_few(held, 20, 160)}"))
    if target.lost:
        step = step.with_findings(Message.NOT_SERVED(what=first_few(target.lost, 2)))
    return step.with_findings(*target.hazards).with_record(waived=target.lost)
