"""Which names a server block may answer, change or guard before they reach its forwarder.

Whatever is not understood may do so for every name.
"""

import re

from cluster_dns.dns.corefile.servers import zone_name
from cluster_dns.dns.corefile.syntax import Entry
from cluster_dns.model.answers.facts import with_parents
from cluster_dns.model.answers.rules import is_under

_HARMLESS = (
    *("cache", "debug", "errors", "health", "loadbalance", "log", "loop", "pprof", "prometheus"),
    *("ready", "reload"),
)
_REVERSE = "arpa"


def is_host_line(entry: Entry) -> bool:
    return bool(re.match("[0-9a-fA-F]*[.:]", entry.name))  # an address, so not a setting


def _zones(words: list[str]) -> list[str]:
    """Return the zones that these words name.

    With no zone a plugin takes its block's, and a network stands for a reverse zone.
    """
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
    """The zones that a server block's directives may act on."""

    def __init__(self, server: Entry) -> None:
        self._zones = {zone for directive in server.children for zone in reach(directive)}
        self._above = {parent for zone in self._zones for parent in with_parents(zone)}

    def overlaps(self, zone: str) -> bool:
        return zone in self._above or not self._zones.isdisjoint(with_parents(zone))


class EarlierRules:
    """The `rewrite` and `template` rules of a block, which act on a name before `hosts` can."""

    def __init__(self, server: Entry, with_imports: bool) -> None:
        self._may_take_any = with_imports and bool(server.all("import"))
        self._templated = {zone for each in server.all("template") for zone in reach(each)}
        self._suffixes: set[str] = set()
        self._exact: set[str] = set()
        self._parts: list[list[str]] = []  # for each other pattern, what a name must hold
        for rewrite in server.all("rewrite"):
            words = [*rewrite.arguments, *(w for line in rewrite.children for w in line.words)]
            match words[words.index("name") + 1 :] if "name" in words[:2] else []:
                case ["suffix", part, *_] if part.startswith("."):
                    self._suffixes.add(zone_name(part[1:]))
                case ["regex", pattern, *_]:
                    self._parts.append(_needed_parts(pattern))
                case ["prefix" | "suffix" | "substring", part, *_]:
                    self._parts.append([part.lower()])
                case ["exact", name, *_] | [name, *_]:
                    self._exact.add(zone_name(name))

    def may_template(self, name: str) -> bool:
        return self._may_take_any or (bool(self._templated) and is_under(name, self._templated))

    def may_rewrite(self, name: str) -> bool:
        if (
            self._may_take_any
            or name in self._exact
            or (self._suffixes and is_under(name, self._suffixes))
        ):
            return True
        return any(all(part in f"{name}." for part in parts) for parts in self._parts)


def _needed_parts(pattern: str) -> list[str]:
    """Return the plain words that a name must contain to match the pattern.

    The pattern is not run, as in Python that could take for ever.
    """
    plain = re.sub(r"\[\.\]", r"\\.", pattern.lower()[:1000])
    for _ in range(4):  # a group or a class may match anything
        plain = re.sub(r"\([^()]*\)|\[[^\]]*\]|\{[0-9,]*\}", "?", plain.replace("(?i)", ""))
    if re.search(r"[|(\[]", plain):
        return []
    return re.findall(r"(?<![\\\w])[a-z0-9]+(?![\w?*])", plain)
