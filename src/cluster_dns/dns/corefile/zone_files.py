"""The records in the zone files that a Corefile serves."""

import posixpath
from collections.abc import Iterator, Mapping

from cluster_dns.dns.corefile.servers import Servers, zone_name
from cluster_dns.model import facts, manifests
from cluster_dns.model.facts import Fact, Facts, Witness
from cluster_dns.model.loss import Loss, LossKind


def _facts_in(text: str, zone: str, path: str) -> Iterator[tuple[Loss, Fact]]:
    import dns.exception  # which only a change of config has to pay for
    import dns.zone

    try:
        with_ttl = f"$TTL 3600\n{text}"
        parsed = dns.zone.from_text(with_ttl, f"{zone}.", relativize=False, check_origin=False)
    except (dns.exception.DNSException, ValueError, KeyError):
        yield Loss(LossKind.FILE, path), Fact((manifests.digest(text),), zones=(zone,))
        return
    for owner, records in parsed.iterate_rdatasets():
        name, kind = zone_name(owner.to_text()), records.rdtype.name
        if kind in ("SOA", "RRSIG", "NSEC"):  # which change with every edit
            continue
        fact = Fact(
            values=tuple(sorted(map(str, records))),
            zones=(name.removeprefix("*."),),
            witnesses=(Witness(name, kind, is_local=True),),
        )
        yield Loss(LossKind.ZONE_RECORD, name, kind), fact


def read(servers: Servers, files: Mapping[str, str], working_folder: str) -> Facts:
    served: dict[tuple[str, str], None] = {}  # each once, though a copied block names it again
    for server in servers.blocks:
        roots = [word for root in server.all("root") for word in root.arguments]
        for directive in (each for each in server.all("file") if each.arguments):
            name, *zones = directive.arguments
            path = posixpath.normpath(posixpath.join(working_folder, *roots[:1], name))
            for zone in map(zone_name, zones or servers.zones(server)):
                served[zone, path] = None
    found: Facts = {}
    for zone, path in served:
        for key, fact in _facts_in(files.get(path, ""), zone, path):
            facts.add(found, key, fact)
    return found
