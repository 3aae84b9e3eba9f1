"""Lay `Rules` over a Corefile, changing only what they name."""

import copy
import re

from cluster_dns.dns.corefile import syntax, versions
from cluster_dns.dns.corefile.servers import Servers, zone_name
from cluster_dns.dns.corefile.syntax import Entry
from cluster_dns.model.images import Version
from cluster_dns.model.messages import bad_option
from cluster_dns.model.rules import Resolver, Rules, within

TTL = "30"  # of records and rewrites


def rename_domain(servers: Servers, old: str, new: str) -> Servers:
    word = re.compile(rf"(?<![\w-]){re.escape(old)}(?=\.?(?::[0-9]+)?,?$)", re.I)
    for entry in syntax.walk(servers.entries):
        entry.words = [word.sub(new, each) for each in entry.words]
    return Servers(syntax.dump(servers.entries), servers.port)


def _forward(server: Entry, to: tuple[Resolver, ...], version: Version, option: str) -> None:
    server_names = {resolver.tls_name for resolver in to} - {""}
    if len(server_names) > 1 and version < versions.TLS_NAME_PER_UPSTREAM:
        fault = "CoreDNS before 1.13.2 takes one TLS server name for a list"
        raise bad_option(option, fault, "keep one name, or set a newer coredns-image")

    def target(resolver: Resolver) -> str:
        if not resolver.tls_name:
            return str(resolver)
        if len(server_names) == 1:
            return f"tls://{resolver.endpoint}"
        host = f"{resolver.address}%{resolver.tls_name}"
        return f"tls://{f'[{host}]' if ':' in host else host}:{resolver.port}"

    whole = [f for f in server.all("forward") if f.arguments[:1] == ["."]] or [
        f for f in server.all("forward") if option == "stub-domains"
    ]
    if not whole:
        whole = [Entry([])]
        server.add(*whole)
    whole[0].words = ["forward", ".", *map(target, to)]
    whole[0].drop("tls_servername", *(() if server_names else ("tls",)))
    if len(server_names) == 1:
        whole[0].add(Entry(["tls_servername", *server_names]))


def _own_block(servers: Servers, zone: str, metrics: list[Entry]) -> list[Entry]:
    """Return the blocks that serve this zone and no other, making one if need be."""
    shared = [server for server in servers.by_zone.get(zone, []) if len(server.words) > 1]
    for server in shared:
        server.words = [w.rstrip(",") for w in server.words if servers.zone_of(w) != zone]
    if shared:
        return [servers.add(zone, *copy.deepcopy(shared[0].block or []))]
    stock = [Entry(["errors"]), Entry(["cache", "30"]), *metrics]
    return servers.by_zone.get(zone) or [servers.add(zone, *stock)]


def _is_host_line(entry: Entry) -> bool:
    return bool(re.match("[0-9a-fA-F]*[.:]", entry.name))  # an address, so not a setting


def _local_answers(server: Entry, domain: str) -> dict[str, list[Entry]]:
    """Return what a block answers by itself, under every zone that holds the name."""
    named = [(domain, entry) for entry in server.all("kubernetes")]
    named += [(zone_name(w), entry) for entry in server.all("rewrite") for w in entry.words[-2:-1]]
    lines = [
        line for hosts in server.all("hosts") for line in hosts.children if _is_host_line(line)
    ]
    named += [(zone_name(w), Entry([line.name, w])) for line in lines for w in line.words[1:]]
    found: dict[str, list[Entry]] = {}
    for name, entry in named:
        while name:
            found.setdefault(name, []).append(entry)
            name = name.partition(".")[2]
    return found


def _hosts(lines: list[Entry]) -> Entry:
    settings = [Entry(["ttl", TTL]), Entry(["reload", "0s"]), Entry(["fallthrough"])]
    return Entry(["hosts", "/dev/null"], lines + settings)


def _stubs(servers: Servers, rules: Rules, domain: str, version: Version) -> None:
    metrics = servers.directives("prometheus")[:1]
    own = {id(server): _local_answers(server, domain) for server in servers.blocks if rules.stubs}
    # A new block takes its zone's names from the outer one, which may answer some itself.
    taken = {
        zone: copy.deepcopy(own[id(outer)].get(zone, []))
        for zone in rules.stubs.keys() - servers.by_zone.keys()
        for outer in servers.answering(zone)[:1]
    }
    for zone, resolvers in rules.stubs.items():
        for server in _own_block(servers, zone, metrics):
            server.add(*(entry for entry in taken.get(zone, []) if not _is_host_line(entry)))
            if lines := list(filter(_is_host_line, taken.get(zone, []))):
                server.add(_hosts(lines))
            _forward(server, resolvers, version, "stub-domains")


def _block_for(servers: Servers, name: str) -> list[Entry]:
    return servers.answering(name) or [servers.add("")]


def _records(servers: Servers, records: dict[str, tuple[str, ...]]) -> None:
    by_server: dict[int, tuple[Entry, list[str]]] = {}
    for name in records:
        for server in _block_for(servers, name):
            by_server.setdefault(id(server), (server, []))[1].append(name)
    for server, hosts in by_server.values():
        if not server.all("hosts"):
            server.add(_hosts([]))
        directive = server.all("hosts")[0]
        _widen(directive, hosts)
        kept = []
        for entry in directive.block or []:
            if _is_host_line(entry):
                entry.words[1:] = [w for w in entry.words[1:] if zone_name(w) not in records]
            if len(entry.words) > 1 or not _is_host_line(entry):
                kept.append(entry)
        # CoreDNS takes no more lines once it has seen `fallthrough`.
        lines = [Entry([address, name]) for name in hosts for address in records[name]]
        directive.block = lines + kept
        for rewrite in server.all("rewrite"):
            if len(rewrite.words) > 3 and zone_name(rewrite.arguments[-2]) in records:
                rewrite.words, rewrite.comment = [], f"# overridden: {' '.join(rewrite.words)}"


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
                entry = Entry(["rewrite", "stop", "name", "exact", f"{name}.", f"{target}."])
            else:
                settings = [
                    Entry(["match", "^" + f"{name}.".replace(".", "[.]") + "$"]),
                    Entry(["answer", f'"{name}. {TTL} IN CNAME {target}."']),
                    Entry(["fallthrough"]),
                ]
                entry = Entry(["template", "IN", "ANY", f"{name}."], settings)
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


def apply(servers: Servers, rules: Rules, domain: str, version: Version) -> None:
    if rules.upstreams:
        for server in _block_for(servers, ""):
            _forward(server, rules.upstreams, version, "upstreams")
        for zone in ("in-addr.arpa", "ip6.arpa"):  # a block that only passes the rest outside
            for server in servers.by_zone.get(zone, []):
                if server.all("kubernetes") and server.all("forward"):
                    _forward(server, rules.upstreams, version, "upstreams")
    _stubs(servers, rules, domain, version)
    _records(servers, rules.records)
    _rewrites(servers, rules.rewrites, domain)
    for server in servers.blocks:
        if rules.cache_ttl is not None:
            _cache(server, rules.cache_ttl)
        if rules.log_queries is not None:
            server.drop("log")
        if rules.log_queries:
            server.add(Entry(["log"]))
