"""Summarise a pod or a node as what the state machine needs."""

from collections.abc import Collection, Iterator

from cluster_dns.model.findings.messages import short_reason, shorten
from cluster_dns.model.objects import images, manifests, names
from cluster_dns.model.objects.names import Json, Key, Role
from cluster_dns.model.state.observed import DeadPods, Node, Pod

_STUCK = (
    *("CreateContainerConfigError", "CreateContainerError", "ErrImageNeverPull", "ErrImagePull"),
    *("ImagePullBackOff", "InvalidImageName", "RunContainerError"),
)


def _failure_reason(container: Json) -> str | None:
    """Return why the container cannot run, if that is clear."""
    waiting = container.get("state", {}).get("waiting", {})
    if waiting.get("reason") in _STUCK:
        return f"{waiting['reason']}: {waiting.get('message', container['image'])}"
    ended = container.get("lastState", {}).get("terminated")
    # One crash may be chance. A second one is a reason.
    crashes = container["restartCount"] + ("running" not in container.get("state", {}))
    if ended and crashes > 1 and not container["ready"]:
        last_words = ended.get("message", "").strip().rpartition("\n")[2]
        if ended.get("reason") == "OOMKilled":  # which its last words say nothing of
            last_words = "OOMKilled, so raise its memory limit"
        return f"CrashLoopBackOff: {last_words or ended.get('reason', 'it exited')}"
    return None


def _last_end(container: Json) -> str:
    return str(container.get("lastState", {}).get("terminated", {}).get("reason", ""))


def _pinned_to(spec: Json) -> str:
    rule = spec.get("affinity", {}).get("nodeAffinity", {})
    terms = rule.get("requiredDuringSchedulingIgnoredDuringExecution", {})
    fields = [f for term in terms.get("nodeSelectorTerms", []) for f in term.get("matchFields", [])]
    return next((field["values"][0] for field in fields if field["operator"] == "In"), "")


def _probes(spec: Json, kind: str) -> Iterator[tuple[int, str]]:
    for container in spec["containers"]:
        probe = container.get(kind, {})
        target = probe.get("httpGet") or probe.get("tcpSocket") or {}
        named = {p.get("name"): p["containerPort"] for p in container.get("ports", [])}
        port = target.get("port")
        is_plain = target.get("scheme", "HTTP") == "HTTP" and not target.get("httpHeaders")
        if number := (port if isinstance(port, int) else port and named.get(port)):
            yield number, target.get("path", "") if is_plain else ""


def _metrics_ports(manifest: Json) -> Iterator[int]:
    for container in manifest["spec"]["containers"]:
        named = (port for port in container.get("ports", []) if "metrics" in port.get("name", ""))
        yield from (port["containerPort"] for port in named)
    if (marked := manifests.annotations(manifest).get("prometheus.io/port", "")).isdecimal():
        yield int(marked)


def _waiting_for(container: Json) -> str:
    waiting = container.get("state", {}).get("waiting", {})
    return ": ".join(filter(None, (waiting.get("reason"), waiting.get("message"))))


def workload_of(controller: Key) -> Key:
    """Return the workload behind a pod's controller. A ReplicaSet is named after it."""
    if controller.kind != "ReplicaSet":
        return controller
    return Key("Deployment", controller.name.rpartition("-")[0], controller.namespace)


def pod(manifest: Json, deleted_workloads: Collection[Key]) -> Pod:
    metadata, spec, status = manifest["metadata"], manifest["spec"], manifest.get("status", {})
    containers = status.get("containerStatuses", [])
    gated = {"conditionType": names.TAKES_QUERIES} in spec.get("readinessGates", [])
    ready = manifests.condition(manifest, "ContainersReady" if gated else "Ready")
    scheduled = manifests.condition(manifest, "PodScheduled")
    stuck = not spec.get("nodeName") and scheduled.get("reason") == "Unschedulable"
    configs = [source["name"] for _, source in manifests.configmap_sources(spec)]
    owners = (each for each in metadata.get("ownerReferences", []) if each.get("controller"))
    controller = next((Key(o["kind"], o["name"], metadata["namespace"]) for o in owners), None)
    return Pod(
        name=metadata["name"],
        namespace=metadata["namespace"],
        labels=manifests.labels(manifest),
        annotations=manifests.annotations(manifest),
        node=spec.get("nodeName", ""),
        addresses=tuple(each["ip"] for each in status.get("podIPs", [])),
        created=manifests.seconds(metadata["creationTimestamp"]),
        ready_since=(
            manifests.seconds(ready.get("lastTransitionTime"))
            if ready.get("status") == "True"
            else None
        ),
        deletion_deadline=manifests.seconds(metadata.get("deletionTimestamp")) or None,
        restarts=sum(each["restartCount"] for each in containers),
        crashes=max((each["restartCount"] for each in containers), default=0),
        last_end=max(
            map(_last_end, containers), key=lambda why: (why == "OOMKilled", why), default=""
        ),
        failure_reason=next(filter(None, map(_failure_reason, containers)), None),
        waiting_for=next(filter(None, map(_waiting_for, containers)), ""),
        unschedulable=f"Unschedulable: {short_reason(scheduled.get('message', ''))}"
        if stuck
        else "",
        pinned_to=_pinned_to(spec),
        controller=controller,
        owner_is_deleted=controller is not None and workload_of(controller) in deleted_workloads,
        readiness_port=next((port for port, _ in _probes(spec, "readinessProbe")), 0),
        liveness=tuple(_probes(spec, "livenessProbe")),
        metrics_ports=tuple(_metrics_ports(manifest)),
        runs_dnsmasq=any("dnsmasq" in each["image"] for each in spec["containers"]),
        uses=frozenset([*configs, spec.get("serviceAccountName", "")]),
    )


def with_dead(before: DeadPods | None, manifest: Json) -> DeadPods:
    """Add a failed pod to the count for its node."""
    status = manifest["status"]
    ended = [
        each.get("state", {}).get("terminated", {}) for each in status.get("containerStatuses", [])
    ]
    words = [
        *(each.get("reason") for each in ended[:1]),
        status.get("message") or status.get("reason"),
    ]
    reason = shorten(": ".join(filter(None, words)) or "Failed", 100).rstrip(".")
    canary = manifests.labels(manifest).get(names.ROLE) == Role.CANARY
    before = before or DeadPods(0, reason)
    return DeadPods(before.count + 1, before.reason, before.canary or canary)


def node(manifest: Json) -> Node:
    def holds(kind: str) -> bool:
        return bool(manifests.condition(manifest, kind).get("status") == "True")

    network = manifests.condition(manifest, "NetworkUnavailable")
    return Node(
        name=manifest["metadata"]["name"],
        ready=holds("Ready"),
        under_pressure=any(map(holds, ("DiskPressure", "MemoryPressure", "PIDPressure"))),
        labels=manifests.labels(manifest),
        taints=tuple(manifest.get("spec", {}).get("taints", [])),
        version=images.version(manifest["status"].get("nodeInfo", {}).get("kubeletVersion", "")),
        is_dual_stack=len(manifest.get("spec", {}).get("podCIDRs", ())) > 1,
        runs_cilium=network.get("reason") == "CiliumIsUp",
    )
