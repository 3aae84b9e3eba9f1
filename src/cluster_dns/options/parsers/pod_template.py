"""The `pod-template` option. Kubernetes's own schema says which fields exist, and their types."""

import difflib
import functools
import re
import typing
from typing import Any

import msgspec

from cluster_dns.model.answers import values
from cluster_dns.model.findings.messages import InputError, quote
from cluster_dns.model.objects.manifests import MERGE_KEYS
from cluster_dns.model.objects.names import Json
from cluster_dns.options.parsers import text
from cluster_dns.options.parsers.text import YamlNode

_REPLACE: Json = {"$patch": "replace"}  # as an item, it has its list replace the one that is there
_DEEPEST = 16  # a node affinity's values, in a patch for the whole Deployment


@functools.cache
def _fields(model: type[msgspec.Struct]) -> dict[str, Any]:
    return {field.encode_name: field.type for field in msgspec.structs.fields(model)}


def _object(node: YamlNode, model: type[msgspec.Struct], path: str) -> Json:
    if not isinstance(node.value, dict):
        raise InputError(f"{path} takes fields with values", node.line)
    fields = _fields(model) | {"$patch": str}
    for name, value in node.value.items():
        if name not in fields:
            close = difflib.get_close_matches(name, fields, 1)
            remedy = (
                f"use {close[0]}" if close else "see `kubectl explain deployment.spec.template`"
            )
            raise InputError(f"{path} has no field {quote(name)}", value.line, remedy)
    if "$patch" in node.value:
        values.matching("delete|replace", text.scalar(node.value["$patch"]), "delete or replace")
    return {
        name: _convert(each, fields[name], f"{path}.{name}") for name, each in node.value.items()
    }


def _list(node: YamlNode, kind: Any, path: str) -> list[Any]:
    if not isinstance(node.value, list) or any(item.is_null for item in node.value):
        raise InputError(f"{path} takes a list", node.line)
    items = [
        _REPLACE if text.plain(item) == _REPLACE else _convert(item, kind, path)
        for item in node.value
    ]
    key = MERGE_KEYS.get(path.rpartition(".")[2])
    if key and not all(item.get(key) or item == _REPLACE for item in items):
        raise InputError(f"an entry of {path} has no {key}", node.line, "give it one")
    return items


def _scalar(node: YamlNode, kinds: list[Any], path: str) -> object:
    with text.at_line(node.line):
        raw = text.scalar(node)
        if kinds == [bool]:
            return values.boolean(raw)
        if kinds == [int] or (int in kinds and raw.isdecimal()):
            if re.fullmatch("0o?[0-7]{1,4}", raw):  # as a file's mode is written
                return int(raw, 8)
            return int(values.matching("-?[0-9]{1,18}", raw, f"a number, for {path}"))
    return node.value


def _convert(node: YamlNode, kind: Any, path: str) -> Any:
    """Convert a value to the type that Kubernetes's schema gives its field."""
    if node.is_null:
        return None
    choices = [each for each in typing.get_args(kind) if each is not type(None)]
    if typing.get_origin(kind) is list:
        return _list(node, choices[0], path)
    if len(choices) == 1:
        return _convert(node, choices[0], path)
    if isinstance(kind, type) and issubclass(kind, msgspec.Struct):
        return _object(node, kind, path)
    if kind is dict:  # such as labels, whose values are text whatever they look like
        if not isinstance(node.value, dict):
            raise InputError(f"{path} takes names with values", node.line)
        return {name: _convert(each, str, path) for name, each in node.value.items()}
    return _scalar(node, choices or [kind], path)


def parse(source: str) -> Json:
    """Return the patch for the pod template."""
    from lightkube.models.core_v1 import PodTemplateSpec  # which only this option has to pay for

    node = text.load(source, deepest=_DEEPEST)
    # A patch for the whole Deployment will do too.
    for wrapper, inner in (("spec", "template"), ("template", "")):
        only = (
            node.value.get(wrapper)
            if isinstance(node.value, dict) and len(node.value) == 1
            else None
        )
        if only and (not inner or (isinstance(only.value, dict) and inner in only.value)):
            node = only
    return _object(node, PodTemplateSpec, "template")
