"""Lay `Rules` over a Corefile, changing only what they name."""

import re
from collections.abc import Mapping

from cluster_dns.dns.corefile import entries, reading, scope, syntax, versions
from cluster_dns.dns.corefile.editing import forwarding, records
from cluster_dns.dns.corefile.servers import Servers, is_reverse, reverse_zones
from cluster_dns.dns.corefile.syntax import Entry
from cluster_dns.model.answers.rules import Rules, is_under
from cluster_dns.model.objects.images import Version

_BLOCKED_IN_ONE_BLOCK = 100  # CoreDNS's time to start grows with the square of this
_SERVING_ZONES = ("file", "k8s_external", "kubernetes", "secondary")


def rename_domain(servers: Servers, old: str, new: str) -> Servers:
    word = re.compile(rf"(?<![\w-]){re.escape(old)}(?=\.?(?::[0-9]+)?,?$)", re.I)
    for entry in syntax.walk(servers.entries):
        entry.words = [word.sub(new, each) for each in entry.words]
    return Servers(syntax.dump(servers.entries), servers.port)


def _spell_out_networks(servers: Servers, rules: Rules) -> None:
    """Write a block's network as its reverse zones, if a rule is about a name in or above them."""
    ruled = {name for name in (*rules.stubs, *rules.blocked, *rules.names) if is_reverse(name)}
    for network in [zone for zone in servers.by_zone if "/" in zone and ruled]:
        zones = reverse_zones(network)
        if any(is_under(n, zones) for n in ruled) or any(is_under(z, ruled) for z in zones):
            for server in servers.by_zone.pop(network):
                others = [w.rstrip(",") for w in server.words if servers.zone_of(w) != network]
                server.words = [*others, *(f"{zone}:{servers.port}" for zone in zones)]
                for zone in zones:
                    servers.by_zone.setdefault(zone, []).append(server)


def _block_domains(servers: Servers, blocked: frozenset[str]) -> list[Entry]:
    """Add server blocks that deny the blocked domains, and return them.

    CoreDNS finds a server block by lookup, so thousands of these cost other queries nothing.
    """
    servers.remove([zone for zone in servers.by_zone if zone and is_under(zone, blocked)])
    zones, added = sorted(blocked), []
    listening = [each for server in servers.answering("")[:1] for each in server.all("bind")]
    for start in range(0, len(zones), _BLOCKED_IN_ONE_BLOCK):
        some = zones[start : start + _BLOCKED_IN_ONE_BLOCK]
        added.append(servers.add_for_all(some, *listening, entries.nxdomain()))
    return added


def _filter_aaaa(servers: Servers) -> None:
    """Add the filter of AAAA answers to each block that forwards.

    It goes last among the templates, and leaves out the zones that the block itself serves.
    """
    for server in (each for each in servers.blocks if each.all("forward")):
        own = (each for each in server.children if each.name in _SERVING_ZONES)
        zones = {zone for directive in own for zone in scope.reach(directive)}
        if "" not in zones:  # or all its names are its own
            server.add(entries.no_aaaa_outside(z for z in zones if not is_reverse(f".{z}")))


def _with_own_ipv6_hosts(rules: Rules, servers: Servers, files: Mapping[str, str]) -> Rules:
    """Return the rules with the base's IPv6 hosts added as records.

    The filter of AAAA answers runs before `hosts`, and would hide them.
    """
    base = reading.read(servers, files).records
    return rules.over(Rules(records={k: v for k, v in base.items() if ":" in "".join(v)}))


def _cache(server: Entry, seconds: int) -> None:
    """Set the longest time for which the block caches an answer. 0 turns the cache off."""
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
            maximum = min(int(longest), seconds) if longest.isdigit() else seconds
            minimum = [str(min(int(word), maximum)) for word in part.words[3:] if word.isdigit()]
            part.words[2:] = [str(maximum), *minimum] if longest or minimum else []


def _set_forwarders(servers: Servers, rules: Rules, version: Version) -> None:
    if rules.upstreams:
        forwarding.set_upstreams(servers, rules.upstreams, version)
    forwarding.set_stubs(servers, rules.stubs, version)
    if rules.forward_policy:
        forwarding.set_policy(servers, rules.forward_policy)
    if version < versions.SEVERAL_FORWARDS:
        forwarding.split(servers)


def _block_for_autopath(servers: Servers, blocked: frozenset[str]) -> None:
    """Deny the blocked domains inside each block with `autopath`, which never leaves its block."""
    for server in servers.blocks:
        if server.all("autopath"):
            server.block = [entries.copy_of_blocks(sorted(blocked)), *(server.block or [])]


def set_log(server: Entry, logs_queries: bool) -> None:
    server.drop("log")
    if logs_queries:
        server.add(Entry(["log"]))


def apply(
    servers: Servers, rules: Rules, domain: str, version: Version, files: Mapping[str, str]
) -> None:
    """Edit the Corefile so that it does what the rules say."""
    _spell_out_networks(servers, rules)
    _set_forwarders(servers, rules, version)
    blocking = set(map(id, _block_domains(servers, rules.blocked))) if rules.blocked else set()
    if rules.filter_aaaa:
        rules = _with_own_ipv6_hosts(rules, servers, files)
    records.apply(servers, rules, domain, version, files)
    if rules.blocked:
        _block_for_autopath(servers, rules.blocked)
    if rules.filter_aaaa:
        _filter_aaaa(servers)
    for server in servers.blocks:
        if rules.cache_ttl is not None and id(server) not in blocking:
            _cache(server, rules.cache_ttl)
        if rules.log_queries is not None:
            set_log(server, rules.log_queries)
