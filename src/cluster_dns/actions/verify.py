"""The `verify` action: the Kubernetes DNS specification, on the Service and on each pod."""

import contextlib
import time
from collections.abc import Iterator
from ipaddress import ip_address
from typing import NamedTuple

from lightkube import operators

from cluster_dns import templates
from cluster_dns.actions import kubelets
from cluster_dns.actions.clean_up import afterwards
from cluster_dns.actions.resolve import OUT_OF_REACH, Servers, domain_name, servers_of
from cluster_dns.actions.result import Result
from cluster_dns.actions.served_config import ServedConfig
from cluster_dns.comparison import judge
from cluster_dns.dns import forwarded_zones
from cluster_dns.dns.forwarded_zones import LONGEST_NAME
from cluster_dns.dns.health_query import HealthQuery
from cluster_dns.dns.providers import PROVIDERS
from cluster_dns.dns.questions import CLIENT_TIMEOUT, Answer, fresh_label, record_type
from cluster_dns.kube.clock import Clock
from cluster_dns.model import spread
from cluster_dns.model.answers.check import Check, Why
from cluster_dns.model.answers.fact_key import FactKind
from cluster_dns.model.answers.rules import NO_UPSTREAM, is_wildcard
from cluster_dns.model.findings.messages import first_few
from cluster_dns.model.objects import manifests, names
from cluster_dns.model.objects.names import Role, key_of
from cluster_dns.model.objects.services import addresses, selector_of
from cluster_dns.model.objects.writes import Delete
from cluster_dns.model.state.observed import Observed, is_running
from cluster_dns.options.settings import requested_settings
from cluster_dns.reconciler.session import Session
from cluster_dns.results import AsJson, Table, Value
from cluster_dns.state_machine.repair import paused_by

_SPREAD = 20  # seconds for a new Service to get endpoints, and again for DNS pods to learn of it
_CACHED_FOR = 31  # seconds
_MAX_ROWS = 300
_MAX_OF_A_KIND = 10
_DEFINITE = ("NOERROR", "NXDOMAIN")
_SPECIFICATIONS = ('"1.0.0"', '"1.0.1"', '"1.1.0"')


class VerifyCheck(NamedTuple):
    label: str
    wanted: Check

    def is_passed_by(self, answer: Answer) -> bool:
        return judge.is_as_expected(self.wanted, answer)


def _expecting(label: str, name: str, kind: str, *expected: str) -> VerifyCheck:
    """Return a check that the name has one of these records or response codes, or any record."""
    return VerifyCheck(label, Check(name, kind, Why.REQUIRED, expected))


class Trial(NamedTuple):
    who: str
    check: VerifyCheck
    tcp: bool


def _wait_for_endpoints(session: Session, headless: str) -> None:
    """Wait until the Service has endpoints, or an early "no such name" would be cached."""
    clock = session.dependencies.clock
    labels, deadline = {names.SLICE_OF: operators.equal(headless)}, clock.monotonic() + _SPREAD
    while clock.monotonic() < deadline:
        if any(session.cluster.iterate("EndpointSlice", labels, follow=True)):
            break
        session.cluster.wait_for_change("EndpointSlice", 1)
    clock.sleep(1)


@contextlib.contextmanager
def _test_services(
    session: Session, observed: Observed, target: str
) -> Iterator[list[VerifyCheck]]:
    """Make a headless and an ExternalName Service for a while, and yield their checks.

    They carry the ownership label, so the next hook removes them if this is killed.
    """
    name = f"cluster-dns-verify-{time.time_ns() % 16**8:08x}"  # no cache has heard of it
    services = templates.manifests(
        "common/verify.yaml.j2", name=name, selector=selector_of(observed.service), target=target
    )
    zone = f"{names.NAMESPACE}.svc.{HealthQuery.of(observed).domain}"
    session.dependencies.lease.wait_for(60, session.show_progress)

    def delete() -> None:
        for service in services:
            session.cluster.write(Delete(key_of(service)))

    with afterwards(delete):
        for service in services:
            session.cluster.create(service)
        _wait_for_endpoints(session, name)
        yield [
            _expecting("headless", f"{name}.{zone}", record_type(observed.api_address)),
            _expecting("headless SRV", f"_probe._tcp.{name}.{zone}", "SRV"),
            _expecting("ExternalName", f"{name}-alias.{zone}", "CNAME", f"{target}."),
        ]


def _checks_of_own_rules(observed: Observed) -> list[VerifyCheck]:
    """Return checks for a sample of the operator's own zones, records and blocked domains."""
    facts = ServedConfig(observed).facts if observed.record.active else {}
    label, found = fresh_label(), []
    for zone in forwarded_zones.to_watch(facts, _MAX_OF_A_KIND)[1:]:
        found.append(_expecting(f"zone {zone.subject}", f"{label}.{zone.subject}", "A", *_DEFINITE))
    for zone in spread.evenly(
        [key for key in facts if key.kind is FactKind.ZONE_FILE], _MAX_OF_A_KIND
    ):
        found.append(_expecting(f"zone {zone.subject}", zone.subject, "SOA"))
    for kind in (FactKind.RECORD, FactKind.ZONE_RECORD, FactKind.REWRITE, FactKind.BLOCK):
        keys = [
            key
            for key in facts
            if key.kind is kind and len(key.subject) < forwarded_zones.LONGEST_NAME
        ]
        for key in spread.evenly(keys, _MAX_OF_A_KIND):
            example = facts[key].examples[0]
            expected = facts[key].values
            if kind is FactKind.REWRITE:  # a made-up name under a wildcard need not exist
                expected = _DEFINITE if is_wildcard(key.subject) else ("NOERROR",)
            found.append(
                _expecting(
                    str(key).removeprefix("the "),
                    example.name.replace("*", label),
                    example.kind,
                    *expected,
                )
            )
    return found


def _checks_of_existing_objects(observed: Observed, domain: str) -> list[VerifyCheck]:
    """Return the checks that any cluster has the objects for."""
    assert observed.service
    api = f"kubernetes.default.svc.{domain}"
    own = f"{key_of(observed.service).name}.{names.NAMESPACE}.svc.{domain}"
    kinds = {address: record_type(address) for address in addresses(observed.service)}
    return [
        *(_expecting(kind, own, kind, address) for address, kind in kinds.items()),
        _expecting("SRV", f"_https._tcp.{api}", "SRV", f"0 0 443 {api}."),
        _expecting("PTR", ip_address(observed.api_address).reverse_pointer, "PTR", f"{api}."),
    ]


def _lacking_version(observed: Observed) -> list[str]:
    """Name the providers behind the Service that are known to have no dns-version record."""
    workloads = observed.workloads(Role.SERVER) + observed.foreign_workloads(
        selector_of(observed.service)
    )
    specs = [manifests.pod_spec(workload) for workload in workloads if is_running(workload)]
    return [
        provider.name
        for provider in PROVIDERS.values()
        if not provider.serves_dns_version and any(map(provider.recognise, specs))
    ]


def _ask(
    servers: Servers, checks: list[VerifyCheck], new: list[VerifyCheck], clock: Clock
) -> dict[Trial, Answer]:
    """Ask every server each check.

    The `new` checks are asked again until the pods have heard of their Services. So is whatever a
    node cache may still have from before a change.
    """
    asked = {
        Trial(who, check, tcp): question._replace(
            name=check.wanted.name, kind=check.wanted.kind, tcp=tcp
        )
        for who, question in servers.questions.items()
        for check in checks + new
        for tcp in servers.protocols
    }
    replies = servers.asker.ask(asked.values(), tries=2, timeout=CLIENT_TIMEOUT)
    deadline = clock.monotonic() + (_CACHED_FOR if servers.cached else _SPREAD)
    open_trials = {t: q for t, q in asked.items() if t.check in new or t.who in servers.cached}
    while clock.monotonic() < deadline and (
        early := [q for t, q in open_trials.items() if not t.check.is_passed_by(replies[q])]
    ):
        clock.sleep(1)
        replies |= servers.asker.ask(early, tries=1)
    return {trial: replies[question] for trial, question in asked.items()}


def _report(found: dict[Trial, Answer], warnings: list[str]) -> Result:
    heading = ("server", "check", "protocol", "result", "ms", "answer")
    rows = [
        (
            who,
            check.label,
            "tcp" if tcp else "udp",
            "ok" if check.is_passed_by(answer) else "FAILED",
            round(answer.seconds * 1000, 1),
            str(answer),
        )
        for (who, check, tcp), answer in found.items()
    ]
    failed = [f"{row[1]} on {row[0]} over {row[2]}" for row in rows if row[3] != "ok"]
    rows.sort(key=lambda row: row[3] == "ok")
    if len(rows) > _MAX_ROWS:
        warnings = [*warnings, f"{len(rows) - _MAX_ROWS:,} checks are counted, but not listed"]
    verdict = f"failed: {first_few(failed)}" if failed else f"passed all {len(rows):,} checks"
    results: dict[str, Value] = {
        "about": verdict,  # Juju sorts the results, so these two come first and near the end
        "passed": str(len(rows) - len(failed)),
        "failed": str(len(failed)),
        "table": Table([word.upper() for word in heading], rows[:_MAX_ROWS]),
        "checks": AsJson([dict(zip(heading, row, strict=True)) for row in rows[:_MAX_ROWS]]),
        "warnings": "\n".join(warnings),
        "verdict": verdict,
    }
    return Result(results, verdict if failed else "")


def show(session: Session, outside_name: str) -> Result:
    outside = (
        domain_name("outside-name", outside_name, LONGEST_NAME) if outside_name.strip() else ""
    )
    observed = session.observe()
    if not (servers := servers_of(session, observed)):
        return Result({}, OUT_OF_REACH)
    domain = HealthQuery.of(observed).domain
    if observed.record.active and ServedConfig(observed).settings.rules.upstreams == (NO_UPSTREAM,):
        outside = ""
    checks = _checks_of_existing_objects(observed, domain) + (
        [_expecting("outside", outside, "A")] if outside else []
    )
    checks += _checks_of_own_rules(observed)
    required = requested_settings(session.intent.options, observed.record.settings).required_names
    checks += [VerifyCheck(f"required {each}", each.check) for each in required]
    warnings = [each for found in kubelets.check(session.cluster, observed) for each in found]
    if "service" not in servers.questions:
        warnings.append(
            "pods were asked through the API server, so not over UDP, and not the Service"
        )
    if lacking := _lacking_version(observed):
        warnings.append(f"{lacking[0]} has no dns-version record, so that was not checked")
    else:
        checks.append(_expecting("dns-version", f"dns-version.{domain}", "TXT", *_SPECIFICATIONS))
    if paused_by(session.intent, observed):
        warnings.append("paused, so no headless or ExternalName Service was made and checked")
        return _report(_ask(servers, checks, [], session.dependencies.clock), warnings)
    with _test_services(session, observed, f"kubernetes.default.svc.{domain}") as new:
        return _report(_ask(servers, checks, new, session.dependencies.clock), warnings)
