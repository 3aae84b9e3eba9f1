"""Decide which of the records that related charms ask for may be served.

Those that may are added to the options, as zone-file lines under a name that is no real option.
From there they are stored, compared and rolled out like any other change.
"""

import contextlib
import itertools
import json
import uuid
from collections.abc import Iterator, Mapping
from dataclasses import replace
from enum import StrEnum
from typing import Any, NamedTuple

import dns.exception
import dns.name
import dns.rdata
import dns.rdataclass
import dns.rdatatype
from dns.rdtypes.ANY.TXT import TXT

from cluster_dns.model import values
from cluster_dns.model.facts import with_parents
from cluster_dns.model.intent import Intent
from cluster_dns.model.messages import InputError, StatusError, quote
from cluster_dns.model.rules import Rules, is_under, wildcards_over
from cluster_dns.model.settings import DELEGATED, Settings
from cluster_dns.options import zone_lines
from cluster_dns.options.settings import settings_of
from cluster_dns.options.zone_lines import ZoneRecord

MAX_ANSWERED = 2_000  # entries of one relation; any more get no status
_TXT_PIECE = 255


class Share(NamedTuple):
    records: int
    characters: int


OF_ONE_APPLICATION, OF_ALL = Share(250, 32_000), Share(1_000, 128_000)


class Outcome(StrEnum):
    """As the `dns_record` interface has them."""

    APPROVED = "approved"
    CONFLICT = "conflict"
    FAILURE = "failure"
    INVALID_DATA = "invalid_data"
    PENDING = "pending"
    PERMISSION_DENIED = "permission_denied"


class Ruling(NamedTuple):
    uuid: str
    outcome: Outcome
    description: str = ""
    record: ZoneRecord | None = None  # if it is well formed


def _entries(payload: str) -> Iterator[tuple[str, Mapping[str, Any]]]:
    """An entry without a UUID cannot be answered, and would make the requirer drop every answer."""
    try:
        found = json.loads(payload)
    except (ValueError, RecursionError):
        return
    for entry in found[:MAX_ANSWERED] if isinstance(found, list) else ():
        with contextlib.suppress(AttributeError, KeyError, TypeError, ValueError):
            yield str(uuid.UUID(entry["uuid"])), entry


def _data(kind: str, typed: str, domain: str) -> dns.rdata.Rdata:
    if kind == "TXT" and not typed.startswith('"'):
        whole = typed.encode()
        pieces = [whole[start : start + _TXT_PIECE] for start in range(0, len(whole), _TXT_PIECE)]
        return TXT(dns.rdataclass.IN, dns.rdatatype.TXT, pieces)
    origin = dns.name.root if "." in typed else dns.name.from_text(domain)
    return dns.rdata.from_text("IN", kind, typed, origin, relativize=False)


def _record_of(entry: Mapping[str, Any]) -> ZoneRecord:
    fields = {name: str(value).strip() for name, value in entry.items() if value is not None}
    for name in ("domain", "host_label", "record_data"):
        if not 0 < len(fields.get(name, "")) <= zone_lines.MAX_DATA or "\n" in fields[name]:
            raise InputError(f"{name} must be one line of 1 to {zone_lines.MAX_DATA:,} characters")
    domain, label, typed = (
        values.name(fields["domain"]),
        fields["host_label"],
        fields["record_data"],
    )
    values.choice(fields.get("record_class", "IN"), "IN")
    kind = values.choice(
        fields.get("record_type", "AAAA" if ":" in typed else "A"), *zone_lines.KINDS
    )
    ttl = values.number(fields["ttl"], 0, 7 * 86400) if "ttl" in fields else None
    try:
        data = _data(kind, typed, domain)
    except (dns.exception.DNSException, ValueError):
        raise InputError(f"{quote(typed)} is not the data of a record of type {kind}") from None
    return zone_lines.checked(domain if label == "@" else f"{label}.{domain}", data, ttl)


class _Judge:
    def __init__(self, settings: Settings) -> None:
        self._rules: Rules = settings.rules
        self._operators_names = settings.rules.names
        self._holders: dict[str, set[str]] = {}  # of each zone
        for application, zones in settings.delegated_zones.items():
            for zone in zones:
                self._holders.setdefault(zone, set()).add(application)
        self.granted: dict[str, tuple[str, list[ZoneRecord]]] = {}  # by name, with who has it
        self._used: dict[str, Share] = {}  # by application; the empty name is all of them

    def _conflict(self, application: str, record: ZoneRecord) -> str:
        name = record.name
        if is_under(name, self._rules.blocked):
            return f"{name} is in blocked-domains"
        if not self._operators_names.isdisjoint([name, *wildcards_over(name)]):
            return f"the operator's records or rewrites cover {name}"
        holder, others = self.granted.get(name, (application, []))
        if holder != application:
            return f"another application has {name}"
        differing = [each for each in others if each[:3] != record[:3]]
        has_cname = any(each.kind == "CNAME" for each in (record, *differing))
        return f"{name} would have a CNAME and another record" if differing and has_cname else ""

    def rule_on(self, application: str, record: ZoneRecord) -> tuple[Outcome, str]:
        zone = next((each for each in with_parents(record.name) if each in self._holders), "")
        if application not in self._holders.get(zone, ()):
            why = f"delegated-zones gives {application} no zone that holds {record.name}"
            return Outcome.PERMISSION_DENIED, why
        if conflict := self._conflict(application, record):
            return Outcome.CONFLICT, conflict
        after = {}
        for who, most in ((application, OF_ONE_APPLICATION), ("", OF_ALL)):
            used = self._used.get(who, Share(0, 0))
            after[who] = Share(used.records + 1, used.characters + len(str(record)))
            if after[who].records > most.records or after[who].characters > most.characters:
                limit = f"{most.records:,} records and {most.characters:,} characters"
                return Outcome.FAILURE, f"{who or 'all applications'} may have {limit} at most"
        self._used |= after
        self.granted.setdefault(record.name, (application, []))[1].append(record)
        return Outcome.PENDING, ""


def rule_on_requests(intent: Intent) -> tuple[Intent, dict[int, list[Ruling]]]:
    """Return the intent with what is granted among its options, and each relation's rulings."""
    if not intent.record_requests:
        return intent, {}
    options = {name: value for name, value in intent.options.items() if name != DELEGATED}
    try:
        judge = _Judge(settings_of(options))
    except StatusError:
        judge = None  # nothing changes until the options are right
    rulings: dict[int, list[Ruling]] = {}
    for relation, (application, payload) in sorted(intent.record_requests.items()):
        rulings[relation] = []
        for identity, entry in dict(_entries(payload)).items():
            try:
                record = _record_of(entry)
            except InputError as error:
                why = "; ".join(filter(None, (str(error), error.cure)))
                rulings[relation].append(Ruling(identity, Outcome.INVALID_DATA, why))
                continue
            outcome, why = judge.rule_on(application, record) if judge else (Outcome.PENDING, "")
            rulings[relation].append(Ruling(identity, outcome, why, record))
    granted = itertools.chain(*(each for _, each in judge.granted.values())) if judge else ()
    lines = "\n".join(sorted(set(map(str, granted))))
    return replace(intent, options=options | ({DELEGATED: lines} if lines else {})), rulings
