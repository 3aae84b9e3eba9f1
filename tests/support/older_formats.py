"""Write a record as an earlier release would have, less what that release did not know of."""

import base64
import gzip
import json

import msgspec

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
    "mismatch_first_seen_at": "doubted_at",
}


def body_of(configmap):
    return json.loads(gzip.decompress(base64.b64decode(configmap["binaryData"][BODY])))


def stored(plain, number):
    if number == 3:
        body = {"record.json.xz": packing.pack(plain)}
        return packing.configmap(names.RECORD, Role.RECORD, {"format": "3"}, body)
    body = base64.b64encode(gzip.compress(json.dumps(plain).encode())).decode()
    return packing.configmap(names.RECORD, Role.RECORD, {"format": str(number)}, {BODY: body})


def _with_tenants(options, grants):
    lines = "\n".join(sorted({str(record_of(each)) for each in grants}))
    return options | ({"dns-record": lines} if lines else {})


def _plain(value):
    return json.loads(msgspec.json.encode(value))


def _without_blanks(plain):
    return {key: value for key, value in plain.items() if value not in (None, [], {}, "")}


def format_3(known):
    plain = _plain(known)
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
    incoming, failed = (
        format_3(known)["incoming"],
        {each.check: each for each in known.hold.from_answers},
    )
    incoming["refusal"] = incoming.pop("fault", "")
    for check, plain in zip(known.incoming.checks, incoming.get("checks", ()), strict=True):
        if (found := failed.get(check)) and check.test == "resolves":
            plain |= {"required": True, "failed": True}
        elif found:
            plain |= {"was": found.was, "failed": True}
            change = {"was": found.was, "would_be": found.would_be}
            incoming.setdefault("differences", []).append(_plain(found.key) | change)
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
        plain["incoming"]["checks"] = [
            check.name
            for check in known.incoming.checks
            if check.kind == "A" and check.test not in ("as-set", "keeps-cache")
        ]
    return plain
