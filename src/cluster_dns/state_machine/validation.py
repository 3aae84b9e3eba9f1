"""Accept the options, or refuse them and go on with what was accepted last."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

from cluster_dns.dns.checks import of_required_names
from cluster_dns.model.answers.hold import MOST_STORED, CheckKind
from cluster_dns.model.findings.messages import HeldError, Message, StatusError, finding_of
from cluster_dns.model.inputs.intent import Intent
from cluster_dns.model.inputs.option_values import Options, differences, with_changes
from cluster_dns.model.inputs.request import Request
from cluster_dns.model.inputs.settings import Settings
from cluster_dns.model.state.history import HistoryEntry
from cluster_dns.model.state.observed import Observed
from cluster_dns.model.state.record import Record, Revision, Rollback
from cluster_dns.options import tenants
from cluster_dns.options.settings import readable, settings_of
from cluster_dns.render.server import Target, TooLargeError
from cluster_dns.state_machine.answer_checks import losses
from cluster_dns.state_machine.components import node_cache, service
from cluster_dns.state_machine.plan import Context, Plan
from cluster_dns.state_machine.predecessor import survey
from cluster_dns.state_machine.rollout import probation, rollback, target

OLDEST_KUBERNETES = (1, 30, 0)  # for preStop.sleep and ValidatingAdmissionPolicy


class Admitted(NamedTuple):
    plan: Plan
    context: Context  # with the settings that are in force
    target: Revision | None  # None under dns-provider=none


def admit(plan: Plan, intent: Intent, observed: Observed) -> Admitted:
    plan = probation.go_back(rollback.carry_out(plan, intent), intent, observed)
    try:
        return accept(plan, intent, observed)
    except Exception as objection:  # a bug of ours too, or it would stop all that follows
        record = plan.record
        is_going_back = intent.request is Request.ROLL_BACK or (
            record.rollback and record.rollback.cause
        )
        last = record.rollback.revision if record.rollback and is_going_back else record.latest
        if record.options is None or (record.settings.wants_dns and not last):
            raise
        is_held = isinstance(objection, HeldError)
        reasons = objection.reasons if isinstance(objection, HeldError) else ()
        hold = record.hold.with_text(reasons)
        if is_held or intent.request is Request.RETRY:
            hold = hold.replace(request=intent.inheritance_request(record))
        plan = replace(plan, unstored_reasons=reasons[MOST_STORED:]).with_record(hold=hold)
        context = Context(intent, record.settings, observed)
        plan = plan.with_findings(finding_of(objection))
        return Admitted(plan, context, last if record.settings.wants_dns else None)


def accept(plan: Plan, intent: Intent, observed: Observed) -> Admitted:
    settings, revision = settings_of(intent.options), None
    context = Context(intent, settings.runtime, observed)
    # A Service that is gone for a moment leaves its last address in force.
    known = plan.record.service_addresses | observed.service_addresses
    named = (f"{key.namespace}/{key.name}" for key in settings.resolver_services)
    plan = plan.with_record(
        service_addresses={name: known[name] for name in named if name in known}
    )
    if not settings.wants_dns:
        if plan.record.options is None and not plan.record.active:
            return Admitted(plan, context, None)  # it has never managed this cluster
        plan = survey.recover_lost_predecessor(plan, context)
    elif standing := rollback.in_force(plan.record, intent):
        plan, context, revision = _stay_rolled_back(plan, context, standing)
    else:
        plan, revision = _accept_provider(plan, context, settings)
    record = plan.record
    if revision and context.settings.node_cache and not record.settings.node_cache:
        labels = node_cache.labels_from(revision.template)
        if refusal := node_cache.blocking_error(record, observed, labels):
            raise refusal
    changed = differences(record.options, intent.options) if record.options is not None else {}
    if changed:
        plan = plan.with_history(
            HistoryEntry(f"options change: {', '.join(changed)}", options=changed)
        )
    if record.incoming and record.settings.required_names != context.settings.required_names:
        others = (each for each in record.incoming.checks if each.test is not CheckKind.REQUIRED)
        checks = (*others, *of_required_names(context.settings.required_names))
        plan = plan.with_record(incoming=record.incoming.replace(checks=checks))
    hold = record.hold.with_text(()).replace(request=None)
    plan = plan.with_record(options=intent.options, settings=context.settings, hold=hold)
    return Admitted(_with_source_of(plan, revision) if revision else plan, context, revision)


def _with_source_of(plan: Plan, revision: Revision) -> Plan:
    """Other options may make the same revision, and the next change is measured from those."""
    incoming = plan.record.incoming
    if incoming and incoming.revision.id == revision.id:
        return plan.with_record(incoming=incoming.replace(revision=revision))
    return plan


def _with_tenants(
    plan: Plan, context: Context, options: Options, render: Callable[[Record], Revision]
) -> tuple[Plan, Revision]:
    """A request that there is no room for fails, so that the operator is not blocked."""
    record, requests, settings = plan.record, context.intent.record_requests, settings_of(options)

    def rendered(no_room: bool) -> tuple[Plan, Revision]:
        tenancy = tenants.rule(requests, settings, record.tenants, no_room)
        ruled = replace(plan, tenancy=tenancy).with_record(tenants=tenancy.grants)
        revision = render(ruled.record)
        if losses.is_new(revision, record) or (options != record.options and not record.rollback):
            target.check_size(ruled.record.replace(options=context.intent.options), revision)
        return ruled.with_findings(*tenancy.findings), revision

    try:
        plan, revision = rendered(no_room=False)
    except TooLargeError:
        try:
            plan, revision = rendered(no_room=True)
        except TooLargeError as error:
            largest = max(options, key=lambda name: len(str(options[name])), default="options")
            raise TooLargeError(error.fault, largest) from None
    if record.active and losses.is_new(revision, record):
        served = record.active.source.tenants
        is_theirs = not tenants.serve_the_same(served, plan.record.tenants)
        is_theirs = is_theirs and render(plan.record.replace(tenants=served)).id == record.active.id
        plan = plan.with_record(only_tenants_change=is_theirs)
    return plan, revision


def _stay_rolled_back(plan: Plan, context: Context, standing: Rollback) -> Admitted:
    """The options that shape no pod, such as `replicas`, take effect all the same."""
    intent, _, observed = context
    options = readable(with_changes(intent.options, rollback.to_make_final(standing, intent)))
    context = context._replace(settings=settings_of(options).runtime)
    plan, revision = _with_tenants(
        plan,
        context,
        options,
        lambda record: target.of_rollback(record, standing.revision, options, observed),
    )
    plan = losses.check_clients(plan, context, revision)
    if intent.request is Request.ROLL_BACK:
        plan = plan.with_record(only_tenants_change=False)
    return Admitted(plan.with_findings(rollback.finding(standing, intent)), context, revision)


def _accept_provider(plan: Plan, context: Context, settings: Settings) -> tuple[Plan, Revision]:
    intent, _, observed = context
    for node in observed.nodes.values():
        if node.version and node.version < OLDEST_KUBERNETES:
            raise StatusError(Message.TOO_OLD(version=".".join(map(str, node.version))))
    plan = survey.discover_predecessor(plan, context)
    service.check(plan.record, context)
    if intent.request is Request.RESTART:
        plan = plan.with_record(restarted=intent.asked_at)
    plan = plan.with_record(
        cluster_registry=intent.cluster_registry or plan.record.cluster_registry
    )

    def render(record: Record) -> Target:
        return target.of_options(record, intent.options, observed)

    plan, revision = _with_tenants(
        plan, context, intent.options, lambda each: render(each).revision
    )
    target.check_rules(revision, plan.record, settings)
    plan = losses.check(plan, context, render(plan.record))
    if intent.install is not None:
        plan = plan.with_record(install=intent.install)
    address_only = tuple(
        name for name in plan.record.address_only if name in settings.rules.records
    )
    return plan.with_record(handed_to="", rollback=None, address_only=address_only), revision
