"""Bring a record or a history of an older format up to date, one format after another."""

import base64
import contextlib
import gzip
import itertools
import re
import zlib
from collections.abc import Mapping
from typing import Any

import msgspec

from cluster_dns.dns.providers import inherit
from cluster_dns.dns.providers.scaler import read_scaler
from cluster_dns.model.answers.check import Why
from cluster_dns.model.answers.reasons import Gap, NotChecked
from cluster_dns.model.inputs.option_values import Options, with_changes
from cluster_dns.model.inputs.settings import RuntimeSettings, Scaling
from cluster_dns.model.objects import names
from cluster_dns.model.objects.names import Json, Key
from cluster_dns.model.state.history import HistoryEntry, numbered
from cluster_dns.model.state.record import DeletionGuard, Record, Revisions, RolloutStage, Takeover
from cluster_dns.model.state.revision import Revision, ServerConfig
from cluster_dns.options import settings
from cluster_dns.store import packing

_FORMAT_4_CHECKS = {
    "resolves": Why.FORWARDER,
    "same-as-before": Why.EXAMPLE,
    "as-set": Why.AS_SET,
    "required": Why.REQUIRED,
    "in-use": Why.IN_USE,
}
_TENANTS = "dns-record"  # among the options of formats 1 and 2, as zone-file lines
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


def _body(configmap: Json, key: str) -> Any:
    try:
        return msgspec.json.decode(gzip.decompress(base64.b64decode(configmap["binaryData"][key])))
    except (EOFError, OSError, zlib.error) as error:
        raise ValueError("damaged") from error


def _operators(options: Options) -> Options:
    return {name: value for name, value in options.items() if name != _TENANTS}


def _grants(options: Options) -> list[Json]:
    """Return the tenants' records of an old format.

    Whose each is shows at the next hook that can read the relations.
    """
    lines = re.findall(r"^(\S+)\. ([0-9]*) IN (\w+) (.+)$", str(options.get(_TENANTS, "")), re.M)
    return [
        {"name": name, "kind": kind, "data": data, "ttl": int(ttl) if ttl else None}
        for name, ttl, kind, data in lines
    ]


def _source(options: Options, inherited: object) -> Json:
    return {"options": _operators(options), "inherited": inherited, "tenants": _grants(options)}


def _hold(record: Json) -> Json:
    """Return the hold of a record in format 2.

    Reasons from text were kept only as a digest. The next hook finds and shows them again.
    """
    incoming, reasons = record.get("incoming", {}), []
    differences = {(d["subject"], d.get("detail", "A")): d for d in incoming.get("differences", ())}
    for check in incoming.get("checks", ()):
        name = check["name"]
        is_refusal = check.get("test", "resolves") == "resolves"
        if is_refusal and check.get("failed"):
            key = {"kind": "unresolved", "subject": name}
            reasons.append({"key": key, "would_be": "no answer", "check": check})
        elif not is_refusal and (found := differences.get((name, check.get("kind", "A")))):
            reasons.append(found | {"key": found, "check": check})
    if incoming and not reasons:
        incoming["fault"] = incoming.get("refusal", "")
    waived, request = record.get("waived", ()), record.get("held_request")
    return {"reasons": reasons, "request": request, "waived": waived}


def _from_format_2(record: Json) -> None:
    options, inherited = record.get("options") or {}, record.get("inherited")
    active, incoming = record.get("active"), record.get("incoming", {}).get("revision")
    for revision, changes in ((active, "changed_since_served"), (incoming, "changed_since_target")):
        if revision:
            revision["source"] = _source(with_changes(options, record.get(changes, {})), inherited)
    if rollback := record.pop("rollback", None):
        by_id = {Revision(r["template"], {}).id: r for r in (active, incoming) if r}
        if target := by_id.get(rollback["revision"]):
            undone = None if target is active or record.get("changed_since_served") else active
            added = {"revision": target, "options": _operators(options), "undone": undone}
            record["rollback"] = rollback | added
    record |= {"hold": _hold(record), "service": record.get("frontend")}
    if record.get("options") is not None:
        record |= {"options": _operators(options), "tenants": _grants(options)}


def _moved(record: Json, *fields: str) -> Json:
    return {field: record.pop(field) for field in fields if field in record}


def _stage(incoming: Json, hold: Json) -> str:
    signs = {
        "scaling": incoming.get("proven"),
        "preparing": not incoming.get("has_services"),
        "canary-failed": incoming.get("fault"),
        "held": any("check" in each for each in hold.get("reasons", ())),
    }
    return next((stage for stage, found in signs.items() if found), "canary")


def _from_format_3(record: Json) -> None:
    """Group the fields into parts. A drain that is under way counts its time anew."""
    if incoming := record.get("incoming"):
        incoming["stage"] = _stage(incoming, record.get("hold", {}))
        incoming["canary_error"] = incoming.get("fault", "")
        incoming["canary_node"] = incoming.get("fit_node", "")
    if record.get("service"):
        record["service"] |= _moved(record, "prefers_node")
    if record.get("probation", {}).get("restarts"):  # which were not counted by pod
        del record["probation"]
    if undone := record.get("undone"):
        record["undone_edit"] = {"what": undone[0], "when": undone[1]}
    if "guarded" in record:
        record["guard"] = DeletionGuard.EFFECTIVE if record["guarded"] else DeletionGuard.UNTESTED
    record["forwarders"] = record.get("watch", {}) | {
        "unanswered": record.get("unanswered_zones", ())
    }
    record["ownership"] = _moved(record, "cluster", "api_address", "owner", "released", "install")
    record["accepted"] = {"settings": record.get("upkeep", {})} | _moved(
        record, "options", "tenants", "service_addresses", "cluster_registry", "restarted"
    )
    record["takeover"] = _moved(record, "predecessor", "inherited")
    record["revisions"] = _moved(record, "was_uncompared", *Revisions.__struct_fields__)


def _typed_reason(reason: Json) -> Json:
    key, check = reason["key"], reason.get("check")
    if key["kind"] == "rolled-back":
        return {"type": "rolled-back", "option": key["subject"]}
    if key["kind"] == "owner":
        return {"type": "owner", "application": key["subject"], "model": key.get("detail", "")}
    if not check:
        return reason | {"type": "config"}
    why = _FORMAT_4_CHECKS.get(check.get("test", "resolves"), Why.NEIGHBOUR)
    asked = {"kind": "A"} | check | {"why": why}
    asked["expected"] = [each for each in check.get("expected", ()) if each]
    asked["rewritten_to"] = check.get("control", "") if why is Why.AS_SET else ""
    return (
        {"type": "answer", "was": "", "would_be": ""}
        | reason
        | _moved(check, "count")
        | {"check": asked}
    )


def _from_format_4(record: Json) -> None:
    """Give each reason its type. A rollout's questions, and a sample under way, are begun anew."""
    held, revisions, traffic = (
        record.setdefault(part, {}) for part in ("hold", "revisions", "traffic")
    )
    # The comparison shows which stale answers a change would lose.
    reasons = (e for e in held.get("reasons", ()) if e["key"]["kind"] != "stale-answers")
    held["reasons"] = list(map(_typed_reason, reasons))
    if incoming := revisions.get("incoming"):
        is_held = any(each["type"] == "answer" for each in held["reasons"])
        if incoming.get("stage") not in ("scaling", "canary-failed", "held" if is_held else ""):
            incoming["stage"] = RolloutStage.SAMPLING
    record["draining"] = {
        pod: {"since": left_at, "left_at": left_at}
        for pod, left_at in record.get("draining", {}).items()
    }
    failure, _ = traffic.pop("failure", ""), traffic.pop("sampling", None)
    gaps = {
        Gap.ANSWERS: revisions.get("was_uncompared") and "no pod could be asked",
        Gap.TRAFFIC: traffic.get("unchecked_at") and failure,
    }
    if skipped := [NotChecked(gap, cause) for gap, cause in gaps.items() if cause]:
        record["evidence"] = {"skipped": skipped}


def _runtime_settings(options: Options, live: Mapping[Key, Json]) -> RuntimeSettings:
    """Read the options. Where one no longer parses, what runs stands in for it."""
    readable = settings.readable(options)
    found, unreadable = settings.settings_of(readable).runtime, options.keys() - readable.keys()
    if "replicas" in unreadable:
        found = found.replace(replicas=Scaling.UNMANAGED)
    if "autoscaler" in unreadable and (scaler := live.get(Key("Deployment", names.AUTOSCALER))):
        found = found.replace(autoscaler=read_scaler(scaler, _configmaps(live)).parameters)
    return found


def _configmaps(live: Mapping[Key, Json]) -> dict[str, Json]:
    return {key.name: each for key, each in live.items() if key.kind == "ConfigMap"}


def _whole_inheritance(takeover: Takeover, live: Mapping[Key, Json]) -> ServerConfig | None:
    """Add what formats 1 and 2 did not inherit, from the predecessor's saved copy."""
    inherited, predecessor = takeover.inherited, takeover.predecessor
    if not inherited or not predecessor:
        return inherited
    if inherited.launch:
        return inherit.with_account(inherited, predecessor)
    with contextlib.suppress(inherit.UnreadableError):
        return inherit.from_predecessor(predecessor, _configmaps(live), inherited.replicas, 53)
    return inherited


def record(configmap: Json, live: Mapping[Key, Json]) -> Record:
    """Read a record of format 1 to 4."""
    number = packing.format_of(configmap)
    if number >= 3:
        plain = packing.unpack(configmap["binaryData"]["record.json.xz"])
    else:
        plain = _body(configmap, "record.json.gz")
    for migrate in (_from_format_1, _from_format_2, _from_format_3, _from_format_4)[
        max(number, 1) - 1 :
    ]:
        migrate(plain)
    found = msgspec.json.decode(msgspec.json.encode(plain), type=Record)
    if number >= 3:
        return found
    return found.replace(
        takeover=found.takeover.replace(inherited=_whole_inheritance(found.takeover, live)),
        accepted=found.accepted.replace(settings=_runtime_settings(found.options or {}, live)),
    )


def history(configmap: Json, known: Record) -> list[HistoryEntry]:
    """Read a history of format 1.

    It did not keep what a revision had inherited, so that is taken to be as it is now.
    """
    plain = _body(configmap, "history.json.gz")
    for entry in plain:
        if named := re.search(r" (\w+)\)$", entry.get("before", "")):
            entry["replaced"] = named[1]
        if revision := entry.get("revision"):
            revision["source"] = _source(entry.get("served_options", {}), known.inherited)
    stored = msgspec.json.decode(msgspec.json.encode(plain), type=list[HistoryEntry])
    entries = [entry for entry in stored if entry.change]
    # The first release gave no numbers, and wrote the entries of one plan with one time.
    for _, step in itertools.groupby((e for e in stored if not e.change), lambda entry: entry.when):
        entries += numbered(list(step), entries)
    return entries
