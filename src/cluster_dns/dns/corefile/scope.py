"""Which names a server block may answer, change or guard before they reach its forwarder.

Whatever is not understood may do so for every name.
"""

import re

from cluster_dns.dns.corefile.servers import zone_name
from cluster_dns.dns.corefile.syntax import Entry
from cluster_dns.model.facts import with_parents
from cluster_dns.model.rules import within

_HARMLESS = (
    *("cache", "debug", "errors", "health", "loadbalance", "log", "loop", "pprof", "prometheus"),
    *("ready", "reload"),
)
_REVERSE = "arpa"


def is_host_line(entry: Entry) -> bool:
    return bool(re.match("[0-9a-fA-F]*[.:]", entry.name))  # an address, so not a setting


def _zones(words: list[str]) -> list[str]:
    """With no zone a plugin takes its block's, and a network stands for a reverse zone."""
    return [_REVERSE if "/" in word else zone_name(word) for word in words] or [""]


def reach(directive: Entry) -> list[str]:
    """Return zones that hold every name which the directive acts on. The root is the empty one."""
    match directive.name, directive.arguments:
        case name, _ if name in _HARMLESS:
            return []
        case "forward", [source, *_]:
            return [zone for zone in _zones([source]) if zone]
        case (("kubernetes" | "k8s_external" | "secondary"), zones) | ("file", [_, *zones]):
            return _zones(zones)
        case "template", [_, _, *zones]:
            return _zones(zones)
        case "hosts", [] | ["/dev/null"] if any(
            not e.arguments for e in directive.all("fallthrough")
        ):
            lines = filter(is_host_line, directive.children)
            return [_REVERSE, *(zone_name(word) for line in lines for word in line.words[1:])]
        case "rewrite", arguments if not directive.children:
            match [word for word in arguments if word not in ("stop", "continue", "exact")]:
                case ["name", name, target]:
                    return [zone_name(name), zone_name(target)]
    return [""]


class Scope:
    def __init__(self, server: Entry) -> None:
        self._zones = {zone for directive in server.children for zone in reach(directive)}
        self._above = {parent for zone in self._zones for parent in with_parents(zone)}

    def overlaps(self, zone: str) -> bool:
        return zone in self._above or not self._zones.isdisjoint(with_parents(zone))


def may_be_templated(server: Entry, name: str) -> bool:
    zones = (zone for template in server.all("template") for zone in reach(template))
    return any(within(name, zone) for zone in zones)


def may_be_rewritten(server: Entry, name: str) -> bool:
    """Say whether a rule that matches by pattern may take this name."""
    for rewrite in server.all("rewrite"):
        words = [*rewrite.arguments, *(word for line in rewrite.children for word in line.words)]
        if "name" not in words[:2]:
            continue
        match words[words.index("name") + 1 :]:
            case ["regex", pattern, *_] if _may_match(pattern, f"{name}."):
                return True
            case ["prefix" | "suffix" | "substring", part, *_] if part.lower() in f"{name}.":
                return True
    return False


def _may_match(pattern: str, name: str) -> bool:
    """Go by the pattern's plain words: running it here could take for ever, unlike in Go."""
    if re.search(r"[|?{\[]|\)\*|\w\*", pattern):  # some words may be optional
        return True
    return all(word in name for word in re.findall(r"(?<![\\\w])[a-z0-9]+", pattern.lower()))
