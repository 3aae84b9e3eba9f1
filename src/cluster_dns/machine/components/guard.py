"""Have the API server deny deleting the DNS Service.

That is done for `deletion-protection`, and unasked while Charmed Kubernetes's own DNS is on, since
turning that off deletes the Service.
"""

from cluster_dns import templates
from cluster_dns.machine import converge
from cluster_dns.machine.step import Context, Step, Wait
from cluster_dns.model import managers, manifests, names
from cluster_dns.model.change import Change, Verb
from cluster_dns.model.messages import Message
from cluster_dns.model.names import Json, key_of
from cluster_dns.model.observed import GUARD_KINDS
from cluster_dns.model.record import Phase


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


def _ensure(step: Step, context: Context, service: Json) -> Step:
    intent, upkeep, observed = context
    earlier_changes = step.changes
    policy = _render(service, intent.application, upkeep.deletion_protection)
    step = converge.ensure(step, context, policy)
    if observed.unseen.keys() & GUARD_KINDS:
        return step
    if manifests.annotations(service).get(names.ALLOW_DELETION) == "true":
        return step.with_record(guarded=False).with_findings(Message.UNPROTECTED())
    is_in_place = step.changes == earlier_changes
    guarded = is_in_place and bool(step.record.guarded or observed.probes.deletion_denied)
    should_deny = upkeep.deletion_protection or managers.CDK in manifests.labels(service)
    wait = Wait.IF_CHANGED if should_deny and not guarded else Wait.NO
    return step.with_record(guarded=guarded).with_wait(wait)


def as_the_option_says(step: Step, context: Context) -> Step:
    _, upkeep, observed = context
    if upkeep.deletion_protection and observed.service:
        return _ensure(step, context, observed.service)
    refusals = [observed.unseen[kind].finding for kind in GUARD_KINDS if kind in observed.unseen]
    if refusals and step.record.guarded:  # it is still there, and cannot be removed
        return step.with_findings(*refusals)
    return step.with_record(guarded=False if observed.all(*GUARD_KINDS) else None)


def while_unmanaged(step: Step, context: Context) -> Step:
    """Nothing else is pruned then. The guard against cdk-addons is left as it is."""
    _, upkeep, observed = context
    is_labelled = observed.service and managers.CDK in manifests.labels(observed.service)
    if is_labelled and not upkeep.deletion_protection:
        return step
    step = as_the_option_says(step, context)
    spare = [key for key in map(key_of, observed.all(*GUARD_KINDS)) if key not in step.kept]
    return step.with_changes(*(Change(Verb.DELETE, key) for key in spare))


def keep(step: Step, context: Context) -> Step:
    intent, _, observed = context
    record, service = step.record, observed.service
    if not service:  # it is about to be back
        return step.keeping(*map(key_of, observed.all(*GUARD_KINDS)))
    labelled = managers.CDK in manifests.labels(service)
    theirs = observed.their_workloads(record.service.selector if record.service else {})
    if not any(managers.marked_by(workload) == managers.CDK for workload in theirs):
        # Its DNS is off, so the label will not come back.
        if labelled and record.guarded is not None:
            patch = {"metadata": {"labels": {managers.CDK: None}}}
            unlabel = Change(Verb.PATCH, key_of(service), patch)
            return step.with_changes(unlabel).keeping(*map(key_of, observed.all(*GUARD_KINDS)))
        if not labelled:
            return as_the_option_says(step, context)
    step = _ensure(step, context, service)
    if (step.record.guarded or not labelled) and record.phase in (Phase.DRAINING, Phase.SERVING):
        step = step.with_findings(
            Message.SAFE_TO_DISABLE() if intent.related else Message.RELATE_FIRST()
        )
    return step
