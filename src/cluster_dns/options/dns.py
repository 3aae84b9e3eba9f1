"""The options that say what DNS answers."""

import re
from collections.abc import Callable
from typing import TypeVar

from cluster_dns.dns.corefile import syntax
from cluster_dns.model import values
from cluster_dns.model.messages import InputError, quote
from cluster_dns.model.rules import WILDCARD, Resolver, is_under, is_wildcard
from cluster_dns.options import text
from cluster_dns.options.text import YamlNode

MAX_RESOLVERS = 15  # what CoreDNS's `forward` takes
MAX_BLOCKED = 25_000
MAX_STUBS = 2_000
MAX_REWRITES = 2_000
# A block list begins with a stock hosts file, whose names are not meant to be blocked.
_STOCK_HOST = re.compile(r"local|localhost(\.localdomain)?|broadcasthost|ip6-\w+|0\.0\.0\.0")
T = TypeVar("T")


def resolvers(node: YamlNode) -> tuple[Resolver, ...]:
    found = text.each(node, values.resolver)
    if len(found) > MAX_RESOLVERS:
        raise InputError(f"{len(found)} resolvers are listed", cure=f"keep {MAX_RESOLVERS} at most")
    return found


def upstreams(source: str) -> tuple[Resolver, ...]:
    return resolvers(YamlNode(1, source))


def _table(source: str, read: Callable[[str, YamlNode], tuple[str, T]], most: int) -> dict[str, T]:
    entries = text.pairs(source)
    text.limit(len(entries), most)
    found: dict[str, T] = {}
    for key, node in entries:
        with text.at(node.line):
            name, value = read(key, node)
            if not value:
                raise InputError(f"{quote(key)} has no value")
            if found.setdefault(name, value) != value:
                raise InputError(f"{quote(key)} is given twice", cure="keep one")
    return found


def stub_domains(source: str) -> dict[str, tuple[Resolver, ...]]:
    return _table(source, lambda key, node: (values.name(key), resolvers(node)), MAX_STUBS)


def _rewrite(key: str, node: YamlNode) -> tuple[str, str]:
    typed = [key.strip(), text.scalar(node)]
    if all(each.startswith(".") for each in typed):  # as CoreDNS itself writes a suffix
        typed = [f"*{each}" for each in typed]
    name, target = map(values.name_or_wildcard, typed)
    if is_wildcard(name) != is_wildcard(target):
        cure = "give both one, as in `*.old.example: *.new.example`"
        raise InputError(f"only one of {name} and {target} has a *", cure=cure)
    return name, target


def rewrites(source: str) -> dict[str, str]:
    found = _table(source, _rewrite, MAX_REWRITES)
    for name, target in found.items():
        if target in found:
            fault = f"{name} leads to {target}, which is rewritten too"
            raise InputError(fault, cure="point it at the final name")
    return found


def _blocked_name(word: str) -> str:
    """Block lists also write `*.name` and `||name^`."""
    return values.name(word.removeprefix("||").removesuffix("^").removeprefix(WILDCARD))


def blocked_domains(source: str) -> frozenset[str]:
    found: set[str] = set()
    for number, line in enumerate(source.split("\n"), 1):
        line = re.sub(r"^\s*[!;].*|#.*|^\[Adblock.*", "", line)
        first, *rest = line.split() or [""]
        if rest and values.is_address(first.partition("%")[0]):  # a line of a hosts file
            line = " ".join(word for word in rest if not _STOCK_HOST.fullmatch(word))
        found.update(text.each(YamlNode(number, line), _blocked_name))
        if len(found) > MAX_BLOCKED:
            fault = f"it has over {MAX_BLOCKED:,} domains"
            raise InputError(fault, cure="forward to a filtering resolver with upstreams")
    return frozenset(name for name in found if not is_under(name.partition(".")[2], found))


def _delegation(key: str, node: YamlNode) -> tuple[str, tuple[str, ...]]:
    application = values.matching("[a-z][a-z0-9-]*", key.strip().lower(), "an application's name")
    return application, text.each(node, lambda zone: values.name(zone.removeprefix(WILDCARD)))


def delegated_zones(source: str) -> dict[str, tuple[str, ...]]:
    return _table(source, _delegation, values.MAX_ENTRIES)


def corefile(source: str) -> str:
    syntax.parse(source)
    return source


def corefile_extra(source: str) -> str:
    syntax.expand_snippets(syntax.parse_fragment(source))
    return source
