"""Accept the options, or refuse them and go on with what was accepted last."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

from cluster_dns.dns.checks import of_required_names
from cluster_dns.machine import probation, rollback, target
from cluster_dns.machine.components import node_cache, service
from cluster_dns.machine.contract import losses
from cluster_dns.machine.predecessor import survey
from cluster_dns.machine.step import Context, Step
from cluster_dns.model.history import HistoryEntry
from cluster_dns.model.hold import MOST_STORED, Test
from cluster_dns.model.intent import Intent
from cluster_dns.model.messages import HeldError, Message, StatusError, finding_of
from cluster_dns.model.observed import Observed
from cluster_dns.model.option_values import Options, differences, with_changes
from cluster_dns.model.record import Record, Revision, Rollback
from cluster_dns.model.request import Request
from cluster_dns.model.settings import Settings
from cluster_dns.options import tenants
from cluster_dns.options.settings import readable, settings_of
from cluster_dns.render.server import Target, TooLargeError

OLDEST_KUBERNETES = (1, 30, 0)  # for preStop.sleep and ValidatingAdmissionPolicy


class Admitted(NamedTuple):
    step: Step
    context: Context  # with the settings that are in force
    target: Revision | None  # None under dns-provider=none


def admit(step: Step, intent: Intent, observed: Observed) -> Admitted:
    step = probation.go_back(rollback.carry_out(step, intent), intent, observed)
    try:
        return accept(step, intent, observed)
    except Exception as objection:  # a bug of ours too, or it would stop all that follows
        record = step.record
        is_going_back = intent.request is Request.ROLL_BACK or (
            record.rollback and record.rollback.cause
        )
        last = record.rollback.revision if record.rollback and is_going_back else record.latest
        if record.options is None or (record.upkeep.wants_dns and not last):
            raise
        is_held = isinstance(objection, HeldError)
        reasons = objection.reasons if isinstance(objection, HeldError) else ()
        hold = record.hold.with_text(reasons)
        if is_held or intent.request is Request.RETRY:
            hold = hold.but(request=intent.inheritance_request(record))
        step = replace(step, unstored_reasons=reasons[MOST_STORED:]).with_record(hold=hold)
        context = Context(intent, record.upkeep, observed)
        step = step.with_findings(finding_of(objection))
        return Admitted(step, context, last if record.upkeep.wants_dns else None)


def accept(step: Step, intent: Intent, observed: Observed) -> Admitted:
    settings, revision = settings_of(intent.options), None
    context = Context(intent, settings.upkeep, observed)
    # A Service that is gone for a moment leaves its last address in force.
    known = step.record.service_addresses | observed.service_addresses
    named = (f"{key.namespace}/{key.name}" for key in settings.resolver_services)
    step = step.with_record(
        service_addresses={name: known[name] for name in named if name in known}
    )
    if not settings.wants_dns:
        if step.record.options is None and not step.record.active:
            return Admitted(step, context, None)  # it has never managed this cluster
        step = survey.recover_lost_predecessor(step, context)
    elif standing := rollback.in_force(step.record, intent):
        step, context, revision = _stay_rolled_back(step, context, standing)
    else:
        step, revision = _accept_provider(step, context, settings)
    record = step.record
    if revision and context.upkeep.node_cache and not record.upkeep.node_cache:
        labels = node_cache.labels_from(revision.template)
        if refusal := node_cache.obstacle(record, observed, labels):
            raise refusal
    changed = differences(record.options, intent.options) if record.options is not None else {}
    if changed:
        step = step.with_history(
            HistoryEntry(f"options change: {', '.join(changed)}", options=changed)
        )
    if record.incoming and record.upkeep.required_names != context.upkeep.required_names:
        others = (each for each in record.incoming.checks if each.test is not Test.REQUIRED)
        checks = (*others, *of_required_names(context.upkeep.required_names))
        step = step.with_record(incoming=record.incoming.but(checks=checks))
    hold = record.hold.with_text(()).but(request=None)
    step = step.with_record(options=intent.options, upkeep=context.upkeep, hold=hold)
    return Admitted(_with_source_of(step, revision) if revision else step, context, revision)


def _with_source_of(step: Step, revision: Revision) -> Step:
    """Other options may make the same revision, and the next change is measured from those."""
    incoming = step.record.incoming
    if incoming and incoming.revision.id == revision.id:
        return step.with_record(incoming=incoming.but(revision=revision))
    return step


def _with_tenants(
    step: Step, context: Context, options: Options, render: Callable[[Record], Revision]
) -> tuple[Step, Revision]:
    """A request that there is no room for fails, so that the operator is not blocked."""
    record, requests, settings = step.record, context.intent.record_requests, settings_of(options)

    def rendered(no_room: bool) -> tuple[Step, Revision]:
        tenancy = tenants.rule(requests, settings, record.tenants, no_room)
        ruled = replace(step, tenancy=tenancy).with_record(tenants=tenancy.grants)
        revision = render(ruled.record)
        if losses.is_new(revision, record) or (options != record.options and not record.rollback):
            target.check_size(ruled.record.but(options=context.intent.options), revision)
        return ruled.with_findings(*tenancy.findings), revision

    try:
        step, revision = rendered(no_room=False)
    except TooLargeError:
        try:
            step, revision = rendered(no_room=True)
        except TooLargeError as error:
            largest = max(options, key=lambda name: len(str(options[name])), default="options")
            raise TooLargeError(error.fault, largest) from None
    if record.active and losses.is_new(revision, record):
        served = record.active.source.tenants
        is_theirs = not tenants.serve_the_same(served, step.record.tenants)
        is_theirs = is_theirs and render(step.record.but(tenants=served)).id == record.active.id
        step = step.with_record(only_tenants_change=is_theirs)
    return step, revision


def _stay_rolled_back(step: Step, context: Context, standing: Rollback) -> Admitted:
    """The options that shape no pod, such as `replicas`, take effect all the same."""
    intent, _, observed = context
    options = readable(with_changes(intent.options, rollback.to_make_final(standing, intent)))
    context = context._replace(upkeep=settings_of(options).upkeep)
    step, revision = _with_tenants(
        step,
        context,
        options,
        lambda record: target.of_rollback(record, standing.revision, options, observed),
    )
    step = losses.check_clients(step, context, revision)
    if intent.request is Request.ROLL_BACK:
        step = step.with_record(only_tenants_change=False)
    return Admitted(step.with_findings(rollback.finding(standing, intent)), context, revision)


def _accept_provider(step: Step, context: Context, settings: Settings) -> tuple[Step, Revision]:
    intent, _, observed = context
    for node in observed.nodes.values():
        if node.version and node.version < OLDEST_KUBERNETES:
            raise StatusError(Message.TOO_OLD(version=".".join(map(str, node.version))))
    step = survey.discover_predecessor(step, context)
    service.check(step.record, context)
    if intent.request is Request.RESTART:
        step = step.with_record(restarted=intent.asked_at)
    step = step.with_record(
        cluster_registry=intent.cluster_registry or step.record.cluster_registry
    )

    def render(record: Record) -> Target:
        return target.of_options(record, intent.options, observed)

    step, revision = _with_tenants(
        step, context, intent.options, lambda each: render(each).revision
    )
    target.check_rules(revision, step.record, settings)
    step = losses.check(step, context, render(step.record))
    if intent.install is not None:
        step = step.with_record(install=intent.install)
    address_only = tuple(
        name for name in step.record.address_only if name in settings.rules.records
    )
    return step.with_record(handed_to="", rollback=None, address_only=address_only), revision
