"""The Service: that it is there, and that its ports and selector lead to the DNS pods."""

from collections.abc import Iterator

from cluster_dns.diagnosis import remedies
from cluster_dns.diagnosis.hops.kubelet import leads_to_dns
from cluster_dns.diagnosis.snapshot import Snapshot
from cluster_dns.model.findings.diagnoses import Diagnosis
from cluster_dns.model.findings.messages import first_few
from cluster_dns.model.findings.status import Finding, Severity
from cluster_dns.model.objects import manifests, names
from cluster_dns.model.objects.names import Json, key_of
from cluster_dns.model.objects.services import live_selector, usual_address
from cluster_dns.model.state import summaries

_ENDPOINTS_WITHIN = 10  # seconds after a pod is ready
PROTOCOLS = ("UDP", "TCP")


def _written(labels: dict[str, str]) -> str:
    return ",".join(f"{key}={value}" for key, value in labels.items())


def _declared_ports(dns: Snapshot) -> list[Json]:
    specs = [each.manifest["spec"] for each in dns.pods] or map(manifests.pod_spec, dns.workloads)
    return [port for spec in specs for each in spec["containers"] for port in each.get("ports", ())]


def pod_ports(dns: Snapshot) -> list[int]:
    """Return the ports on which the pods take queries: as the config says, or else as declared."""
    declared = [
        port["containerPort"] for port in _declared_ports(dns) if port.get("protocol") == "UDP"
    ]
    return list(dns.config.ports if dns.config else ()) or list(dict.fromkeys(declared))


def _port(dns: Snapshot, protocol: str) -> Json:
    name, target = "dns" if protocol == "UDP" else "dns-tcp", next(iter(pod_ports(dns)), 53)
    return {"name": name, "port": 53, "protocol": protocol, "targetPort": target}


def _missing(dns: Snapshot) -> Finding:
    pointed_at = next((each.addresses[0] for each in dns.kubelets.values() if each.addresses), "")
    address = (
        dns.record.address or pointed_at or (dns.api_address and usual_address(dns.api_address))
    )
    remedy = "run `apply`, which installs DNS"
    if dns.workloads:
        selector = dns.workloads[0]["spec"]["selector"].get("matchLabels")
        spec = {
            "clusterIP": address,
            "selector": selector,
            "ports": [_port(dns, p) for p in PROTOCOLS],
        }
        metadata = {"name": names.SERVICE, "namespace": key_of(dns.workloads[0]).namespace}
        service = {"apiVersion": "v1", "kind": "Service", "metadata": metadata, "spec": spec}
        remedy = remedies.run(remedies.create(service))
    where = f" at {pointed_at}, where kubelets send pods" if pointed_at else ""
    evidence = "no Service in any namespace has port 53 and looks like the cluster's DNS"
    return Diagnosis.SERVICE_MISSING(remedies.unless_managed(dns, remedy), evidence, where=where)


def _target_is_wrong(dns: Snapshot, port: Json) -> bool:
    target, right = port["targetPort"], pod_ports(dns)
    if isinstance(target, str):
        alike = (p for p in _declared_ports(dns) if p.get("protocol", "TCP") == port["protocol"])
        target = next((each["containerPort"] for each in alike if each.get("name") == target), 0)
    return bool(right) and target not in right


def _ports(dns: Snapshot, service: Json) -> Iterator[Finding]:
    key, live = key_of(service), service["spec"].get("ports", [])
    evidence = ", ".join(f"{p['port']}/{p['protocol']} to {p['targetPort']}" for p in live)
    for protocol in PROTOCOLS:
        right = _port(dns, protocol)
        severity = Severity.DOWN if protocol == "UDP" else Severity.DEGRADED
        places = (n for n, p in enumerate(live) if (p["port"], p["protocol"]) == (53, protocol))
        if (place := next(places, None)) is None:
            named = [
                p | {"name": p.get("name") or "other"}
                for p in live
                if p.get("name") != right["name"]
            ]
            command = remedies.patch(key, {"spec": {"ports": [right, *named]}})
            remedy = remedies.unless_managed(dns, remedies.run(command))
            finding = Diagnosis.SERVICE_PORT_MISSING(
                remedy, f"its ports: {evidence}", service=key, protocol=protocol
            )
            yield finding.at_most(severity)
        elif _target_is_wrong(dns, live[place]):
            paths = (f"/spec/ports/{n}/targetPort" for n, p in enumerate(live) if p["port"] == 53)
            edits = [
                {"op": "replace", "path": path, "value": right["targetPort"]} for path in paths
            ]
            yield Diagnosis.SERVICE_TARGET_PORT_WRONG(
                remedies.unless_managed(dns, remedies.run(remedies.patch(key, edits))),
                f"its ports: {evidence}",
                service=key,
                protocol=protocol,
                target=live[place]["targetPort"],
                right=right["targetPort"],
            ).at_most(severity)
            return  # that command corrects both


def _selector(dns: Snapshot, service: Json) -> Iterator[Finding]:
    key, selector = key_of(service), live_selector(service)
    templates = (manifests.labels(each["spec"]["template"]) for each in dns.workloads)
    is_right = any(
        manifests.selects(selector, each)
        for each in (*templates, *(p.labels for p in dns.all_pods))
    )
    workload = next(iter(dns.workloads), None)
    if not workload or (not selector and _ready_addresses(dns)):
        return
    labels = dns.record.service.selector if dns.is_managed and dns.record.service else {}
    labels = labels or workload["spec"]["selector"].get("matchLabels", {})
    set_selector = remedies.kubectl(
        key.namespace, "set", "selector", "service", key.name, _written(labels)
    )
    remedy = remedies.unless_managed(dns, remedies.run(set_selector))
    if (namespace := key_of(workload).namespace) != key.namespace:
        remedy = f"make the Service in {namespace} instead, at {dns.address}"
        yield Diagnosis.SERVICE_IN_OTHER_NAMESPACE(
            remedy, service=key, workload=key_of(workload), namespace=namespace
        )
    elif not is_right:
        values = {"selector": _written(selector) or "(none)", "labels": _written(labels)}
        evidence = (
            f"it should select {first_few([pod.name for pod in dns.all_pods]) or 'those pods'}"
        )
        yield Diagnosis.SERVICE_SELECTS_NOTHING(
            remedy, evidence, service=key, workload=key_of(workload), **values
        )
    elif strangers := [pod for pod in dns.strangers if pod.ready]:
        label = next(iter(selector))
        unlabel = remedies.kubectl(key.namespace, "label", "pod", strangers[0].name, f"{label}-")
        remedy = remedy if labels != selector else remedies.run(unlabel)
        pods = first_few([pod.key for pod in strangers])
        yield Diagnosis.SERVICE_SELECTS_OTHER_PODS(
            remedy, f"selector: {_written(selector)}", service=key, pods=pods
        )


def _ready_addresses(dns: Snapshot) -> set[str]:
    endpoints = (endpoint for each in dns.slices or () for endpoint in each.get("endpoints") or ())
    return {
        a for each in endpoints if each["conditions"].get("ready", True) for a in each["addresses"]
    }


def _endpoints(dns: Snapshot, service: Json) -> Iterator[Finding]:
    key, listed = key_of(service), _ready_addresses(dns)
    selected = [
        p for p in dns.all_pods if p.ready and manifests.selects(live_selector(service), p.labels)
    ]
    settled = [pod for pod in selected if dns.now - (pod.ready_since or 0) > _ENDPOINTS_WITHIN]
    if dns.slices is not None and (
        absent := [p for p in settled if listed.isdisjoint(p.addresses)]
    ):
        evidence = f"its EndpointSlices lack {first_few([pod.key for pod in absent])}"
        finding = Diagnosis.ENDPOINTS_STALE(
            "check that kube-controller-manager runs", evidence, service=key
        )
        yield finding if len(absent) == len(selected) else finding.at_most(Severity.PROBLEM)
    if service["spec"].get("internalTrafficPolicy") == "Local" and selected:
        ready = {name for name, node in dns.nodes.items() if summaries.node(node).ready}
        without = sorted(ready - {pod.node for pod in selected})
        is_unknown = not dns.nodes and all(each["kind"] != "DaemonSet" for each in dns.workloads)
        if without or is_unknown:
            remedy = remedies.run(
                remedies.patch(key, {"spec": {"internalTrafficPolicy": "Cluster"}})
            )
            evidence = f"its pods are on {first_few(sorted({pod.node for pod in selected}))}"
            yield Diagnosis.SERVICE_LOCAL_ONLY(
                remedy, evidence, service=key, nodes=first_few(without) or "any other node"
            )


def check(dns: Snapshot) -> Iterator[Finding]:
    if not (service := dns.service):
        given = [each.addresses[0] for each in dns.kubelets.values() if each.addresses]
        if not given or not all(leads_to_dns(dns, address) for address in given):
            yield _missing(dns)
    elif not dns.address:
        remedy = "delete it, and make it again at the kubelets' clusterDNS address"
        yield Diagnosis.SERVICE_HAS_NO_ADDRESS(remedy, service=key_of(service))
    else:
        yield from _ports(dns, service)
        yield from _selector(dns, service)
        yield from _endpoints(dns, service)
