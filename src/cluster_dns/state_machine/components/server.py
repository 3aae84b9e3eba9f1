"""The DNS pods: each revision's account, config, and Deployment or DaemonSet."""

from collections.abc import Iterator

from cluster_dns import templates
from cluster_dns.model.findings.messages import Message, first_few
from cluster_dns.model.findings.status import Finding
from cluster_dns.model.inputs.settings import Mode, RuntimeSettings, Scaling
from cluster_dns.model.objects import manifests
from cluster_dns.model.objects.names import Json, Key, Role, Topology, key_of
from cluster_dns.model.objects.writes import Patch
from cluster_dns.model.state.observed import ACCESS_KINDS, Observed, is_running
from cluster_dns.model.state.record import Record
from cluster_dns.model.state.revision import Revision
from cluster_dns.render import placement
from cluster_dns.state_machine import health
from cluster_dns.state_machine.applying import additions, converge, drift
from cluster_dns.state_machine.plan import LONGEST_POLL, Context, Plan
from cluster_dns.state_machine.rollout import stages
from cluster_dns.state_machine.routing import old_pods

DEFAULT_REPLICAS = 2
_RETRIED = "cluster-dns/retried"


def scaling(settings: RuntimeSettings, record: Record) -> int | Scaling:
    """Return who sets the replica count. Under `auto`, a predecessor's autoscaler is kept."""
    if settings.replicas is not Scaling.AUTO or not record.inherited:
        return settings.replicas
    if record.inherited.hpa:
        return Scaling.UNMANAGED
    return Scaling.PROPORTIONAL if record.inherited.scaler else Scaling.AUTO


def _usual_replicas(record: Record) -> int:
    return (record.inherited.replicas if record.inherited else 0) or DEFAULT_REPLICAS


def _replicas(
    revision: Revision, settings: RuntimeSettings, record: Record, observed: Observed
) -> int:
    """Return the replica count to apply, or 0 where it is not the charm's to set."""
    if revision.topology is Topology.DAEMONSET:
        return 0
    if isinstance(settings.replicas, int):
        return settings.replicas
    usual = _usual_replicas(record)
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


def _workload(revision: Revision, record: Record, context: Context) -> Json:
    settings, observed = context.settings, context.observed
    return templates.manifests(
        "common/workload.yaml.j2",
        kind=revision.kind,
        name=observed.workload_key(revision).name,
        owner=record.ownership.owner,
        predecessor=str(key_of(record.predecessor.workload)) if record.predecessor else "",
        replicas=_replicas(revision, settings, record, observed),
        selector=revision.selector,
        keeps_old_pods=old_pods.must_be_kept(revision, record, context),
        template=placement.avoiding(revision.template, record.avoided_nodes),
    )[0]


def _access(account: str, revisions: list[Revision]) -> list[Json]:
    """Return the account and its role. During a rollout it has the rights of both revisions."""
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
    passed = incoming.revision if incoming and incoming.canary_passed else None
    return [each for each in (record.active, passed) if each]


def deployed(record: Record) -> Revision | None:
    """Return the revision that runs as a Deployment, if any does."""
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


def _retry_refused_pods(plan: Plan, context: Context) -> Plan:
    """Have a ReplicaSet try again during a rollout, as its own back-off reaches 17 minutes.

    It does so at any change, and gets its Deployment's annotations.
    """
    rollout, observed = plan.record.incoming, context.observed
    live = observed.workload_of(rollout.revision) if rollout and rollout.canary_passed else None
    if not rollout or not live or not manifests.condition(live, "ReplicaFailure"):
        return plan
    waited = min(observed.now - rollout.since, context.settings.rollout_timeout)
    mark = {_RETRIED: str(int(rollout.since + waited) // LONGEST_POLL)}
    is_marked = mark.items() <= manifests.annotations(live).items()
    patch = Patch(key_of(live), {"metadata": {"annotations": mark}})
    return plan if is_marked else plan.with_writes(patch).optional_since(plan)


def ensure(plan: Plan, context: Context) -> Plan:
    return _retry_refused_pods(
        converge.ensure(plan, context, render(plan.record, context)), context
    )


def _scale_up_from_zero(plan: Plan, context: Context, live: Json) -> Plan:
    """Set the replicas where someone else scales the Deployment, as an HPA does nothing at zero."""
    applied = drift.last_applied(live)
    is_ours_to_set = not applied or "replicas" in applied["spec"]
    if (
        live["spec"].get("replicas") != 0
        or is_ours_to_set
        or context.settings.mode is not Mode.RECONCILE
    ):
        return plan
    plan = converge.undoing_edit(plan, drift.for_history(live), context.observed)
    return plan.with_writes(
        Patch(key_of(live), {"spec": {"replicas": _usual_replicas(plan.record)}})
    )


def repair(plan: Plan, context: Context) -> Plan:
    """Put back a missing workload, account or config, and in an outage undo edits to them."""
    observed, active = context.observed, plan.record.active
    assert active
    live = observed.workload_of(active)
    is_down = not observed.serving() or (live is not None and not is_running(live))
    needed = [Key(kind, active.account) for kind in ACCESS_KINDS if kind not in observed.unreadable]
    if (
        live
        and not is_down
        and all(k in observed.objects for k in (*needed, key_of(active.config)))
    ):
        return plan  # which spares an idle hook the rendering
    plan = stages.restart_if_workload_is_gone(plan, observed)
    plan = converge.ensure_repaired(plan, context, render(plan.record, context), is_down)
    return _scale_up_from_zero(plan, context, live) if live else plan


def status(record: Record, observed: Observed) -> Iterator[Finding]:
    if not (active := record.active):
        return
    count = health.count_pods(active, record, observed)
    # During a rollout, pods of another revision make up the number.
    serving = len(observed.serving(Role.SERVER)) if record.incoming else count.serving
    if count.failure_reason and serving < max(count.wanted, 1):
        yield Message.PODS_DEGRADED(
            serving=serving, wanted=count.wanted, reason=count.failure_reason
        )
    yield Message.SERVING(
        provider=active.provider,
        version=active.version,
        address=record.address,
        serving=count.serving,
        wanted=count.wanted,
    )
    if not count.complete and (dying_pods := health.dying_pods(record, observed)):
        yield dying_pods
    stranded = filter(observed.is_on_dead_node, observed.with_role(Role.SERVER))
    if lost_nodes := sorted({pod.node for pod in stranded} - {""}):
        yield Message.NODES_NOT_READY(nodes=first_few(lost_nodes))
    if (
        record.settings.topology is Topology.DAEMONSET
        and record.settings.replicas is not Scaling.AUTO
    ):
        yield Message.REPLICAS_IGNORED()
    if record.settings.autoscaler and scaling(record.settings, record) is not Scaling.PROPORTIONAL:
        reason = "without replicas=proportional"
        yield Message.OPTION_WITHOUT_EFFECT(option="autoscaler", reason=reason)
