"""Parsers for single values.

Each is checked against what it may be, so that none can carry syntax into a config.
"""

import ipaddress
import re

from cluster_dns.model.answers.rules import WILDCARD, Resolver, is_wildcard
from cluster_dns.model.findings.messages import InputError, quote

_LABEL = r"[a-z0-9_](?:[a-z0-9_-]{0,61}[a-z0-9_])?"
_NAME = re.compile(rf"{_LABEL}(?:\.{_LABEL})*")
_RESOLVER = re.compile(
    r"(?:(?P<scheme>tls|tcp|dns|udp)://)?"
    r"(?:\[(?P<bracketed>[^\]]+)\]|(?P<plain>[^:#]+)|(?P<bare>[^#]*:[^#]*:[^#]*))"
    r"(?::(?P<port>[0-9]{1,5}))?(?:#(?P<tail>.+))?",
    re.I,
)
_HOST = r"(?:[a-z0-9](?:[a-z0-9.-]*[a-z0-9])?|\[[0-9a-f:]+\])(?::[0-9]{1,5})?"
_REGISTRY = rf"{_HOST}(?:/[a-z0-9][a-z0-9._-]*)*"
_LONGEST_NAME = 253
MAX_ENTRIES = 100
DECIMAL = r"(?:[0-9]{1,12}(?:\.[0-9]{1,3})?|\.[0-9]{1,3})"
_TAG = r"[A-Za-z0-9_][A-Za-z0-9_.-]{0,127}"


def matching(pattern: str, text: str, what: str) -> str:
    """Return the text if the whole of it matches, or raise that it is not `what`."""
    if len(text) > 500 or not re.fullmatch(pattern, text):
        raise InputError(f"{quote(text)} is not {what}")
    return text


def number(text: str, minimum: int, maximum: int) -> int:
    if not re.fullmatch(r"\+?[0-9]{1,9}", text) or not minimum <= int(text) <= maximum:
        raise InputError(f"{quote(text)} is not a whole number from {minimum} to {maximum}")
    return int(text)


def check_count(count: int) -> None:
    """Refuse a list or table with too many entries."""
    if count > MAX_ENTRIES:
        raise InputError(f"it has over {MAX_ENTRIES} entries", remedy="shorten it")


def is_address(text: str) -> bool:
    if not re.fullmatch(r"[0-9A-Fa-f:.]{2,45}", text):  # `ipaddress` takes any text after a %
        return False
    try:
        ipaddress.ip_address(text)
    except ValueError:
        return False
    return True


def address(text: str) -> str:
    bare = text[1:-1] if text.startswith("[") and text.endswith("]") else text
    if not is_address(bare):
        raise InputError(f"{quote(text)} is not an address")
    return str(ipaddress.ip_address(bare))


def name(text: str) -> str:
    """Return a DNS name in lower-case ASCII, with no outer dots."""
    plain = text.strip()
    if not plain.isascii() and len(plain) < 256:
        import idna

        try:
            labels = idna.uts46_remap(plain, std3_rules=False).split(".")
            plain = ".".join(x if x.isascii() else idna.alabel(x).decode() for x in labels)
        except ValueError:
            raise InputError(f"{quote(text)} is not a DNS name") from None
    plain = plain.lower().removesuffix(".").removeprefix(".")
    if len(plain) > _LONGEST_NAME or not _NAME.fullmatch(plain) or is_address(plain):
        raise InputError(f"{quote(text)} is not a DNS name")
    return plain


def name_or_wildcard(text: str) -> str:
    plain = text.strip()
    found = WILDCARD + name(plain.removeprefix(WILDCARD)) if is_wildcard(plain) else name(text)
    if len(found) > _LONGEST_NAME:
        raise InputError(f"{quote(text)} is over {_LONGEST_NAME} characters", remedy="shorten it")
    return found


def resolver(text: str) -> Resolver:
    """Parse address[:port], tcp://address[:port] or tls://address[:port]#server-name."""
    match = _RESOLVER.fullmatch(text) if len(text) < 400 else None
    host = match and (match["bracketed"] or match["plain"] or match["bare"])
    if host and "%" in host and is_address(host.partition("%")[0]):
        problem = f"{quote(text)} is on a node's link, which a pod cannot use"
        raise InputError(problem, remedy="give an address that is routed")
    if not match or not host or not is_address(host):
        raise InputError(f"{quote(text)} is not an address")
    port, tail = match["port"], match["tail"]
    if (match["scheme"] or "").lower() == "tls":
        if not tail:
            remedy = "add it, e.g. tls://9.9.9.9#dns.quad9.net"
            raise InputError(f"{quote(text)} lacks the name on its certificate", remedy=remedy)
        return Resolver(address(host), number(port or "853", 1, 65535), name(tail))
    if tail and (port or not tail.isdigit()):  # dnsmasq writes a port after the #
        raise InputError(f"{quote(text)} has a server name but no tls://")
    is_tcp = (match["scheme"] or "").lower() == "tcp"
    return Resolver(address(host), number(port or tail or "53", 1, 65535), is_tcp=is_tcp)


def registry(text: str) -> str:
    bare = re.sub(r"^https?://", "", text.lower()).rstrip("/")
    return matching(_REGISTRY, bare, "a registry")


def image(text: str) -> str:
    host, slash, rest = text.partition("/")
    pattern = rf"{_REGISTRY}(?::{_TAG})?(?:@sha256:[0-9a-f]{{64}})?"
    return matching(pattern, host.lower() + slash + rest if slash else text, "an image")


def label_key(text: str) -> str:
    pattern = r"([a-z0-9]([a-z0-9.-]{0,251}[a-z0-9])?/)?[A-Za-z0-9]([\w.-]{0,61}[A-Za-z0-9])?"
    return matching(f"(?a){pattern}", text, "a label name")


def label_value(text: str) -> str:
    return matching(r"(?a)([A-Za-z0-9]([\w.-]{0,61}[A-Za-z0-9])?)?", text, "a label value")


def choice(text: str, *known: str) -> str:
    """Match one of `known`, whatever the case, dashes and spaces."""
    for option in known:
        if re.sub(r"[-_\s]", "", text.lower()) == option.lower().replace("-", ""):
            return option
    remedy = f"use {' or '.join(filter(None, (', '.join(known[:-1]), known[-1])))}"
    raise InputError(f"{quote(text)} is not a valid value", remedy=remedy)


def boolean(text: str) -> bool:
    return choice(text, "yes", "on", "no", "off", "true", "false") in ("yes", "on", "true")
