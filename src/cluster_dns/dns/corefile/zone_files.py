"""The records in the zone files that a Corefile serves."""

import posixpath
import re
from collections.abc import Iterator, Mapping

from cluster_dns.dns.corefile.servers import Servers, zone_name
from cluster_dns.model.answers import facts
from cluster_dns.model.answers.fact_key import FactKey, FactKind
from cluster_dns.model.answers.facts import ExampleQuestion, Fact, Facts
from cluster_dns.model.findings.messages import quote
from cluster_dns.model.objects import manifests


def _problem(error: Exception, text: str) -> str:
    place, lines = re.match(r"<string>:([0-9]+):", str(error)), text.split("\n")
    if not place or not 0 < (number := int(place[1]) // 2) <= len(lines):
        return "a line cannot be read"
    return f"line {number}, {quote(lines[number - 1].strip())}, cannot be read"


def _facts_in(text: str, zone: str, path: str) -> Iterator[tuple[FactKey, Fact]]:
    import dns.exception  # which only a change of config has to pay for
    import dns.zone

    try:
        # dnspython may name the line after a bad one, which is harmless if that is blank.
        with_ttl = "$TTL 3600\n" + text.replace("\n", "\n\n")
        parsed = dns.zone.from_text(
            with_ttl,
            f"{zone}.",
            relativize=False,
            check_origin=False,
            allow_directives=("$ORIGIN", "$TTL"),  # $GENERATE could take any time and memory
        )
    except (dns.exception.DNSException, ValueError, KeyError) as error:
        problem = f"in {posixpath.basename(path)} {_problem(error, text)}"
        yield (
            FactKey(FactKind.FILE, path),
            Fact((manifests.digest(text),), (zone,), problem=problem),
        )
        yield FactKey(FactKind.ZONE_FILE, zone), Fact(problem=problem)
        return
    yield FactKey(FactKind.ZONE_FILE, zone), Fact(problem="" if text else f"{path} is missing")
    for owner, records in parsed.iterate_rdatasets():
        name, kind = zone_name(owner.to_text()), records.rdtype.name
        if kind in ("SOA", "RRSIG", "NSEC"):  # which change with every edit
            continue
        fact = Fact(
            values=tuple(sorted(map(str, records))),
            zones=(name.removeprefix("*."),),
            examples=(ExampleQuestion(name, kind, is_local=True),),
        )
        yield FactKey(FactKind.ZONE_RECORD, name, kind), fact


def read(servers: Servers, files: Mapping[str, str], working_folder: str) -> Facts:
    """Return a fact for each record in each zone file that the Corefile serves."""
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
