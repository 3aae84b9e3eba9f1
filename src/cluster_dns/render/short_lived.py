"""Pods that only test something. None preempts another pod, or gets a query unless we let it."""

from collections.abc import Iterable

from cluster_dns.model.objects import names
from cluster_dns.model.objects.names import Json
from cluster_dns.model.objects.services import selector_of, takes_queries


def job(name: str, run: str, template: Json, lifetime: int, pods: int = 1) -> Json:
    """Return a Job, which Kubernetes removes with its pods after this many seconds."""
    marks = {names.PROBE: run}
    metadata = template["metadata"] | {"labels": template["metadata"].get("labels", {}) | marks}
    spec = {
        "activeDeadlineSeconds": lifetime,
        "ttlSecondsAfterFinished": 0,
        "parallelism": pods,
        "template": {
            "metadata": metadata,
            "spec": template["spec"] | {"restartPolicy": "OnFailure"},
        },
    }
    head = {"name": name, "namespace": names.NAMESPACE, "labels": marks}
    return {"apiVersion": "batch/v1", "kind": "Job", "metadata": head, "spec": spec}


def unselected(labels: dict[str, str], services: Iterable[Json]) -> dict[str, str]:
    """Return the labels without those by which a Service would send queries to an unready pod."""
    for service in filter(takes_queries, services):
        if service["spec"].get("publishNotReadyAddresses"):
            labels = {k: v for k, v in labels.items() if k not in selector_of(service)}
    return labels


def without_queries(spec: Json) -> Json:
    """Return a pod's spec with a readiness gate that nobody opens, and so with no need to drain."""
    gates = [*spec.get("readinessGates", ()), {"conditionType": names.TAKES_QUERIES}]
    containers = [{k: v for k, v in c.items() if k != "lifecycle"} for c in spec["containers"]]
    changes = {"readinessGates": gates, "terminationGracePeriodSeconds": 1}
    return spec | changes | {"containers": containers}


def without_preemption(spec: Json) -> Json:
    """Return a pod's spec with no priority and no requests, so that it fits on a full node."""

    def without_requests(container: Json) -> Json:
        size = container.get("resources", {})
        zeros = {name: "0" for name in ("cpu", "memory") if any(name in s for s in size.values())}
        return container | {"resources": size | {"requests": size.get("requests", {}) | zeros}}

    kept = {k: v for k, v in spec.items() if not k.startswith(("priority", "preemption"))}
    return kept | {"containers": list(map(without_requests, spec["containers"]))}
