"""On Charmed Kubernetes, keep the control plane's own `dns-provider=none` off the DNS Service."""

from cluster_dns.machine import converge
from cluster_dns.machine.step import Context, Step, Wait
from cluster_dns.model import managers, manifests
from cluster_dns.model.change import Change, Verb
from cluster_dns.model.messages import Message
from cluster_dns.model.names import Json, key_of
from cluster_dns.model.observed import GUARD_KINDS
from cluster_dns.model.record import Phase
from cluster_dns.render.guard import deletion_guard


def keep_service(step: Step, context: Context) -> tuple[Step, list[Json]]:
    """Return the step, and the policy that is not to be pruned."""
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
            return step.with_record(guarded=False if observed.all(*GUARD_KINDS) else None), []
    policy = deletion_guard(service)
    earlier_changes = step.changes
    step = converge.ensure(step, context, policy)
    is_in_place = step.changes == earlier_changes
    guarded = is_in_place and (record.guarded or observed.probes.deletion_denied)
    step = step.with_record(guarded=bool(guarded))
    if not guarded and labelled:
        step = step.with_wait(Wait.IF_CHANGED)
    elif record.phase in (Phase.DRAINING, Phase.SERVING):
        step = step.with_findings(
            Message.SAFE_TO_DISABLE() if intent.related else Message.RELATE_FIRST()
        )
    return step, policy
