"""Render every object that the record calls for."""

import json

from cluster_dns import templates
from cluster_dns.model import images, manifests, names
from cluster_dns.model.names import Json, key_of
from cluster_dns.model.observed import Observed, is_running
from cluster_dns.model.record import Record, Revision
from cluster_dns.model.services import selector_of, takes_queries
from cluster_dns.options.settings import Settings
from cluster_dns.render import placement

DEFAULT_REPLICAS = 2
_AUTOSCALER_REQUESTS = {"requests": {"cpu": "5m", "memory": "20Mi"}}


def avoided_nodes(record: Record) -> list[str]:
    return sorted(node for node, avoidance in record.avoided.items() if not avoidance.lifted)


def _replicas(
    revision: Revision, settings: Settings, record: Record, observed: Observed
) -> int | None:
    if revision.topology == "daemonset":
        return None
    if isinstance(settings.replicas, int):
        return settings.replicas
    usual = (record.inherited.replicas if record.inherited else 0) or DEFAULT_REPLICAS
    if settings.replicas == "auto":
        return usual
    if revision.workload in observed.objects:
        return None
    # Someone else scales it. It starts at the size of what it replaces.
    before = observed.our_workloads()
    if record.predecessor and key_of(record.predecessor.workload) in observed.objects:
        before.append(observed.objects[key_of(record.predecessor.workload)])
    serving = len(observed.serving("server", "foreign"))
    return (
        max([w["spec"].get("replicas", serving) for w in before if is_running(w)] or [0]) or usual
    )


def _workload(
    revision: Revision, settings: Settings, record: Record, observed: Observed
) -> list[Json]:
    return templates.manifests(
        "common/workload.yaml.j2",
        kind=revision.workload.kind,
        name=revision.workload.name,
        owner=record.owner,
        predecessor=str(key_of(record.predecessor.workload)) if record.predecessor else "",
        replicas=_replicas(revision, settings, record, observed),
        selector={
            names.ROLE: "server",
            names.PROVIDER: revision.provider,
            names.TOPOLOGY: revision.topology,
        },
        template=placement.avoiding(revision.template, avoided_nodes(record)),
    )


def _canary_labels(revision: Revision, observed: Observed) -> dict[str, str]:
    """NetworkPolicies go by labels, so it has all that a server has, with one exception."""
    labels = dict(manifests.labels(revision.template))
    for service in filter(takes_queries, observed.all("Service")):
        if service["spec"].get("publishNotReadyAddresses"):  # the gate would not keep it out
            labels = {k: v for k, v in labels.items() if k not in selector_of(service)}
    return labels | {names.ROLE: "canary"}


def canary(revision: Revision, observed: Observed, avoided: list[str], node: str = "") -> Json:
    """A pod of this revision that gets no queries; on `node`, it tests that node instead."""
    template = placement.avoiding(revision.template, avoided)
    spec = template["spec"] | {"terminationGracePeriodSeconds": 1}
    # Nobody opens this gate, so the pod is never ready, whichever Services select it.
    spec["readinessGates"] = [{"conditionType": names.CANARY_GATE}]
    spec["containers"] = [
        {field: value for field, value in container.items() if field != "lifecycle"}
        for container in spec["containers"]
    ]
    metadata = {
        "name": names.canary(manifests.digest([revision.id, node]) if node else revision.id),
        "namespace": names.NAMESPACE,
        "labels": _canary_labels(revision, observed),
        "annotations": manifests.annotations(template),
    }
    spec |= {"nodeName": node} if node else {}
    return {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec}


def _budget(revision: Revision, observed: Observed) -> list[Json]:
    """A pod that two budgets match can never be evicted, so anyone else's takes ours away."""
    labels = manifests.labels(revision.template)
    if any(
        not manifests.is_ours(budget) and manifests.matches(budget["spec"].get("selector"), labels)
        for budget in observed.all("PodDisruptionBudget")
    ):
        return []
    return templates.manifests("common/budget.yaml.j2", single_node=len(observed.nodes) == 1)


def _autoscaler(revision: Revision, settings: Settings, record: Record) -> list[Json]:
    return templates.manifests(
        "common/autoscaler.yaml.j2",
        target=revision.workload.name,
        parameters={mode: json.dumps(each) for mode, each in settings.autoscaler.items()},
        image=images.choose(images.AUTOSCALER, "", "", settings.registry, record.cluster_registry),
        resources=placement.resources(
            _AUTOSCALER_REQUESTS, settings.resources.get("autoscaler", {})
        ),
        beside=placement.avoiding(revision.template, avoided_nodes(record))["spec"],
    )


def render(settings: Settings, record: Record, observed: Observed) -> list[Json]:
    """What serves comes first, so that a fault in something new cannot hold up its repair."""
    incoming = record.incoming
    revisions = [each for each in (record.active, incoming and incoming.revision) if each]
    running = [
        each for each in revisions if each is record.active or (incoming and incoming.proven)
    ]
    workloads = {revision.workload: revision for revision in running}
    found: list[Json] = []
    for revision in revisions:
        rules = [r for each in revisions if each.provider == revision.provider for r in each.access]
        rules = [rule for index, rule in enumerate(rules) if rule not in rules[:index]]
        name = revision.workload.name
        found += templates.manifests("common/access.yaml.j2", name=name, rules=rules)
        found.append(revision.config)
        if workloads.get(revision.workload) is revision:
            found += _workload(revision, settings, record, observed)
    if deployments := [revision for revision in running if revision.topology == "deployment"]:
        found += _budget(deployments[0], observed)
        if settings.replicas == "proportional":
            found += _autoscaler(deployments[0], settings, record)
    return list({key_of(manifest): manifest for manifest in found}.values())
