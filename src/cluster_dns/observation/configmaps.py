"""Name the ConfigMaps that are not ours, and that a change depends on."""

from collections.abc import Iterator

from cluster_dns.dns.providers import inherit, scaler
from cluster_dns.model.inputs.intent import Intent
from cluster_dns.model.objects import manifests
from cluster_dns.model.objects.names import Json, Role, key_of
from cluster_dns.model.objects.services import STOCK, selector_of
from cluster_dns.model.state.observed import Observed
from cluster_dns.model.state.revision import OWN_CONFIG
from cluster_dns.options.settings import readable, settings_of


def _mounted(spec: Json) -> Iterator[str]:
    """Yield the names of a pod's ConfigMaps. In a patch, any part may be null."""
    volumes = [{k: v for k, v in each.items() if v} for each in spec.get("volumes") or ()]
    sources = manifests.configmap_sources({"volumes": volumes})
    yield from (source.get("name") or "" for _, source in sources if source)


def _pod_specs(intent: Intent, observed: Observed) -> Iterator[Json]:
    """Yield the spec of each pod of ours that serves DNS, or may come to."""
    record = observed.record
    revisions = (record.latest, intent.rollback_to, record.rollback and record.rollback.revision)
    yield from (each.template["spec"] for each in revisions if each)
    yield from map(manifests.pod_spec, observed.workloads(Role.SERVER))
    yield record.inherited.pod if record.inherited else {}
    if patch := intent.options.get("pod-template"):
        yield settings_of(readable({"pod-template": patch})).pod_template.get("spec") or {}


def _of_others_dns(observed: Observed) -> Iterator[str]:
    """Yield those of any DNS that could be taken over, and of its autoscalers."""
    service = observed.record.service or STOCK
    workloads = observed.foreign_workloads(selector_of(observed.service) or service.selector)
    workloads += filter(inherit.provider_of, observed.workloads(Role.FOREIGN))
    for workload in workloads:
        scalers = observed.autoscalers(workload)
        yield from map(scaler.configmap_of, scalers)
        for each in (workload, *scalers):
            yield from _mounted(manifests.pod_spec(each))
    if saved := observed.record.predecessor:
        yield from (key_of(m).name for m in saved.saved_dependencies if m["kind"] == "ConfigMap")


def in_use(intent: Intent, observed: Observed, wants_dns: bool) -> set[str]:
    """Return the names of those that DNS pods mount, and that a predecessor is read from."""
    record = observed.record
    found = {name for spec in _pod_specs(intent, observed) for name in _mounted(spec)}
    found.add(record.inherited.source if record.inherited else "")
    if intent.looks_for_predecessor(record) or record.options is None or not wants_dns:
        found.update(_of_others_dns(observed))
    return found - {OWN_CONFIG}
