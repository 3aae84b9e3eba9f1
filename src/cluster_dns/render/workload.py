"""The Deployment or DaemonSet that runs a revision, with its account and its disruption budget."""

from cluster_dns import templates
from cluster_dns.model import manifests
from cluster_dns.model.names import Json, Role, Topology, key_of
from cluster_dns.model.observed import Observed, is_running
from cluster_dns.model.record import Record, Revision
from cluster_dns.model.settings import Scaling, Settings
from cluster_dns.render import placement

DEFAULT_REPLICAS = 2


def scaling(settings: Settings, record: Record) -> int | Scaling:
    """`auto` means as inherited, so a predecessor that was scaled goes on being so."""
    was_scaled = record.inherited and record.inherited.scaler
    return (
        Scaling.PROPORTIONAL
        if settings.replicas is Scaling.AUTO and was_scaled
        else settings.replicas
    )


def _replicas(revision: Revision, settings: Settings, record: Record, observed: Observed) -> int:
    """Return 0 where the count is not the charm's to set."""
    if revision.topology is Topology.DAEMONSET:
        return 0
    if isinstance(settings.replicas, int):
        return settings.replicas
    usual = (record.inherited.replicas if record.inherited else 0) or DEFAULT_REPLICAS
    if scaling(settings, record) is Scaling.AUTO:
        return usual
    if observed.workload_of(revision):
        return 0
    # Someone else scales it. It starts at the size of what it replaces.
    replaced = observed.workloads(Role.SERVER)
    if record.predecessor and key_of(record.predecessor.workload) in observed.objects:
        replaced.append(observed.objects[key_of(record.predecessor.workload)])
    serving = len(observed.serving())
    sizes = [each["spec"].get("replicas", serving) for each in replaced if is_running(each)]
    return max(sizes, default=0) or usual


def workload(revision: Revision, settings: Settings, record: Record, observed: Observed) -> Json:
    return templates.manifests(
        "common/workload.yaml.j2",
        kind=revision.kind,
        name=observed.workload_key(revision).name,
        owner=record.owner,
        predecessor=str(key_of(record.predecessor.workload)) if record.predecessor else "",
        replicas=_replicas(revision, settings, record, observed),
        selector=revision.selector,
        template=placement.avoiding(revision.template, record.avoided_nodes),
    )[0]


def access(account: str, revisions: list[Revision]) -> list[Json]:
    """During a rollout one account serves two revisions, and has the rights of both."""
    rules = [rule for each in revisions if each.account == account for rule in each.access]
    unique = [rule for index, rule in enumerate(rules) if rule not in rules[:index]]
    return templates.manifests("common/access.yaml.j2", name=account, rules=unique)


def budget(revision: Revision, observed: Observed) -> list[Json]:
    """A pod that two budgets match can never be evicted, so anyone else's takes ours away."""
    labels = manifests.labels(revision.template)
    theirs = [each for each in observed.all("PodDisruptionBudget") if not manifests.is_ours(each)]
    if any(manifests.matches(each["spec"].get("selector"), labels) for each in theirs):
        return []
    return templates.manifests("common/budget.yaml.j2", single_node=len(observed.nodes) == 1)
