"""Merge the `pod-template` option over a rendered pod, and refuse what would break a promise."""

from collections.abc import Iterator

from cluster_dns.model.findings.messages import bad_option
from cluster_dns.model.objects import manifests
from cluster_dns.model.objects.names import Json
from cluster_dns.options.parsers.pods import CONTAINERS
from cluster_dns.render import patching

_DRAINING = "old pods need it to drain without losing a query"
_ROLLOUT = "the canary and the rollout depend on it"
_HANDLERS = ("exec", "grpc", "httpGet")
_FIXED_IN_POD = {
    "activeDeadlineSeconds": _DRAINING,
    "hostNetwork": _ROLLOUT,
    "nodeName": "node-selector is the way to choose nodes",
    "readinessGates": _ROLLOUT,
    "restartPolicy": _ROLLOUT,
    "schedulingGates": _ROLLOUT,
    "serviceAccount": "cluster-dns grants that account its rights",
    "serviceAccountName": "cluster-dns grants that account its rights",
}
_FIXED_IN_CONTAINER = {
    "image": "the config is fitted to the release that coredns-image or kube-dns-version names",
    "lifecycle": _DRAINING,
    "readinessProbe": _DRAINING,
}


def _changed_marks(ours: Json, merged: Json, selector: dict[str, str]) -> Iterator[tuple[str, str]]:
    for what, read in (("label", manifests.labels), ("annotation", manifests.annotations)):
        before, after = read(ours), read({"metadata": {}} | merged)
        for key in sorted(before.keys() | after.keys()):
            is_needed = key.startswith("cluster-dns/") or (what == "label" and key in selector)
            if is_needed and before.get(key) != after.get(key):
                yield f"the {what} {key}", "cluster-dns or a Service finds its pods by it"


def _changed_containers(ours: Json, merged: Json) -> Iterator[tuple[str, str]]:
    containers = {each["name"]: each for each in merged.get("containers", [])}
    for before in ours["containers"]:
        name, after = before["name"], containers.get(before["name"], {})
        for field, reason in _FIXED_IN_CONTAINER.items():
            if before.get(field) != after.get(field):
                yield f"the {field} of {name}", reason
        if any(port not in after.get("ports", []) for port in before["ports"]):
            yield f"the ports of {name}", "the Service sends queries to them"
        if any("hostPort" in port for port in after.get("ports", [])):
            yield f"the host ports of {name}", "a new pod must start beside the old one"


def _changed_spec(ours: Json, merged: Json, config: str) -> Iterator[tuple[str, str]]:
    for field, reason in _FIXED_IN_POD.items():
        if (ours.get(field) or None) != (merged.get(field) or None):
            yield field, reason
    grace = "terminationGracePeriodSeconds"
    if merged.get(grace, 30) < ours[grace]:
        yield f"{grace} to less than {ours[grace]}", _DRAINING
    if merged.get("dnsPolicy") not in ("Default", "None"):
        yield "dnsPolicy", "DNS pods that asked cluster DNS would loop"
    if "requiredDuring" in str(merged.get("affinity", {}).get("podAntiAffinity", {}).keys()):
        yield "podAntiAffinity to a required rule", "a new pod must start beside the old one"
    for volume in ours["volumes"]:
        if config in str(volume) and volume not in merged.get("volumes", []):
            yield f"the volume {volume['name']}", "it holds the config"
    yield from _changed_containers(ours, merged)


def _for_these_containers(patch: Json, ours: Json) -> Json:
    """Leave out what it says of another provider's containers, so that a switch can go ahead."""
    own = {each["name"] for each in ours["spec"]["containers"]}
    containers = (patch.get("spec") or {}).get("containers")
    if patching.REPLACE in (containers or ()):
        problem = "it replaces the list of containers, and so the DNS server itself"
        raise bad_option("pod-template", problem, "take `$patch: replace` out there")
    for each in containers or ():
        if each["name"] not in (*own, *CONTAINERS) and not each.get("image"):
            problem = f"the container {each['name']} is not in the pod, and has no image"
            raise bad_option("pod-template", problem, f"name one of {', '.join(sorted(own))}")
    if not containers:
        return patch
    kept = [each for each in containers if each["name"] in own or each["name"] not in CONTAINERS]
    return patch | {"spec": patch["spec"] | {"containers": list(map(_with_whole_probe, kept))}}


def _with_whole_probe(container: Json) -> Json:
    """Have its startup probe replace ours, as a probe that merged both handlers is invalid."""
    if not (probe := container.get("startupProbe")) or not probe.keys() & _HANDLERS:
        return container
    return container | {"startupProbe": probe | patching.REPLACE}


def apply(ours: Json, patch: Json, selector: dict[str, str], config: str) -> Json:
    """Return the pod template with the patch merged in, or raise if the patch is unsafe.

    `selector` holds the labels that Services select by, and `config` names the ConfigMap.
    """
    if not patch:
        return ours
    merged = patching.merge(ours, _for_these_containers(patch, ours))
    spec = {"affinity": {}} | merged.get("spec", {})
    changes = (*_changed_marks(ours, merged, selector), *_changed_spec(ours["spec"], spec, config))
    for what, reason in changes:
        raise bad_option("pod-template", f"it changes {what}, but {reason}", "take that out")
    return merged | {"spec": spec}
