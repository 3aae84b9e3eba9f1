"""Write `Rules` as dnsmasq's hosts file and config file, and read the config file back."""

import re
from collections.abc import Iterator
from typing import NamedTuple

import dns.rdata
import dns.rdatatype

from cluster_dns.model.answers.fact_key import FactKey, FactKind
from cluster_dns.model.answers.facts import with_parents
from cluster_dns.model.answers.rules import WILDCARD, Rules, is_wildcard, wildcards_over
from cluster_dns.model.findings.messages import shorten

_LONGEST_LINE = 1_000  # that dnsmasq reads


class Files(NamedTuple):
    hosts: str
    config: str
    lost: list[FactKey]


def _sent_on(pattern: str, rules: Rules) -> Iterator[str]:
    """Send names that a wider line would take back where they went."""
    stub = next((rules.stubs[zone] for zone in with_parents(pattern) if zone in rules.stubs), ())
    servers = [f"{each.address}#{each.port}" for each in stub if not each.tls_name] or ["#"]
    return (f"server=/{pattern}/{server}" for server in servers)


def _addresses_without_reverse(
    name: str, addresses: tuple[str, ...], rules: Rules
) -> Iterator[str]:
    yield from (f"address=/{name}/{address}" for address in addresses)
    yield f"local=/{name}/"  # or the other family would be asked for outside
    if not is_wildcard(name) and WILDCARD + name not in rules.records:
        yield from _sent_on(WILDCARD + name, rules)
    for zone in rules.carved_out.get(name, ()):
        if zone not in rules.records:  # whose own lines are narrower already
            yield from _sent_on(zone, rules)


def _other_record(name: str, kind: str, data: tuple[str, ...], rules: Rules) -> list[str]:
    """Return the lines for a record that is no address, or none if dnsmasq cannot serve it."""
    if is_wildcard(name):
        return []
    if kind == "CNAME":  # which it follows only to a name in its hosts file
        target = data[0].removesuffix(".")
        is_own = target in rules.records and not rules.is_address_only(target)
        return [f"cname={name},{target}"] if is_own else []
    # As hexadecimal, no text can be syntax.
    parsed = [dns.rdata.from_text("IN", kind, each) for each in data]
    lines = [f"dns-rr={name},{each.rdtype.value},{each.to_digestable().hex()}" for each in parsed]
    comment = shorten(f"# {name} {kind} {' '.join(data)}", 200)
    return [comment, *lines] if max(map(len, lines)) < _LONGEST_LINE else []


def write(rules: Rules) -> Files:
    """Return dnsmasq's files for these rules, and what it cannot serve of them."""
    aliases = {n: rules.records[to] for n, to in rules.rewrites.items() if to in rules.records}
    lost = [FactKey(FactKind.REWRITE, name) for name in rules.rewrites if name not in aliases]
    hosts, lines = [], [f"address=/{zone}/" for zone in sorted(rules.blocked)]
    # A narrower stub domain would win over a wildcard.
    over_stubs = {wildcard for zone in rules.stubs for wildcard in wildcards_over(zone)}
    for name, addresses in (rules.records | aliases).items():
        if name in over_stubs:
            lost.append(FactKey(FactKind.RECORD, name))
        elif is_wildcard(name) or rules.is_address_only(name):
            lines += _addresses_without_reverse(name, addresses, rules)
        else:
            hosts += [f"{address} {name}\n" for address in addresses]
    for (name, kind), data in rules.other_records.items():
        lines += (written := _other_record(name, kind, data, rules))
        lost += [] if written else [FactKey(FactKind.ZONE_RECORD, name, kind)]
    # What another charm asked for and cannot be served is reported to it, and holds nothing up.
    lost = [loss for loss in lost if loss.subject not in rules.delegated]
    return Files("".join(hosts), "".join(f"{line}\n" for line in lines), lost)


def read(config: str) -> Rules:
    """Return the rules in a config file that `write` has made."""
    records: dict[str, tuple[str, ...]] = {}
    others: dict[tuple[str, str], tuple[str, ...]] = {}
    for name, address in re.findall(r"^address=/([^/]+)/(.+)$", config, re.M):
        records[name] = (*records.get(name, ()), address)
    for name, number, digits in re.findall(r"^dns-rr=([^,]+),(\d+),(\w+)$", config, re.M):
        wire = bytes.fromhex(digits)
        record = dns.rdata.from_wire("IN", dns.rdatatype.RdataType(int(number)), wire, 0, len(wire))
        key = (name, record.rdtype.name)
        others[key] = (*others.get(key, ()), record.to_text())
    return Rules(
        records=records,
        other_records=others,
        rewrites=dict(re.findall(r"^cname=([^,]+),(.+)$", config, re.M)),
        blocked=frozenset(re.findall(r"^address=/([^/]+)/$", config, re.M)),
    )
