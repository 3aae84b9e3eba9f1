"""Write a record as the first release would have, less what that release did not know of."""

import msgspec

from cluster_dns.model import record

LATER_FIELDS = (
    *("changed_since_target", "cluster_registry", "held", "held_request", "unanswered_zones"),
    *("changed_since_served", "rollback", "watch", "workload_deleted_at"),
)


def configmap_of(known):
    plain = msgspec.to_builtins(known)
    for field in LATER_FIELDS:
        plain.pop(field, None)
    plain["waived"] = list(map(str, known.waived))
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
            if check.kind == "A" and check.test != "as-set"
        ]
    configmap = record.to_configmap(known)
    data = configmap["data"] | {"format": "1"}
    return configmap | {"data": data, "binaryData": {record.BODY: record.pack(plain)}}
