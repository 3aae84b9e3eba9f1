"""Lay records and rewrites over a Corefile.

CoreDNS runs `rewrite`, then `template`, then `hosts`, and within each the first rule that matches
wins. So an entry gets a rule in each earlier plugin that might otherwise take its name.
"""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping

from cluster_dns.dns.corefile import entries, reading, versions
from cluster_dns.dns.corefile.scope import EarlierRules, is_host_line
from cluster_dns.dns.corefile.servers import Servers, zone_name
from cluster_dns.dns.corefile.syntax import Entry
from cluster_dns.model.answers.facts import with_parents
from cluster_dns.model.answers.rules import (
    TTL,
    WILDCARD,
    Rules,
    is_under,
    is_wildcard,
    wildcards_over,
    within,
)
from cluster_dns.model.objects.images import Version

# An imported file may come to hold any rule, but each rule that is put ahead costs every query.
_MAX_AHEAD_OF_IMPORTS = 100
_MAX_WITH_OWN_TTL = 2_000


def _put_first(server: Entry, rules: Iterable[Entry]) -> None:
    server.block = [*rules, *(server.block or [])]


def _keeping_what_patterns_cover(rules: Rules, servers: Servers, files: Mapping[str, str]) -> Rules:
    """Return the rules with the base's own entries that a new wildcard would cover.

    A name that the base lists by itself stays as it is.
    """
    patterns = set(filter(is_wildcard, rules.names))
    if not patterns:
        return rules
    base = reading.read(servers, files)
    covered = {name for name in base.names if not patterns.isdisjoint(wildcards_over(name))}
    covered -= patterns
    records = {name: each for name, each in base.records.items() if name in covered}
    rewrites = {name: each for name, each in base.rewrites.items() if name in covered}
    return rules.over(Rules(records=records, rewrites=rewrites))


class _RecordWriter:
    """Writes records and rewrites into the server blocks that answer their names."""

    def __init__(
        self,
        servers: Servers,
        rules: Rules,
        domain: str,
        release: Version,
        files: Mapping[str, str],
    ) -> None:
        self._servers, self._rules, self._files = servers, rules, files
        self._domain, self._release = domain, release
        self._other_kinds: dict[str, list[str]] = {}
        for name, kind in rules.other_records:
            self._other_kinds.setdefault(name, []).append(kind)
        self._inner_zones: dict[str, list[str]] = {}
        if any(map(is_wildcard, rules.names)):
            for zone in servers.by_zone:
                for parent in with_parents(zone)[1:]:
                    self._inner_zones.setdefault(WILDCARD + parent, []).append(zone)

    def _blocks_of(self, name: str) -> list[Entry]:
        """Return the blocks that answer the name. A wildcard's names may be spread over several."""
        zones = [z for z in self._inner_zones.get(name, []) if z not in self._rules.blocked]
        inner = [server for zone in zones for server in self._servers.by_zone[zone]]
        return [*(self._servers.answering(name) or [self._servers.add("")]), *inner]

    def by_block(self, names: Iterable[str]) -> Iterable[tuple[Entry, list[str]]]:
        found: dict[int, tuple[Entry, dict[str, None]]] = {}
        for name in names:
            for server in self._blocks_of(name):
                found.setdefault(id(server), (server, {}))[1][name] = None
        return [(server, list(its_names)) for server, its_names in found.values()]

    def _can_rewrite(self, server: Entry, target: str) -> bool:
        """Say whether this block can answer for the target, as a rewritten query stays in it."""
        if is_wildcard(target) and self._release < versions.REWRITE_PUTS_NAME_BACK:
            return False
        if within(target, self._domain) and server.all("kubernetes"):
            return True
        is_here = any(server is other for other in self._servers.answering(target))
        return is_here and target not in self._inner_zones

    def _rules_for(
        self, server: Entry, name: str, with_addresses: bool, may_be_rewritten: bool
    ) -> Iterator[Entry]:
        rules, target = self._rules, self._rules.rewrites.get(name)
        if target and self._can_rewrite(server, target):
            yield entries.rewrite(name, target)
            return
        if may_be_rewritten:
            yield entries.rewrite(name, name)
        if target:
            yield entries.cname(name, target)
        carved_out = rules.carved_out.get(name, ())
        for kind in self._other_kinds.get(name, ()):
            data = rules.other_records[name, kind]
            yield entries.record(name, kind, data, rules.ttl(name, kind), carved_out)
        if with_addresses and name in rules.records:
            for kind in ("A", "AAAA"):
                own = (each for each in rules.records[name] if (":" in each) == (kind == "AAAA"))
                yield entries.record(name, kind, own, rules.ttl(name), carved_out)

    def add_wildcards(self, server: Entry, names: list[str]) -> None:
        has_rewrites = server.all("rewrite") or server.all("import") or self._rules.rewrites
        narrowest_first = sorted(names, key=lambda name: -name.count("."))
        rules = (
            self._rules_for(server, name, True, bool(has_rewrites)) for name in narrowest_first
        )
        _put_first(server, [rule for each in rules for rule in each])

    def add_names(self, server: Entry, names: list[str]) -> None:
        rules = self._rules
        # `hosts` also answers for a name's addresses, and on most releases for its other types.
        hosts = [
            name for name in names if name in rules.records and not rules.is_address_only(name)
        ]
        cannot_serve = self._add_hosts(server, hosts) if hosts else set()
        _override_rewrites(server, rules)
        earlier = EarlierRules(server, with_imports=len(names) <= _MAX_AHEAD_OF_IMPORTS)
        ahead: list[Entry] = []
        for name in names:
            needs_template = name in cannot_serve or rules.is_address_only(name)
            needs_template |= earlier.may_template(name) or self._is_filtered(name)
            ahead += self._rules_for(server, name, needs_template, earlier.may_rewrite(name))
        _put_first(server, ahead)

    def _is_filtered(self, name: str) -> bool:
        return self._rules.filter_aaaa and any(":" in a for a in self._rules.records.get(name, ()))

    def _add_hosts(self, server: Entry, names: list[str]) -> set[str]:
        """Return the names that `hosts` alone would not serve as they are set."""
        rules, replaced = self._rules, set(names)
        if not server.all("hosts"):
            [(ttl, _)] = Counter(map(rules.ttl, names)).most_common(1)
            settings = [
                Entry(["ttl", str(ttl if 0 < ttl < 2**16 else TTL)]),
                Entry(["reload", "0s"]),
            ]
            if self._release >= versions.HOSTS_PASS_OTHER_TYPES:
                settings.append(Entry(["fallthrough_unsupported"]))
            server.add(Entry(["hosts", "/dev/null"], [*settings, Entry(["fallthrough"])]))
        hosts = server.all("hosts")[0]
        _widen(hosts, names)
        for line in filter(is_host_line, hosts.children):
            line.words[1:] = [word for word in line.words[1:] if zone_name(word) not in replaced]
        kept = [each for each in hosts.block or [] if each.words[1:] or not is_host_line(each)]
        # CoreDNS takes no more lines once it has seen `fallthrough`.
        hosts.block = [Entry([a, name]) for name in names for a in rules.records[name]] + kept
        its_ttl = "".join(word for each in hosts.all("ttl") for word in each.arguments)
        has_ttl = {name for name, _ in rules.ttls} & replaced
        other_ttl = {name for name in has_ttl if str(rules.ttl(name)) != its_ttl}
        # The addresses in a hosts file would be added to a record's own.
        in_file = reading.read_hosts(self._files.get(reading.hosts_path(hosts), ""))
        return (in_file.keys() & replaced) | (
            other_ttl if len(other_ttl) <= _MAX_WITH_OWN_TTL else set()
        )


def _override_rewrites(server: Entry, rules: Rules) -> None:
    """Comment out the base's rewrites of names that the rules set."""
    names = rules.names
    for rewrite in server.all("rewrite"):
        name, _ = entries.read_rewrite(rewrite) or (WILDCARD, "")
        if name in names and not is_wildcard(name):
            rewrite.words, rewrite.comment = [], f"# overridden: {' '.join(rewrite.words)}"


def _widen(hosts: Entry, wanted: list[str]) -> None:
    """Make a `hosts` that is limited to some zones answer these names too, and nothing more."""
    zones = {zone_name(zone) for zone in hosts.arguments[1:]}
    if zones and (outside := [name for name in wanted if not is_under(name, zones)]):
        hosts.words += outside
        if not hosts.all("fallthrough"):
            hosts.add(Entry(["fallthrough", *outside]))
        elif hosts.all("fallthrough")[0].arguments:
            hosts.all("fallthrough")[0].words += outside


def apply(
    servers: Servers, rules: Rules, domain: str, release: Version, files: Mapping[str, str]
) -> None:
    rules = _keeping_what_patterns_cover(rules, servers, files)
    layer = _RecordWriter(servers, rules, domain, release, files)
    names = dict.fromkeys([*rules.rewrites, *rules.records, *(n for n, _ in rules.other_records)])
    for server, its_names in layer.by_block(filter(is_wildcard, names)):
        layer.add_wildcards(server, its_names)
    for server, its_names in layer.by_block(name for name in names if not is_wildcard(name)):
        layer.add_names(server, its_names)
