"""On Charmed Kubernetes, keep the control plane's own `dns-provider=none` off the DNS Service."""

from cluster_dns import managers, manifests, templates
from cluster_dns.changes import Change, Verb
from cluster_dns.machine import converge
from cluster_dns.machine.step import Facts, Step, Wait
from cluster_dns.messages import Say
from cluster_dns.names import Json, key_of
from cluster_dns.observed import GUARD_KINDS
from cluster_dns.record import Phase


def keep_service(step: Step, facts: Facts) -> tuple[Step, list[Json]]:
    """Return the step, and the policy that is not to be pruned."""
    intent, _, seen = facts
    record, service = step.record, seen.service
    assert service
    labelled = managers.CDK in manifests.labels(service)
    theirs = seen.their_workloads(record.frontend.selector if record.frontend else {})
    if not any(managers.marked_by(workload) == managers.CDK for workload in theirs):
        # Its DNS is off, so the label will not come back.
        if labelled and record.guarded is not None:
            patch = {"metadata": {"labels": {managers.CDK: None}}}
            return step.doing(Change(Verb.PATCH, key_of(service), patch)), seen.all(*GUARD_KINDS)
        if not labelled:
            return step.saving(guarded=False if seen.all(*GUARD_KINDS) else None), []
    policy = templates.manifests("common/guard.yaml.j2", service=key_of(service).name)
    before = len(step.changes)
    step = converge.ensure(step, facts, policy)
    guarded = len(step.changes) == before and (record.guarded or seen.probes.deletion_denied)
    step = step.saving(guarded=bool(guarded))
    if not guarded and labelled:
        step = step.waiting(Wait.IF_CHANGED)
    elif record.phase in (Phase.DRAINING, Phase.SERVING):
        step = step.saying(Say.SAFE_TO_DISABLE() if intent.related else Say.RELATE_FIRST())
    return step, policy
