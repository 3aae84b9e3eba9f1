"""Zone-file lines, which dnspython reads."""

import re
from collections.abc import Iterator
from typing import NamedTuple

import dns.exception
import dns.name
import dns.rdata
import dns.rdataclass
import dns.rdatatype
import dns.ttl
from dns.rdtypes.ANY.TXT import TXT

from cluster_dns.model.answers import values
from cluster_dns.model.answers.facts import RECORD_TYPES
from cluster_dns.model.answers.rules import within
from cluster_dns.model.findings.messages import InputError, quote
from cluster_dns.options.parsers import text

MAX_LINES = 5_000
MAX_DATA = 4_000  # characters in one record
KINDS = (
    *RECORD_TYPES,
    "CAA",
    "DS",
    "HINFO",
    "HTTPS",
    "LOC",
    "NAPTR",
    "NS",
    "SPF",
    "SSHFP",
    "SVCB",
    "TLSA",
)
# A signature would not match records that lie over other answers, so these are skipped.
_OF_SIGNING = ("CDNSKEY", "CDS", "DNSKEY", "NSEC", "NSEC3", "NSEC3PARAM", "RRSIG")
_KNOWN = "|".join((*KINDS, *_OF_SIGNING, "ALIAS", "ANAME", "DNAME", "SOA"))
_AFTER_OWNER = (
    rf"\s+(?:(?:(?:IN|[0-9]\w*)\s+){{0,2}}(?:{_KNOWN})|(?:[0-9]\w*\s+)?(?-i:IN\s+[A-Z0-9]+))\s+\S"
)
_TXT_PIECE = 255
_WITH_OWNER = re.compile(rf"\s*[^\s:=;#\"'\[{{,]+{_AFTER_OWNER}", re.I)
_WITHOUT_OWNER = re.compile(_AFTER_OWNER, re.I)
_PIECE = re.compile(r'"(?:[^"\\]|\\.)*"?|\\.|;.*|(?<!\S)#.*|.')
_ASK_FOR_ORIGIN = "begin with e.g. $ORIGIN corp.example."
_NO_TTL = 2**31 - 1


class ZoneRecord(NamedTuple):
    name: str
    kind: str
    data: str
    ttl: int | None = None

    def __str__(self) -> str:
        return f"{self.name}. {'' if self.ttl is None else self.ttl} IN {self.kind} {self.data}"


def _starts_record(line: str, follows_one: bool) -> bool:
    words = line.split()
    if not words or words[0] == "-":
        return False
    if values.is_address(words[0]):  # it begins a hosts line, or a name in a reverse zone
        return "PTR" in map(str.upper, words[1:4]) and bool(_WITH_OWNER.match(line))
    is_continued = follows_one and _WITHOUT_OWNER.match(line)
    return bool(words[0].startswith("$") or _WITH_OWNER.match(line) or is_continued)


def take_out(lines: list[str]) -> tuple[list[tuple[int, str]], list[str]]:
    """Return the zone-file lines with their numbers, and the others, with blanks in their place."""
    taken: list[tuple[int, str]] = []
    others, depth = [], 0
    for number, line in enumerate(lines, 1):
        if not depth and not _starts_record(line, bool(taken)):
            others.append(line)
            continue
        pieces = [piece for piece in _PIECE.findall(line) if not re.match(";|#.", piece)]
        taken.append(
            (taken[-1][0], f"{taken.pop()[1]} {''.join(pieces)}")
            if depth
            else (number, "".join(pieces))
        )
        depth = max(depth + pieces.count("(") - pieces.count(")"), 0)
        others.append("")
        if len(taken) > MAX_LINES or len(taken[-1][1]) > 2 * MAX_DATA:
            problem = f"it has over {MAX_LINES:,} zone-file lines, or one that does not end"
            raise InputError(problem, taken[-1][0], "serve so large a zone with files")
    return taken, others


def checked(name: str, record: dns.rdata.Rdata, ttl: int | None) -> ZoneRecord:
    """Return the record in its usual form, or refuse one that cannot be served."""
    kind, data = record.rdtype.name, record.to_text()
    if kind not in KINDS:
        remedy = "serve that zone whole, with files and corefile-extra"
        raise InputError(f"the type {kind} cannot be served from here", remedy=remedy)
    if len(data) > MAX_DATA:
        raise InputError(f"a record is over {MAX_DATA:,} characters", remedy="shorten it")
    if kind in ("A", "AAAA"):
        data = values.address(data)
    elif kind in ("CNAME", "MX", "NS", "PTR", "SRV"):
        *numbers, target = data.split(" ")
        says_no_service = target == "." and kind in ("MX", "SRV")
        data = " ".join([*numbers, target if says_no_service else f"{values.name(target)}."])
    return ZoneRecord(values.name_or_wildcard(name), kind, data, ttl)


class _Reader:
    """Reads zone-file lines in order, keeping the origin, TTL and owner between them."""

    def __init__(self) -> None:
        self._origin, self._ttl, self._owner = dns.name.root, _NO_TTL, ""
        self._apex, self._leaves_dots_out = dns.name.root, False

    def _directive(self, words: list[str]) -> None:
        match words[0].upper(), words[1:]:
            case "$ORIGIN", [origin]:
                self._origin = dns.name.from_text(origin, self._origin)
            case "$TTL", [ttl]:
                self._ttl = dns.ttl.from_text(ttl)
            case _:
                raise InputError(
                    f"{quote(' '.join(words))} cannot be used here", remedy="take it out"
                )

    def _owner_of(self, raw: str, kind: str) -> dns.name.Name:
        """Return a record's full name.

        Providers export an SOA that names its zone, often with no final dot and no $ORIGIN.
        """
        if kind == "SOA" and raw != "@" and not self._has_origin:
            self._leaves_dots_out = not raw.endswith(".")
        origin = self._origin.to_text(omit_final_dot=True).lower()
        is_in_full = within(raw.lower(), origin) if self._has_origin else kind == "SOA"
        is_absolute = raw.endswith(".") or (self._leaves_dots_out and is_in_full)
        owner = dns.name.from_text(raw, dns.name.root if is_absolute else self._origin)
        if kind == "SOA" and not self._has_origin and owner != dns.name.root:
            self._origin = owner
        is_bare = not is_absolute and not self._has_origin
        if is_bare and ("." not in raw.removeprefix("*.") or values.is_address(raw)):
            raise InputError(f"{quote(raw)} is in no zone", remedy=_ASK_FOR_ORIGIN)
        if not is_absolute and is_in_full:
            problem = f"{quote(raw)} would get its zone a second time"
            raise InputError(problem, remedy="end it with a dot, or leave the zone out")
        return owner

    @property
    def _has_origin(self) -> bool:
        return bool(self._origin != dns.name.root)

    def read(self, line: str) -> Iterator[ZoneRecord | None]:
        """Yield the line's record, or None if it is skipped."""
        if line.lstrip().startswith("$"):
            self._directive(line.split())
            return
        owner, rest = self._owner, line
        if not self._owner or not _WITHOUT_OWNER.match(line):
            owner, _, rest = " ".join(line.split(None, 1)).partition(" ")
        words = (word.upper() for word in rest.split()[:3])
        kind = next((word for word in words if word != "IN" and not word[0].isdigit()), "")
        name = self._owner_of(owner, kind)
        self._owner = name.to_text()
        if kind in ("ALIAS", "ANAME"):
            raise InputError(f"{kind} is a provider's own type", remedy="put that name in rewrites")
        if kind in _OF_SIGNING:
            yield None
            return
        from dns import zonefile  # which only zone-file lines have to pay for

        [found] = zonefile.read_rrsets(
            rest.lstrip(),
            name=name,  # or one outside the origin is skipped
            rdclass=None,
            default_ttl=self._ttl,
            origin=self._origin,
            relativize=False,
        )
        target = rest.split()[-1]
        if (
            kind in ("CNAME", "MX", "NS", "PTR", "SRV")
            and "." not in target
            and not self._has_origin
        ):
            raise InputError(f"{quote(target)} is in no zone", remedy=_ASK_FOR_ORIGIN)
        if kind == "SOA":
            self._apex = name
        # Records lie over the other answers, so they need no zone or name server of their own.
        if kind not in ("SOA", "NS") or name not in (self._apex, self._origin):
            yield checked(self._owner, found[0], None if found.ttl == _NO_TTL else found.ttl)


def parse(lines: list[tuple[int, str]]) -> Iterator[tuple[int, ZoneRecord | None]]:
    """Yield each record with its line number, and None for a line that is skipped."""
    reader = _Reader()
    for number, line in lines:
        with text.at_line(number):
            try:
                found = list(reader.read(line))
            except InputError:
                raise
            except (dns.exception.DNSException, ValueError) as error:
                reason = str(error).rpartition(": ")[2].rstrip(".")
                remedy = "write name [ttl] [IN] TYPE data"
                raise InputError(
                    f"{quote(line.strip())} is no record ({reason})", remedy=remedy
                ) from None
        yield from ((number, each) for each in found)


def data_of(kind: str, raw: str, domain: str) -> dns.rdata.Rdata:
    """Read a record's data by itself. A name of one label is taken to be in the domain."""
    if kind == "TXT" and not raw.startswith('"'):
        whole = raw.encode()
        pieces = [whole[start : start + _TXT_PIECE] for start in range(0, len(whole), _TXT_PIECE)]
        return TXT(dns.rdataclass.IN, dns.rdatatype.TXT, pieces)
    origin = dns.name.root if "." in raw else dns.name.from_text(domain)
    try:
        return dns.rdata.from_text("IN", kind, raw, origin, relativize=False)
    except (dns.exception.DNSException, ValueError):
        raise InputError(f"{quote(raw)} is not the data of a record of type {kind}") from None
