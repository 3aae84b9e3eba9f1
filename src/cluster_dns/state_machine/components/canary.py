"""The canary: one pod of a revision, which gets no queries but the charm's own."""

from cluster_dns.model.objects import manifests, names
from cluster_dns.model.objects.names import Json, Key, Role, key_of
from cluster_dns.model.objects.writes import Create, Delete
from cluster_dns.model.state.observed import Observed
from cluster_dns.model.state.record import Record
from cluster_dns.model.state.revision import Revision
from cluster_dns.render import placement, short_lived
from cluster_dns.state_machine.applying import additions
from cluster_dns.state_machine.plan import Context, Plan


def _render(
    revision: Revision, record: Record, observed: Observed, config: Json, node: str
) -> Json:
    """Return the canary's pod.

    Given a node, it tests that node and not the revision. `config` is the live ConfigMap.
    """
    template = placement.avoiding(revision.template, [] if node else record.avoided_nodes)
    spec = short_lived.without_queries(template["spec"])
    spec = spec | {"nodeName": node} if node else short_lived.without_preemption(spec)
    # It has a server's labels, since NetworkPolicies go by those.
    labels = short_lived.unselected(manifests.labels(template), observed.all("Service"))
    name = names.canary(manifests.digest([revision.id, node]) if node else revision.id)
    metadata = {
        "name": observed.free_key("Pod", name).name,
        "namespace": names.NAMESPACE,
        "labels": labels | {names.ROLE: Role.CANARY},
        "annotations": manifests.annotations(template),
        # With an owner, it holds up no node drain and no DaemonSet adopts it.
        "ownerReferences": [manifests.as_owner(config)],
    }
    return {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec}


def _wanted(record: Record, observed: Observed) -> list[tuple[Revision, str]]:
    """Return each revision to run, with a node where it is the node that is in doubt."""
    incoming = record.incoming
    found = [(incoming.revision, "")] if incoming and not incoming.canary_passed else []
    due = [node for node in record.avoided_nodes if observed.now >= record.avoided[node].until]
    return found + [(record.active, node) for node in due if record.active]


def _ensure(plan: Plan, observed: Observed, wanted: list[tuple[Revision, str]]) -> Plan:
    kept = set()
    for revision, node in wanted:
        config = observed.objects.get(key_of(revision.config))
        if live := observed.canary_of(revision, node):
            kept.add(live.name)
        elif config and (not node or (node in observed.nodes and observed.nodes[node].ready)):
            pod = _render(
                additions.with_additions(revision, plan.record, observed),
                plan.record,
                observed,
                config,
                node,
            )
            plan = plan.with_writes(Create(key_of(pod), pod))
    others = (pod for pod in observed.with_role(Role.CANARY) if pod.name not in kept)
    stale = [Key("Pod", pod.name) for pod in others if not pod.is_being_deleted]
    return plan.with_writes(*map(Delete, stale))


def ensure(plan: Plan, context: Context) -> Plan:
    return _ensure(plan, context.observed, _wanted(plan.record, context.observed))


def teardown(plan: Plan, context: Context) -> Plan:
    return _ensure(plan, context.observed, [])
