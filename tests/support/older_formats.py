"""Write a record as an earlier release would have, less what that release did not know of."""

import base64
import gzip
import json

import msgspec

from cluster_dns.model.answers.reasons import Difference, NotChecked, RolledBack
from cluster_dns.model.inputs.option_values import differences
from cluster_dns.model.objects import manifests, names
from cluster_dns.model.objects.names import Role
from cluster_dns.options.tenants import record_of
from cluster_dns.store import packing

BODY = "record.json.gz"
NEW_IN_FORMAT_2 = (
    *("changed_since_target", "cluster_registry", "held", "held_request", "unanswered_zones"),
    *("changed_since_served", "rollback", "watch", "workload_deleted_at"),
)
RENAMED_IN_FORMAT_4 = {
    "canary_error": "fault",
    "canary_node": "fit_node",
}


def body_of(configmap):
    return json.loads(gzip.decompress(base64.b64decode(configmap["binaryData"][BODY])))


def stored(plain, number):
    if number >= 3:
        body = {"record.json.xz": packing.pack(plain)}
        return packing.configmap(names.RECORD, Role.RECORD, {"format": str(number)}, body)
    body = base64.b64encode(gzip.compress(json.dumps(plain).encode())).decode()
    return packing.configmap(names.RECORD, Role.RECORD, {"format": str(number)}, {BODY: body})


def _with_tenants(options, grants):
    lines = "\n".join(sorted({str(record_of(each)) for each in grants}))
    return options | ({"dns-record": lines} if lines else {})


def _plain(value):
    return json.loads(msgspec.json.encode(value))


def _without_blanks(plain):
    return {key: value for key, value in plain.items() if value not in (None, [], {}, "")}


def _reason_of_format_4(reason):
    if isinstance(reason, RolledBack):
        return {"key": {"kind": "rolled-back", "subject": reason.option}}
    if isinstance(reason, Difference):
        return {field: value for field, value in _plain(reason).items() if field != "type"}
    name, kind, why = reason.check.name, reason.check.kind, reason.check.why
    tests = {"forwarder": "resolves", "example": "same-as-before", "neighbour": "keeps-records"}
    check = {"name": name, "kind": kind, "test": tests.get(why, why), "count": reason.count}
    key = {
        "kind": "unresolved" if why == "forwarder" else "answer",
        "subject": name,
        "detail": kind,
    }
    return {"key": key, "was": reason.was, "would_be": reason.would_be, "check": check}


def format_4(known):
    plain = _plain(known)
    plain.pop("evidence", None)
    plain.pop("traffic", None)
    plain["draining"] = {pod: each.left_at for pod, each in known.draining.items()}
    plain.get("accepted", {}).get("settings", {}).pop("accept_losses", None)
    reasons = [_reason_of_format_4(e) for e in known.hold.reasons if not isinstance(e, NotChecked)]
    plain["hold"] = _without_blanks(plain.get("hold", {}) | {"reasons": reasons, "confirmed": None})
    if incoming := plain.get("revisions", {}).get("incoming"):
        incoming["checks"] = [each["check"] for each in reasons if "check" in each]
    return plain


def format_3(known):
    plain = format_4(known)
    for part in ("ownership", "accepted", "takeover", "revisions"):
        plain |= plain.pop(part, {})
    forwarders, undone = plain.pop("forwarders", {}), plain.pop("undone_edit", None)
    plain |= {"upkeep": plain.pop("settings", None), "undone": undone and list(undone.values())}
    plain |= {"unanswered_zones": forwarders.pop("unanswered", None), "watch": forwarders}
    plain["guarded"] = {"effective": True, "untested": False}.get(plain.pop("guard", ""))
    plain.pop("draining", None)
    if service := plain.get("service"):
        service.pop("helm_release", None)
        plain["prefers_node"] = service.pop("prefers_node", None)
    plain.get("probation", {}).pop("excused_crashes", None)
    if incoming := plain.get("incoming"):
        stage = incoming.pop("stage", "preparing")
        incoming |= {
            "proven": stage == "scaling" or None,
            "has_services": stage != "preparing" or None,
        }
        for new, old in RENAMED_IN_FORMAT_4.items():
            incoming[old] = incoming.pop(new, None)
        plain["incoming"] = _without_blanks(incoming)
    return _without_blanks(plain) | {"options": known.options}


def _incoming_of_format_2(known):
    plain = format_3(known)
    incoming = plain["incoming"]
    incoming["refusal"] = incoming.pop("fault", "")
    for reason in (each for each in plain.get("hold", {}).get("reasons", ()) if "check" in each):
        reason["check"] |= {"failed": True, "was": reason["was"]}
        if reason["check"]["test"] != "resolves":
            change = {"was": reason["was"], "would_be": reason["would_be"]}
            incoming.setdefault("differences", []).append(reason["key"] | change)
    return _without_blanks(incoming)


def format_2(known):
    plain, options = format_3(known), _with_tenants(known.options, known.accepted.tenants)
    for field in ("hold", "only_tenants_change", "rollback", "tenants", "upkeep"):
        plain.pop(field, None)
    plain |= {"frontend": plain.pop("service", None), "waived": _plain(known.hold.waived)}
    plain |= {"held_request": known.hold.request}
    if known.incoming:
        plain["incoming"] = _incoming_of_format_2(known)
        plain["incoming"]["revision"].pop("source", None)
    if known.active:
        plain["active"].pop("source", None)
    for field, revision in (("served", known.active), ("target", known.latest)):
        then = (
            _with_tenants(revision.source.options, revision.source.tenants) if revision else options
        )
        plain[f"changed_since_{field}"] = differences(then, options)
    if rollback := known.rollback:
        plain["rollback"] = _without_blanks(
            {"revision": rollback.revision.id, "install": rollback.install}
        )
        plain["rollback"]["options"] = manifests.digest(rollback.options)
    return _without_blanks(plain) | {"options": options}


def format_1(known):
    plain = {key: value for key, value in format_2(known).items() if key not in NEW_IN_FORMAT_2}
    plain["waived"] = list(map(str, known.hold.waived))
    if known.inherited:
        for field in ("annotations", "labels", "launch", "scaler"):
            plain["inherited"].pop(field, None)
        plain["inherited"]["left_behind"] = list(map(str, known.inherited.left_behind))
    if known.predecessor:
        plain["predecessor"]["belongings"] = plain["predecessor"].pop("saved_dependencies", [])
    if known.incoming:
        for field in ("differences", "new_zones", "refusal"):
            plain["incoming"].pop(field, None)
        checks = plain["incoming"].get("checks", ())
        plain["incoming"]["checks"] = [each["name"] for each in checks if each["kind"] == "A"]
    return plain
