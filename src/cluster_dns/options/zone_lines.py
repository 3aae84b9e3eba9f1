"""Zone-file lines, which dnspython reads."""

import re
from collections.abc import Iterator
from typing import NamedTuple

import dns.exception
import dns.name
import dns.rdata
import dns.ttl

from cluster_dns.model import values
from cluster_dns.model.facts import RECORD_TYPES
from cluster_dns.model.messages import InputError, quote
from cluster_dns.options import text

MAX_LINES = 5_000
MAX_DATA = 4_000  # characters in one record
_OTHER_KINDS = "CAA|DNAME|DNSKEY|DS|HINFO|HTTPS|LOC|NAPTR|NS|NSEC3?|RRSIG|SOA|SPF|SSHFP|SVCB|TLSA"
_AFTER_OWNER = rf"\s+(?:(?:IN|[0-9]\w*)\s+){{0,2}}(?:{'|'.join(RECORD_TYPES)}|{_OTHER_KINDS})\s+\S"
_WITH_OWNER = re.compile(rf"\s*[^\s:=;#\"'\[{{,]+{_AFTER_OWNER}", re.I)
_WITHOUT_OWNER = re.compile(_AFTER_OWNER, re.I)
_PIECE = re.compile(r'"(?:[^"\\]|\\.)*"?|\\.|;.*|(?<!\S)#.*|.')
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
    if not words or values.is_address(words[0]) or words[0] == "-":
        return False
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
            fault = f"it has over {MAX_LINES:,} zone-file lines, or one that does not end"
            raise InputError(fault, taken[-1][0], "serve so large a zone with files")
    return taken, others


def checked(name: str, record: dns.rdata.Rdata, ttl: int | None) -> ZoneRecord:
    kind, data = record.rdtype.name, record.to_text()
    if kind not in RECORD_TYPES:
        cure = "serve that zone whole, with files and corefile-extra"
        raise InputError(f"{kind} is not one of {', '.join(RECORD_TYPES)}", cure=cure)
    if len(data) > MAX_DATA:
        raise InputError(f"a record is over {MAX_DATA:,} characters", cure="shorten it")
    if kind in ("A", "AAAA"):
        data = values.address(data)
    elif kind != "TXT":
        *numbers, target = data.split(" ")
        is_none = target == "." and kind in (
            "MX",
            "SRV",
        )  # which says that there is no such service
        data = " ".join([*numbers, target if is_none else f"{values.name(target)}."])
    return ZoneRecord(values.name_or_wildcard(name), kind, data, ttl)


class _Reader:
    def __init__(self) -> None:
        self._origin, self._ttl, self._owner = dns.name.root, _NO_TTL, ""
        self._apex = dns.name.root

    def _directive(self, words: list[str]) -> None:
        match words[0].upper(), words[1:]:
            case "$ORIGIN", [origin]:
                self._origin = dns.name.from_text(origin, self._origin)
            case "$TTL", [ttl]:
                self._ttl = dns.ttl.from_text(ttl)
            case _:
                raise InputError(
                    f"{quote(' '.join(words))} cannot be used here", cure="take it out"
                )

    def read(self, line: str) -> Iterator[ZoneRecord]:
        if line.lstrip().startswith("$"):
            self._directive(line.split())
            return
        owner, rest = self._owner, line
        if not self._owner or not _WITHOUT_OWNER.match(line):
            owner, _, rest = " ".join(line.split(None, 1)).partition(" ")
        from dns import zonefile  # which only zone-file lines have to pay for

        [found] = zonefile.read_rrsets(
            rest.lstrip(),
            name=dns.name.from_text(owner, self._origin),  # or one outside the origin is skipped
            rdclass=None,
            default_ttl=self._ttl,
            origin=self._origin,
            relativize=False,
        )
        self._owner, kind = found.name.to_text(), found.rdtype.name
        if found.name == dns.name.root:
            raise InputError("@ stands for no zone", cure="begin with e.g. $ORIGIN corp.example.")
        if kind == "SOA":
            self._apex = found.name
            self._origin = found.name if self._origin == dns.name.root else self._origin
        # Records lie over the other answers, so they need no zone or name server of their own.
        if kind not in ("SOA", "NS") or found.name not in (self._apex, self._origin):
            yield checked(self._owner, found[0], None if found.ttl == _NO_TTL else found.ttl)


def parse(lines: list[tuple[int, str]]) -> Iterator[tuple[int, ZoneRecord]]:
    reader = _Reader()
    for number, line in lines:
        with text.at(number):
            try:
                found = list(reader.read(line))
            except InputError:
                raise
            except (dns.exception.DNSException, ValueError) as error:
                reason = str(error).rpartition(": ")[2].rstrip(".")
                cure = "write name [ttl] [IN] TYPE data"
                raise InputError(
                    f"{quote(line.strip())} is no record ({reason})", cure=cure
                ) from None
        yield from ((number, each) for each in found)
