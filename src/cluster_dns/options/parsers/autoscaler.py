"""The `autoscaler` option: the parameters of the cluster-proportional-autoscaler."""

from cluster_dns.model.answers import values
from cluster_dns.model.findings.messages import InputError
from cluster_dns.model.objects.names import Json
from cluster_dns.options.parsers import text
from cluster_dns.options.parsers.text import YamlNode

LINEAR = {"coresPerReplica": 256, "nodesPerReplica": 16, "preventSinglePointFailure": True}
_RATIOS = ("coresPerReplica", "nodesPerReplica")
_SWITCHES = ("preventSinglePointFailure", "includeUnschedulableNodes")
_LADDERS = ("coresToReplicas", "nodesToReplicas")


def _ladder_step(name: str, node: YamlNode) -> list[int]:
    if not isinstance(node.value, list) or len(node.value) != 2:
        raise InputError(f"{name} is not a list of pairs", remedy="use e.g. [[1, 2], [64, 4]]")
    size, replicas = map(text.scalar, node.value)
    return [values.number(size, 0, 10**8), values.number(replicas, 1, 1000)]


def _parameter(name: str, node: YamlNode) -> object:
    with text.at_line(node.line):
        if name in _LADDERS:
            rungs = node.value if isinstance(node.value, list) else [node]
            values.check_count(len(rungs))
            return [_ladder_step(name, rung) for rung in rungs]
        raw = text.scalar(node)
        if name in _SWITCHES:
            return values.boolean(raw)
        if name in _RATIOS:
            return float(values.matching(values.DECIMAL, raw, "a number"))
        return values.number(raw, 1, 1000)


def parse(source: str) -> dict[str, Json]:
    """Return one of the autoscaler's two modes, with its parameters."""
    node = text.load(source)
    if isinstance(node.value, dict) and len(node.value) == 1:
        [(key, inner)] = node.value.items()
        node = inner if key.lower() in ("linear", "ladder") else node
    table = text.mapping(node, *_RATIOS, "min", "max", *_SWITCHES, *_LADDERS)
    found: Json = {name: _parameter(name, value) for name, value in table.items()}
    if found.keys() & _LADDERS:
        if mixed := found.keys() - {*_LADDERS, "includeUnschedulableNodes"}:
            problem = f"{min(mixed)} does not go with a ladder"
            raise InputError(problem, remedy="keep one or the other")
        return {"ladder": found}
    found = LINEAR | found
    if found.get("min", 1) > found.get("max", 1000):
        raise InputError("min is above max", remedy="lower min or raise max")
    if not any(found[ratio] for ratio in _RATIOS):
        raise InputError("coresPerReplica and nodesPerReplica are both 0", remedy="raise one")
    return {"linear": found}
