"""Have the API server deny deleting the DNS Service.

That is done for `deletion-protection`, and unasked while Charmed Kubernetes's own DNS is on, since
turning that off deletes the Service.
"""

from collections.abc import Mapping

from cluster_dns import templates
from cluster_dns.model.findings.messages import Message
from cluster_dns.model.objects import installers, manifests, names
from cluster_dns.model.objects.names import Json, Key, key_of
from cluster_dns.model.objects.writes import Delete, Patch
from cluster_dns.model.state.observed import GUARD_KINDS
from cluster_dns.model.state.record import DeletionGuard, Phase, Record
from cluster_dns.state_machine.applying import converge
from cluster_dns.state_machine.plan import Context, Plan, Wait

_IN_FORCE_WITHIN = 30  # seconds


def _render(service: Json, application: str, is_asked_for: bool) -> list[Json]:
    name = key_of(service).name
    ways = [f"set deletion-protection=false on {application}"] if is_asked_for else []
    ways += [
        f"run `kubectl -n {names.NAMESPACE} annotate service {name} {names.ALLOW_DELETION}=true`"
    ]
    denial = f"every pod uses this Service for DNS; to delete it, first {' or '.join(ways)}"
    return templates.manifests(
        "common/guard.yaml.j2", service=name, is_asked_for=is_asked_for, denial=denial
    )


def _ensure(plan: Plan, context: Context, service: Json) -> Plan:
    intent, settings, observed = context.intent, context.settings, context.observed
    earlier_writes = plan.writes
    policy = _render(service, intent.application, settings.deletion_protection)
    plan = converge.ensure(plan, context, policy)
    if observed.unreadable.keys() & GUARD_KINDS:
        return plan
    if manifests.annotations(service).get(names.ALLOW_DELETION) == "true":
        return plan.with_record(guard=DeletionGuard.UNTESTED).with_findings(
            Message.DELETION_ALLOWED()
        )
    was_denied = plan.record.guard is DeletionGuard.EFFECTIVE or observed.probes.deletion_denied
    if was_denied and plan.writes == earlier_writes:
        return plan.with_record(guard=DeletionGuard.EFFECTIVE)
    plan = plan.with_record(guard=DeletionGuard.UNTESTED)
    should_deny = settings.deletion_protection or installers.CDK in manifests.labels(service)
    written = (manifests.last_written(each) for each in observed.all(*GUARD_KINDS))
    is_new = observed.now - max(written, default=observed.now) < _IN_FORCE_WITHIN
    return plan.requeue_after(1, Wait.EFFECT if is_new else Wait.RECHECK) if should_deny else plan


def may_exist(record: Record, objects: Mapping[Key, Json]) -> bool:
    services = (each for key, each in objects.items() if key.kind == "Service")
    is_labelled = any(installers.CDK in manifests.labels(each) for each in services)
    return is_labelled or record.guard is not DeletionGuard.ABSENT


def as_the_option_says(plan: Plan, context: Context) -> Plan:
    """Keep or drop the policy, as `deletion-protection` says."""
    settings, observed = context.settings, context.observed
    if settings.deletion_protection and observed.service:
        return _ensure(plan, context, observed.service)
    refusals = [
        observed.unreadable[kind].finding for kind in GUARD_KINDS if kind in observed.unreadable
    ]
    if refusals and plan.record.guard is DeletionGuard.EFFECTIVE:
        return plan.with_findings(*refusals)  # the policy is still there, and cannot be removed
    is_left = observed.all(*GUARD_KINDS)
    return plan.with_record(guard=DeletionGuard.UNTESTED if is_left else DeletionGuard.ABSENT)


def while_unmanaged(plan: Plan, context: Context) -> Plan:
    """Keep or delete the policy while nothing else is pruned.

    The one against cdk-addons is left as it is.
    """
    settings, observed = context.settings, context.observed
    is_labelled = observed.service and installers.CDK in manifests.labels(observed.service)
    if is_labelled and not settings.deletion_protection:
        return plan
    plan = as_the_option_says(plan, context)
    spare = [key for key in map(key_of, observed.all(*GUARD_KINDS)) if key not in plan.wanted]
    return plan.with_writes(*map(Delete, spare))


def ensure(plan: Plan, context: Context) -> Plan:
    """Keep the policy while the option or cdk-addons calls for it."""
    intent, observed = context.intent, context.observed
    record, service = plan.record, observed.service
    if not service:  # it is about to be back
        return plan.keeping(*map(key_of, observed.all(*GUARD_KINDS)))
    labelled = installers.CDK in manifests.labels(service)
    foreign = observed.foreign_workloads(record.service.selector if record.service else {})
    if not any(installers.marked_by(workload) == installers.CDK for workload in foreign):
        # Its DNS is off, so the label will not come back.
        if labelled and record.guard is not DeletionGuard.ABSENT:
            patch = {"metadata": {"labels": {installers.CDK: None}}}
            unlabel = Patch(key_of(service), patch)
            return plan.with_writes(unlabel).keeping(*map(key_of, observed.all(*GUARD_KINDS)))
        if not labelled:
            return as_the_option_says(plan, context)
    plan = _ensure(plan, context, service)
    is_safe = plan.record.guard is DeletionGuard.EFFECTIVE or not labelled
    if is_safe and record.phase in (Phase.DRAINING, Phase.SERVING):
        plan = plan.with_findings(
            Message.SAFE_TO_DISABLE() if intent.related else Message.RELATE_FIRST()
        )
    return plan
