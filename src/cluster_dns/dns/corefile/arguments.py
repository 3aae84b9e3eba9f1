"""The arguments that the usual plugins and their settings take.

Each pattern allows all that any release does, so what it refuses stops every release.
"""

import re
from typing import NamedTuple

_NUMBER = r"[-+]?[0-9]+"
_POSITIVE = r"\+?0*[1-9][0-9]*"
_DURATION = r"[-+]?(?:0|(?:[0-9.]+(?:[nu\u00b5\u03bcm]?s|m|h))+)"
_MORE = r"(?: .*)?"
_ANY = ".+"
_LISTENER = r"(?:[^\s:]*:[^\s:]*|\[\S*\]:\S*)?"
_RCODE = r"NOERROR|FORMERR|SERVFAIL|NXDOMAIN|NOTIMPL?|REFUSED|(?:YX|NX|NOT|BAD|DSO)[A-Z]+"
_RCODES = rf"(?i:(?:{_RCODE})(?: (?:{_RCODE}))*)"
_TYPE = r"[A-Z][-A-Z0-9a-z]*"
_NETWORK = r"[0-9]+(?:\.[0-9]+){3}(?:/[0-9]+)?|\S*:\S*"
_ACCESS = rf"|(?i:type|net)(?> (?:(?i:type|net)|{_TYPE}|{_NETWORK})(?= |$))+|.*\*.*"
_SIZE_AND_TTLS = rf"{_NUMBER}(?: {_POSITIVE}(?: {_NUMBER}{_MORE})?)?"
_BY_NAME = r"(?i:name) (?:\S+ \S+|(?i:exact|prefix|suffix|substring|regex) \S+ \S+(?: answer .+)?)"
_BY_OTHER = r"(?i:class|type|edns0|ttl|cname|rcode) .+"


class Usage(NamedTuple):
    pattern: str  # for the arguments, with a space between them
    example: str


_NOTHING = Usage("", "")
_USAGES = {
    **{f"acl {each}": Usage(_ACCESS, "type A net 10.0.0.0/8") for each in ("allow", "block")},
    **{f"acl {each}": Usage(_ACCESS, "type A net 10.0.0.0/8") for each in ("filter", "drop")},
    "autopath": Usage(_ANY, "@kubernetes"),
    "bind": Usage(_ANY, "10.0.0.2"),
    "bufsize": Usage(r"(?:\+?0*[0-9]{3,4})?", "1232"),
    "cache": Usage(r"(?!(?:-[0-9]+|\+?0+)(?: |$)).*", "30"),
    "cache denial": Usage(_SIZE_AND_TTLS, "9984 5"),
    "cache disable": Usage(rf"(?:success|denial){_MORE}", "denial cluster.local"),
    "cache keepttl": _NOTHING,
    "cache prefetch": Usage(rf"{_NUMBER}(?: {_DURATION}(?: {_NUMBER}%)?)?", "10 1m 10%"),
    "cache serve_stale": Usage(rf"(?:{_DURATION}(?: (?i:immediate|verify){_MORE})?)?", "1h"),
    "cache servfail": Usage(_DURATION, "5s"),
    "cache success": Usage(_SIZE_AND_TTLS, "9984 30"),
    "errors": Usage("(?:stdout)?", ""),
    "errors consolidate": Usage(rf"{_DURATION} .+", '5m ".* i/o timeout$"'),
    "file": Usage(_ANY, "/etc/coredns/db.example example"),
    "forward": Usage(r"\S+ .+", ". 10.0.0.2"),
    "forward except": Usage(_ANY, "corp.example"),
    "forward expire": Usage(_DURATION + _MORE, "10s"),
    "forward failover": Usage(_RCODES, "SERVFAIL"),
    "forward force_tcp": _NOTHING,
    "forward health_check": Usage(_DURATION + _MORE, "500ms"),
    "forward max_concurrent": Usage(_NUMBER + _MORE, "1000"),
    "forward max_fails": Usage(_NUMBER + _MORE, "2"),
    "forward next": Usage(_RCODES, "NXDOMAIN"),
    "forward policy": Usage(f"(?:random|round_robin|sequential){_MORE}", "sequential"),
    "forward prefer_udp": _NOTHING,
    "forward tls_servername": Usage(_ANY, "dns.example"),
    "health": Usage(_LISTENER, ":8080"),
    "health lameduck": Usage(_DURATION, "5s"),
    "hosts reload": Usage(_DURATION, "15s"),
    "hosts ttl": Usage(_POSITIVE + _MORE, "60"),
    "kubernetes endpoint_pod_names": _NOTHING,
    "kubernetes ignore": Usage(f"(?:empty_service{_MORE})?", "empty_service"),
    "kubernetes labels": Usage(_ANY, "tier=web"),
    "kubernetes namespaces": Usage(_ANY, "default"),
    "kubernetes noendpoints": _NOTHING,
    "kubernetes pods": Usage("disabled|insecure|verified", "insecure"),
    "kubernetes ttl": Usage(rf"\+?0*(?:[0-9]{{1,3}}|[0-3][0-9]{{3}}){_MORE}", "30"),
    "loadbalance": Usage(r"(?:round_robin|weighted \S+)?", "round_robin"),
    "log class": Usage("(?:(?:all|success|denial|error) ?)+", "denial error"),
    "loop": _NOTHING,
    "prometheus": Usage(_LISTENER, ":9153"),
    "ready": Usage(_LISTENER, ":8181"),
    "reload": Usage(rf"(?:{_DURATION}(?: {_DURATION})?)?", "30s"),
    "rewrite": Usage(
        rf"(?:(?i:continue|stop) )?(?:{_BY_NAME}|{_BY_OTHER})", "name a.example b.example"
    ),
    "template": Usage(rf"(?:IN|CS|CH|HS|NONE|ANY) {_TYPE}{_MORE}", "IN A example"),
    "template answer": Usage(_ANY, '"{{ .Name }} 60 IN A 10.0.0.7"'),
    "template match": Usage(_ANY, "^db[.]example[.]$"),
    "template rcode": Usage(f"(?:{_RCODE}){_MORE}", "NXDOMAIN"),
}


def example_if_wrong(name: str, arguments: list[str]) -> str | None:
    """Return a right line in place of a wrong one. `name` is a plugin, perhaps with a setting."""
    usage, joined = _USAGES.get(name), " ".join(arguments)
    if not usage or len(joined) > 2_000 or re.fullmatch(usage.pattern, joined, re.S):
        return None
    return f"{name.split()[-1]} {usage.example}".strip()
