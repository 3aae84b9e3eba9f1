"""Find what a target's text shows that it would lose, and how the operator could keep that."""

import functools
from collections.abc import Iterator

from cluster_dns.dns import clients
from cluster_dns.dns.providers import PROVIDERS
from cluster_dns.model.answers.fact_key import FactKey, FactKind
from cluster_dns.model.answers.facts import Facts
from cluster_dns.model.answers.reasons import Difference, Reason, entry_for
from cluster_dns.model.findings.messages import HeldError, Message, first_few
from cluster_dns.model.findings.status import Finding, Remedy
from cluster_dns.model.inputs.intent import Intent
from cluster_dns.model.inputs.option_values import format_value
from cluster_dns.model.objects.images import PINNED
from cluster_dns.model.objects.names import key_of
from cluster_dns.model.state.record import Record
from cluster_dns.model.state.revision import Revision, Source
from cluster_dns.options.declared import OPTIONS
from cluster_dns.options.redaction import for_command
from cluster_dns.render.server import Target
from cluster_dns.state_machine.answer_checks import hold
from cluster_dns.state_machine.answer_checks.config_diff import ConfigDiff
from cluster_dns.state_machine.applying import additions
from cluster_dns.state_machine.plan import Context, Plan
from cluster_dns.state_machine.rollout import rollback

_WITHOUT_CACHE = Remedy("set node-cache=false", {"node-cache": False})
_LONGEST_VALUE = 30  # that a remedy spells out


def _set(option: str, value: str | int | bool | None) -> Remedy:
    raw, to_set = format_value(value), for_command({option: value})
    is_plain = to_set and value and len(raw) <= _LONGEST_VALUE and raw.split() == [raw]
    return Remedy(f"set {option}={raw}" if is_plain else f"set {option} as it was", to_set)


def _option_to_restore(key: FactKey, record: Record, intent: Intent) -> Remedy:
    option = next((name for name, each in OPTIONS.items() if key.kind in each.sets), "corefile")
    earlier = record.latest.source if record.latest else Source()
    for name in (option, "corefile-extra", "corefile", "files", "upstream-ca"):
        if earlier.options.get(name) and earlier.options[name] != intent.options.get(name):
            return _set(name, earlier.options[name])
    if key.subject in {grant.name for grant in earlier.tenants}:
        return Remedy("relate dns-record and set delegated-zones")
    return Remedy(f"set {option} to keep it")


def _remedy(key: FactKey, record: Record, intent: Intent, target: Target) -> Remedy:
    """Return how the operator could keep what would be lost."""
    provider = PROVIDERS[target.revision.provider]
    match key.kind:
        case FactKind.CONTAINER | FactKind.HOST_PORT:
            return Remedy("keep your own DNS with dns-provider=none")
        case FactKind.NEWER_DIRECTIVE:
            return _set(provider.option, PINNED)
        case FactKind.REMOVED_DIRECTIVE:
            return Remedy(f"keep {provider.option} before {key.detail}")
        case FactKind.CLIENT_ADDRESS | FactKind.ANSWER_ORDER:
            return _WITHOUT_CACHE
        case FactKind.LIVE_FILE:
            return Remedy("reset corefile and files", {"corefile": None, "files": None})
        case FactKind.DOMAIN:
            return _set("domain", record.revisions.domain)
        case FactKind.HANDOVER_SERVICE:
            return _set("dns-provider", "none")
    is_switch = record.revisions.provider not in ("", provider.name)
    if is_switch or key in target.lost or key.kind is FactKind.SERVICE_NAMES:
        sources = [record.revisions.provider, record.inherited.provider if record.inherited else ""]
        other = next(name for name in (*sources, *PROVIDERS) if name not in ("", provider.name))
        return _set("dns-provider", other)
    return _option_to_restore(key, record, intent)


def is_new(revision: Revision, record: Record) -> bool:
    return revision.id not in (each.id for each in (record.active, record.latest) if each)


def _is_accepted(reason: Reason, context: Context) -> bool:
    entries = context.settings.accept_losses
    return bool(entries and entry_for(reason, _as_set(entries)))


_as_set = functools.lru_cache(1)(frozenset[str])


def _needing_no_cache(config: Facts) -> list[FactKey]:
    by_client = sorted(clients.client_dependent_directives(config))
    ordering = (key.subject for key in config if key.subject.startswith("loadbalance "))
    return [
        *(FactKey(FactKind.CLIENT_ADDRESS, each) for each in by_client),
        *(FactKey(FactKind.ANSWER_ORDER, each) for each in dict.fromkeys(ordering)),
    ]


def _hidden_clients(record: Record, context: Context, revision: Revision) -> list[Difference]:
    """Return what a node cache would undo: it hides clients' addresses, and shuffles answers.

    What was confirmed once stays so.
    """
    was_cached = record.settings.node_cache
    if not context.settings.node_cache or (was_cached and not is_new(revision, record)):
        return []
    diff = ConfigDiff(record, context, revision)
    known = _needing_no_cache(diff.last if was_cached else {})
    found = (Difference(key) for key in _needing_no_cache(diff.new) if key not in known)
    return [each for each in found if not _is_accepted(each, context)]


def check_clients(plan: Plan, context: Context, revision: Revision) -> Plan:
    """Raise if the node cache would hide clients from a revision that a rollback keeps."""
    if not (held := _hidden_clients(plan.record, context, revision)):
        return plan
    if confirmed := hold.confirm(plan, context.intent, context.observed, held):
        return confirmed
    raise HeldError(hold.finding(held, _WITHOUT_CACHE, "the node cache"), held)


def _find(record: Record, context: Context, target: Target) -> Iterator[Difference]:
    intent, observed = context.intent, context.observed
    domains = (record.revisions.domain, record.latest.domain if record.latest else "")
    if record.revisions.domain and target.revision.domain not in domains:
        yield Difference(FactKey(FactKind.DOMAIN, record.revisions.domain))
    if record.handed_to and observed.handover and observed.handover.address:
        yield Difference(FactKey(FactKind.HANDOVER_SERVICE, record.handed_to))
    yield from map(Difference, target.lost)
    yield from _hidden_clients(record, context, target.revision)
    if is_new(target.revision, record):
        diff = ConfigDiff(record, context, target.revision)
        diff.check_imports()
        diff.check_files()
        yield from diff.unasked_losses()
        yield from diff.frozen_files()
        yield from map(Difference, additions.left_behind(record, observed, target.revision))
    saved, found = (each.predecessor for each in (observed.record, record))
    is_replaced = saved and found and key_of(saved.workload) != key_of(found.workload)
    if saved and is_replaced and intent.inheritance_request(record):
        yield Difference(FactKey(FactKind.PREDECESSOR, str(key_of(saved.workload))))


def of_rollback(record: Record, context: Context, revision: Revision) -> list[Difference]:
    """Return what going back to this revision would lose, beyond undoing the options."""
    found = _find(record, context, Target(revision, (), (), ()))
    return [each for each in found if not _is_accepted(each, context)]


def _finding(held: list[Difference], record: Record, intent: Intent, target: Target) -> Finding:
    if intent.inheritance_request(record):
        return hold.finding(held, Remedy("run `reconcile` to drop the `inherit`"), "`inherit`")
    subject = f"{target.revision.provider} {target.revision.version}"
    if held[0].key.kind in (FactKind.CLIENT_ADDRESS, FactKind.ANSWER_ORDER):
        subject = "the node cache"
    return hold.finding(held, _remedy(held[0].key, record, intent, target), subject)


def check(plan: Plan, context: Context, target: Target) -> Plan:
    """Raise `HeldError` if the target would lose something that has not been confirmed."""
    record, intent, observed = plan.record, context.intent, context.observed
    brought_back = rollback.brought_back(record, context, target.revision)
    returning = [each for each in brought_back if not _is_accepted(each, context)]
    # Of two ways to say one loss, the later says more.
    found = {
        each.key if isinstance(each, Difference) else each: each
        for each in (*returning, *_find(record, context, target))
    }
    lasting = set(record.hold.waived)
    held = [
        each
        for key, each in found.items()
        if key not in lasting and not _is_accepted(each, context)
    ]
    ends_outage = observed.runs_no_dns and observed.record.revisions.provider and not returning
    if held and not ends_outage:
        if not (confirmed := hold.confirm(plan, intent, observed, held)):
            if returning:
                raise HeldError(rollback.why_held(returning, record, intent), held)
            raise HeldError(
                _finding([e for e in held if isinstance(e, Difference)], record, intent, target),
                held,
            )
        plan = confirmed
    if target.lost:
        plan = plan.with_findings(
            Message.LOSS_CONFIRMED(
                provider=target.revision.provider, what=first_few(target.lost, 2)
            )
        )
    return hold.with_waived(plan.with_findings(*target.hazards), target.lost)
