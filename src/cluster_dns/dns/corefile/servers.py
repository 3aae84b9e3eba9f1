"""Which server block of a Corefile answers which name."""

import re
from collections.abc import Mapping
from ipaddress import ip_network

from cluster_dns.dns.corefile import imports, syntax
from cluster_dns.dns.corefile.syntax import Entry

_KEY = re.compile(r"(?:(?P<scheme>\w+)://)?(?P<zone>.*?)(?::(?P<port>[0-9]+|\{\$\w+\}))?,?")


def zone_name(word: str) -> str:
    """Return a zone in lower case with no final dot. The root is the empty name."""
    return word.lower().removesuffix(".")


def _zone_in(key: str) -> str:
    """Return the zone of a block's key, whatever its port and protocol."""
    match = _KEY.fullmatch(key.strip('"'))
    return match["zone"] if match else ""


def is_reverse(zone: str) -> bool:
    return zone.endswith(".arpa") or "/" in zone


def reverse_zones(zone: str) -> list[str]:
    """Return the reverse zones that a network stands for, as CoreDNS reads it, or else the zone."""
    try:
        network = ip_network(zone, strict=False) if "/" in zone else None
    except ValueError:
        network = None
    if not network:
        return [zone]
    bits = 8 if network.version == 4 else 4  # of one label
    unused = (network.max_prefixlen - network.prefixlen) // bits
    parts = network.subnets(new_prefix=network.max_prefixlen - unused * bits)
    return [each.network_address.reverse_pointer.split(".", unused)[-1] for each in parts]


class Servers:
    """A Corefile's blocks, indexed by the zones that they answer on the Service's port."""

    def __init__(
        self, text: str, port: int, path: str = "", files: Mapping[str, str] | None = None
    ) -> None:
        """Parse a Corefile. Given its own path and the files beside it, follow its imports."""
        entries = syntax.parse(text)
        self.entries = syntax.expand_snippets(
            imports.follow(entries, path, files) if files else entries
        )
        self.port = port
        self.by_zone: dict[str, list[Entry]] = {}
        for server in self.blocks:
            for zone in self.zones(server):
                self.by_zone.setdefault(zone, []).append(server)

    @property
    def blocks(self) -> list[Entry]:
        return [entry for entry in self.entries if entry.block is not None]

    def zone_of(self, key: str) -> str | None:
        """Return the zone of a block's key, or None if it is for another port or protocol."""
        match = _KEY.fullmatch(key.strip('"'))
        if not match or (match["scheme"] or "dns") != "dns":
            return None
        elsewhere = (match["port"] or "").isdigit() and int(match["port"]) != self.port
        return None if elsewhere else zone_name(match["zone"])

    def zones(self, server: Entry) -> list[str]:
        return [zone for key in server.words if (zone := self.zone_of(key)) is not None]

    def answering(self, name: str) -> list[Entry]:
        """Return the blocks of the longest zone that holds the name; views make it several."""
        while name and name not in self.by_zone:
            name = name.partition(".")[2]
        return self.by_zone.get(name, [])

    def add(self, zone: str, *directives: Entry) -> Entry:
        return self.add_for_all([zone], *directives)

    def add_for_all(self, zones: list[str], *directives: Entry) -> Entry:
        server = Entry([f"{zone or '.'}:{self.port}" for zone in zones], list(directives))
        self.entries.append(server)
        self.by_zone |= {zone: [server] for zone in zones}
        return server

    def remove(self, zones: list[str]) -> None:
        for zone in zones:
            for server in self.by_zone.pop(zone):
                server.words = [w.rstrip(",") for w in server.words if self.zone_of(w) != zone]
        self.entries = [each for each in self.entries if each.words or each.block is None]

    def directives(self, name: str) -> list[Entry]:
        return [directive for server in self.blocks for directive in server.all(name)]

    def domains(self) -> list[str]:
        """Return the cluster domains that `kubernetes` serves, first those on the Service's port.

        A block on another port counts too, as one on this port may forward to it.
        """
        return [
            zone
            for server in sorted(self.blocks, key=lambda each: not self.zones(each))
            for directive in server.all("kubernetes")
            for word in directive.arguments or map(_zone_in, server.words)
            if (zone := zone_name(word)) and not is_reverse(zone)
        ]
