"""Read a Corefile as `Rules`, naming all that it does beyond them."""

from collections.abc import Mapping

from cluster_dns.dns.corefile import aliases, directives, versions
from cluster_dns.dns.corefile.servers import Servers, is_reverse, zone_name
from cluster_dns.dns.corefile.syntax import Entry
from cluster_dns.model import facts, values
from cluster_dns.model.facts import Fact, Facts
from cluster_dns.model.loss import Loss, LossKind
from cluster_dns.model.messages import InputError
from cluster_dns.model.rules import Resolver, Rules

# These change how CoreDNS runs, not what it answers.
_OPERATIONAL = {
    *("bind", "bufsize", "cache", "cancel", "debug", "errors", "health", "loadbalance", "log"),
    *("loop", "metadata", "multisocket", "pprof", "prometheus", "ready", "reload", "timeouts"),
}
_FORWARD_TUNING = {
    *("expire", "health_check", "max_fails", "prefer_udp", "tls_servername"),
    *(
        name.removeprefix("forward ")
        for name, word in versions.WORDS.items()
        if name.startswith("forward ") and not word.matters
    ),
}
_NODE_RESOLVERS = ["/etc/resolv.conf"]


def resolvers(forward: Entry) -> tuple[Resolver, ...]:
    server_name = "".join(word for e in forward.all("tls_servername") for word in e.arguments)
    found = []
    for target in forward.arguments[1:]:
        if "%" in target:
            host, _, rest = target.partition("%")
            name, colon, port = rest.partition(":")
            target = f"{host}{colon}{port}#{name}"
        elif target.startswith("tls://"):
            target = f"{target}#{server_name}"
        found.append(values.resolver(target))
    return tuple(found)


def hosts_lines(lines: list[list[str]], into: dict[str, tuple[str, ...]]) -> None:
    """Add the lines of a hosts file, skipping what CoreDNS and dnsmasq skip."""
    for words in lines:
        for word in words[1:] if words and values.is_address(words[0]) else []:
            try:
                name, address = values.name(word), values.address(words[0])
            except InputError:
                continue
            into[name] = tuple(dict.fromkeys((*into.get(name, ()), address)))


def split_hosts(text: str) -> list[list[str]]:
    return [line.partition("#")[0].split() for line in text.splitlines()]


def _is_stock_kubernetes(directive: Entry, domain: str) -> bool:
    zones = {zone_name(zone) for zone in directive.arguments}
    return all(zone == domain or is_reverse(zone) for zone in zones) and all(
        entry.name in ("fallthrough", "ttl") or entry.words == ["pods", "insecure"]
        for entry in directive.children
    )


def _forwarded_zones(forward: Entry, zones: list[str]) -> list[str]:
    source = zone_name("".join(forward.arguments[:1]))
    return [source] if source else zones


def _is_copy(directive: Entry, zones: list[str], servers: Servers) -> bool:
    """A stub domain's block may start as a copy of the one around it."""
    outer = servers.answering(zones[0].partition(".")[2]) if zones[0] else []
    return any(directive in server.all(directive.name) for server in outer)


class _Reader:
    def __init__(self, servers: Servers, files: Mapping[str, str]) -> None:
        self._servers, self._files = servers, files
        self._domain = next(iter(servers.domains()), "")
        self.forwards: dict[str, tuple[Resolver, ...]] = {}  # none means the node's
        self.records: dict[str, tuple[str, ...]] = {}
        self.rewrites: dict[str, str] = {}
        self.extras: Facts = {}

    def _forward(self, directive: Entry, zones: list[str]) -> bool:
        for zone in _forwarded_zones(directive, zones):
            if directive.arguments[1:] == _NODE_RESOLVERS:
                self.forwards.setdefault(zone and values.name(zone), ())
            elif zone not in (self._domain or None, "in-addr.arpa", "ip6.arpa"):
                self.forwards.setdefault(zone and values.name(zone), resolvers(directive))
        return all(entry.name in _FORWARD_TUNING for entry in directive.children)

    def _is_understood(self, directive: Entry, zones: list[str]) -> bool:
        if directive.name == "forward" and directive.arguments:
            return self._forward(directive, zones)
        if directive.name == "hosts":
            path = next(iter(directive.arguments), "/dev/null")
            lines = [entry.words for entry in directive.children]
            hosts_lines(lines + split_hosts(self._files.get(path, "")), self.records)
            return path in self._files or path in ("/dev/null", "/etc/hosts")
        if pair := aliases.read_rewrite(directive) or aliases.read_cname(directive):
            if pair[0] != pair[1]:  # which only keeps other rules off the name
                self.rewrites.setdefault(values.name(pair[0]), values.name(pair[1]))
            return True
        if directive.name == "kubernetes":
            return _is_stock_kubernetes(directive, self._domain)
        return directive.name in _OPERATIONAL

    def take(self, directive: Entry, zones: list[str]) -> None:
        only_forwards = None
        try:
            if self._is_understood(directive, zones):
                return
        except InputError:  # such as a resolver that is given by name
            if directive.name == "forward" and len(each := _forwarded_zones(directive, zones)) == 1:
                only_forwards = each[0]
        if directive.name == "forward" or not _is_copy(directive, zones, self._servers):
            words = " ".join(directive.words) + (" {...}" if directive.children else "")
            key = Loss(LossKind.ZONE_DIRECTIVE if zones[0] else LossKind.DIRECTIVE, words, zones[0])
            fact = directives.fact_of(directive, zones)._replace(only_forwards=only_forwards)
            facts.add(self.extras, key, fact)


def read(servers: Servers, files: Mapping[str, str]) -> Rules:
    """`files` holds the other files that the pod sees, by path."""
    reader = _Reader(servers, files)
    extras, forwards = reader.extras, reader.forwards
    for entry in (each for each in servers.entries if each.words and each.block is None):
        extras[Loss(LossKind.DIRECTIVE, " ".join(entry.words))] = Fact()
    for server in servers.blocks:
        zones = servers.zones(server)
        if len(zones) < len(server.words):
            extras[Loss(LossKind.SERVER_BLOCK, " ".join(server.words))] = Fact()
        for directive in server.children if zones else []:
            reader.take(directive, zones)
    upstreams = forwards.pop("", ())
    for zone in (zone for zone, to in forwards.items() if upstreams and not to):
        extras[Loss(LossKind.NODE_RESOLVERS, zone)] = Fact(zones=(zone,), only_forwards=zone)
    return Rules(
        upstreams=upstreams,
        stubs={zone: targets for zone, targets in forwards.items() if targets},
        records=reader.records,
        rewrites=reader.rewrites,
        log_queries=any(not log.children for log in servers.directives("log")) or None,
        extras=extras,
    )
