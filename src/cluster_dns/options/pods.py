"""The options that say where DNS pods run, how many, and how large."""

import re
from decimal import Decimal

from lightkube.utils.quantity import parse_quantity

from cluster_dns.names import Json
from cluster_dns.parsing import text, values
from cluster_dns.parsing.text import InputError, Node, quote

MAIN = "main"  # stands for the serving provider's first container
CONTAINERS = ("coredns", "kubedns", "dnsmasq", "sidecar", "autoscaler")
MAX_ENTRIES = 100
_SIDES = ("requests", "limits")
_EFFECTS = ("NoSchedule", "PreferNoSchedule", "NoExecute")
_RATIOS = ("coresPerReplica", "nodesPerReplica")
_SWITCHES = ("preventSinglePointFailure", "includeUnschedulableNodes")
_LADDERS = ("coresToReplicas", "nodesToReplicas")
_NUMBER = r"(?:[0-9]{1,12}(?:\.[0-9]{1,3})?|\.[0-9]{1,3})"
LINEAR = {"coresPerReplica": 256, "nodesPerReplica": 16, "preventSinglePointFailure": True}

Resources = dict[str, dict[str, str]]


def amount(quantity: str) -> Decimal:
    if digits := {"n": 9, "u": 6}.get(
        quantity[-1:]
    ):  # the metrics API's units; lightkube lacks them
        return Decimal(quantity[:-1]).scaleb(-digits)
    return parse_quantity(quantity) or Decimal(0)


def _quantity(resource: str, node: Node) -> str:
    typed = text.scalar(node).replace(" ", "")
    with text.at(node.line):
        if resource == "cpu":
            return values.matching(f"{_NUMBER}m?", typed, "an amount of CPU, such as 50m or 0.5")
        unit = re.sub(r"(?i)([kmg])ib?$", lambda m: f"{m[1].upper()}i", typed)
        unit = re.sub(r"([MG])B$", r"\1", unit)
        values.matching(f"{_NUMBER}([KMG]i|[kMG])?", unit, "an amount of memory, such as 70Mi")
        if 0 < amount(unit) < 2**20:
            raise InputError(
                f"{quote(typed)} is less than a megabyte", cure="add a unit, e.g. 70Mi"
            )
        return unit


def _container(node: Node) -> Resources:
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
        found[MAIN] = _container(Node(0, main))
    return found


def _few(count: int) -> None:
    if count > MAX_ENTRIES:
        raise InputError(f"it has over {MAX_ENTRIES} entries", cure="shorten it")


def node_selector(source: str) -> dict[str, str]:
    found: dict[str, str] = {}
    for key, node in text.pairs(source):
        with text.at(node.line):
            value = values.label_value(text.scalar(node))
            if found.setdefault(values.label_key(key), value) != value:
                raise InputError(f"{quote(key)} is given twice", cure="keep one")
        _few(len(found))
    return found


def _taint(typed: str) -> Json:
    """Read a toleration written as `kubectl taint` writes a taint: key[=value][:effect]."""
    rest, _, effect = typed.partition(":")
    key, equals, value = rest.partition("=")
    fields = {"key": key, "effect": effect, **({"value": value} if equals else {})}
    return _toleration(Node(0, {name: Node(0, part) for name, part in fields.items()}))


def _toleration(node: Node) -> Json:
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
                raise InputError("`operator: Exists` takes no value", cure="use Equal")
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
        _few(len(found))
    return tuple(found)


def _parameter(name: str, node: Node) -> object:
    with text.at(node.line):
        if name in _LADDERS:
            rungs = node.value if isinstance(node.value, list) else [node]
            if not all(isinstance(rung.value, list) and len(rung.value) == 2 for rung in rungs):
                raise InputError(
                    f"{name} is not a list of pairs", cure="use e.g. [[1, 2], [64, 4]]"
                )
            _few(len(rungs))
            pairs = [[text.scalar(part) for part in rung.value] for rung in rungs]  # type: ignore[arg-type]
            return [[values.number(a, 0, 10**8), values.number(b, 1, 1000)] for a, b in pairs]
        typed = text.scalar(node)
        if name in _SWITCHES:
            return values.choice(typed, "yes", "on", "no", "off", "true", "false") in (
                "yes",
                "on",
                "true",
            )
        if name in _RATIOS:
            return float(values.matching(_NUMBER, typed, "a number"))
        return values.number(typed, 1, 1000)


def autoscaler(source: str) -> dict[str, Json]:
    """Return one of the autoscaler's two modes, with its parameters."""
    node = text.load(source)
    if isinstance(node.value, dict) and len(node.value) == 1:
        [(key, inner)] = node.value.items()
        node = inner if key.lower() in ("linear", "ladder") else node
    table = text.table(node, *_RATIOS, "min", "max", *_SWITCHES, *_LADDERS)
    found: Json = {name: _parameter(name, value) for name, value in table.items()}
    if found.keys() & _LADDERS:
        if mixed := found.keys() - {*_LADDERS, "includeUnschedulableNodes"}:
            raise InputError(
                f"{min(mixed)} does not go with a ladder", cure="keep one or the other"
            )
        return {"ladder": found}
    found = LINEAR | found
    if found.get("min", 1) > found.get("max", 1000):
        raise InputError("min is above max", cure="lower min or raise max")
    if not any(found[ratio] for ratio in _RATIOS):
        raise InputError("coresPerReplica and nodesPerReplica are both 0", cure="raise one")
    return {"linear": found}
