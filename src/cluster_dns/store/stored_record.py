"""The record's ConfigMap."""

from collections.abc import Mapping

import msgspec

from cluster_dns.model.findings.messages import Message, StatusError
from cluster_dns.model.objects import names
from cluster_dns.model.objects.names import Json, Key, Role
from cluster_dns.model.state.record import Record
from cluster_dns.store import packing

FORMAT = 3
BODY = "record.json.xz"
KEY = Key("ConfigMap", names.RECORD)


def to_configmap(record: Record) -> Json:
    """The text keys are a summary for people. Only `format` is read back."""
    summary = {
        "format": str(FORMAT),
        "phase": record.phase.value,
        "owner": record.owner,
        "provider": record.provider,
        "address": ",".join(record.service.addresses if record.service else ()),
    }
    return packing.configmap(names.RECORD, Role.RECORD, summary, {BODY: packing.pack(record)})


def read(configmap: Json, live: Mapping[Key, Json]) -> Record:
    """`live` holds the cluster's objects, for what an older format lacks."""
    found = packing.format_of(configmap)
    packing.refuse_newer("the stored record", found, FORMAT)
    try:
        if found < FORMAT:
            from cluster_dns.store import migrations  # which an idle hook has no use for

            return migrations.record(configmap, live)
        return msgspec.convert(packing.unpack(configmap["binaryData"][BODY]), Record)
    except (AttributeError, KeyError, TypeError, ValueError, msgspec.MsgspecError):
        raise StatusError(Message.BAD_RECORD()) from None
