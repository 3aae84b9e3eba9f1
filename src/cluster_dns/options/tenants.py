"""Decide which of the records that related charms ask for may be served."""

import contextlib
import functools
import json
import uuid
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from enum import StrEnum
from typing import Any, NamedTuple

from cluster_dns.dns.corefile import entries, syntax
from cluster_dns.model.answers import values
from cluster_dns.model.answers.facts import RECORD_TYPES, with_parents
from cluster_dns.model.answers.rules import Rules, is_under, is_wildcard, wildcards_over
from cluster_dns.model.findings.messages import InputError, Message
from cluster_dns.model.findings.status import Finding
from cluster_dns.model.inputs.intent import RecordRequest, RecordRequests
from cluster_dns.model.inputs.settings import Settings
from cluster_dns.model.objects import manifests
from cluster_dns.model.state.revision import Grant
from cluster_dns.options.parsers import records, zone_lines
from cluster_dns.options.parsers.zone_lines import ZoneRecord

MAX_PAYLOAD = 1_000_000  # characters that one relation may hold
MAX_ANSWERED = 2_000  # entries of one relation; any more get no status
_MAX_READ = 100_000  # characters of data in a relation's entries that are not yet granted


class Quota(NamedTuple):
    records: int
    size: int  # bytes of the rendered config


APPLICATION_QUOTA, TOTAL_QUOTA = Quota(250, 160_000), Quota(1_000, 500_000)


class RequestStatus(StrEnum):
    """As the `dns_record` interface has them."""

    APPROVED = "approved"
    CONFLICT = "conflict"
    FAILURE = "failure"
    INVALID_DATA = "invalid_data"
    PENDING = "pending"
    PERMISSION_DENIED = "permission_denied"


class Decision(NamedTuple):
    """The decision on one requested record."""

    relation: int | None  # None for a grant whose relation cannot be read now
    uuid: str
    status: RequestStatus
    description: str = ""
    grant: Grant | None = None

    def refused(self, status: RequestStatus, why: str) -> "Decision":
        return Decision(self.relation, self.uuid, status, why)


class TenantDecisions(NamedTuple):
    """The decisions on all requests."""

    decisions: tuple[Decision, ...] = ()
    relations: tuple[int, ...] = ()  # that could be read, and so are answered
    findings: tuple[Finding, ...] = ()

    @property
    def grants(self) -> tuple[Grant, ...]:
        found = {each.grant for each in self.decisions if each.grant}
        return tuple(sorted(found, key=lambda grant: (str(record_of(grant)), str(grant))))


def record_of(grant: Grant) -> ZoneRecord:
    return ZoneRecord(grant.name, grant.kind, grant.data, grant.ttl)


def serve_the_same(these: Iterable[Grant], those: Iterable[Grant]) -> bool:
    return set(map(record_of, these)) == set(map(record_of, those))


def as_rules(grants: Sequence[Grant], settings: Settings) -> Rules:
    """Return the granted records as rules.

    A tenant's wildcard leaves out the narrower zones that other tenants have.
    """
    rules = records.as_rules((0, record_of(grant)) for grant in grants)
    zones = {zone for each in settings.delegated_zones.values() for zone in each}
    carved_out = {
        grant.name: tuple(sorted(inner))
        for grant in grants
        if is_wildcard(grant.name)
        if (
            inner := [
                zone
                for zone in zones - {*settings.delegated_zones.get(grant.application, ())}
                if grant.name in wildcards_over(zone)
            ]
        )
    }
    return rules.replace(delegated=frozenset(rules.names), carved_out=carved_out)


def _entries(payload: str) -> dict[str, Mapping[str, Any]]:
    """Return a request's entries by UUID.

    One without a UUID cannot be answered, and would make the requirer drop every answer.
    """
    if len(payload) > MAX_PAYLOAD:
        raise InputError(f"is over {MAX_PAYLOAD:,} characters")
    try:
        listed = json.loads(payload or "[]")
    except (ValueError, RecursionError):
        listed = None
    if not isinstance(listed, list):
        raise InputError("is no JSON list")
    found = {}
    for entry in listed[:MAX_ANSWERED]:
        with contextlib.suppress(AttributeError, KeyError, TypeError, ValueError):
            found[str(uuid.UUID(entry["uuid"]))] = entry
    return found


def _read_record(entry: Mapping[str, Any]) -> ZoneRecord:
    fields = {name: str(value).strip() for name, value in entry.items() if value is not None}
    for name in ("domain", "host_label", "record_data"):
        if not 0 < len(fields.get(name, "")) <= zone_lines.MAX_DATA or "\n" in fields[name]:
            raise InputError(f"{name} must be one line of 1 to {zone_lines.MAX_DATA:,} characters")
    domain = values.name(fields["domain"])
    label = fields["host_label"]
    raw = fields["record_data"]
    values.choice(fields.get("record_class", "IN"), "IN")
    kind = values.choice(fields.get("record_type", "AAAA" if ":" in raw else "A"), *RECORD_TYPES)
    ttl = values.number(fields["ttl"], 0, 7 * 86400) if "ttl" in fields else None
    data = zone_lines.data_of(kind, raw, domain)
    return zone_lines.checked(domain if label == "@" else f"{label}.{domain}", data, ttl)


def _read_request(request: RecordRequest, granted: Mapping[str, Grant]) -> list[Decision]:
    """Read each entry of one request.

    `granted` holds the grants that there are, by the digest of the entry that asked.
    """
    found, characters = [], 0
    for identity, entry in _entries(request.payload).items():
        decision = Decision(request.relation, identity, RequestStatus.PENDING)
        digest = manifests.digest([request.application, ascii(entry)])
        if digest in granted:
            found.append(decision._replace(grant=granted[digest]))
        elif characters > _MAX_READ:
            why = f"it follows over {_MAX_READ:,} characters of other new entries"
            found.append(decision.refused(RequestStatus.FAILURE, why))
        else:
            characters += len(str(entry.get("record_data")))
            try:
                grant = Grant(*_read_record(entry), request.application, digest)
                found.append(decision._replace(grant=grant))
            except InputError as error:
                why = "; ".join(filter(None, (str(error), error.remedy)))
                found.append(decision.refused(RequestStatus.INVALID_DATA, why))
    return found


class _Allocator:
    """Grants records one after another, within each tenant's zones and quota."""

    def __init__(self, settings: Settings, imported: Mapping[str, str]) -> None:
        self._imported = imported
        self._rules, self._operators_names = settings.rules, settings.rules.names
        self._holders: dict[str, set[str]] = {}  # of each zone
        for application, zones in settings.delegated_zones.items():
            for zone in zones:
                self._holders.setdefault(zone, set()).add(application)
        self._granted: dict[str, list[Grant]] = {}  # by name
        self._uncounted: list[Grant] = []
        self._used: dict[str, Quota] = {}  # by application; the empty name is all of them

    @functools.cached_property
    def _names_under(self) -> Counter[str]:
        return Counter(each for name in self._operators_names for each in wildcards_over(name))

    def _size(self, grant: Grant) -> int:
        """Return the bytes of config that a grant takes.

        Each of the operator's names under a wildcard then needs rules of its own ahead of it.
        """
        rules = [entries.rewrite(grant.name, grant.name)]
        rules += [entries.record(grant.name, grant.kind, [grant.data])]
        if grant.kind in ("A", "AAAA"):
            rules += [entries.record(grant.name, "AAAA", [])]
        covered = self._names_under[grant.name] if is_wildcard(grant.name) else 0
        return len(syntax.dump([syntax.Entry([], rules)])) * (1 + covered)

    def _with(self, grant: Grant) -> dict[str, Quota]:
        size = self._size(grant)
        used = {who: self._used.get(who, Quota(0, 0)) for who in (grant.application, "")}
        return {who: Quota(each.records + 1, each.size + size) for who, each in used.items()}

    def _over_quota(self, grant: Grant) -> str | None:
        while self._uncounted:  # which a hook with no new request is spared
            self._used |= self._with(self._uncounted.pop())
        shares = self._with(grant).items()
        for (who, after), maximum in zip(shares, (APPLICATION_QUOTA, TOTAL_QUOTA), strict=True):
            if after.records > maximum.records or after.size > maximum.size:
                limit = f"{maximum.records:,} records and {maximum.size:,} bytes of the config"
                return f"{who or 'all applications'} may have {limit} at most"
        return None

    def _conflict(self, grant: Grant) -> str | None:
        name, others = grant.name, self._granted.get(grant.name, [])
        if is_under(name, self._rules.blocked):
            return f"{name} is in blocked-domains"
        if not self._operators_names.isdisjoint([name, *wildcards_over(name)]):
            return f"the operator's records or rewrites cover {name}"
        zone = next((each for each in with_parents(name) if each in self._imported), "")
        if file := self._imported.get(zone):
            return f"the operator's file {file} serves {name}"
        if others and others[0].application != grant.application:
            return f"another application has {name}"
        differing = [each for each in others if record_of(each)[:3] != record_of(grant)[:3]]
        has_cname = any(each.kind == "CNAME" for each in (grant, *differing))
        return f"{name} would have a CNAME and another record" if differing and has_cname else None

    def decide(self, decision: Decision, is_new: bool) -> Decision:
        if not (grant := decision.grant):
            return decision
        zone = next((each for each in with_parents(grant.name) if each in self._holders), "")
        if grant.application and grant.application not in self._holders.get(zone, ()):
            why = f"delegated-zones gives {grant.application} no zone that holds {grant.name}"
            return decision.refused(RequestStatus.PERMISSION_DENIED, why)
        if conflict := self._conflict(grant):
            return decision.refused(RequestStatus.CONFLICT, conflict)
        if is_new and (excess := self._over_quota(grant)):
            return decision.refused(RequestStatus.FAILURE, excess)
        self._uncounted.append(grant)
        self._granted.setdefault(grant.name, []).append(grant)
        return decision


def _without_loops(
    decisions: list[Decision], settings: Settings, may_go: Callable[[Decision], bool]
) -> list[Decision]:
    """Refuse the CNAMEs that lead back to themselves, of those that `may_go` allows."""
    grants = [each.grant for each in decisions if each.grant]
    if not any(grant.kind == "CNAME" for grant in grants):
        return decisions
    looping = set(settings.rules.over(as_rules(grants, settings)).looping_cnames())
    return [
        each.refused(
            RequestStatus.INVALID_DATA, "it leads back to itself; give its target an address"
        )
        if each.grant and each.grant.name in looping and may_go(each)
        else each
        for each in decisions
    ]


def read(requests: RecordRequests, granted: tuple[Grant, ...]) -> TenantDecisions:
    """Read the requests, and decide none. What cannot be read leaves its grants in force."""
    by_digest = {grant.request: grant for grant in granted}
    decisions, relations, findings, unreadable = [], [], [], set()
    for request in sorted(requests.readable):
        try:
            decisions += _read_request(request, by_digest)
            relations.append(request.relation)
        except InputError as error:
            unreadable |= {request.application, ""}  # an older format did not say whose a grant is
            findings.append(
                Message.INVALID_RECORD_REQUEST(application=request.application, problem=error)
            )
    if not requests.is_complete:
        present = {request.application for request in requests.readable}
        unreadable |= {grant.application for grant in granted} - present
    asked = {record_of(each.grant) for each in decisions if each.grant}
    kept = [
        Decision(None, "", RequestStatus.PENDING, grant=grant)
        for grant in granted
        if grant.application in unreadable and (grant.application or record_of(grant) not in asked)
    ]
    return TenantDecisions((*kept, *decisions), tuple(relations), tuple(findings))


@functools.lru_cache(8)
def decide(
    requests: RecordRequests,
    settings: Settings,
    granted: tuple[Grant, ...],
    no_room: bool = False,
    imported: tuple[tuple[str, str], ...] = (),
) -> TenantDecisions:
    """Grant or refuse each requested record.

    What was granted before goes first, and is never refused for the quota, so no later request can
    evict it. `imported` has each zone of the Corefile with the imported file that serves it.
    """
    tenancy, allocator = read(requests, granted), _Allocator(settings, dict(imported))
    had = {(grant.application, record_of(grant)) for grant in granted}

    def is_new(decision: Decision) -> bool:
        grant = decision.grant
        return not grant or had.isdisjoint(
            (who, record_of(grant)) for who in (grant.application, "")
        )

    decisions = list(tenancy.decisions)
    for place in sorted(range(len(decisions)), key=lambda place: is_new(decisions[place])):
        each = decisions[place]
        if no_room and each.grant and is_new(each):
            each = each.refused(RequestStatus.FAILURE, "the DNS config has no room for it")
        decisions[place] = allocator.decide(each, is_new(each))
    decisions = _without_loops(_without_loops(decisions, settings, is_new), settings, bool)
    return tenancy._replace(decisions=tuple(decisions))
