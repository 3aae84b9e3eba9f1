"""The DNS pods: each revision's account, config, and Deployment or DaemonSet."""

from collections.abc import Iterator

from cluster_dns import templates
from cluster_dns.model.findings.messages import Message, first_few
from cluster_dns.model.findings.status import Finding
from cluster_dns.model.inputs.settings import RuntimeSettings, Scaling
from cluster_dns.model.objects.names import Json, Role, Topology, key_of
from cluster_dns.model.state.observed import Observed, is_running
from cluster_dns.model.state.record import Record, Revision
from cluster_dns.render import placement
from cluster_dns.state_machine import health
from cluster_dns.state_machine.applying import additions, converge
from cluster_dns.state_machine.plan import Context, Plan
from cluster_dns.state_machine.routing import drain

DEFAULT_REPLICAS = 2


def scaling(runtime: RuntimeSettings, record: Record) -> int | Scaling:
    """`auto` means as inherited, so a predecessor that was scaled goes on being so."""
    if runtime.replicas is not Scaling.AUTO or not record.inherited:
        return runtime.replicas
    if record.inherited.hpa:
        return Scaling.UNMANAGED
    return Scaling.PROPORTIONAL if record.inherited.scaler else Scaling.AUTO


def _replicas(
    revision: Revision, runtime: RuntimeSettings, record: Record, observed: Observed
) -> int:
    """Return 0 where the count is not the charm's to set."""
    if revision.topology is Topology.DAEMONSET:
        return 0
    if isinstance(runtime.replicas, int):
        return runtime.replicas
    usual = (record.inherited.replicas if record.inherited else 0) or DEFAULT_REPLICAS
    if scaling(runtime, record) is Scaling.AUTO:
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


def _workload(revision: Revision, record: Record, context: Context) -> Json:
    _, runtime, observed = context
    return templates.manifests(
        "common/workload.yaml.j2",
        kind=revision.kind,
        name=observed.workload_key(revision).name,
        owner=record.owner,
        predecessor=str(key_of(record.predecessor.workload)) if record.predecessor else "",
        replicas=_replicas(revision, runtime, record, observed),
        selector=revision.selector,
        keeps_old_pods=drain.keeps_old_pods(revision, record, context),
        template=placement.avoiding(revision.template, record.avoided_nodes),
    )[0]


def _access(account: str, revisions: list[Revision]) -> list[Json]:
    """During a rollout one account serves two revisions, and has the rights of both."""
    rules = [rule for each in revisions if each.account == account for rule in each.access]
    unique = [rule for index, rule in enumerate(rules) if rule not in rules[:index]]
    inherited = (each.source.inherited for each in revisions if each.account == account)
    marks = {k: v for each in inherited if each for k, v in each.account_annotations.items()}
    return templates.manifests(
        "common/access.yaml.j2", name=account, rules=unique, annotations=marks
    )


def running(record: Record) -> list[Revision]:
    """Return the revisions that have pods: the active one, and one that has passed its canary."""
    incoming = record.incoming
    proven = incoming.revision if incoming and incoming.proven else None
    return [each for each in (record.active, proven) if each]


def deployed(record: Record) -> Revision | None:
    return next((each for each in running(record) if each.topology is Topology.DEPLOYMENT), None)


def render(record: Record, context: Context) -> list[Json]:
    observed = context.observed
    revisions = [each for each in (record.active, record.incoming and record.latest) if each]
    # Where two revisions share a workload, it has the template of the newer.
    by_workload = {observed.workload_key(revision): revision for revision in running(record)}
    found: list[Json] = []
    for revision in revisions:
        found += [*_access(revision.account, revisions), revision.config]
        if by_workload.get(observed.workload_key(revision)) is revision:
            workload = _workload(revision, record, context)
            found.append(additions.for_new_workload(workload, record, observed))
    return list({key_of(manifest): manifest for manifest in found}.values())


def keep(plan: Plan, context: Context) -> Plan:
    return converge.ensure(plan, context, render(plan.record, context))


def judge(record: Record, observed: Observed) -> Iterator[Finding]:
    if not (active := record.active):
        return
    count = health.count_pods(active, record, observed)
    # During a rollout, pods of another revision make up the number.
    serving = len(observed.serving(Role.SERVER)) if record.incoming else count.serving
    if count.trouble and serving < max(count.wanted, 1):
        yield Message.DEGRADED(serving=serving, wanted=count.wanted, reason=count.trouble)
    yield Message.SERVING(
        provider=active.provider,
        version=active.version,
        address=record.address,
        serving=count.serving,
        wanted=count.wanted,
    )
    if not count.complete and (deaths := health.deaths(record, observed)):
        yield deaths
    stranded = filter(observed.is_on_dead_node, observed.with_role(Role.SERVER))
    if lost_nodes := sorted({pod.node for pod in stranded} - {""}):
        yield Message.NODES_LOST(nodes=first_few(lost_nodes))
    if (
        record.settings.topology is Topology.DAEMONSET
        and record.settings.replicas is not Scaling.AUTO
    ):
        yield Message.REPLICAS_IDLE()
