"""Lay `Rules` over a Corefile, changing only what they name."""

import re
from collections.abc import Iterator, Mapping

from cluster_dns.dns.corefile import aliases, forwarding, reading, syntax, versions
from cluster_dns.dns.corefile.aliases import TTL
from cluster_dns.dns.corefile.scope import is_host_line, may_be_rewritten, may_be_templated
from cluster_dns.dns.corefile.servers import Servers, zone_name
from cluster_dns.dns.corefile.syntax import Entry
from cluster_dns.model.images import Version
from cluster_dns.model.rules import Rules, within

# An imported file may come to hold any rule. Each rule that is put ahead of it costs every query.
_ANY_RULE = (Entry(["rewrite", "name", "suffix", ".", "."]), Entry(["template", "IN", "ANY"]))
_MOST_AHEAD_OF_IMPORTS = 100


def rename_domain(servers: Servers, old: str, new: str) -> Servers:
    word = re.compile(rf"(?<![\w-]){re.escape(old)}(?=\.?(?::[0-9]+)?,?$)", re.I)
    for entry in syntax.walk(servers.entries):
        entry.words = [word.sub(new, each) for each in entry.words]
    return Servers(syntax.dump(servers.entries), servers.port)


def _empty_hosts() -> Entry:
    settings = [Entry(["ttl", TTL]), Entry(["reload", "0s"]), Entry(["fallthrough"])]
    return Entry(["hosts", "/dev/null"], settings)


def _block_for(servers: Servers, name: str) -> list[Entry]:
    return servers.answering(name) or [servers.add("")]


def _records(
    servers: Servers, records: dict[str, tuple[str, ...]], files: Mapping[str, str]
) -> None:
    by_server: dict[int, tuple[Entry, list[str]]] = {}
    for name in records:
        for server in _block_for(servers, name):
            by_server.setdefault(id(server), (server, []))[1].append(name)
    for server, hosts in by_server.values():
        if not server.all("hosts"):
            server.add(_empty_hosts())
        directive = server.all("hosts")[0]
        _widen(directive, hosts)
        kept = []
        for entry in directive.block or []:
            if is_host_line(entry):
                entry.words[1:] = [w for w in entry.words[1:] if zone_name(w) not in records]
            if len(entry.words) > 1 or not is_host_line(entry):
                kept.append(entry)
        # CoreDNS takes no more lines once it has seen `fallthrough`.
        lines = [Entry([address, name]) for name in hosts for address in records[name]]
        directive.block = lines + kept
        for rewrite in server.all("rewrite"):
            if len(rewrite.words) > 3 and zone_name(rewrite.arguments[-2]) in records:
                rewrite.words, rewrite.comment = [], f"# overridden: {' '.join(rewrite.words)}"
        in_file: dict[str, tuple[str, ...]] = {}
        reading.hosts_lines(
            reading.split_hosts(files.get("".join(directive.arguments[:1]), "")), in_file
        )
        rules = Entry([], server.all("rewrite") + server.all("template"))
        if server.all("import") and len(hosts) <= _MOST_AHEAD_OF_IMPORTS:
            rules.add(*_ANY_RULE)
        if rules.block or in_file:
            ahead = [
                rule
                for name in hosts
                for rule in _ahead_of_hosts(rules, name, records[name], name in in_file)
            ]
            server.block = ahead + (server.block or [])  # the first rule that matches wins


def _ahead_of_hosts(
    server: Entry, name: str, addresses: tuple[str, ...], is_in_hosts_file: bool
) -> Iterator[Entry]:
    """`rewrite` and `template` run before `hosts`, so a record needs rules of theirs to win.

    It needs them against a hosts file too, whose addresses would be added to its own.
    """
    if may_be_rewritten(server, name):
        yield aliases.as_rewrite(name, name)
    for kind in ("A", "AAAA") if is_in_hosts_file or may_be_templated(server, name) else ():
        own = (address for address in addresses if (":" in address) == (kind == "AAAA"))
        answers = [Entry(["answer", f'"{name}. {TTL} IN {kind} {address}"']) for address in own]
        yield Entry(
            ["template", "IN", kind, f"{name}."],
            [aliases.exactly(name), *answers, Entry(["fallthrough"])],
        )


def _widen(hosts: Entry, wanted: list[str]) -> None:
    """Make a `hosts` that is limited to some zones answer these names too, and nothing more."""
    zones = [zone_name(zone) for zone in hosts.arguments[1:]]
    if zones and (outside := [n for n in wanted if not any(within(n, z) for z in zones)]):
        hosts.words += outside
        if not hosts.all("fallthrough"):
            hosts.add(Entry(["fallthrough", *outside]))
        elif hosts.all("fallthrough")[0].arguments:
            hosts.all("fallthrough")[0].words += outside


def _rewrites(servers: Servers, rewrites: dict[str, str], domain: str) -> None:
    first: dict[int, tuple[Entry, list[Entry]]] = {}
    for name, target in rewrites.items():
        for server in _block_for(servers, name):
            # A rewritten query stays in its block. A CNAME gets its target from any block.
            if any(server is other for other in servers.answering(target)) or (
                within(target, domain) and server.all("kubernetes")
            ):
                entry = aliases.as_rewrite(name, target)
            else:
                entry = aliases.as_cname(name, target)
            first.setdefault(id(server), (server, []))[1].append(entry)
    for server, entries in first.values():
        server.block = entries + (server.block or [])  # the first rule that matches wins


def _cache(server: Entry, seconds: int) -> None:
    if not seconds:
        server.drop("cache")
        return
    if not server.all("cache"):
        server.add(Entry(["cache"]))
    for cache in server.all("cache"):
        cache.words = ["cache", str(seconds), *(w for w in cache.words[1:] if not w.isdigit())]
        for part in cache.all("success") + cache.all("denial"):
            # A longer time for answers must not keep a missing name missing for longer.
            longest = part.words[2] if part.name == "denial" and len(part.words) > 2 else ""
            part.words[2:] = [str(min(int(longest), seconds))] if longest.isdigit() else []


def apply(
    servers: Servers, rules: Rules, domain: str, version: Version, files: Mapping[str, str]
) -> None:
    if rules.upstreams:
        forwarding.set_upstreams(servers, rules.upstreams, version)
    forwarding.set_stubs(servers, rules.stubs, version)
    _records(servers, rules.records, files)
    _rewrites(servers, rules.rewrites, domain)
    for server in servers.blocks:
        if rules.cache_ttl is not None:
            _cache(server, rules.cache_ttl)
        if rules.log_queries is not None:
            server.drop("log")
        if rules.log_queries:
            server.add(Entry(["log"]))
    if version < versions.SEVERAL_FORWARDS:
        forwarding.split(servers)
