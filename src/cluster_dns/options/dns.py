"""The options that say what DNS answers."""

from collections.abc import Callable
from typing import TypeVar

from cluster_dns.model import values
from cluster_dns.model.messages import InputError, quote
from cluster_dns.model.rules import Resolver
from cluster_dns.options import text
from cluster_dns.options.text import Node

MAX_RESOLVERS = 15  # what CoreDNS's `forward` takes
MAX_RECORDS = 20_000
MAX_STUBS = 2_000
MAX_REWRITES = 2_000
T = TypeVar("T")


def resolvers(node: Node) -> tuple[Resolver, ...]:
    found = text.each(node, values.resolver)
    if len(found) > MAX_RESOLVERS:
        raise InputError(f"{len(found)} resolvers are listed", cure=f"keep {MAX_RESOLVERS} at most")
    return found


def _limit(count: int, most: int) -> None:
    if count > most:
        raise InputError(f"it has over {most:,} entries", cure="serve them from a stub domain")


def _by_name(source: str, read: Callable[[Node], T], most: int) -> dict[str, T]:
    entries = text.pairs(source)
    _limit(len(entries), most)
    found: dict[str, T] = {}
    for key, node in entries:
        with text.at(node.line):
            name, value = values.name(key), read(node)
            if not value:
                raise InputError(f"{quote(key)} has no value")
            if found.setdefault(name, value) != value:
                raise InputError(f"{quote(key)} is given twice", cure="keep one")
    return found


def stub_domains(source: str) -> dict[str, tuple[Resolver, ...]]:
    return _by_name(source, resolvers, MAX_STUBS)


def rewrites(source: str) -> dict[str, str]:
    found = _by_name(source, lambda node: values.name(text.scalar(node)), MAX_REWRITES)
    for name, target in found.items():
        if target in found:
            fault = f"{name} leads to {target}, which is rewritten too"
            raise InputError(fault, cure="point it at the final name")
    return found


def records(source: str) -> dict[str, tuple[str, ...]]:
    entries = text.pairs(source)
    _limit(len(entries), MAX_RECORDS)
    found: dict[str, dict[str, None]] = {}
    hosts: tuple[str, ...]
    addresses: tuple[str, ...]
    for key, node in entries:
        with text.at(node.line):
            if values.is_address(key):  # a line of a hosts file
                hosts, addresses = text.each(node, values.name), (values.address(key),)
            else:
                hosts, addresses = (values.name(key),), text.each(node, values.address)
            if not hosts or not addresses:
                raise InputError(f"{quote(key)} needs both a name and an address")
        for host in hosts:
            found.setdefault(host, {}).update(dict.fromkeys(addresses))
        _limit(len(found), MAX_RECORDS)
    return {host: tuple(addresses) for host, addresses in found.items()}
