"""Every status that the charm can show. Each gives the cause, then the cure."""

import re
from enum import Enum
from typing import NamedTuple


class Status(NamedTuple):
    level: str
    message: str


class Message(Enum):
    """A level and a text. A note has no level: it is added to an active status."""

    # Options
    BAD_OPTION = "blocked", "{option}: {fault}; {cure}"
    HELD = "blocked", "held: {loss}; {cure}, or accept the loss with `reconcile confirm=true`"

    # Reaching the cluster
    NO_CREDENTIALS = (
        "blocked",
        "no credentials for the cluster; set the kubeconfig option to a secret, "
        "relate kube-control, or on Kubernetes run `juju trust {application} --scope=cluster`",
    )
    BAD_CREDENTIALS = "blocked", "cannot use {source}: {fault}; {cure}"
    NO_CA = "blocked", "kube-control gives no CA; relate certificates to the cluster's CA charm"
    CREDENTIALS_PENDING = "waiting", "waiting for {what} on the {relation} relation"
    FORBIDDEN = "blocked", "the API server refused {request} (403: {reason}); {cure}"
    REJECTED = "blocked", "the API server rejected {request} ({reason}); correct what it names"
    UNREACHABLE = "waiting", "the API server does not answer ({reason}); the next hook tries again"
    TOO_OLD = "blocked", "a node runs Kubernetes {version}; upgrade it to 1.30 or later"

    # Ownership
    OTHER_CLUSTER = (
        "blocked",
        "the credentials now point at another cluster; restore them, "
        "or deploy another application for that cluster",
    )
    NEWER_FORMAT = "blocked", "{what} is in the newer format {format}; refresh the charm"
    BAD_RECORD = (
        "blocked",
        "the record cannot be read; run `kubectl -n kube-system delete configmap "
        "cluster-dns-record`, and the next hook rebuilds it",
    )
    BUG = (
        "blocked",
        "the charm met a fault of its own ({error}); see `juju debug-log` and report it",
    )
    NOT_LEADER = "waiting", "waiting for the leader's report"
    PAUSED = "active", "paused by {what}; {health}"
    PAUSED_DOWN = "blocked", "paused by {what}, and no pod answers; unpause it to get DNS"

    # The Service, and others' DNS
    ADDRESS_TAKEN = (
        "blocked",
        "the DNS address {address} is taken by Service {holder}; "
        "move that Service, and DNS comes back",
    )
    CANNOT_TAKE_OVER = "blocked", "cannot take over {what}: {fault}; {cure}"
    CONTESTED = (
        "blocked",
        "DNS answers, but {manager} put {workload} back in service; {cure}, then run `reconcile`",
    )
    RIVAL = (
        "blocked",
        "{workload} also answers behind the DNS Service; run `inherit` to take it over, "
        "or set dns-provider=none to give way",
    )

    # Serving
    SERVING = "active", "{provider} {version} at {address}: {serving}/{wanted} pods serving"
    STARTING = "waiting", "starting {provider} {version}: {progress}"
    DRAINING = "waiting", "{provider} {version} is serving; draining the old pods"
    FAILED = (
        "blocked",
        "{provider} {version} did not start: {reason}; {meanwhile}; "
        "correct the option or the cluster",
    )
    DEGRADED = "blocked", "{serving}/{wanted} pods serving: {reason}; see the `status` action"
    DOWN = "waiting", "no pod answers at {address} yet; see the `status` action"
    SERVICE_SILENT = "waiting", "the pods answer, but {address} does not; check kube-proxy"

    # dns-provider=none
    UNMANAGED = "active", "dns-provider=none: DNS is left as it is, unmanaged"
    HANDING_OVER = (
        "blocked",
        "dns-provider=none: still serving until yours answers{detail}; start your DNS behind "
        "Service {service}, or set handover-service, none-policy=keep or none-policy=remove",
    )
    HANDED_OVER = "active", "dns-provider=none: your DNS answers at {address}"
    HANDED_ELSEWHERE = (
        "active",
        "dns-provider=none: {service} is published; {address} still answers for running pods, "
        "until you set none-policy=remove",
    )
    REMOVED = "active", "dns-provider=none: DNS is removed, as asked; `auto` brings it back"
    ABANDONED = (
        "blocked",
        "dns-provider=none, and nothing answers at {address}; "
        "repair your DNS, or set dns-provider=auto",
    )

    # Notes
    UNPROBED = "", "judged by readiness, as this unit cannot reach pods"
    AVOIDING = "", "kept off {node}, where {count} pods died ({reason})"
    DYING = "", "pods die on {node} ({reason})"
    NODES_LOST = "", "not ready: {nodes}"
    UNDID = "", "undid an edit to {what}, saved in `history`"
    NOT_SERVED = "", "not served, as confirmed: {what}"
    FAILOVER_FLOODS = (
        "",
        "before CoreDNS 1.14.7 `failover` repeats a failing query thousands of times, "
        "so take it out of the Corefile or set coredns-image=pinned",
    )
    PREDECESSOR_EDITED = "", "ConfigMap {name} was edited but is not served, run `inherit`"
    AUTOSCALER_DOWN = "", "the autoscaler is not running ({reason})"
    REPLICAS_IDLE = "", "replicas has no effect on a daemonset"
    SAFE_TO_DISABLE = "", "now safe: `juju config kubernetes-control-plane dns-provider=none`"
    RELATE_FIRST = "", "relate dns-provider before you turn the control plane's DNS off"

    def __call__(self, **values: object) -> Status:
        level, text = self.value
        # A pod's last words can hold anything, and a NUL would fail the hook tool.
        shown = "".join(c if c.isprintable() else " " for c in redact(text.format(**values)))
        return Status(level, " ".join(shown.split()))


class StatusError(Exception):
    """The charm cannot go on, and this is what to tell the operator."""

    def __init__(self, status: Status) -> None:
        super().__init__(status.message)
        self.status = status


class HeldError(StatusError):
    """`reconcile confirm=true` would let it through."""

    def __init__(self, loss: str, cure: str) -> None:
        super().__init__(Message.HELD(loss=loss, cure=cure))


class InputError(ValueError):
    """Something that a person typed cannot be read. Whoever catches it knows which option it is."""

    def __init__(self, fault: str, line: int = 0, cure: str = "") -> None:
        super().__init__(fault)
        self.line, self.cure = line, cure


def bad_option(option: str, fault: str, cure: str) -> StatusError:
    return StatusError(Message.BAD_OPTION(option=option, fault=fault, cure=cure))


def shorten(text: str, limit: int = 200) -> str:
    return text if len(text) <= limit else f"{text[: limit - 3]}..."


def quote(text: str) -> str:
    shown = "".join(c if c.isprintable() else ascii(c)[1:-1] for c in shorten(text, 60))
    return f'"{shown}"'


def first_few(items: list[str], count: int = 3) -> str:
    more = f" and {len(items) - count} more" if len(items) > count else ""
    return ", ".join(shorten(item, 80) for item in items[:count]) + more


# The CoreDNS settings that take a key inline (route53, etcd, azure, tsig), and a URL's password.
_SECRET_SETTING = re.compile(
    r"((?:^|\\n|\{ )[-+ \t]*(?:aws_access_key|credentials|secret))[ \t]+(?:(?!\\n)[^\n])+", re.M
)
_PASSWORD = re.compile(r"(://)[^/@\s]+:[^/@\s]+@")


def redact(text: str) -> str:
    return _PASSWORD.sub(r"\1REDACTED@", _SECRET_SETTING.sub(r"\1 REDACTED", text))
