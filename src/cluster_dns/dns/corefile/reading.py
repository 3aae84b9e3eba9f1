"""Read a Corefile as `Rules`, naming all that it does beyond them."""

from collections.abc import Mapping

from cluster_dns.dns.corefile import versions
from cluster_dns.dns.corefile.servers import Servers, is_reverse, zone_name
from cluster_dns.dns.corefile.syntax import Entry
from cluster_dns.model import values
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


def _rewrite(directive: Entry) -> tuple[str, str] | None:
    match directive.name, [w for w in directive.arguments if w not in ("stop", "exact")]:
        case "rewrite", ["name", name, target] if not directive.children:
            return values.name(name), values.name(target)
        case "template", ["IN", "ANY", name] if len(answers := directive.all("answer")) == 1:
            match "".join(answers[0].arguments).split():
                case [owner, _, "IN", "CNAME", target] if zone_name(owner) == zone_name(name):
                    return values.name(name), values.name(target)
    return None


def _is_stock_kubernetes(directive: Entry, domain: str) -> bool:
    zones = {zone_name(zone) for zone in directive.arguments}
    return all(zone == domain or is_reverse(zone) for zone in zones) and all(
        entry.name in ("fallthrough", "ttl") or entry.words == ["pods", "insecure"]
        for entry in directive.children
    )


def read(servers: Servers, files: Mapping[str, str]) -> Rules:
    """`files` holds the other files that the pod sees, by path."""
    forwards: dict[str, tuple[Resolver, ...]] = {}
    records: dict[str, tuple[str, ...]] = {}
    rewrites: dict[str, str] = {}
    domain = next(iter(servers.domains()), "")

    def understood(directive: Entry, zones: list[str]) -> bool:
        if directive.name == "forward" and directive.arguments:
            source = zone_name(directive.arguments[0])
            for zone in [source] if source else zones:
                if directive.arguments[1:] == _NODE_RESOLVERS:
                    forwards.setdefault(zone and values.name(zone), ())
                elif zone not in (domain or None, "in-addr.arpa", "ip6.arpa"):
                    forwards.setdefault(zone and values.name(zone), resolvers(directive))
            return all(entry.name in _FORWARD_TUNING for entry in directive.children)
        if directive.name == "hosts":
            path = next(iter(directive.arguments), "/dev/null")
            lines = [entry.words for entry in directive.children]
            hosts_lines(lines + split_hosts(files.get(path, "")), records)
            return path in files or path in ("/dev/null", "/etc/hosts")
        if pair := _rewrite(directive):
            if pair[0] != pair[1]:  # which only keeps other rules off the name
                rewrites.setdefault(*pair)
            return True
        if directive.name == "kubernetes":
            return _is_stock_kubernetes(directive, domain)
        return directive.name in _OPERATIONAL

    imports = (entry for entry in servers.entries if entry.words and entry.block is None)
    extras = [Loss(LossKind.DIRECTIVE, " ".join(entry.words)) for entry in imports]
    for server in servers.blocks:
        zones = servers.zones(server)
        if len(zones) < len(server.words):
            extras.append(Loss(LossKind.SERVER_BLOCK, " ".join(server.words)))
        for directive in server.children if zones else []:
            try:
                known = understood(directive, zones)
            except InputError:
                known = False
            if not known:
                words = " ".join(directive.words) + (" {...}" if directive.children else "")
                kind = LossKind.ZONE_DIRECTIVE if zones[0] else LossKind.DIRECTIVE
                extras.append(Loss(kind, words, zones[0]))
    upstreams = forwards.pop("", ())
    if upstreams:
        extras += [Loss(LossKind.NODE_RESOLVERS, zone) for zone, to in forwards.items() if not to]
    stubs = {zone: targets for zone, targets in forwards.items() if targets}
    logs = bool([log for log in servers.directives("log") if not log.children]) or None
    return Rules(upstreams, stubs, records, rewrites, None, logs, tuple(extras))
