"""Find what in a config answers by who asks."""

import contextlib
import re
from collections.abc import Iterable
from ipaddress import IPv4Network, IPv6Network, ip_network

from cluster_dns.model.answers.fact_key import FactKind
from cluster_dns.model.answers.facts import Facts

_BY_CLIENT = re.compile(
    r"^(?:acl|autopath|firewall|geoip|transfer|view|whoami)\b"
    r"|edns0 subnet|client_ip|\.Remote\b|^--add-subnet"
)
_KINDS = (FactKind.DIRECTIVE, FactKind.ZONE_DIRECTIVE, FactKind.DNSMASQ_ARGUMENT)
_POD_RANGE = {4: 16, 6: 56}  # the usual prefix of a cluster's pods, by address family


def rules(found: Facts) -> Facts:
    """Return the facts whose answer depends on the client's address."""
    return {
        key: fact
        for key, fact in found.items()
        if key.kind in _KINDS and _BY_CLIENT.search(" ".join((key.subject, *fact.values)))
    }


def client_dependent_directives(found: Facts) -> set[str]:
    return {key.subject.removesuffix(" {...}") for key in rules(found)}


def changed_lines(old: Facts, new: Facts) -> list[str]:
    """Return the lines of such rules that only one of the two configs has."""
    before, after = (
        {(key, line) for key, fact in rules(each).items() for line in (key.subject, *fact.values)}
        for each in (old, new)
    )
    return sorted(line for key, line in before ^ after if not key.subject.startswith("transfer"))


def networks_that_divide(lines: Iterable[str], pods: Iterable[str]) -> list[str]:
    """Return the networks in these lines that hold some of the pods' range, and not all of it."""
    ranges = {ip_network(p).supernet(new_prefix=_POD_RANGE[ip_network(p).version]) for p in pods}
    named: dict[IPv4Network | IPv6Network, None] = {}
    for word in re.findall(r"[0-9a-f]*[.:][0-9a-f.:]+(?:/\d+)?", " ".join(lines).lower()):
        with contextlib.suppress(ValueError):
            named[ip_network(word, strict=False)] = None
    return [
        str(network)
        for network in named
        if any(network.overlaps(each) and network.prefixlen > each.prefixlen for each in ranges)
    ]
