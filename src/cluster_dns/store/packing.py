"""A value as the body of a ConfigMap."""

import base64
import lzma
from typing import Any

import msgspec

from cluster_dns.model.findings.messages import Message, StatusError
from cluster_dns.model.objects import manifests, names
from cluster_dns.model.objects.names import Json, Role


def pack(value: object) -> str:
    """Return the value as JSON in xz and base64.

    The window spans the whole, so that revisions which differ little take the room of one.
    """
    plain = manifests.canonical(value)
    window = min(max(len(plain), 2**12), 2**24)
    filters = [{"id": lzma.FILTER_LZMA2, "preset": 1, "dict_size": window}]
    return base64.b64encode(lzma.compress(plain, filters=filters)).decode()


def unpack(text: str) -> Any:
    try:
        return msgspec.json.decode(lzma.decompress(base64.b64decode(text)))
    except lzma.LZMAError as error:
        raise ValueError("damaged") from error


def size_of(packed: str) -> int:
    return len(packed) * 3 // 4


def configmap(name: str, role: Role, data: dict[str, str], body: dict[str, str]) -> Json:
    labels = names.LABELS | {names.ROLE: role}
    metadata = {"name": name, "namespace": names.NAMESPACE, "labels": labels}
    head = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata}
    return head | {"data": data, "binaryData": body}


def format_of(stored: Json) -> int:
    """Return the format of a stored record or history, or 0 if it names none."""
    try:
        return int(stored["data"]["format"])
    except (KeyError, TypeError, ValueError):
        return 0


def refuse_newer(what: str, found: int, newest_known: int) -> None:
    if found > newest_known:
        raise StatusError(Message.NEWER_FORMAT(what=what, format=found))
