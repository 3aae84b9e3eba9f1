"""Something that is served now, and that a change would no longer serve."""

from enum import StrEnum

from msgspec import Struct


class LossKind(StrEnum):
    UPSTREAMS = "upstreams"
    ZONE = "zone"
    RECORD = "record"
    REWRITE = "rewrite"
    DOMAIN = "domain"
    TLS_RESOLVER = "tls-resolver"
    NODE_RESOLVERS = "node-resolvers"
    DUAL_STACK = "dual-stack"
    DIRECTIVE = "directive"
    ZONE_DIRECTIVE = "zone-directive"
    NEWER_DIRECTIVE = "newer-directive"
    REMOVED_DIRECTIVE = "removed-directive"
    SERVER_BLOCK = "server-block"
    DNSMASQ_ARGUMENT = "dnsmasq-argument"
    CONTAINER = "container"
    HOST_PORT = "host-port"
    HANDOVER_SERVICE = "handover-service"
    ZONE_RECORD = "zone-record"
    FILE = "file"
    BLOCK = "block"
    AAAA_FILTER = "aaaa-filter"
    FORWARD_POLICY = "forward-policy"
    SERVICE_NAMES = "service-names"
    POD_LABEL = "pod-label"
    POD_ANNOTATION = "pod-annotation"
    PULL_SECRET = "pull-secret"
    VOLUME = "volume"
    HAND_EDIT = "hand-edit"
    PREDECESSOR = "predecessor"
    ANSWER = "answer"  # the canary's differs from the old pods'
    NOT_AS_SET = "not-as-set"  # the canary's differs from what an option says


_WORDING = {
    LossKind.UPSTREAMS: "outside names",
    LossKind.ZONE: "the zone {subject}",
    LossKind.RECORD: "the record {subject}",
    LossKind.REWRITE: "the rewrite of {subject}",
    LossKind.DOMAIN: "every name under {subject}",
    LossKind.TLS_RESOLVER: "the TLS resolver {subject}",
    LossKind.NODE_RESOLVERS: "the node's resolvers for {subject}",
    LossKind.DUAL_STACK: "IPv6 addresses on a dual-stack cluster",
    LossKind.DIRECTIVE: "`{subject}`",
    LossKind.ZONE_DIRECTIVE: "`{subject}` in {detail}",
    LossKind.NEWER_DIRECTIVE: "`{subject}` (needs CoreDNS {detail})",
    LossKind.REMOVED_DIRECTIVE: "`{subject}` (removed in CoreDNS {detail})",
    LossKind.SERVER_BLOCK: "the server `{subject}`",
    LossKind.DNSMASQ_ARGUMENT: "dnsmasq's `{subject}`",
    LossKind.CONTAINER: "the container {subject}",
    LossKind.HOST_PORT: "host port {subject}",
    LossKind.HANDOVER_SERVICE: "the settings of {subject}, which new pods use",
    LossKind.ZONE_RECORD: "the {detail} record {subject}",
    LossKind.BLOCK: "the block of {subject}",
    LossKind.AAAA_FILTER: "the filter of AAAA answers",
    LossKind.FORWARD_POLICY: "the forward policy {subject}",
    LossKind.FILE: "the file {subject}",
    LossKind.SERVICE_NAMES: "the PTR records of Services",
    LossKind.POD_LABEL: "the pod label {subject}",
    LossKind.POD_ANNOTATION: "the pod annotation {subject}",
    LossKind.PULL_SECRET: "the pull secret {subject}",
    LossKind.VOLUME: "the volume {subject}",
    LossKind.HAND_EDIT: "the {subject} added by hand to the container {detail}",
    LossKind.PREDECESSOR: "the saved copy of {subject}, which `hand-back` restores",
    LossKind.ANSWER: "{subject} {detail}",
    LossKind.NOT_AS_SET: "{subject} {detail}",
}


class Loss(Struct, frozen=True, omit_defaults=True):
    kind: LossKind
    subject: str = ""
    detail: str = ""
    was: str = ""
    would_be: str = ""

    @property
    def key(self) -> "Loss":
        """What is lost, without how."""
        return Loss(self.kind, self.subject, self.detail)

    def with_change(self, was: str, would_be: str) -> "Loss":
        return Loss(self.kind, self.subject, self.detail, was, would_be)

    def __str__(self) -> str:
        what = _WORDING[self.kind].format(subject=self.subject, detail=self.detail).strip()
        verb = "is set to" if self.kind is LossKind.NOT_AS_SET else "was"
        return f"{what}: {verb} {self.was}, would be {self.would_be}" if self.was else what
