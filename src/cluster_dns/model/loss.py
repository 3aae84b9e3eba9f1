"""Something that is served now, and that a change would no longer serve."""

from enum import StrEnum

from msgspec import Struct


class LossKind(StrEnum):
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


_WORDING = {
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
}


class Loss(Struct, frozen=True, omit_defaults=True):
    kind: LossKind
    subject: str = ""
    detail: str = ""

    def __str__(self) -> str:
        return _WORDING[self.kind].format(subject=self.subject, detail=self.detail)
