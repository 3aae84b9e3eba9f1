"""The errors in a DNS pod's log whose cause and remedy are known."""

import re
from collections.abc import Callable

from cluster_dns.diagnosis import remedies
from cluster_dns.diagnosis.logs import Log
from cluster_dns.diagnosis.snapshot import DnsPod, Snapshot
from cluster_dns.model.findings.diagnoses import Diagnosis
from cluster_dns.model.findings.messages import shorten
from cluster_dns.model.findings.status import Finding

Rule = Callable[[Snapshot, DnsPod, re.Match[str]], Finding]
_NEEDED = "endpoints,endpointslices.discovery.k8s.io,namespaces,pods,services"


def _loop(dns: Snapshot, each: DnsPod, match: re.Match[str]) -> Finding:
    change = remedies.change(dns, "upstreams", "forward to a resolver outside the cluster")
    kubelet = (
        "on a node with systemd-resolved, set the kubelet's resolvConf to "
        "/run/systemd/resolve/resolv.conf"
    )
    if each.manifest["spec"].get("dnsPolicy", "").startswith("ClusterFirst"):
        kubelet = "give the pods dnsPolicy Default, as they now ask cluster DNS"
    return Diagnosis.FORWARDING_LOOP(f"{change}; or {kubelet}", match.string, pod=each)


def _corefile(dns: Snapshot, each: DnsPod, match: re.Match[str]) -> Finding:
    remedy = remedies.change(dns, "corefile as it was", "correct the Corefile")
    return Diagnosis.COREFILE_REJECTED(remedy, match.string, pod=each, reason=shorten(match[0]))


def _port(dns: Snapshot, each: DnsPod, match: re.Match[str]) -> Finding:
    remedy = "give the container the capability NET_BIND_SERVICE, and allow privilege escalation"
    if "in use" in match[0]:
        remedy = "stop what else listens there, or move one of the two to another port"
    elif "cannot assign" in match[0]:
        remedy = remedies.change(dns, "corefile as it was", "take `bind` out")
    return Diagnosis.PORT_NOT_OPENED(remedy, match.string, pod=each, reason=match[0])


def forbidden(dns: Snapshot, each: DnsPod, resource: str, evidence: str) -> Finding:
    account = each.manifest["spec"].get("serviceAccountName", "default")
    role, subject = f"{account}-reads-services", f"--serviceaccount={dns.namespace}:{account}"
    commands = (
        remedies.kubectl(
            "", "create", "clusterrole", role, "--verb=list,watch", f"--resource={_NEEDED}"
        ),
        remedies.kubectl(
            "", "create", "clusterrolebinding", role, f"--clusterrole={role}", subject
        ),
    )
    remedy = remedies.unless_managed(dns, remedies.run(*commands))
    values = {"pod": each, "resource": resource, "account": f"its ServiceAccount {account}"}
    return Diagnosis.API_ACCESS_FORBIDDEN(remedy, evidence, **values)


def _forbidden(dns: Snapshot, each: DnsPod, match: re.Match[str]) -> Finding:
    return forbidden(dns, each, match[1], match.string)


def _api(dns: Snapshot, each: DnsPod, match: re.Match[str]) -> Finding:
    reason = match["reason"]
    remedy = f"check kube-proxy, the network plugin and any firewall on {each.pod.node}"
    if "x509" in reason or "Unauthorized" in reason:
        remedy = "check the node's clock and the cluster's CA, then delete the pod for a new token"
    elif "could not find the requested resource" in reason or "no such file" in reason:
        remedy = "run a release that suits this Kubernetes, with its ServiceAccount's token mounted"
    return Diagnosis.API_NOT_REACHED(remedy, match.string, pod=each, reason=shorten(reason))


def _overloaded(dns: Snapshot, each: DnsPod, match: re.Match[str]) -> Finding:
    remedy = (
        "repair the slow resolver, or "
        f"{remedies.change(dns, 'more replicas', 'raise max_concurrent')}"
    )
    return Diagnosis.POD_OVERLOADED(remedy, match.string, pod=each)


_OF_THE_API = r"(?:[Ff]ailed to (?:list|watch)|plugin/kubernetes: )"
# These can go on while a pod runs. The first that matches counts.
WHILE_RUNNING: dict[str, Rule] = {
    r'cannot (?:list|watch) resource \\?"(\w+)': _forbidden,
    rf"{_OF_THE_API}.*?(?P<reason>dial tcp [^\"]*|x509: [^\"]*|Unauthorized"
    r"|the server could not find the requested resource|open /var/run/secrets/[^\"]*)": _api,
    r"concurrent queries exceeded maximum": _overloaded,
}
AT_START: dict[str, Rule] = {
    r"plugin/loop: Loop ": _loop,
    r"listen (?:tcp|udp)\d? \S+ bind: [a-z ]+|failed to create listening socket.*": _port,
    r"(?:Error during parsing|loading Caddyfile via flag|Syntax error): .*"
    r"|^plugin/(?!kubernetes)\w+: .*|^cannot serve .*|^error inspecting server blocks.*": _corefile,
}


def explain(dns: Snapshot, each: DnsPod, log: Log, rules: dict[str, Rule]) -> Finding | None:
    for pattern, rule in rules.items():
        if found := log.find(pattern):
            return rule(dns, each, found[1])
    return None


def is_known(text: str) -> bool:
    return any(re.search(pattern, text) for pattern in (*WHILE_RUNNING, *AT_START))
