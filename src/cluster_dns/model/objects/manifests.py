"""Small readers for Kubernetes objects held as plain dictionaries."""

import hashlib
from collections.abc import Mapping
from datetime import datetime
from typing import Any

import msgspec

from cluster_dns.model.objects import names
from cluster_dns.model.objects.names import Json, Role

# The lists of a pod template that are merged item by item, and what identifies an item.
MERGE_KEYS = {
    **dict.fromkeys(("containers", "env", "imagePullSecrets", "initContainers", "volumes"), "name"),
    **dict.fromkeys(("resourceClaims", "schedulingGates"), "name"),
    "hostAliases": "ip",
    "ports": "containerPort",
    "topologySpreadConstraints": "topologyKey",
    "volumeDevices": "devicePath",
    "volumeMounts": "mountPath",
}
_SET_BY_SERVER = (
    *("creationTimestamp", "deletionGracePeriodSeconds", "deletionTimestamp", "generation"),
    *("finalizers", "managedFields", "ownerReferences", "resourceVersion", "uid"),
)


def labels(manifest: Json) -> dict[str, str]:
    return manifest["metadata"].get("labels") or {}


def annotations(manifest: Json) -> dict[str, str]:
    return manifest["metadata"].get("annotations") or {}


def is_ours(manifest: Json) -> bool:
    return names.OWNED in labels(manifest)


def is_being_deleted(manifest: Json) -> bool:
    return "deletionTimestamp" in manifest["metadata"]


def finalizers(manifest: Json) -> str:
    return ", ".join(manifest["metadata"].get("finalizers", ())) or "its deletion"


def role_of(workload: Json) -> Role:
    """Return a workload's role. It is read from the selector, which nobody can edit."""
    return Role(workload["spec"]["selector"].get("matchLabels", {}).get(names.ROLE))


def pod_spec(workload: Json) -> Json:
    spec: Json = workload["spec"]["template"]["spec"]
    return spec


def arguments(container: Json) -> list[str]:
    """Return what the container's program is given, whether by `command` or by `args`."""
    return [*container.get("command", [])[1:], *container.get("args", [])]


def flag(words: list[str], name: str) -> str | None:
    """Return the last value of a Go-style flag: one dash or two, with `=` or a space."""
    found = None
    for word, following in zip(words, [*words[1:], None], strict=False):
        option, equals, value = word.partition("=")
        if option in (f"-{name}", f"--{name}"):
            found = value if equals else following
    return found


def selects(selector: Mapping[str, str] | None, found: Mapping[str, str]) -> bool:
    """Say whether a Service's selector takes a pod with these labels. An empty one takes none."""
    return bool(selector) and (selector or {}).items() <= found.items()


def matches(selector: Json | None, found: Mapping[str, str]) -> bool:
    """Say whether a label selector, with its expressions, takes these labels."""

    def holds(term: Json) -> bool:
        there = term["key"] in found
        among = there and found[term["key"]] in term.get("values", [])
        outcomes = {"In": among, "NotIn": not among, "Exists": there, "DoesNotExist": not there}
        return outcomes.get(term["operator"], False)

    return (
        selector is not None
        and selector.get("matchLabels", {}).items() <= found.items()
        and all(holds(term) for term in selector.get("matchExpressions", []))
    )


def condition(manifest: Json, kind: str) -> Json:
    """Return the status condition of this type, or an empty one."""
    found = manifest.get("status", {}).get("conditions") or []
    return next((each for each in found if each["type"] == kind), {})


def is_seen_by_controller(workload: Json) -> bool:
    """Say whether its controller has seen its present spec, so that its status speaks of that."""
    seen = workload.get("status", {}).get("observedGeneration", 0)
    return bool(seen >= workload["metadata"]["generation"])


def seconds(timestamp: str | None) -> float:
    """Return a Kubernetes timestamp as seconds since the epoch, or 0 if there is none."""
    return datetime.fromisoformat(timestamp).timestamp() if timestamp else 0


def portable(manifest: Json) -> Json:
    """Return the object without what the server adds, so that it can be created again."""
    metadata = {k: v for k, v in manifest["metadata"].items() if k not in _SET_BY_SERVER}
    return {k: v for k, v in manifest.items() if k != "status"} | {"metadata": metadata}


def identity_of(manifest: Json) -> Json:
    """Return the least of an object that can be applied."""
    key = names.key_of(manifest)
    metadata = {"name": key.name, "namespace": key.namespace}
    return {"apiVersion": manifest["apiVersion"], "kind": key.kind, "metadata": metadata}


def configmap_sources(spec: Json) -> list[tuple[Json, Json]]:
    """Return each volume of a pod with each ConfigMap source in it."""
    return [
        (volume, source["configMap"])
        for volume in spec.get("volumes", [])
        for source in volume.get("projected", {}).get("sources", [volume])
        if "configMap" in source
    ]


def canonical(value: Any) -> bytes:
    """Return the value as JSON with sorted keys, so that equal values give equal bytes."""
    return msgspec.json.encode(value, order="sorted")


def digest(value: Any) -> str:
    """Return a short hash of the value, for use in a name or a label."""
    return hashlib.sha256(canonical(value)).hexdigest()[:10]


def as_owner(live: Json) -> Json:
    """Return a reference that makes this object the controller of a pod."""
    identity = {field: live["metadata"][field] for field in ("name", "uid")}
    return {"apiVersion": live["apiVersion"], "kind": live["kind"], "controller": True, **identity}


def managers_of(manifest: Json, *path: str, since: float = 0) -> set[str]:
    """Return the field managers that have set the field at this path, and written since then."""
    found = set()
    for entry in manifest["metadata"].get("managedFields", ()):
        fields = entry["fieldsV1"]
        for name in path:
            fields = (fields or {}).get(f"f:{name}")
        if fields is not None and seconds(entry.get("time")) >= since:
            found.add(entry["manager"])
    return found


def last_written(manifest: Json) -> float:
    """Return when a field manager last changed the object, or 0 if that is not known."""
    entries = manifest["metadata"].get("managedFields", ())
    return max((seconds(each.get("time")) for each in entries), default=0)
