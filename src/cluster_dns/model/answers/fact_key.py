"""What a fact is about, and so what would be lost without it."""

from enum import StrEnum

from msgspec import Struct


class FactKind(StrEnum):
    UPSTREAMS = "upstreams"
    ZONE = "zone"
    RECORD = "record"
    REWRITE = "rewrite"
    DOMAIN = "domain"
    TLS_RESOLVER = "tls-resolver"
    TCP_RESOLVER = "tcp-resolver"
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
    ZONE_FILE = "zone-file"
    LIVE_FILE = "live-file"  # that someone else keeps up to date, in a ConfigMap of theirs
    BLOCK = "block"
    AAAA_FILTER = "aaaa-filter"
    FORWARD_POLICY = "forward-policy"
    SERVICE_NAMES = "service-names"
    POD_LABEL = "pod-label"
    POD_ANNOTATION = "pod-annotation"
    PULL_SECRET = "pull-secret"
    VOLUME = "volume"
    HAND_EDIT = "hand-edit"
    CLIENT_ADDRESS = "client-address"  # which a node cache hides from a directive
    PREDECESSOR = "predecessor"
    ANSWER_ORDER = "answer-order"  # which a node cache shuffles


_WORDING = {
    FactKind.UPSTREAMS: "outside names",
    FactKind.ZONE: "the zone {subject}",
    FactKind.RECORD: "the record {subject}",
    FactKind.REWRITE: "the rewrite of {subject}",
    FactKind.DOMAIN: "every name under {subject}",
    FactKind.TLS_RESOLVER: "the TLS resolver {subject}",
    FactKind.TCP_RESOLVER: "the resolver {subject}",
    FactKind.NODE_RESOLVERS: "the node's resolvers for {subject}",
    FactKind.DUAL_STACK: "IPv6 addresses on a dual-stack cluster",
    FactKind.DIRECTIVE: "`{subject}`",
    FactKind.ZONE_DIRECTIVE: "`{subject}` in {detail}",
    FactKind.NEWER_DIRECTIVE: "`{subject}` (needs CoreDNS {detail})",
    FactKind.REMOVED_DIRECTIVE: "`{subject}` (removed in CoreDNS {detail})",
    FactKind.SERVER_BLOCK: "the server `{subject}`",
    FactKind.DNSMASQ_ARGUMENT: "dnsmasq's `{subject}`",
    FactKind.CONTAINER: "the container {subject}",
    FactKind.HOST_PORT: "host port {subject}",
    FactKind.HANDOVER_SERVICE: "the settings of {subject}, which new pods use",
    FactKind.ZONE_RECORD: "the {detail} record {subject}",
    FactKind.BLOCK: "the block of {subject}",
    FactKind.AAAA_FILTER: "the filter of AAAA answers",
    FactKind.FORWARD_POLICY: "the forward policy {subject}",
    FactKind.ZONE_FILE: "the zone file of {subject}",
    FactKind.LIVE_FILE: "later changes to {subject}",
    FactKind.FILE: "the file {subject}",
    FactKind.SERVICE_NAMES: "the PTR records of Services",
    FactKind.POD_LABEL: "the pod label {subject}",
    FactKind.POD_ANNOTATION: "the pod annotation {subject}",
    FactKind.PULL_SECRET: "the pull secret {subject}",
    FactKind.VOLUME: "the volume {subject}",
    FactKind.HAND_EDIT: "the {subject} added by hand to the container {detail}",
    FactKind.CLIENT_ADDRESS: "the client's address, which `{subject}` needs",
    FactKind.PREDECESSOR: "the saved copy of {subject}, which `hand-back` restores",
    FactKind.ANSWER_ORDER: "the order of addresses that `{subject}` sets",
}


class FactKey(Struct, frozen=True, omit_defaults=True):
    """Identifies one thing that a config does, such as forwarding a zone or serving a record."""

    kind: FactKind
    subject: str = ""
    detail: str = ""

    def __str__(self) -> str:
        return _WORDING[self.kind].format(subject=self.subject, detail=self.detail).strip()
