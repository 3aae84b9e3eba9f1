"""Write a record as the first release would have, less what that release did not know of."""

import msgspec

from cluster_dns.model import record


def configmap_of(known):
    plain = msgspec.to_builtins(known)
    for field in ("held_request", "workload_deleted_at", "cluster_registry"):
        plain.pop(field, None)
    plain["waived"] = list(map(str, known.waived))
    if known.inherited:
        plain["inherited"].pop("launch", None)
        plain["inherited"]["left_behind"] = list(map(str, known.inherited.left_behind))
    if known.predecessor:
        plain["predecessor"]["belongings"] = plain["predecessor"].pop("saved_dependencies", [])
    if known.incoming:
        plain["incoming"].pop("refusal", None)
        plain["incoming"]["checks"] = [check.name for check in known.incoming.checks]
    configmap = record.to_configmap(known)
    data = configmap["data"] | {"format": "1"}
    return configmap | {"data": data, "binaryData": {record.BODY: record.pack(plain)}}
