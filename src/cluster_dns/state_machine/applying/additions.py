"""What others have added to our workload's pods, which a canary and a successor need too."""

import json
from typing import Any

from cluster_dns.model.answers.fact_key import FactKey, FactKind
from cluster_dns.model.objects import manifests, names
from cluster_dns.model.objects.names import Json, key_of
from cluster_dns.model.objects.writes import Apply
from cluster_dns.model.state.observed import Observed
from cluster_dns.model.state.record import Record
from cluster_dns.model.state.revision import Revision
from cluster_dns.render import patching
from cluster_dns.state_machine.applying import drift

_ROLLOUT_RESTART = "kubectl.kubernetes.io/restartedAt"


def _foreign_part(value: Any, foreign: Json, ours: Json | None) -> Any:
    """Return the part of a value that is in their field set and not in ours, or None."""
    if ours is None and not foreign.keys() - {"."}:
        return value
    if isinstance(value, dict):
        parts = {
            key: _foreign_part(value[key], foreign[f"f:{key}"], (ours or {}).get(f"f:{key}"))
            for key in value
            if f"f:{key}" in foreign and key != _ROLLOUT_RESTART
        }
        return {key: part for key, part in parts.items() if part is not None} or None
    items = []
    for path in (path for path in foreign if path.startswith("k:") and isinstance(value, list)):
        identity = json.loads(path[2:])
        item = next((each for each in value if identity.items() <= each.items()), None)
        if item and (part := _foreign_part(item, foreign[path], (ours or {}).get(path))):
            items.append((value.index(item), identity | part))
    return [item for _, item in sorted(items)] or None


def _template_fields(entry: Json) -> Json:
    fields: Json = entry["fieldsV1"].get("f:spec", {}).get("f:template", {})
    return fields


def to_active(record: Record, observed: Observed) -> Json:
    """Return what others have added to the pod template of the workload that serves."""
    live = observed.workload_of(record.active) if record.active else None
    if not live:
        return {}
    added: Json = {}
    ours = _template_fields({"fieldsV1": drift.our_fields(live)})
    for entry in live["metadata"].get("managedFields", []):
        if entry["manager"] != names.FIELD_MANAGER and (foreign := _template_fields(entry)):
            added = patching.merge(
                added, _foreign_part(live["spec"]["template"], foreign, ours) or {}
            )
    return added


def _container_names(revision: Revision) -> list[str]:
    return [container["name"] for container in revision.template["spec"]["containers"]]


def _split(record: Record, observed: Observed, revision: Revision) -> tuple[Json, list[Json]]:
    """Return what fits this revision, and the additions to containers that it does not have."""
    added = to_active(record, observed)
    containers = added.get("spec", {}).get("containers", [])
    if not containers or not record.active:
        return added, []
    replaced = set(_container_names(record.active)) - set(_container_names(revision))
    fitting = [each for each in containers if each["name"] not in replaced]
    left = [each for each in containers if each["name"] in replaced]
    return added | {"spec": added["spec"] | {"containers": fitting}}, left


def left_behind(record: Record, observed: Observed, target: Revision) -> list[FactKey]:
    """Return what others have added to containers that the target does not have."""
    return [
        FactKey(FactKind.HAND_EDIT, field, container["name"])
        for container in _split(record, observed, target)[1]
        for field in container
        if field != "name"
    ]


def with_additions(revision: Revision, record: Record, observed: Observed) -> Revision:
    added = _split(record, observed, revision)[0]
    return revision.replace(template=patching.fill(revision.template, added)) if added else revision


def for_new_workload(wanted: Json, record: Record, observed: Observed) -> Json:
    """Return a successor workload with what others added to the one that it replaces.

    It starts with those fields as ours, and a note of what `hand_over` is to give away.
    """
    incoming = record.incoming
    if not incoming or key_of(wanted) != observed.workload_key(incoming.revision):
        return wanted
    added = _split(record, observed, incoming.revision)[0]
    if not added or key_of(wanted) in observed.objects:
        return wanted
    template = patching.fill(wanted["spec"]["template"], added)
    note = {names.CARRIED: manifests.canonical(patching.part_of(template, added)).decode()}
    metadata = wanted["metadata"] | {"annotations": manifests.annotations(wanted) | note}
    return wanted | {"metadata": metadata, "spec": wanted["spec"] | {"template": template}}


def hand_over(live: Json) -> list[Apply]:
    """Return the write that gives carried fields to another field manager.

    They then stay, and can be removed by hand.
    """
    applied = drift.last_applied(live)
    note = manifests.annotations(applied).get(names.CARRIED) if applied else None
    if not note:
        return []
    body = manifests.identity_of(live) | {"spec": {"template": json.loads(note)}}
    return [Apply(key_of(live), body, names.CARRY_MANAGER)]
