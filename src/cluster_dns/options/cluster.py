"""The options that say where DNS is found, and what runs it."""

import re

from cluster_dns.model.answers import values
from cluster_dns.model.findings.messages import InputError, quote
from cluster_dns.model.inputs.settings import Scaling
from cluster_dns.model.objects import names
from cluster_dns.model.objects.images import PINNED
from cluster_dns.model.objects.names import Key
from cluster_dns.options import text
from cluster_dns.options.text import YamlNode


def service(typed: str) -> Key:
    label = "[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?"
    path = values.matching(f"({label}/)?{label}", typed.lower(), "namespace/name")
    namespace, _, name = path.rpartition("/")
    return Key("Service", name, namespace or names.NAMESPACE)


def service_ips(typed: str) -> tuple[str, ...]:
    found = text.each(YamlNode(1, typed), values.address)
    if len({":" in address for address in found}) < len(found):
        raise InputError("it has two addresses of one family", remedy="give one IPv4 and one IPv6")
    return found


def domain(typed: str) -> str:
    return values.matching("[a-z0-9.-]+", values.name(typed), "a cluster domain")


def version(typed: str) -> str:
    if typed.lower() == PINNED:
        return PINNED
    pattern = r"[0-9]+\.[0-9]+\.[0-9]+(?:[-_.][A-Za-z0-9_.-]{1,80})?"
    return values.matching(pattern, re.sub("^[vV]", "", typed), "a version")


def image(typed: str) -> str:
    if re.fullmatch(rf"(?i){PINNED}|v?[0-9][^/:]*", typed):
        return version(typed)
    reference = values.image(typed)
    if not re.search("[:@]", reference.rpartition("/")[2]):
        raise InputError(f"{quote(typed)} has no tag")
    return reference


def replicas(typed: str) -> int | Scaling:
    if typed.lower() in tuple(Scaling):
        return Scaling(typed.lower())
    return values.number(typed, 1, 1000)
