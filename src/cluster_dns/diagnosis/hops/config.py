"""The config: that it is the one that is served, and that it answers what a cluster needs."""

import re
from collections.abc import Iterable, Iterator
from itertools import takewhile
from typing import NamedTuple

from cluster_dns.diagnosis import explain, plugin_chain, remedies
from cluster_dns.diagnosis.measurements import Measurements
from cluster_dns.diagnosis.pod_config import PodConfig
from cluster_dns.diagnosis.snapshot import DnsPod, Snapshot
from cluster_dns.dns import forwarded_zones
from cluster_dns.dns.corefile.editing import compatibility
from cluster_dns.dns.corefile.servers import zone_name
from cluster_dns.dns.corefile.syntax import Entry
from cluster_dns.dns.questions import Answer, fresh_label
from cluster_dns.model import spread
from cluster_dns.model.answers.fact_key import FactKind
from cluster_dns.model.answers.facts import FORWARDERS, NO_FORWARDER, NODE_RESOLVERS, OUTSIDE
from cluster_dns.model.answers.rules import within
from cluster_dns.model.findings.diagnoses import Diagnosis
from cluster_dns.model.findings.messages import shorten
from cluster_dns.model.findings.status import Finding, Hop, Severity
from cluster_dns.model.objects import manifests
from cluster_dns.model.objects.names import Json, Role, key_of

_MAX_ZONE_FILES = 20
LIMITS = ("labels", "namespace_labels", "namespaces")  # which hide some Services from DNS
_LOOPBACK = re.compile(r"127\.[0-9.]+|::1|lo|localhost")


def denies_outside_names(config: PodConfig) -> bool:
    """Say whether outside names are denied on purpose, as on a cluster with no way out."""
    for_all = (each for each in config.directives("template") if not each.all("match"))
    is_templated = any(each.arguments[2:] in ([], ["."]) and each.all("rcode") for each in for_all)
    values = config.facts[OUTSIDE].values if OUTSIDE in config.facts else ()
    return values == ("none",) or (values == (NO_FORWARDER,) and is_templated)


def stops_outside_names(config: PodConfig) -> str | None:
    """Return what keeps outside names from their forwarder, if anything."""
    name = forwarded_zones.outside_domain(config.facts)
    corefile = config.corefile
    return plugin_chain.stopped_before(corefile, name, "forward") if corefile else None


def _only_bound_to(blocks: Iterable[Entry]) -> str:
    """Return the loopback address that these blocks listen on, if they listen on no other."""
    bound = [word for block in blocks for entry in block.all("bind") for word in entry.arguments]
    return bound[0] if bound and all(map(_LOOPBACK.fullmatch, bound)) else ""


def hides_cluster_names(dns: Snapshot, each: DnsPod, answer: Answer | None) -> str | None:
    """Return what in a pod's config keeps it from answering the cluster's names, if anything."""
    config = each.config
    if not config or not config.corefile or each.pod.role is Role.CACHE:
        return None
    name = f"kubernetes.default.svc.{config.server.domain or dns.domain}"
    blocks = config.corefile.answering(name)
    if loopback := _only_bound_to(blocks):
        return f"`bind {loopback}` keeps other pods out"
    if not any(block.all("kubernetes") for block in blocks):
        forwards = any(block.all("forward") for block in blocks) and (not answer or answer.records)
        is_cache = (
            forwards and not config.corefile.domains() and blocks[0].name.strip(".:0123456789")
        )
        return (
            None
            if is_cache
            else f"the block `{' '.join(blocks[0].words) if blocks else '.'}` has no `kubernetes`"
        )
    if reason := plugin_chain.stopped_before(config.corefile, name, "kubernetes"):
        return reason
    if not answer or dns.api_address in answer.records or not answer.is_a_reply:
        return None
    if answer.outcome == "REFUSED" and any(block.all("acl") for block in blocks):
        return "its `acl` refuses them"
    if limit := kubernetes_setting(config, *LIMITS):
        return limit
    rule = next(explain.explain(config.facts, dns.domain, name, lambda _: config.source))
    return None if rule.is_clusters else f"{name} gives {answer}, by {rule}"


def kubernetes_setting(config: PodConfig, *names: str) -> str | None:
    """Describe the first of these settings that the `kubernetes` plugin has."""
    settings = (each for plugin in config.directives("kubernetes") for each in plugin.children)
    return next(
        (f"`kubernetes` has `{' '.join(e.words)}`" for e in settings if e.name in names), None
    )


def _cluster_names(dns: Snapshot, seen: Measurements) -> Iterator[Finding]:
    for each in dns.servers:
        answer = seen.answers.get(each.pod.name)
        if each.config and (reason := hides_cluster_names(dns, each, answer)):
            remedy = remedies.change(dns, "corefile as it was", "correct that")
            evidence = f"{each} gives {answer}" if answer else ""
            finding = Diagnosis.CLUSTER_NAMES_NOT_SERVED(
                remedy, evidence, source=each.config.source, reason=reason
            )
            # A right answer comes from an older config, or by a port-forward to the loopback.
            blocks = each.config.corefile.answering(dns.domain) if each.config.corefile else []
            is_latent = seen.is_right(answer) and not _only_bound_to(blocks)
            yield finding.at_most(Severity.PROBLEM) if is_latent else finding


def _changed_at(dns: Snapshot, config: PodConfig) -> float:
    """Return when its ConfigMap's data was last written, as far as the field managers show."""
    entries = (
        dns.configmaps.get(config.server.source, {}).get("metadata", {}).get("managedFields", ())
    )
    return max(
        (manifests.seconds(e.get("time")) for e in entries if "f:data" in e["fieldsV1"]), default=0
    )


class _NotLoaded(NamedTuple):
    reason: str
    evidence: str = ""
    needs_restart: bool = False  # and no correction


def _why_not_loaded(dns: Snapshot, each: DnsPod, config: PodConfig) -> _NotLoaded | None:
    """Return why a running pod has not loaded its ConfigMap."""
    if config.error:
        return _NotLoaded(f"that cannot be parsed (line {config.error.line}: {config.error})")
    last = each.log.find(r"reload failed: (.*)|Restart failed: (.*)|Reloading complete")
    if last and not last[0].is_previous and (error := last[1][1] or last[1][2]):
        cause = shorten(error.rpartition("failed: ")[2], 120)
        return _NotLoaded(f"its reload failed: {cause}", str(last[0]))
    running = (c["state"].get("running", {}) for c in each.manifest["status"]["containerStatuses"])
    started = min(manifests.seconds(state.get("startedAt")) for state in running)
    if (
        not config.corefile
        or not 0 < started < _changed_at(dns, config)
        or each.pod.role is not Role.FOREIGN
    ):
        return None
    evidence = (
        f"the ConfigMap changed {_changed_at(dns, config) - started:,.0f} s after the pod started"
    )
    mounts = config.server.container.get("volumeMounts", ())
    if any(mount.get("subPath") and "Corefile" in mount["mountPath"] for mount in mounts):
        return _NotLoaded("a file that is mounted with subPath is never updated", evidence, True)
    if config.directives("reload"):
        return None
    return _NotLoaded("the Corefile has no `reload`", evidence, True)


def _not_loaded(dns: Snapshot) -> Iterator[Finding]:
    for each in dns.servers:
        if each.pod.ready and each.config and (found := _why_not_loaded(dns, each, each.config)):
            reason, evidence, needs_restart = found
            remedy = remedies.change(dns, "corefile", "correct it before a pod restarts")
            if needs_restart:
                remedy = remedies.run(*(remedies.restart(key_of(w)) for w in dns.workloads[:1]))
            yield Diagnosis.CONFIG_NOT_LOADED(
                remedy, evidence, pod=each, source=each.config.source, reason=reason
            )


def _forwarders(dns: Snapshot, config: PodConfig, seen: Measurements) -> Iterator[Finding]:
    spec: Json = next((each.manifest["spec"] for each in dns.servers), {})
    own_resolvers = spec.get("dnsConfig", {}).get("nameservers", [])
    asks_itself = dns.address in own_resolvers or (
        spec.get("dnsPolicy") == "ClusterFirst" and not spec.get("hostNetwork")
    )
    change = remedies.change(dns, "upstreams", "forward to a resolver outside the cluster")
    for key, fact in ((key, fact) for key, fact in config.facts.items() if key.kind in FORWARDERS):
        blocks = config.corefile.answering(key.subject) if config.corefile and key.subject else []
        if any(block.all("rewrite") for block in blocks):
            continue  # it asks itself another name, which is how a rewrite leaves its block
        for resolver in fact.values:
            is_local = (
                _LOOPBACK.fullmatch(resolver) and 53 in config.ports and not spec.get("hostNetwork")
            )
            if resolver == NODE_RESOLVERS and asks_itself:
                named = f"its /etc/resolv.conf under dnsPolicy {spec.get('dnsPolicy')}"
                remedy = f"give the pods dnsPolicy Default, or {change}"
                yield Diagnosis.FORWARDS_TO_ITSELF(
                    remedy, source=config.source, zone=key, resolver=named
                )
            elif resolver == dns.address or is_local:
                yield Diagnosis.FORWARDS_TO_ITSELF(
                    change, source=config.source, zone=key, resolver=resolver
                )
    has_none = OUTSIDE in config.facts and config.facts[OUTSIDE].values == (NO_FORWARDER,)
    if has_none and not denies_outside_names(config):
        asked = [seen.question(e, f"{fresh_label()}.invalid", "A") for e in seen.replying[:1]]
        answer = next(iter(seen.ask(asked).values()), None)
        if not answer or not answer.resolved:
            remedy = remedies.change(
                dns, "upstreams, to none if there is no way out", "add `forward . /etc/resolv.conf`"
            )
            yield Diagnosis.NO_FORWARDER(
                remedy, f"a pod gives {answer}" if answer else "", source=config.source
            )


def _plugin_order(dns: Snapshot, config: PodConfig) -> Iterator[Finding]:
    """Yield the names that their own block keeps from the plugin that would answer them."""
    if reason := stops_outside_names(config):
        remedy = remedies.change(dns, "corefile", "add `fallthrough`, or narrow its zones")
        yield Diagnosis.OUTSIDE_NAMES_NOT_FORWARDED(remedy, source=config.source, reason=reason)
    for block in config.corefile.blocks if config.corefile else ():
        resolvers = [word for each in block.all("forward") for word in each.arguments[1:]]
        asks_itself = any(_LOOPBACK.match(each) or dns.address in each for each in resolvers)
        if block.all("kubernetes") or block.all("import") or asks_itself:
            continue
        for rewrite in block.all("rewrite"):
            *_, name, target = ["", "", *takewhile(lambda w: w != "answer", rewrite.arguments)]
            if within(zone_name(target), f"svc.{dns.domain}"):
                remedy = remedies.change(dns, "rewrites", f"add `kubernetes {dns.domain}` to it")
                yield Diagnosis.REWRITTEN_OUT_OF_ITS_BLOCK(
                    remedy, name=name, target=target, source=config.source
                )


def _zone_files(dns: Snapshot, config: PodConfig, seen: Measurements) -> Iterator[Finding]:
    zones = spread.evenly(
        [k for k in config.facts if k.kind is FactKind.ZONE_FILE], _MAX_ZONE_FILES
    )
    asked = {
        zone: seen.question(each, zone.subject, "SOA")
        for zone in zones
        for each in seen.replying[:1]
    }
    answers = seen.ask(asked.values())
    for zone, question in asked.items():
        if answers[question].outcome == "SERVFAIL":
            reason = config.facts[zone].problem or "its file was not loaded"
            yield Diagnosis.ZONE_NOT_LOADED("correct that file", zone=zone.subject, reason=reason)


def _weaknesses(dns: Snapshot, config: PodConfig) -> Iterator[Finding]:
    if not config.corefile:
        return
    if config.version and compatibility.failover_floods(config.corefile, config.version):
        remedy = remedies.change(
            dns, "coredns-image=pinned", "upgrade to 1.14.7, or take `failover` out"
        )
        reason = "repeats a failing query thousands of times with `failover`"
        yield Diagnosis.FAULTY_RELEASE(
            remedy, version=".".join(map(str, config.version)), reason=reason
        )
    containers = (c for each in dns.servers for c in each.manifest["spec"]["containers"])
    has_pause = any("preStop" in container.get("lifecycle", {}) for container in containers)
    if (
        dns.servers
        and not has_pause
        and not any(each.all("lameduck") for each in config.directives("health"))
    ):
        yield Diagnosis.NO_LAME_DUCK("add `lameduck` to `health`")


def check(dns: Snapshot, seen: Measurements) -> Iterator[Finding]:
    yield from _not_loaded(dns)
    yield from _cluster_names(dns, seen)
    if config := dns.config:
        yield from _plugin_order(dns, config)
        yield from _forwarders(dns, config, seen)
        yield from _zone_files(dns, config, seen)
        yield from _weaknesses(dns, config)
    elif dns.workloads or dns.pods:
        dns.gaps.add(
            Hop.CONFIG, "it runs neither CoreDNS nor kube-dns, or no ConfigMap holds its config"
        )
