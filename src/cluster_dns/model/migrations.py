"""Bring a record in an older format up to the present one. Each step works on plain JSON."""

import re

from cluster_dns.model.names import Json

# Format 1 stored each loss as the sentence that described it. The first match counts.
_FORMAT_1_LOSSES = {
    "zone": "the zone (.+)",
    "record": "the record (.+)",
    "rewrite": "the rewrite of (.+)",
    "domain": "every name under (.+)",
    "tls-resolver": "the TLS resolver (.+)",
    "node-resolvers": "the node's resolvers for (.+)",
    "dual-stack": "IPv6 addresses on a dual-stack cluster",
    "server-block": "the server `(.+)`",
    "dnsmasq-argument": "dnsmasq's `(.+)`",
    "container": "the container (.+)",
    "host-port": "host port (.+)",
    "handover-service": "the settings of (.+), which new pods use",
    "newer-directive": r"`(.+)` \(needs CoreDNS (.+)\)",
    "zone-directive": "`(.+)` in ([^`]+)",
    "directive": "`?(.*?)`?",
}


def _typed_loss(sentence: str) -> Json:
    return next(
        {"kind": kind, **dict(zip(("subject", "detail"), match.groups(), strict=False))}
        for kind, pattern in _FORMAT_1_LOSSES.items()
        if (match := re.fullmatch(pattern, sentence, re.S))
    )


def _from_format_1(record: Json) -> None:
    inherited, incoming = record.get("inherited", {}), record.get("incoming", {})
    for holder, field in ((record, "waived"), (inherited, "left_behind")):
        if field in holder:
            holder[field] = [_typed_loss(sentence) for sentence in holder[field]]
    if "belongings" in (predecessor := record.get("predecessor", {})):
        predecessor["saved_dependencies"] = predecessor.pop("belongings")
    if "checks" in incoming:
        # Which check a failed rollout was refused for is not known, so it must pass them all.
        required = record.get("phase") == "failed"
        tests = {
            name: "resolves" if "*" in name else "same-as-before" for name in incoming["checks"]
        }
        incoming["checks"] = [
            {"name": name, "test": test, "required": required, "failed": required}
            for name, test in tests.items()
        ]


_STEPS = (_from_format_1,)
FORMAT = len(_STEPS) + 1


def migrate(record: Json, stored_format: int) -> None:
    for step in _STEPS[max(stored_format, 1) - 1 :]:
        step(record)
