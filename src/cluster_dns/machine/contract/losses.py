"""Find what a target's text shows that it would lose, and how the operator could keep that."""

from collections.abc import Iterator

from cluster_dns.dns import clients
from cluster_dns.dns.providers import PROVIDERS
from cluster_dns.machine import additions, rollback
from cluster_dns.machine.contract import hold
from cluster_dns.machine.contract.config_diff import ConfigDiff
from cluster_dns.machine.step import Context, Step
from cluster_dns.model.fact_key import FactKey, FactKind
from cluster_dns.model.hold import Difference
from cluster_dns.model.images import PINNED
from cluster_dns.model.intent import Intent
from cluster_dns.model.messages import HeldError, Message, first_few
from cluster_dns.model.names import key_of
from cluster_dns.model.option_values import as_typed
from cluster_dns.model.record import Record, Revision, Source
from cluster_dns.model.status import Cure, Finding
from cluster_dns.options.declared import OPTIONS
from cluster_dns.options.shown import for_command
from cluster_dns.render.server import Target

_WITHOUT_CACHE = Cure("set node-cache=false", {"node-cache": False})
_LONGEST_VALUE = 30  # that a cure spells out


def _set(option: str, value: str | int | bool | None) -> Cure:
    typed, to_set = as_typed(value), for_command({option: value})
    is_plain = to_set and value and len(typed) <= _LONGEST_VALUE and typed.split() == [typed]
    return Cure(f"set {option}={typed}" if is_plain else f"set {option} as it was", to_set)


def _option_to_restore(key: FactKey, record: Record, intent: Intent) -> Cure:
    option = next((name for name, each in OPTIONS.items() if key.kind in each.sets), "corefile")
    earlier = record.latest.source if record.latest else Source()
    for name in (option, "corefile-extra", "corefile", "files", "upstream-ca"):
        if earlier.options.get(name) and earlier.options[name] != intent.options.get(name):
            return _set(name, earlier.options[name])
    if key.subject in {grant.name for grant in earlier.tenants}:
        return Cure("relate dns-record and set delegated-zones")
    return Cure(f"set {option} to keep it")


def _cure(key: FactKey, record: Record, intent: Intent, target: Target) -> Cure:
    provider = PROVIDERS[target.revision.provider]
    match key.kind:
        case FactKind.CONTAINER | FactKind.HOST_PORT:
            return Cure("keep your own DNS with dns-provider=none")
        case FactKind.NEWER_DIRECTIVE:
            return _set(provider.option, PINNED)
        case FactKind.REMOVED_DIRECTIVE:
            return Cure(f"keep {provider.option} before {key.detail}")
        case FactKind.CLIENT_ADDRESS:
            return _WITHOUT_CACHE
        case FactKind.DOMAIN:
            return _set("domain", record.domain)
        case FactKind.HANDOVER_SERVICE:
            return _set("dns-provider", "none")
    is_switch = record.provider not in ("", provider.name)
    if is_switch or key in target.lost or key.kind is FactKind.SERVICE_NAMES:
        sources = [record.provider, record.inherited.provider if record.inherited else ""]
        other = next(name for name in (*sources, *PROVIDERS) if name not in ("", provider.name))
        return _set("dns-provider", other)
    return _option_to_restore(key, record, intent)


def is_new(revision: Revision, record: Record) -> bool:
    return revision.id not in (each.id for each in (record.active, record.latest) if each)


def _hidden_clients(record: Record, context: Context, revision: Revision) -> list[Difference]:
    """Behind a node cache, servers see only its address. What was confirmed once stays so."""
    was_cached = record.upkeep.node_cache
    if not context.upkeep.node_cache or (was_cached and not is_new(revision, record)):
        return []
    diff = ConfigDiff(record, context, revision)
    known = clients.directives_that_tell_apart(diff.last if was_cached else {})
    found = clients.directives_that_tell_apart(diff.new) - known
    return [Difference(FactKey(FactKind.CLIENT_ADDRESS, each)) for each in sorted(found)]


def check_clients(step: Step, context: Context, revision: Revision) -> Step:
    """This is all that is checked of a revision that a rollback keeps."""
    if not (held := _hidden_clients(step.record, context, revision)):
        return step
    if confirmed := hold.confirm(step, context.intent, context.observed, held):
        return confirmed
    raise HeldError(hold.finding(held, _WITHOUT_CACHE, "the node cache"), held)


def _find(record: Record, context: Context, target: Target) -> Iterator[Difference]:
    intent, _, observed = context
    domains = (record.domain, record.latest.domain if record.latest else "")
    if record.domain and target.revision.domain not in domains:
        yield Difference(FactKey(FactKind.DOMAIN, record.domain))
    if record.handed_to and observed.handover and observed.handover.address:
        yield Difference(FactKey(FactKind.HANDOVER_SERVICE, record.handed_to))
    yield from map(Difference, target.lost)
    yield from _hidden_clients(record, context, target.revision)
    if is_new(target.revision, record):
        diff = ConfigDiff(record, context, target.revision)
        diff.check_imports()
        diff.check_files()
        yield from diff.unasked_losses()
        yield from map(Difference, additions.left_behind(record, observed, target.revision))
    saved, found = (each.predecessor for each in (observed.record, record))
    is_replaced = saved and found and key_of(saved.workload) != key_of(found.workload)
    if saved and is_replaced and intent.inheritance_request(record):
        yield Difference(FactKey(FactKind.PREDECESSOR, str(key_of(saved.workload))))


def _finding(held: list[Difference], record: Record, intent: Intent, target: Target) -> Finding:
    if intent.inheritance_request(record):
        return hold.finding(held, Cure("run `reconcile` to drop the `inherit`"), "`inherit`")
    subject = f"{target.revision.provider} {target.revision.version}"
    if held[0].key.kind is FactKind.CLIENT_ADDRESS:
        subject = "the node cache"
    return hold.finding(held, _cure(held[0].key, record, intent, target), subject)


def check(step: Step, context: Context, target: Target) -> Step:
    record, (intent, _, observed) = step.record, context
    returning = rollback.brought_back(record, context, target.revision)
    # Of two ways to say one loss, the later says more.
    found = {each.key: each for each in (*returning, *_find(record, context, target))}
    lasting = set(record.hold.waived)
    if held := [each for key, each in found.items() if key not in lasting]:
        if not (confirmed := hold.confirm(step, intent, observed, held)):
            if returning:
                raise HeldError(rollback.why_held(returning, record, intent), held)
            raise HeldError(_finding(held, record, intent, target), held)
        step = confirmed
    if target.lost:
        step = step.with_findings(Message.NOT_SERVED(what=first_few(target.lost, 2)))
    waived = step.record.hold.but(waived=target.lost)
    return step.with_findings(*target.hazards).with_record(hold=waived)
