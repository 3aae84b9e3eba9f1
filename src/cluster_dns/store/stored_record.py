"""The record's ConfigMap."""

from collections.abc import Mapping

import msgspec

from cluster_dns.model.findings.messages import Message, StatusError
from cluster_dns.model.objects import names
from cluster_dns.model.objects.names import Json, Key, Role
from cluster_dns.model.state.record import Record
from cluster_dns.store import packing

FORMAT = 5
SELF_CONTAINED_SINCE = 3  # an older one is completed from the cluster's ConfigMaps
BODY = "record.json.xz"
KEY = Key("ConfigMap", names.RECORD)


def to_configmap(record: Record) -> Json:
    """Return the record's ConfigMap. Of its text keys, only `format` is read back."""
    body = packing.pack(record)
    msgspec.convert(packing.unpack(body), Record)  # so that nothing is stored that cannot be read
    summary = {
        "format": str(FORMAT),
        "phase": record.phase.value,
        "owner": record.ownership.owner,
        "provider": record.revisions.provider,
        "address": ",".join(record.service.addresses if record.service else ()),
    }
    return packing.configmap(names.RECORD, Role.RECORD, summary, {BODY: body})


def read(configmap: Json, live: Mapping[Key, Json]) -> Record:
    """Return the record. `live` holds the cluster's objects, for what an older format lacks."""
    found = packing.format_of(configmap)
    packing.refuse_newer("the stored record", found, FORMAT)
    try:
        if found < FORMAT:
            from cluster_dns.store import migrations  # which an idle hook has no use for

            return migrations.record(configmap, live)
        return msgspec.convert(packing.unpack(configmap["binaryData"][BODY]), Record)
    except (AttributeError, KeyError, TypeError, ValueError, msgspec.MsgspecError):
        raise StatusError(Message.RECORD_UNREADABLE()) from None
