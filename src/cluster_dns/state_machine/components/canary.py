"""The canary: one pod of a revision, which gets no queries but the charm's own."""

from cluster_dns.model.objects import manifests, names
from cluster_dns.model.objects.names import Json, Key, Role, key_of
from cluster_dns.model.objects.services import selector_of, takes_queries
from cluster_dns.model.objects.writes import Create, Delete
from cluster_dns.model.state.observed import Observed
from cluster_dns.model.state.record import Record
from cluster_dns.model.state.revision import Revision
from cluster_dns.render import placement
from cluster_dns.state_machine.applying import additions
from cluster_dns.state_machine.plan import Context, Plan


def _labels(revision: Revision, observed: Observed) -> dict[str, str]:
    """Return a server's labels with the canary's role, since NetworkPolicies go by labels."""
    labels = dict(manifests.labels(revision.template))
    for service in filter(takes_queries, observed.all("Service")):
        if service["spec"].get("publishNotReadyAddresses"):  # the gate would not keep it out
            labels = {k: v for k, v in labels.items() if k not in selector_of(service)}
    return labels | {names.ROLE: Role.CANARY}


def _render(
    revision: Revision, record: Record, observed: Observed, config: Json, node: str
) -> Json:
    """Return the canary's pod.

    Given a node, it tests that node and not the revision. `config` is the live ConfigMap.
    """
    template = placement.avoiding(revision.template, [] if node else record.avoided_nodes)
    spec = template["spec"] | ({"nodeName": node} if node else {})
    spec["terminationGracePeriodSeconds"] = 1
    # Nobody opens this gate, so the pod is never ready, whichever Services select it.
    spec["readinessGates"] = [{"conditionType": names.CANARY_GATE}]
    spec["containers"] = [
        {field: value for field, value in container.items() if field != "lifecycle"}
        for container in spec["containers"]
    ]
    name = names.canary(manifests.digest([revision.id, node]) if node else revision.id)
    metadata = {
        "name": observed.free_key("Pod", name).name,
        "namespace": names.NAMESPACE,
        "labels": _labels(revision, observed),
        "annotations": manifests.annotations(template),
        # With an owner, it holds up no node drain and no DaemonSet adopts it.
        "ownerReferences": [manifests.as_owner(config)],
    }
    return {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec}


def _wanted(record: Record, observed: Observed) -> list[tuple[Revision, str]]:
    """Return each revision to run, with a node where it is the node that is in doubt."""
    incoming = record.incoming
    found = [(incoming.revision, "")] if incoming and not incoming.canary_passed else []
    if found and incoming and incoming.mismatch_first_seen_at and record.active:
        found.append((record.active, ""))  # with nothing cached, it shows what the old config does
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
