"""Where pods run and how large they are: the options, over what was inherited, over defaults."""

import copy

from cluster_dns.model.inputs.settings import Resources, Settings
from cluster_dns.model.objects import names
from cluster_dns.model.objects.names import Json, Topology
from cluster_dns.options.parsers.pods import amount

_NODE_FAILURES = ("node.kubernetes.io/not-ready", "node.kubernetes.io/unreachable")
_LEAVE_AFTER = 30  # seconds on a dead node; Kubernetes's default is 300
_CRITICAL: list[Json] = [
    {"key": "CriticalAddonsOnly", "operator": "Exists"},
    {"key": "node-role.kubernetes.io/control-plane", "operator": "Exists", "effect": "NoSchedule"},
]
_PREFERRED = "preferredDuringSchedulingIgnoredDuringExecution"
_REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"


def _tolerations(settings: Settings, inherited: list[Json]) -> list[Json]:
    failure = [{"key": key, "operator": "Exists", "effect": "NoExecute"} for key in _NODE_FAILURES]
    others = [each for each in inherited + _CRITICAL if each.get("key") not in _NODE_FAILURES]
    # Of the tolerations that match a taint, the first one counts.
    if settings.topology is Topology.DAEMONSET:
        asked = [each for each in settings.tolerations if each.get("key") not in _NODE_FAILURES]
        found = failure + asked + others
    else:
        quick = [each | {"tolerationSeconds": _LEAVE_AFTER} for each in failure]
        found = [*settings.tolerations, *quick, *others]
    return [each for index, each in enumerate(found) if each not in found[:index]]


def values(settings: Settings, inherited: Json) -> Json:
    """Return the placement values for a pod template: selector, tolerations and affinity."""
    affinity = dict(inherited.get("affinity", {}))
    anti_affinity = affinity.pop("podAntiAffinity", {})
    selector = {"kubernetes.io/os": "linux"} | inherited.get("nodeSelector", {})
    selector.pop(names.PARKED, None)
    fields = ("dnsConfig", "dnsPolicy", "hostAliases", "imagePullSecrets")
    pod_fields = {field: inherited[field] for field in fields if field in inherited}
    if pod_fields.get("dnsPolicy") != "None":
        pod_fields["dnsPolicy"] = "Default"  # DNS pods that asked cluster DNS would loop
    return {
        "node_selector": selector | settings.node_selector,
        "tolerations": _tolerations(settings, inherited.get("tolerations", [])),
        "affinity": affinity,
        # A hard rule would keep a new pod from starting beside the one that it replaces.
        "anti_affinity": anti_affinity.get(_PREFERRED, [])
        + [{"weight": 100, "podAffinityTerm": term} for term in anti_affinity.get(_REQUIRED, [])],
        "spread": list(
            {
                each["topologyKey"]: {k: v for k, v in each.items() if k != "minDomains"}
                | {"whenUnsatisfiable": "ScheduleAnyway"}
                for each in inherited.get("topologySpreadConstraints", [])
                if each["topologyKey"] != "topology.kubernetes.io/zone"
            }.values()
        ),
        "pod_fields": pod_fields,
    }


def resources(base: Resources, asked: Resources) -> Resources:
    """Merge requests and limits. What was asked for wins, and moves any that is in its way."""
    requests = base.get("requests", {}) | asked.get("requests", {})
    limits = base.get("limits", {}) | asked.get("limits", {})
    for name in requests.keys() & limits.keys():
        if amount(requests[name]) > amount(limits[name]):
            wanted = limits[name] if name in asked.get("limits", {}) else requests[name]
            requests[name] = limits[name] = wanted
    return {side: each for side, each in (("requests", requests), ("limits", limits)) if each}


def avoiding(template: Json, nodes: list[str]) -> Json:
    """Return the pod template with a node affinity that keeps it off these nodes."""
    if not nodes:
        return template
    template = copy.deepcopy(template)
    template["metadata"]["annotations"][names.AVOIDS] = ",".join(nodes)
    rule = (
        template["spec"]
        .setdefault("affinity", {})
        .setdefault("nodeAffinity", {})
        .setdefault(_REQUIRED, {})
    )
    for term in rule.setdefault("nodeSelectorTerms", [{}]):
        away = [{"key": "metadata.name", "operator": "NotIn", "values": [node]} for node in nodes]
        term["matchFields"] = term.get("matchFields", []) + away
    return template
