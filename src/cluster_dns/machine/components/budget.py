"""The disruption budget of the DNS pods."""

from cluster_dns import templates
from cluster_dns.machine import converge
from cluster_dns.machine.components import server
from cluster_dns.machine.step import Context, Step
from cluster_dns.model import manifests


def keep(step: Step, context: Context) -> Step:
    """A pod that two budgets match can never be evicted, so anyone else's takes ours away."""
    observed = context.observed
    if not (revision := server.deployed(step.record)):
        return step
    labels = manifests.labels(revision.template)
    theirs = [each for each in observed.all("PodDisruptionBudget") if not manifests.is_ours(each)]
    if any(manifests.matches(each["spec"].get("selector"), labels) for each in theirs):
        return step
    wanted = templates.manifests("common/budget.yaml.j2", single_node=len(observed.nodes) == 1)
    return converge.ensure(step, context, wanted)
