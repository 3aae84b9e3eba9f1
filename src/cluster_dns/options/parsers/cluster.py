"""The options that say where DNS is found, and what runs it."""

import re

from cluster_dns.model.answers import values
from cluster_dns.model.findings.messages import InputError, quote
from cluster_dns.model.inputs.settings import Scaling
from cluster_dns.model.objects import names
from cluster_dns.model.objects.images import PINNED
from cluster_dns.model.objects.names import Key
from cluster_dns.options.parsers import text
from cluster_dns.options.parsers.text import YamlNode


def service(raw: str) -> Key:
    label = "[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?"
    path = values.matching(f"({label}/)?{label}", raw.lower(), "namespace/name")
    namespace, _, name = path.rpartition("/")
    return Key("Service", name, namespace or names.NAMESPACE)


def service_ips(raw: str) -> tuple[str, ...]:
    found = text.parse_list(YamlNode(1, raw), values.address)
    if len({":" in address for address in found}) < len(found):
        raise InputError("it has two addresses of one family", remedy="give one IPv4 and one IPv6")
    return found


def domain(raw: str) -> str:
    return values.matching("[a-z0-9.-]+", values.name(raw), "a cluster domain")


def version(raw: str) -> str:
    if raw.lower() == PINNED:
        return PINNED
    pattern = r"[0-9]+\.[0-9]+\.[0-9]+(?:[-_.][A-Za-z0-9_.-]{1,80})?"
    return values.matching(pattern, re.sub("^[vV]", "", raw), "a version")


def image(raw: str) -> str:
    if re.fullmatch(rf"(?i){PINNED}|v?[0-9][^/:]*", raw):
        return version(raw)
    reference = values.image(raw)
    if not re.search("[:@]", reference.rpartition("/")[2]):
        raise InputError(f"{quote(raw)} has no tag")
    return reference


def replicas(raw: str) -> int | Scaling:
    if raw.lower() in tuple(Scaling):
        return Scaling(raw.lower())
    return values.number(raw, 1, 1000)
