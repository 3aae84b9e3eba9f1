"""The disruption budget of the DNS pods."""

from cluster_dns import templates
from cluster_dns.model.objects import manifests
from cluster_dns.state_machine.applying import converge
from cluster_dns.state_machine.components import server
from cluster_dns.state_machine.plan import Context, Plan


def ensure(plan: Plan, context: Context) -> Plan:
    """Keep a disruption budget, unless someone else's matches our pods.

    A pod that two budgets match can never be evicted.
    """
    observed = context.observed
    if not (revision := server.deployed(plan.record)):
        return plan
    labels = manifests.labels(revision.template)
    foreign = [each for each in observed.all("PodDisruptionBudget") if not manifests.is_ours(each)]
    if any(manifests.matches(each["spec"].get("selector"), labels) for each in foreign):
        return plan
    wanted = templates.manifests("common/budget.yaml.j2", single_node=len(observed.nodes) == 1)
    return converge.ensure(plan, context, wanted)
