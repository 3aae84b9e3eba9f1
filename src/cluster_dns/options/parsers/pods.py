"""The options that say where DNS pods run, and how large they are."""

import re
from decimal import Decimal

from lightkube.utils.quantity import parse_quantity

from cluster_dns.dns.providers import PROVIDERS
from cluster_dns.model.answers import values
from cluster_dns.model.findings.messages import InputError, quote
from cluster_dns.model.inputs.settings import MAIN_CONTAINER, Resources
from cluster_dns.model.objects.names import Json
from cluster_dns.options.parsers import text
from cluster_dns.options.parsers.text import YamlNode

CONTAINERS = (
    *(name for provider in PROVIDERS.values() for name in provider.images),
    "cache",
    "autoscaler",
)
_SIDES = ("requests", "limits")
_EFFECTS = ("NoSchedule", "PreferNoSchedule", "NoExecute")


def amount(quantity: str) -> Decimal:
    """Return a Kubernetes quantity as a number."""
    # The metrics API's units, which lightkube lacks.
    if digits := {"n": 9, "u": 6}.get(quantity[-1:]):
        return Decimal(quantity[:-1]).scaleb(-digits)
    return parse_quantity(quantity) or Decimal(0)


def _quantity(resource: str, node: YamlNode) -> str:
    raw = text.scalar(node).replace(" ", "")
    with text.at_line(node.line):
        if resource == "cpu":
            return values.matching(
                f"{values.DECIMAL}m?", raw, "an amount of CPU, such as 50m or 0.5"
            )
        unit = re.sub(r"(?i)([kmg])ib?$", lambda m: f"{m[1].upper()}i", raw)
        unit = re.sub(r"([MG])B$", r"\1", unit)
        values.matching(
            f"{values.DECIMAL}([KMG]i|[kMG])?", unit, "an amount of memory, such as 70Mi"
        )
        if 0 < amount(unit) < 2**20:
            raise InputError(
                f"{quote(raw)} is less than a megabyte", remedy="add a unit, e.g. 70Mi"
            )
        return unit


def _container(node: YamlNode) -> Resources:
    found = {
        side: {
            resource: _quantity(resource, value)
            for resource, value in text.mapping(part, "cpu", "memory", "ephemeral-storage").items()
        }
        for side, part in text.mapping(node, *_SIDES).items()
    }
    for resource, limit in found.get("limits", {}).items():
        if amount(found.get("requests", {}).get(resource, "0")) > amount(limit):
            problem = f"the {resource} request is above its limit of {limit}"
            raise InputError(problem, node.line, "lower the request or raise the limit")
    return found


def resources(source: str) -> dict[str, Resources]:
    top = text.mapping(text.load(source), *_SIDES, *CONTAINERS)
    found = {name: _container(node) for name, node in top.items() if name in CONTAINERS}
    if main := {side: node for side, node in top.items() if side in _SIDES}:
        found[MAIN_CONTAINER] = _container(YamlNode(0, main))
    return found


def node_selector(source: str) -> dict[str, str]:
    found: dict[str, str] = {}
    for key, node in text.pairs(source):
        with text.at_line(node.line):
            value = values.label_value(text.scalar(node))
            if found.setdefault(values.label_key(key), value) != value:
                raise InputError(f"{quote(key)} is given twice", remedy="keep one")
        values.check_count(len(found))
    return found


def _taint(raw: str) -> Json:
    """Read a toleration written as `kubectl taint` writes a taint: key[=value][:effect]."""
    rest, _, effect = raw.partition(":")
    key, equals, value = rest.partition("=")
    fields = {"key": key, "effect": effect, **({"value": value} if equals else {})}
    return _toleration(YamlNode(0, {name: YamlNode(0, part) for name, part in fields.items()}))


def _toleration(node: YamlNode) -> Json:
    table = text.mapping(node, "key", "operator", "value", "effect", "tolerationSeconds")
    raw = {name: text.scalar(value) for name, value in table.items()}
    with text.at_line(node.line):
        operator = raw.get("operator") or ("Equal" if "value" in raw else "Exists")
        found: Json = {"operator": values.choice(operator, "Equal", "Exists")}
        if raw.get("key"):
            found["key"] = values.label_key(raw["key"])
        elif found["operator"] == "Equal" or "operator" not in raw:
            raise InputError("a toleration needs a key, or `operator: Exists`")
        if raw.get("value"):
            if found["operator"] == "Exists":
                raise InputError("`operator: Exists` takes no value", remedy="use Equal")
            found["value"] = values.label_value(raw["value"])
        if raw.get("effect"):
            found["effect"] = values.choice(raw["effect"], *_EFFECTS)
        if "tolerationSeconds" in raw:
            if found.get("effect") != "NoExecute":
                raise InputError("tolerationSeconds needs `effect: NoExecute`")
            found["tolerationSeconds"] = values.number(raw["tolerationSeconds"], 0, 10**8)
        return found


def tolerations(source: str) -> tuple[Json, ...]:
    node = text.load(source)
    found: list[Json] = []
    for entry in node.value if isinstance(node.value, list) else [node]:
        if isinstance(entry.value, str):
            with text.at_line(entry.line):
                found += map(_taint, text.parse_list(entry, str))
        else:
            found.append(_toleration(entry))
        values.check_count(len(found))
    return tuple(found)
