"""Merge one pod template over another, as a strategic merge patch does."""

from typing import Any

from cluster_dns.model.objects.manifests import MERGE_KEYS
from cluster_dns.model.objects.names import Json

DIRECTIVE = "$patch"
REPLACE = {DIRECTIVE: "replace"}


def _merged_list(base: list[Json], patch: list[Json], key: str) -> list[Json]:
    result = [] if REPLACE in patch else list(base)
    for item in (each for each in patch if each != REPLACE):
        place = next((n for n, each in enumerate(result) if each.get(key) == item.get(key)), None)
        if item.get(DIRECTIVE) == "delete":
            result = [each for each in result if each.get(key) != item.get(key)]
        elif place is None:
            result.append(merge({}, item))
        else:
            result[place] = merge(result[place], item)
    return result


def merge(base: Json, patch: Json) -> Json:
    """Return the base with the patch merged over it. A null in the patch removes a field."""
    result = {} if patch.get(DIRECTIVE) == "replace" else dict(base)
    for field, value in patch.items():
        old = result.get(field)
        if value is None or (isinstance(value, dict) and value.get(DIRECTIVE) == "delete"):
            result.pop(field, None)
        elif isinstance(value, dict):
            result[field] = merge(old if isinstance(old, dict) else {}, value)
        elif isinstance(value, list) and field in MERGE_KEYS:
            result[field] = _merged_list(old or [], value, MERGE_KEYS[field])
        elif isinstance(value, list):  # which is replaced whole, with the directive or without
            items = (each for each in value if each != REPLACE)
            result[field] = [merge({}, e) if isinstance(e, dict) else e for e in items]
        elif field != DIRECTIVE:
            result[field] = value
    return result


def fill(base: Json, additions: Json) -> Json:
    """Add only what the base lacks."""
    result = dict(base)
    for field, value in additions.items():
        old = base.get(field)
        if isinstance(value, dict) and isinstance(old, dict):
            result[field] = fill(old, value)
        elif isinstance(value, list) and old and (key := MERGE_KEYS.get(field)):
            added = {item.get(key): item for item in value}
            result[field] = [fill(item, added.pop(item.get(key), {})) for item in old]
            result[field] += added.values()
        elif old in (None, [], {}):
            result[field] = value
    return result


def part_of(whole: Any, shape: Any, field: str = "") -> Any:
    """Return the fields of `whole` that `shape` has."""
    if isinstance(shape, dict) and isinstance(whole, dict):
        return {name: part_of(whole[name], shape[name], name) for name in shape}
    if isinstance(shape, list) and (key := MERGE_KEYS.get(field)):
        by_key = {item.get(key): item for item in reversed(whole)}
        return [part_of(by_key[item.get(key)], item) for item in shape]
    return whole
