"""The options that say where DNS pods run, and how large they are."""

import re
from decimal import Decimal

from lightkube.utils.quantity import parse_quantity

from cluster_dns.dns.providers import PROVIDERS
from cluster_dns.model.answers import values
from cluster_dns.model.findings.messages import InputError, quote
from cluster_dns.model.inputs.settings import MAIN_CONTAINER, Resources
from cluster_dns.model.objects.names import Json
from cluster_dns.options import text
from cluster_dns.options.text import YamlNode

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
    typed = text.scalar(node).replace(" ", "")
    with text.at(node.line):
        if resource == "cpu":
            return values.matching(
                f"{values.DECIMAL}m?", typed, "an amount of CPU, such as 50m or 0.5"
            )
        unit = re.sub(r"(?i)([kmg])ib?$", lambda m: f"{m[1].upper()}i", typed)
        unit = re.sub(r"([MG])B$", r"\1", unit)
        values.matching(
            f"{values.DECIMAL}([KMG]i|[kMG])?", unit, "an amount of memory, such as 70Mi"
        )
        if 0 < amount(unit) < 2**20:
            raise InputError(
                f"{quote(typed)} is less than a megabyte", remedy="add a unit, e.g. 70Mi"
            )
        return unit


def _container(node: YamlNode) -> Resources:
    found = {
        side: {
            resource: _quantity(resource, value)
            for resource, value in text.table(part, "cpu", "memory", "ephemeral-storage").items()
        }
        for side, part in text.table(node, *_SIDES).items()
    }
    for resource, limit in found.get("limits", {}).items():
        if amount(found.get("requests", {}).get(resource, "0")) > amount(limit):
            fault = f"the {resource} request is above its limit of {limit}"
            raise InputError(fault, node.line, "lower the request or raise the limit")
    return found


def resources(source: str) -> dict[str, Resources]:
    top = text.table(text.load(source), *_SIDES, *CONTAINERS)
    found = {name: _container(node) for name, node in top.items() if name in CONTAINERS}
    if main := {side: node for side, node in top.items() if side in _SIDES}:
        found[MAIN_CONTAINER] = _container(YamlNode(0, main))
    return found


def node_selector(source: str) -> dict[str, str]:
    found: dict[str, str] = {}
    for key, node in text.pairs(source):
        with text.at(node.line):
            value = values.label_value(text.scalar(node))
            if found.setdefault(values.label_key(key), value) != value:
                raise InputError(f"{quote(key)} is given twice", remedy="keep one")
        values.few(len(found))
    return found


def _taint(typed: str) -> Json:
    """Read a toleration written as `kubectl taint` writes a taint: key[=value][:effect]."""
    rest, _, effect = typed.partition(":")
    key, equals, value = rest.partition("=")
    fields = {"key": key, "effect": effect, **({"value": value} if equals else {})}
    return _toleration(YamlNode(0, {name: YamlNode(0, part) for name, part in fields.items()}))


def _toleration(node: YamlNode) -> Json:
    table = text.table(node, "key", "operator", "value", "effect", "tolerationSeconds")
    typed = {name: text.scalar(value) for name, value in table.items()}
    with text.at(node.line):
        operator = typed.get("operator") or ("Equal" if "value" in typed else "Exists")
        found: Json = {"operator": values.choice(operator, "Equal", "Exists")}
        if typed.get("key"):
            found["key"] = values.label_key(typed["key"])
        elif found["operator"] == "Equal" or "operator" not in typed:
            raise InputError("a toleration needs a key, or `operator: Exists`")
        if typed.get("value"):
            if found["operator"] == "Exists":
                raise InputError("`operator: Exists` takes no value", remedy="use Equal")
            found["value"] = values.label_value(typed["value"])
        if typed.get("effect"):
            found["effect"] = values.choice(typed["effect"], *_EFFECTS)
        if "tolerationSeconds" in typed:
            if found.get("effect") != "NoExecute":
                raise InputError("tolerationSeconds needs `effect: NoExecute`")
            found["tolerationSeconds"] = values.number(typed["tolerationSeconds"], 0, 10**8)
        return found


def tolerations(source: str) -> tuple[Json, ...]:
    node = text.load(source)
    found: list[Json] = []
    for entry in node.value if isinstance(node.value, list) else [node]:
        if isinstance(entry.value, str):
            with text.at(entry.line):
                found += map(_taint, text.each(entry, str))
        else:
            found.append(_toleration(entry))
        values.few(len(found))
    return tuple(found)
