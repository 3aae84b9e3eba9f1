"""Read the rule by which a predecessor's autoscaler sized it."""

import json
from collections.abc import Mapping

from cluster_dns.model.objects import manifests
from cluster_dns.model.objects.names import Json, key_of
from cluster_dns.model.state.observed import HPA
from cluster_dns.model.state.revision import Scaler

_MODES = ("linear", "ladder")


def _container(workload: Json) -> Json:
    containers: list[Json] = manifests.pod_spec(workload)["containers"]
    return next(each for each in containers if manifests.flag(manifests.arguments(each), "target"))


def configmap_of(workload: Json) -> str:
    return manifests.flag(manifests.arguments(_container(workload)), "configmap") or ""


def read_scaler(workload: Json, configmaps: Mapping[str, Json]) -> Scaler:
    """Return the image and parameters of a cluster-proportional-autoscaler.

    Its ConfigMap counts, and its default parameters only until that has been made.
    """
    container = _container(workload)
    data = configmaps.get(configmap_of(workload), {}).get("data", {})
    defaults = manifests.flag(manifests.arguments(container), "default-params")
    try:
        found = {mode: json.loads(data[mode]) for mode in _MODES if mode in data}
        found = found or {m: p for m, p in json.loads(defaults or "{}").items() if m in _MODES}
    except (ValueError, AttributeError):
        found = {}
    return Scaler(container["image"], {m: p for m, p in found.items() if isinstance(p, dict)})


def is_hpa_of(workload: Json, manifest: Json) -> bool:
    target = manifest["spec"]["scaleTargetRef"] if manifest["kind"] == HPA else {}
    return (target.get("kind"), target.get("name")) == key_of(workload)[:2]
