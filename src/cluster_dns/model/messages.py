"""Everything that the charm can find. Each message gives the cause, then the cure."""

from collections.abc import Sequence
from enum import Enum

from cluster_dns.model import manifests
from cluster_dns.model.loss import Loss
from cluster_dns.model.redaction import redact
from cluster_dns.model.status import Finding, Severity, Status, summarise

_DOWN, _DEGRADED, _PROBLEM, _UNDER_WAY, _WELL, _NOTE = Severity


class Message(Enum):
    # Health
    DOWN = _DOWN, "DNS is down: {cause}; {cure}"
    DEGRADED = _DEGRADED, "{serving}/{wanted} pods serving: {reason}; see the `status` action"
    SERVING = _WELL, "{provider} {version} at {address}: {serving}/{wanted} pods serving"

    # Options
    BAD_OPTION = _PROBLEM, "{option}: {fault}; {cure}"
    HELD = _PROBLEM, "held: {loss}; {cure}, or accept the loss with `reconcile confirm=true`"

    # Reaching the cluster
    NO_CREDENTIALS = (
        _PROBLEM,
        "no credentials for the cluster; set the kubeconfig option to a secret, "
        "relate kube-control, or on Kubernetes run `juju trust {application} --scope=cluster`",
    )
    BAD_CREDENTIALS = _PROBLEM, "cannot use {source}: {fault}; {cure}"
    NO_CA = _PROBLEM, "kube-control gives no CA; relate certificates to the cluster's CA charm"
    CREDENTIALS_PENDING = _UNDER_WAY, "waiting for {what} on the {relation} relation"
    FORBIDDEN = _PROBLEM, "the API server refused {request} (403: {reason}); {cure}"
    REJECTED = _PROBLEM, "the API server rejected {request} ({reason}); correct what it names"
    SERVER_FAILS = (
        _PROBLEM,
        "the API server could not {request} ({reason}); repair what it names, then run `reconcile`",
    )
    UNREACHABLE = _UNDER_WAY, "the API server does not answer ({reason}); the next hook tries again"
    TOO_OLD = _PROBLEM, "a node runs Kubernetes {version}; upgrade it to 1.30 or later"

    # Ownership
    OTHER_CLUSTER = (
        _PROBLEM,
        "the credentials now point at another cluster; restore them, "
        "or deploy another application for that cluster",
    )
    NEWER_FORMAT = _PROBLEM, "{what} is in the newer format {format}; refresh the charm"
    BAD_RECORD = (
        _PROBLEM,
        "the stored record cannot be read; run `kubectl -n kube-system delete configmap "
        "cluster-dns-record`, and the next hook rebuilds it",
    )
    NOTHING_SERVED = _PROBLEM, "the charm serves no DNS of its own now; see the `status` action"
    BUG = _PROBLEM, "the charm met a fault of its own ({error}); see `juju debug-log` and report it"
    NOT_LEADER = _UNDER_WAY, "waiting for the leader's report"
    PAUSED = _WELL, "paused by {what}; {ours} of the charm's pods and {theirs} others are serving"
    PAUSED_WITHOUT_DNS = _PROBLEM, "paused by {what}, and no pod answers; unpause it to get DNS"

    # The Service, and others' DNS
    ADDRESS_TAKEN = (
        _PROBLEM,
        "the DNS address {address} is taken by Service {holder}; "
        "move that Service, then run `reconcile`",
    )
    BEING_DELETED = (
        _PROBLEM,
        "{what} is being deleted, and cannot be made again while {finalizers} holds it; "
        "remove that finalizer, then run `reconcile` at once",
    )
    CANNOT_TAKE_OVER = _PROBLEM, "cannot take over {what}: {fault}; {cure}"
    CONTESTED = _PROBLEM, "{manager} put {workload} back in service; {cure}, then run `reconcile`"
    RIVAL = (
        _PROBLEM,
        "{workload} also answers behind the DNS Service; delete it, run `inherit` to take it over, "
        "or set dns-provider=none to give way",
    )
    RESCUE = (
        _PROBLEM,
        "the charm's pods serve again, and the rescue lacks their settings; "
        "run `kubectl -n kube-system delete deployment dns-rescue`",
    )

    # Rolling out
    STARTING = _UNDER_WAY, "starting {provider} {version}: {progress}"
    DRAINING = _UNDER_WAY, "{provider} {version} is serving; draining the old pods"
    SERVICE_PENDING = _UNDER_WAY, "the pods answer; waiting for kube-proxy to route {address}"
    FAILED = (
        _PROBLEM,
        "{provider} {version} did not start: {reason}; {meanwhile}; "
        "correct the option or the cluster",
    )

    # dns-provider=none
    UNMANAGED = _WELL, "dns-provider=none: DNS is left as it is, unmanaged"
    HANDING_OVER = (
        _PROBLEM,
        "dns-provider=none: still serving until yours answers{detail}; start your DNS behind "
        "Service {service}, or set handover-service, none-policy=keep or none-policy=remove",
    )
    WITHDRAWING = _UNDER_WAY, "dns-provider=none: removing the charm's pods"
    HANDED_OVER = _WELL, "dns-provider=none: your DNS answers at {address}"
    HANDED_ELSEWHERE = (
        _WELL,
        "dns-provider=none: {service} is published; {address} still answers for running pods, "
        "until you set none-policy=remove",
    )
    REMOVED = _WELL, "dns-provider=none: DNS is removed, as asked; `auto` brings it back"

    # Notes
    UNPROBED = (
        _NOTE,
        "judged by readiness, and answers were not compared, as this unit cannot reach pods",
    )
    UNANSWERED = _NOTE, "no answer for {zones}, so run `diagnose`"
    ROLLED_BACK = _NOTE, "rolled back to {revision} until the options change, and {cure}"
    OUT_OF_REACH = _NOTE, "options do not reach {what}, which answers queries too"
    UNPROTECTED = _NOTE, "the Service can be deleted while it has cluster-dns/allow-deletion"
    AVOIDING = _NOTE, "kept off {node}, where {count} pods died ({reason})"
    DYING = _NOTE, "pods die on {node} ({reason})"
    NODES_LOST = _NOTE, "not ready: {nodes}"
    LINGERS = _NOTE, "{what} is deleted, but {finalizers} holds it"
    UNDID = _NOTE, "undid an edit to {what}, saved in `history`"
    NOT_SERVED = _NOTE, "not served, as confirmed: {what}"
    FAILOVER_FLOODS = (
        _NOTE,
        "before CoreDNS 1.14.7 `failover` repeats a failing query thousands of times, "
        "so take it out of the Corefile or set coredns-image=pinned",
    )
    HISTORY_DAMAGED = _NOTE, "the history was damaged, and is kept in ConfigMap {name}"
    PREDECESSOR_EDITED = _NOTE, "ConfigMap {name} was edited but is not served, run `inherit`"
    AUTOSCALER_DOWN = _NOTE, "the autoscaler is not running ({reason})"
    REPLICAS_IDLE = _NOTE, "replicas has no effect on a daemonset"
    SAFE_TO_DISABLE = _NOTE, "now safe: `juju config kubernetes-control-plane dns-provider=none`"
    RELATE_FIRST = _NOTE, "relate dns-provider before you turn the control plane's DNS off"

    def __call__(self, **values: object) -> Finding:
        severity, text = self.value
        # A pod's last words can hold anything, and a NUL would fail the hook tool.
        message = text.format(**{name: redact(str(value)) for name, value in values.items()})
        printable = "".join(each if each.isprintable() else " " for each in message)
        return Finding(severity, " ".join(printable.split()))


class StatusError(Exception):
    """The charm cannot go on, and this is what to tell the operator."""

    def __init__(self, finding: Finding) -> None:
        super().__init__(finding.message)
        self.finding = finding

    @property
    def status(self) -> Status:
        return summarise(self.finding)


class HeldError(StatusError):
    """`reconcile confirm=true` would let it through."""

    def __init__(self, summary: str, cure: str, losses: Sequence[Loss] = ()) -> None:
        super().__init__(Message.HELD(loss=summary, cure=cure))
        self.losses = losses

    @staticmethod
    def digest_of(losses: Sequence[Loss]) -> str:
        """The record keeps this, as the losses themselves may be thousands."""
        return manifests.digest(sorted(map(str, losses))) if losses else ""


class InputError(ValueError):
    """Something that a person typed cannot be read. Whoever catches it knows which option it is."""

    def __init__(self, fault: str, line: int = 0, cure: str = "") -> None:
        super().__init__(fault)
        self.line, self.cure = line, cure


def bad_option(option: str, fault: str, cure: str) -> StatusError:
    return StatusError(Message.BAD_OPTION(option=option, fault=fault, cure=cure))


def cannot_take_over(what: object, fault: str, cure: str) -> StatusError:
    return StatusError(Message.CANNOT_TAKE_OVER(what=what, fault=fault, cure=cure))


def shorten(text: str, limit: int = 200) -> str:
    return text if len(text) <= limit else f"{text[: limit - 3]}..."


def quote(text: str) -> str:
    shown = "".join(c if c.isprintable() else ascii(c)[1:-1] for c in shorten(text, 60))
    return f'"{shown}"'


def first_few(items: Sequence[object], count: int = 3, limit: int = 80) -> str:
    more = f" and {len(items) - count} more" if len(items) > count else ""
    return ", ".join(shorten(redact(str(item)), limit) for item in items[:count]) + more
