"""Accept the options, or refuse them and go on with what was accepted last."""

import contextlib
from collections.abc import Callable
from typing import NamedTuple

from cluster_dns.dns.providers import PROVIDERS, inherit
from cluster_dns.model.findings.messages import (
    HeldError,
    InputError,
    Message,
    StatusError,
    finding_of,
)
from cluster_dns.model.inputs.intent import Intent
from cluster_dns.model.inputs.option_values import Options, differences, with_changes
from cluster_dns.model.inputs.request import Request
from cluster_dns.model.inputs.settings import AUTO, NonePolicy, Settings
from cluster_dns.model.objects import manifests, names
from cluster_dns.model.objects.names import Role
from cluster_dns.model.state.history import HistoryEntry
from cluster_dns.model.state.observed import Observed
from cluster_dns.model.state.record import Record, Rollback
from cluster_dns.model.state.revision import Grant, Revision
from cluster_dns.options import tenants
from cluster_dns.options.settings import readable, settings_of, with_pause_and_none
from cluster_dns.options.tenants import TenantDecisions
from cluster_dns.render.server import Target, TooLargeError
from cluster_dns.state_machine import components, handover, ownership
from cluster_dns.state_machine.answer_checks import hold
from cluster_dns.state_machine.plan import Context, Plan
from cluster_dns.state_machine.predecessor import discovery
from cluster_dns.state_machine.rollout import losses, probation, progress, rollback, stages, target

OLDEST_KUBERNETES = (1, 30, 0)  # for preStop.sleep and ValidatingAdmissionPolicy


class Validated(NamedTuple):
    plan: Plan
    context: Context  # with the settings that are in force
    target: Revision | None  # None under dns-provider=none


def validate(plan: Plan, intent: Intent, observed: Observed) -> Validated:
    """Accept the options, or report why not and go on with the last accepted target."""
    plan = probation.roll_back_if_failed(rollback.carry_out(plan, intent), intent, observed)
    plan = rollback.begin_if_nothing_starts(plan, intent, observed)
    try:
        return accept(plan, intent, observed)
    except Exception as objection:  # a bug of ours too, or it would stop all that follows
        record = plan.record
        is_going_back = intent.request is Request.ROLL_BACK or (
            record.rollback and record.rollback.cause
        )
        last = record.rollback.revision if record.rollback and is_going_back else record.latest
        last = record.active if rollback.is_as_it_was(record, intent) else last
        if _is_to_bring_dns_back(record, intent, observed):
            plan, last = _with_auto(plan), record.active or observed.previous_revision
            record = plan.record
        if record.options is None or (record.settings.wants_dns and not last):
            raise
        reasons = objection.reasons if isinstance(objection, HeldError) else ()
        renews_request = reasons or intent.request is Request.RETRY
        request = intent.inheritance_request(record) if renews_request else record.hold.request
        plan = hold.with_text(plan, reasons, request).with_findings(finding_of(objection))
        context = Context(intent, record.settings, observed)
        return Validated(plan, context, last if record.settings.wants_dns else None)


def _is_to_bring_dns_back(record: Record, intent: Intent, observed: Observed) -> bool:
    """Say whether DNS is wanted again after `none`, and what last served could be started."""
    previous, service = record.active or observed.previous_revision, record.service
    wants_dns = with_pause_and_none(intent.options, record.settings).wants_dns
    can_start = previous and service and rollback.fits(previous, service)
    was_removed = not record.settings.wants_dns and record.settings.none_policy is NonePolicy.REMOVE
    is_going = was_removed and observed.workloads(Role.SERVER)
    return bool(
        wants_dns and can_start and (is_going or (observed.runs_no_dns and not record.latest))
    )


def _with_auto(plan: Plan) -> Plan:
    """Accept that DNS is wanted, though the other options are refused."""
    accepted = plan.record.accepted
    options = (accepted.options or {}) | {"dns-provider": AUTO}
    settings = accepted.settings.replace(provider=AUTO)
    return plan.with_record(accepted=accepted.replace(options=options, settings=settings))


def accept(plan: Plan, intent: Intent, observed: Observed) -> Validated:
    """Store the options and return the target that they call for, or raise why not."""
    settings, revision = settings_of(intent.options), None
    context = Context(intent, settings.runtime, observed)
    # A Service that is gone for a moment leaves its last address in force.
    known = plan.record.accepted.service_addresses | observed.service_addresses
    named = (f"{key.namespace}/{key.name}" for key in settings.resolver_services)
    addresses = {name: known[name] for name in named if name in known}
    plan = plan.with_record(accepted=plan.record.accepted.replace(service_addresses=addresses))
    if not settings.wants_dns:
        if plan.record.options is None and not plan.record.active:
            return Validated(plan, context, None)  # it has never managed this cluster
        plan = discovery.recover_lost_predecessor(plan, context)
    elif standing := rollback.in_force(plan.record, intent):
        plan, context, revision = _stay_rolled_back(plan, context, standing)
    else:
        plan, revision = _accept_provider(plan, context, settings)
    record = plan.record
    if record.options is not None and (changed := differences(record.options, intent.options)):
        why = f"options change: {', '.join(changed)}"
        plan = plan.with_history(HistoryEntry(why, options=changed))
    plan = hold.with_text(_with_rollout_updated(plan, revision), ())
    accepted = record.accepted.replace(options=intent.options, settings=context.settings)
    return Validated(plan.with_record(accepted=accepted), context, revision)


def _with_rollout_updated(plan: Plan, revision: Revision | None) -> Plan:
    """Note other options that make the same revision. The next change is measured from them."""
    rollout = plan.record.incoming
    is_same = rollout and revision and rollout.revision.id == revision.id
    return (
        stages.with_rollout(plan, rollout.replace(revision=revision))
        if rollout and revision and is_same
        else plan
    )


def _imported_zones(record: Record, observed: Observed) -> tuple[tuple[str, str], ...]:
    config = inherit.config_of(record.active) if record.active else record.inherited
    if not config or not record.service:
        return ()
    config = inherit.with_live_files(config, observed.configmaps)
    with contextlib.suppress(InputError):
        return tuple(
            PROVIDERS[config.provider].imported_zones(config, record.service.pod_port).items()
        )
    return ()


def _with_tenants(
    plan: Plan, context: Context, options: Options, render: Callable[[Record], Revision]
) -> tuple[Plan, Revision]:
    """Rule on the tenants' requests, and render the revision with what they are granted.

    A request that there is no room for fails, so that the operator is not blocked.
    """
    record, requests, settings = plan.record, context.intent.record_requests, settings_of(options)

    imported = _imported_zones(record, context.observed) if requests.readable else ()

    def granting(grants: tuple[Grant, ...]) -> Record:
        return record.replace(accepted=record.accepted.replace(tenants=grants))

    def rendered(no_room: bool) -> tuple[TenantDecisions, Revision]:
        tenancy = tenants.decide(requests, settings, record.accepted.tenants, no_room, imported)
        revision = render(granted := granting(tenancy.grants))
        if losses.is_new(revision, record) or (options != record.options and not record.rollback):
            target.check_size(granted, context.intent.options, revision)
        return tenancy, revision

    try:
        tenancy, revision = rendered(no_room=False)
    except TooLargeError:
        try:
            tenancy, revision = rendered(no_room=True)
        except TooLargeError as error:
            largest = max(options, key=lambda name: len(str(options[name])), default="options")
            raise TooLargeError(error.problem, largest) from None
    plan = plan.replace(tenancy=tenancy).with_record(accepted=granting(tenancy.grants).accepted)
    if record.active and losses.is_new(revision, record):
        served = record.active.source.tenants
        is_by_tenants = not tenants.serve_the_same(served, tenancy.grants)
        is_by_tenants = is_by_tenants and render(granting(served)).id == record.active.id
        plan = stages.caused_by_tenants(plan, is_by_tenants)
    return plan.with_findings(*tenancy.findings), revision


def _stay_rolled_back(plan: Plan, context: Context, standing: Rollback) -> Validated:
    """Keep the rollback's revision. Options that shape no pod, such as `replicas`, still count."""
    intent, observed = context.intent, context.observed
    options = readable(with_changes(intent.options, rollback.to_make_final(standing, intent)))
    context = context.replace(settings=settings_of(options).runtime)
    components.validate(plan.record, context)
    plan, revision = _with_tenants(
        plan,
        context,
        options,
        lambda record: target.of_rollback(record, standing.revision, options, observed),
    )
    plan = losses.check_clients(plan, context, revision)
    if intent.request is Request.ROLL_BACK:
        plan = stages.caused_by_tenants(plan, False)
    if options == intent.options and progress.is_active(plan.record, revision):
        # Two rollbacks can lead to the very revision that the options make.
        is_final = target.of_options(plan.record, options, observed).revision.id == revision.id
        plan = rollback.with_rollback(plan, None) if is_final else plan
    return Validated(plan, context, revision)


def _restarted(record: Record, intent: Intent) -> str:
    """Return the time of the last `restart` that stands."""
    if record.active and rollback.is_as_it_was(record, intent):
        return manifests.annotations(record.active.template).get(names.RESTARTED, "")
    return intent.asked_at if intent.request is Request.RESTART else record.accepted.restarted


def _accept_provider(plan: Plan, context: Context, settings: Settings) -> tuple[Plan, Revision]:
    intent, observed = context.intent, context.observed
    for node in observed.nodes.values():
        if node.version and node.version < OLDEST_KUBERNETES:
            raise StatusError(Message.KUBERNETES_TOO_OLD(version=".".join(map(str, node.version))))
    plan = discovery.discover_predecessor(plan, context)
    components.validate(plan.record, context)
    accepted = plan.record.accepted
    accepted = accepted.replace(
        cluster_registry=intent.cluster_registry or accepted.cluster_registry,
        restarted=_restarted(plan.record, intent),
    )

    def render(record: Record) -> Target:
        return target.of_options(record, intent.options, observed)

    plan = plan.with_record(accepted=accepted)
    plan, revision = _with_tenants(plan, context, intent.options, lambda r: render(r).revision)
    target.check_rules(revision, plan.record, settings, observed)
    wanted, active = render(plan.record), plan.record.active
    if wanted.lost and active and plan.record.rollback:  # what it lacks was confirmed before
        served = target.of_options(plan.record, readable(active.source.options), observed)
        plan = hold.with_waived(plan, served.lost)
    plan = losses.check(plan, context, wanted)
    still_set = settings.rules.records.keys() & plan.record.revisions.address_only
    plan = stages.with_address_only(ownership.with_install(plan, intent), still_set)
    return rollback.with_rollback(handover.unpublish(plan), None), revision
