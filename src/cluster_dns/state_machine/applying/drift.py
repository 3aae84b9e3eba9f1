"""Decide whether an object needs a write, without making one.

The API server tracks who last set each field. An object is unchanged if the charm still owns
every field it set, so defaults, and fields that others added, do not count as drift.
"""

import json
from typing import Any, NamedTuple

from cluster_dns.model.objects import manifests, names
from cluster_dns.model.objects.names import Json, key_of
from cluster_dns.model.objects.writes import Apply, Delete, Write

_TAKEN = object()


def last_applied(live: Json) -> Json | None:
    """Return the object as we last applied it, from its annotation."""
    try:
        applied = json.loads(manifests.annotations(live).get(names.APPLIED, ""))
    except ValueError:
        return None
    return applied if isinstance(applied, dict) and "metadata" in applied else None


def our_fields(live: Json) -> Json:
    """Return the fields that the API server says we own."""
    for entry in live["metadata"].get("managedFields", []):
        if entry["manager"] == names.FIELD_MANAGER and entry["operation"] == "Apply":
            fields: Json = entry["fieldsV1"]
            return fields
    return {}


def _item_fields(item: Any, fields: Json) -> Json | None:
    for path, inner in fields.items():
        kind, _, text = path.partition(":")
        if kind == "v" and json.loads(text) == item:
            return {}
        if kind == "k" and all(item.get(k, v) == v for k, v in json.loads(text).items()):
            return dict(inner)
    return None


def _without_taken_fields(wanted: Any, before: Any, fields: Json | None) -> Any:
    """Return `wanted` less each field that someone took from us and that we have not changed."""
    if fields is None:
        return _TAKEN if wanted == before and wanted not in ({}, [], None) else wanted
    if isinstance(wanted, dict) and isinstance(before, dict) and fields:
        pairs = (
            (k, _without_taken_fields(v, before.get(k), fields.get(f"f:{k}")))
            for k, v in wanted.items()
        )
        return {key: value for key, value in pairs if value is not _TAKEN}
    if isinstance(wanted, list) and isinstance(before, list) and fields:
        items = (
            _without_taken_fields(i, _earlier_version(i, before), _item_fields(i, fields))
            for i in wanted
        )
        return [item for item in items if item is not _TAKEN]
    return wanted


def _earlier_version(item: Any, before: list[Any]) -> Any:
    named = isinstance(item, dict) and "name" in item
    same = [old for old in before if old == item] or [
        old for old in before if named and old.get("name") == item["name"]
    ]
    return same[0] if same else None


def _without_edited_fields(wanted: Json, before: Json, live: Json) -> Json:
    identity: Json = {"f:name": {}, "f:namespace": {}}  # which nobody owns
    fields: Json = our_fields(live) | {"f:apiVersion": {}, "f:kind": {}}
    fields["f:metadata"] = fields.get("f:metadata", {}) | identity
    kept: Json = _without_taken_fields(wanted, before, fields)
    return kept


def _summary_of(configmap: Json) -> Json:
    """Return a digest that stands for a ConfigMap in its own annotation."""
    parts = [configmap.get(part) or {} for part in ("data", "binaryData")]
    return {"metadata": {}, "digest": manifests.digest(parts)}


def is_edited(live: Json) -> bool:
    """Say whether someone has changed or removed a field that we set."""
    applied = last_applied(live)
    if applied is None:
        return False
    if live["kind"] == "ConfigMap":
        return _summary_of(live) != applied
    return _without_edited_fields(applied, applied, live) != applied


def for_history(live: Json) -> Json:
    """Return the object as it is, in a form that can be applied again."""
    saved = manifests.portable(live)
    marks = {k: v for k, v in manifests.annotations(live).items() if k != names.APPLIED}
    return saved | {"metadata": saved["metadata"] | {"annotations": marks}}


def _with_applied_note(body: Json, wanted: Json) -> Json:
    stamp = manifests.annotations(body) | {names.APPLIED: manifests.canonical(wanted).decode()}
    return body | {"metadata": body["metadata"] | {"annotations": stamp}}


class Drift(NamedTuple):
    writes: tuple[Write, ...] = ()
    undoes_edit: bool = False


def _compare_configmap(wanted: Json, live: Json | None, keep_edits: bool) -> Drift:
    key, content = key_of(wanted), _summary_of(wanted)
    apply = Apply(key, _with_applied_note(wanted, content))
    if live is None:
        return Drift((apply,))
    if _summary_of(live) == content:
        return Drift(() if manifests.is_ours(live) else (apply,))
    before = last_applied(live)
    if keep_edits and before in (None, content):
        return Drift()
    return Drift((Delete(key), apply), _summary_of(live) != before)  # it may be immutable


def compare(wanted: Json, live: Json | None, keep_edits: bool) -> Drift:
    """Return the writes that `wanted` takes, and whether they undo somebody's edit."""
    key = key_of(wanted)
    if key.kind == "ConfigMap":
        return _compare_configmap(wanted, live, keep_edits)
    before = live and last_applied(live)
    if not live or not before:
        return Drift((Apply(key, _with_applied_note(wanted, wanted)),))
    was_edited = is_edited(live)
    if before == wanted and (keep_edits or not was_edited):
        return Drift()
    writes: list[Write] = []
    if "f:replicas" in our_fields(live).get("f:spec", {}) and "replicas" not in wanted["spec"]:
        # A field that its only manager gives up is reset, so a second manager holds it.
        seed = manifests.identity_of(live) | {"spec": {"replicas": live["spec"]["replicas"]}}
        writes.append(Apply(key, seed, names.SEED_MANAGER))
    if live.get("roleRef") != wanted.get("roleRef"):  # which cannot be changed in place
        writes.append(Delete(key))
    unedited = _without_edited_fields(wanted, before, live)
    writes.append(Apply(key, _with_applied_note(unedited if keep_edits else wanted, wanted)))
    return Drift(tuple(writes), was_edited and not keep_edits and unedited != wanted)
