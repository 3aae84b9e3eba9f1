"""The pods: why one is not there, does not start, crashes, or does not answer."""

import re
from collections.abc import Iterator

from cluster_dns.diagnosis import remedies
from cluster_dns.diagnosis.hops import config, log_rules
from cluster_dns.diagnosis.logs import RECENT, Log
from cluster_dns.diagnosis.measurements import Measurements
from cluster_dns.diagnosis.snapshot import DnsPod, Snapshot
from cluster_dns.dns.questions import has_fresh_label
from cluster_dns.model.findings.diagnoses import Diagnosis
from cluster_dns.model.findings.messages import short_reason, shorten
from cluster_dns.model.findings.redaction import redact_log
from cluster_dns.model.findings.status import Finding, Severity
from cluster_dns.model.inputs.settings import Mode
from cluster_dns.model.objects import manifests, names
from cluster_dns.model.objects.names import Json, key_of
from cluster_dns.model.objects.services import selector_of
from cluster_dns.model.state import summaries
from cluster_dns.model.state.observed import is_running
from cluster_dns.traffic import query_log

_STARTING = 30  # seconds in which a pod may be unready without a cause
_STILL_FAILING = 90  # seconds within which a watch that fails is tried again
_RECENT_KILL = 3600
_MAX_QUOTES = 3
_OF_IMAGES = ("ErrImagePull", "ImagePullBackOff", "ErrImageNeverPull", "InvalidImageName")


def _statuses(each: DnsPod) -> list[Json]:
    status = each.manifest.get("status", {})
    unfinished = (c for c in status.get("initContainerStatuses", ()) if not c["ready"])
    return [*unfinished, *status.get("containerStatuses", ())]


def _describe(each: DnsPod) -> str:
    return f"see `{remedies.kubectl(each.pod.namespace, 'describe', 'pod', each.pod.name)}`"


def _event(each: DnsPod, pattern: str) -> str:
    said = (f"{event.get('reason')}: {event.get('message', '')}" for event in each.events)
    return next((text for text in said if re.search(pattern, text)), "")


def _of_workload(dns: Snapshot, workload: Json) -> Finding | None:
    key, status = key_of(workload), workload.get("status", {})
    if key.kind == "Deployment" and not is_running(workload):
        scale = remedies.kubectl(key.namespace, "scale", f"deployment/{key.name}", "--replicas=2")
        remedy = remedies.unless_managed(dns, remedies.run(scale))
        return Diagnosis.NO_REPLICAS(remedy, "replicas: 0", workload=key, state="is scaled to zero")
    if status.get("desiredNumberScheduled") == 0 and manifests.is_seen_by_controller(workload):
        evidence = f"nodeSelector: {manifests.pod_spec(workload).get('nodeSelector', {})}"
        remedy = "correct its node selector, affinity or tolerations"
        return Diagnosis.NO_REPLICAS(remedy, evidence, workload=key, state="suits no node")
    if refusal := manifests.condition(workload, "ReplicaFailure").get("message"):
        remedy = "remove what refuses them"
        if account := re.search(r'serviceaccount "([^"]+)" not found', refusal):
            create = remedies.kubectl(key.namespace, "create", "serviceaccount", account[1])
            remedy = remedies.unless_managed(dns, remedies.run(create, remedies.restart(key)))
        return Diagnosis.PODS_NOT_CREATED(
            remedy, refusal, workload=key, reason=shorten(short_reason(refusal))
        )
    if not dns.all_pods and not dns.dead and key.namespace == dns.namespace:
        remedy = f"see `{remedies.kubectl(key.namespace, 'describe', key.kind.lower(), key.name)}`"
        reason = (
            "it is paused" if workload["spec"].get("paused") else "its controller has made none"
        )
        return Diagnosis.PODS_NOT_CREATED(remedy, workload=key, reason=reason)
    return None


def _unscheduled(dns: Snapshot, each: DnsPod) -> Finding | None:
    message = manifests.condition(each.manifest, "PodScheduled").get("message", "")
    if not message and dns.now - each.pod.created < _STARTING:
        return None
    reason = short_reason(message) or "no scheduler has looked at it"
    remedy = "make room on a node, or correct the pods' selector, affinity or tolerations"
    if cordoned := [name for name, node in dns.nodes.items() if node["spec"].get("unschedulable")]:
        remedy = remedies.run(remedies.kubectl("", "uncordon", cordoned[0]))
    for name, node in dns.nodes.items():
        said = manifests.condition(node, "Ready").get("message", "")
        if "NetworkPluginNotReady" in said or "cni" in said.lower():
            reason, message = f"{name} has no working network plugin (CNI)", said
            remedy = "install or repair the network plugin"
    return Diagnosis.POD_UNSCHEDULABLE(remedy, message, pod=each, reason=shorten(reason))


def _not_started(dns: Snapshot, each: DnsPod) -> Finding | None:
    for container in _statuses(each):
        waiting = container.get("state", {}).get("waiting", {})
        reason, message = waiting.get("reason"), waiting.get("message", "")
        if reason in _OF_IMAGES:
            remedy = (
                "set image-registry or coredns-image"
                if dns.is_managed
                else "correct the image, or its pull secret"
            )
            evidence = _event(each, "^Failed: Failed to pull") or f"{reason}: {message}"
            return Diagnosis.IMAGE_NOT_PULLED(remedy, evidence, pod=each, image=container["image"])
        if reason and reason != "CrashLoopBackOff" and (said := message or _event(each, "^Failed")):
            return Diagnosis.POD_CANNOT_START(
                _describe(each), f"{reason}: {said}", pod=each, reason=shorten(said)
            )
    return None


def _last_end(each: DnsPod) -> Json:
    """Return how a container last ended, and of several, one that was killed for memory."""
    ends = [
        c.get("state", {}).get("terminated") or c.get("lastState", {}).get("terminated")
        for c in _statuses(each)
    ]
    return max(filter(None, ends), key=lambda end: end.get("reason") == "OOMKilled", default={})


def _out_of_memory(dns: Snapshot, each: DnsPod) -> Finding:
    limits = (
        c.get("resources", {}).get("limits", {}).get("memory")
        for c in each.manifest["spec"]["containers"]
    )
    limit = next((f", at its limit of {value}" for value in limits if value), "")
    remedy = (
        "run `recommend-resources`, and raise the limit in resources"
        if dns.is_managed
        else "raise its memory limit"
    )
    return Diagnosis.POD_OUT_OF_MEMORY(
        remedy, f"{each.pod.restarts} restart(s)", pod=each, limit=limit
    )


def _probe_fails(dns: Snapshot, each: DnsPod, probe: str, plugin: str) -> Finding | None:
    """Explain a probe that fails: by a Corefile without its plugin, or by the kubelet's event."""
    specs = (
        c.get(f"{probe}Probe", {}).get("httpGet", {}) for c in each.manifest["spec"]["containers"]
    )
    is_probed = any(spec.get("path") == f"/{plugin}" for spec in specs)
    event = _event(each, f"(?i){probe} probe")
    if is_probed and each.config and each.config.corefile and not each.config.directives(plugin):
        remedy = remedies.change(dns, "corefile as it was", f"add `{plugin}`")
        reason = f"the Corefile has no `{plugin}` plugin"
        return Diagnosis.PROBE_FAILS(remedy, event, pod=each, probe=probe, reason=reason)
    reason = shorten(event.partition("failed: ")[2] or event)
    return (
        Diagnosis.PROBE_FAILS(_describe(each), event, pod=each, probe=probe, reason=reason)
        if event
        else None
    )


def _crash(dns: Snapshot, each: DnsPod, end: Json) -> Finding:
    if end.get("reason") == "OOMKilled":
        return _out_of_memory(dns, each)
    rules, words = log_rules.AT_START | log_rules.WHILE_RUNNING, each.log.last_words
    # What it last said comes first, as an error long before need not be what ended it.
    if found := log_rules.explain(dns, each, Log((words,) if words else ()), rules):
        return found
    was_killed = end.get("exitCode") in (0, 137, 143)
    if was_killed and (found := _probe_fails(dns, each, "liveness", "health")):
        return found
    if not words and (found := log_rules.explain(dns, each, each.log, rules)):
        return found
    said = str(words or "") or redact_log(end.get("message", "").strip().rpartition("\n")[2])
    ended = f"{end.get('reason', 'Error')}, exit code {end.get('exitCode')}"
    logs = remedies.kubectl(dns.namespace, "logs", "--previous", "--all-containers", each.pod.name)
    remedy = f"see `{logs}`"
    return Diagnosis.POD_CRASHES(
        remedy, f"{ended}: {said}", pod=each, reason=shorten(said) or ended
    )


def _not_ready(dns: Snapshot, each: DnsPod, is_only_hope: bool) -> Finding | None:
    found = log_rules.explain(dns, each, each.log, log_rules.WHILE_RUNNING)
    waits = each.log.find("waiting for Kubernetes API|Still waiting on|Plugins not ready")
    found = found or (None if waits else _probe_fails(dns, each, "readiness", "ready"))
    if found or (dns.now - each.pod.created < _STARTING and not is_only_hope):
        return found
    said = next(map(str, each.log.errors), "") or _event(each, "") or each.pod.waiting_for
    if waits:
        remedy = (
            f"check its ServiceAccount's rights, and the way from {each.pod.node} to "
            f"{dns.api_address}:443"
        )
        reason = "it has not been able to read Services from it"
        return Diagnosis.API_NOT_REACHED(remedy, said or str(waits[0]), pod=each, reason=reason)
    reason = shorten(said) or "it gives no reason, and may still be starting"
    return Diagnosis.POD_NOT_READY(_describe(each), said, pod=each, reason=reason)


def _ready(dns: Snapshot, each: DnsPod, seen: Measurements) -> Finding | None:
    answer = seen.answers.get(each.pod.name)
    if answer and not seen.is_right(answer) and not config.hides_cluster_names(dns, each, answer):
        said = next(map(str, each.log.recent.errors), "")
        remedy = remedies.run(remedies.kubectl(dns.namespace, "delete", "pod", each.pod.name))
        silent = Diagnosis.POD_DOES_NOT_ANSWER(remedy, said, pod=each, answer=answer)
        return log_rules.explain(dns, each, each.log.recent, log_rules.WHILE_RUNNING) or silent
    # It answers from what it once read, so only an error that goes on matters.
    since = min(_STILL_FAILING, dns.now - (each.pod.ready_since or 0) - 1)
    latest = Log(tuple(line for line in each.log.recent.lines if line.age < since))
    found = log_rules.explain(dns, each, latest, log_rules.WHILE_RUNNING)
    return found and found.at_most(Severity.DEGRADED)


def _of_pod(dns: Snapshot, each: DnsPod, seen: Measurements, is_only_hope: bool) -> Finding | None:
    pod, end = each.pod, _last_end(each)
    if dns.is_joining(pod.pinned_to):
        return None
    if not pod.node:
        return _unscheduled(dns, each)
    if (node := dns.nodes.get(pod.node)) and not summaries.node(node).ready:
        remedy = (
            f"repair {pod.node}, or run "
            f"`{remedies.kubectl(dns.namespace, 'delete', 'pod', pod.name)}`"
        )
        evidence = manifests.condition(node, "Ready").get("message", "")
        return Diagnosis.POD_NODE_DOWN(remedy, evidence, pod=each, node=pod.node)
    if found := _not_started(dns, each):
        return found
    ended_ago = dns.now - manifests.seconds(end["finishedAt"]) if end.get("finishedAt") else 0
    is_stopped = any("running" not in container.get("state", {}) for container in _statuses(each))
    is_looping = ended_ago < RECENT and pod.crashes > (1 if pod.ready else 0)
    if end and end.get("reason") != "Unknown" and (is_stopped or is_looping):
        return _crash(dns, each, end)
    found = _ready(dns, each, seen) if pod.ready else _not_ready(dns, each, is_only_hope)
    if not found and end.get("reason") == "OOMKilled" and ended_ago < _RECENT_KILL:
        return _out_of_memory(dns, each).at_most(Severity.PROBLEM)
    return found


def _quotes(each: DnsPod, finding: Finding | None) -> Iterator[Finding]:
    """Yield the newest of each kind of error that the finding does not show, nor a forwarder's."""
    shown = {re.sub(r"[0-9]+", "", finding.evidence[-80:])} if finding else set()
    count = 0
    for line in each.log.errors:
        failure = query_log.failure(line.raw)
        if failure and (failure.resolver or has_fresh_label(failure.name)):
            continue
        kind = re.sub(r"[0-9]+", "", failure.reason if failure else str(line)[-80:])
        if kind not in shown and (count := count + 1) <= _MAX_QUOTES:
            shown.add(kind)
            when = "before its last restart" if line.is_previous else f"{line.age:,.0f} s ago"
            yield Diagnosis.ERROR_IN_LOG(
                "", f"{when}: {line}", pod=each, line=shorten(str(line), 300)
            )


def _weaknesses(dns: Snapshot, serving: list[DnsPod]) -> Iterator[Finding]:
    for node, dead in dns.dead.items():
        values = {"count": f"{dead.count:,}", "node": node, "reason": dead.reason}
        finding = Diagnosis.DEAD_PODS(f"repair {node}", dead.reason, **values)
        finding = finding if dead.is_flood else finding.at_most(Severity.NOTE)
        yield finding if dns.all_pods else finding._replace(severity=Severity.DOWN)
    if serving and len({pod.node for pod in dns.all_pods}) == 1 and len(dns.nodes) > 1:
        yield Diagnosis.SINGLE_NODE(
            "run at least two, on different nodes", node=serving[0].pod.node
        )
    if any(not each.pod.readiness_port for each in serving):
        yield Diagnosis.NO_READINESS_PROBE("give them a readiness probe")


def check(dns: Snapshot, seen: Measurements) -> Iterator[Finding]:
    ready = (each for each in dns.servers if each.pod.ready)
    serving = [
        e
        for e in ready
        if e.pod.name not in seen.answers or seen.is_right(seen.answers[e.pod.name])
    ]
    worst = Severity.DEGRADED if serving else Severity.DOWN
    if dns.service and selector_of(dns.service) and not dns.workloads and not dns.all_pods:
        remedy = remedies.unless_managed(dns, "install it again, or run `apply`")
        is_commands = dns.record.ownership.owner.startswith(f"{names.COMMAND_LINE}/")
        if dns.is_managed and is_commands and dns.record.settings.mode is Mode.RECONCILE:
            remedy = "ours has been deleted; run `repair`"
        yield Diagnosis.WORKLOAD_MISSING(remedy, service=key_of(dns.service))
    for workload in dns.workloads:
        if (found := _of_workload(dns, workload)) and (is_running(workload) or not serving):
            yield found.at_most(worst)
    for each in dns.pods:
        if finding := _of_pod(dns, each, seen, is_only_hope=not serving):
            yield finding.at_most(worst)
        elif each.pod.restarts:
            yield Diagnosis.POD_RESTARTED(
                "", pod=each, count=each.pod.restarts, reason=each.pod.last_end
            )
        yield from _quotes(each, finding)
    yield from _weaknesses(dns, serving)
