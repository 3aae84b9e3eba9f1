"""Have the API server deny deleting the DNS Service.

That is done for `deletion-protection`, and unasked while Charmed Kubernetes's own DNS is on, since
turning that off deletes the Service.
"""

from cluster_dns.machine import converge
from cluster_dns.machine.step import Context, Step, Wait
from cluster_dns.model import managers, manifests, names
from cluster_dns.model.change import Change, Verb
from cluster_dns.model.messages import Message
from cluster_dns.model.names import Json, key_of
from cluster_dns.model.observed import GUARD_KINDS
from cluster_dns.model.record import Phase
from cluster_dns.render.guard import deletion_guard

Guarded = tuple[Step, list[Json]]  # with the policy that is not to be pruned


def _ensure(step: Step, context: Context, service: Json) -> Guarded:
    intent, settings, observed = context
    policy = deletion_guard(service, intent.application, settings.deletion_protection)
    earlier_changes = step.changes
    step = converge.ensure(step, context, policy)
    if manifests.annotations(service).get(names.ALLOW_DELETION) == "true":
        return step.with_record(guarded=False).with_findings(Message.UNPROTECTED()), policy
    is_in_place = step.changes == earlier_changes
    guarded = is_in_place and bool(step.record.guarded or observed.probes.deletion_denied)
    should_deny = settings.deletion_protection or managers.CDK in manifests.labels(service)
    wait = Wait.IF_CHANGED if should_deny and not guarded else Wait.NO
    return step.with_record(guarded=guarded).with_wait(wait), policy


def as_the_option_says(step: Step, context: Context) -> Guarded:
    _, settings, observed = context
    if settings.deletion_protection and observed.service:
        return _ensure(step, context, observed.service)
    return step.with_record(guarded=False if observed.all(*GUARD_KINDS) else None), []


def while_unmanaged(step: Step, context: Context) -> Step:
    """Nothing else is pruned then. The guard against cdk-addons is left as it is."""
    _, settings, observed = context
    is_labelled = observed.service and managers.CDK in manifests.labels(observed.service)
    if is_labelled and not settings.deletion_protection:
        return step
    step, policy = as_the_option_says(step, context)
    spare = [] if policy else observed.all(*GUARD_KINDS)
    return step.with_changes(*(Change(Verb.DELETE, key_of(each)) for each in spare))


def keep_service(step: Step, context: Context) -> Guarded:
    intent, _, observed = context
    record, service = step.record, observed.service
    assert service
    labelled = managers.CDK in manifests.labels(service)
    theirs = observed.their_workloads(record.frontend.selector if record.frontend else {})
    if not any(managers.marked_by(workload) == managers.CDK for workload in theirs):
        # Its DNS is off, so the label will not come back.
        if labelled and record.guarded is not None:
            patch = {"metadata": {"labels": {managers.CDK: None}}}
            unlabel = Change(Verb.PATCH, key_of(service), patch)
            return step.with_changes(unlabel), observed.all(*GUARD_KINDS)
        if not labelled:
            return as_the_option_says(step, context)
    step, policy = _ensure(step, context, service)
    if (step.record.guarded or not labelled) and record.phase in (Phase.DRAINING, Phase.SERVING):
        step = step.with_findings(
            Message.SAFE_TO_DISABLE() if intent.related else Message.RELATE_FIRST()
        )
    return step, policy
