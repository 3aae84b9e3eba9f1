"""The revision that the options call for, and what keeps one from being served."""

from cluster_dns.dns.corefile.servers import Servers
from cluster_dns.dns.providers import PROVIDERS, inherit
from cluster_dns.model.findings.messages import InputError, bad_option
from cluster_dns.model.inputs.option_values import Options
from cluster_dns.model.inputs.settings import AUTO, Settings
from cluster_dns.model.objects import manifests, names
from cluster_dns.model.objects.names import DEFAULT_DOMAIN, Role, key_of
from cluster_dns.model.objects.services import addresses, selector_of, takes_queries
from cluster_dns.model.state.observed import Observed, is_running
from cluster_dns.model.state.record import MAX_BYTES, PredecessorStage, Record, Revisions
from cluster_dns.model.state.revision import Revision, Source
from cluster_dns.model.state.traffic import Traffic
from cluster_dns.options import own_domain, tenants
from cluster_dns.options.settings import readable, settings_of
from cluster_dns.render import server
from cluster_dns.render.server import RevisionInputs, Target, TooLargeError
from cluster_dns.state_machine.rollout import losses
from cluster_dns.store import packing

# At rest a record takes under half of a ConfigMap, so any change from it fits beside it.
_MAX_AT_REST = MAX_BYTES * 48 // 100


def _domain(record: Record, settings: Settings, port: int) -> str:
    try:
        written = Servers(settings.corefile, port).domains()
    except InputError:
        written = []  # rendering reports it
    if written and record.revisions.domain not in written and "{" not in written[0]:
        return settings.domain or written[0]
    return settings.domain or record.revisions.domain or DEFAULT_DOMAIN


def _priority_class(record: Record, observed: Observed) -> str:
    """Return our pods' priority class.

    It is no higher than a running predecessor's, or the scheduler would evict that to make room.
    """
    if record.inherited and (own := record.inherited.pod.get("priorityClassName")):
        return server.CRITICAL if observed.lacks_priority_class else str(own)
    predecessor = record.predecessor
    live = observed.objects.get(key_of(predecessor.workload)) if predecessor else None
    if (
        not predecessor
        or not live
        or (predecessor.stage is PredecessorStage.DONE and not is_running(live))
    ):
        return server.CRITICAL
    its_class = str(manifests.pod_spec(live).get("priorityClassName", ""))
    return server.CRITICAL if its_class.startswith("system-") else its_class


def _provider(record: Record, settings: Settings, observed: Observed) -> str:
    """Return the provider. `auto` is the one that last served, else the one that has begun to."""
    if settings.provider != AUTO:
        return settings.provider
    serving = (pod.labels[names.PROVIDER] for pod in observed.serving(Role.SERVER))
    return record.revisions.provider or next(serving, next(iter(PROVIDERS)))


def _render(options: Options, inputs: RevisionInputs) -> Target:
    target = server.render(settings_of(options), inputs)
    source = Source(options, inputs.inherited, inputs.tenants, inputs.service_addresses)
    return target._replace(revision=target.revision.replace(source=source))


def of_options(record: Record, options: Options, observed: Observed) -> Target:
    """Render the revision that these options call for."""
    assert record.service
    settings = settings_of(options)
    inputs = RevisionInputs(
        provider=_provider(record, settings, observed),
        domain=_domain(record, settings, record.service.pod_port),
        service=record.service,
        inherited=record.inherited,
        tenants=record.accepted.tenants,
        service_addresses=record.accepted.service_addresses,
        address_only=tuple(
            name for name in record.revisions.address_only if name in settings.rules.records
        ),
        cluster_registry=record.accepted.cluster_registry,
        restarted=record.accepted.restarted,
        priority_class=_priority_class(record, observed),
    )
    return _render(options, inputs)


def of_rollback(
    record: Record, revision: Revision, options: Options, observed: Observed
) -> Revision:
    """Return the revision to go back to.

    It is served as it was rendered then, unless tenants' records or a Service have changed.
    """
    source = revision.source
    has_moved = any(
        record.accepted.service_addresses.get(k, v) != v
        for k, v in source.service_addresses.items()
    )
    if (
        tenants.serve_the_same(source.tenants, record.accepted.tenants) and not has_moved
    ) or readable(source.options) != source.options:
        return revision
    known = source.service_addresses | record.accepted.service_addresses
    then = record.replace(
        accepted=record.accepted.replace(service_addresses=known),
        takeover=record.takeover.replace(inherited=source.inherited),
        revisions=record.revisions.replace(provider=revision.provider, domain=revision.domain),
    )
    return of_options(then, options, observed).revision


def _own_addresses(target: Revision, record: Record, observed: Observed) -> set[str]:
    """Return the address of each Service that sends its queries to our pods."""
    assert record.service
    labels = manifests.labels(target.template)
    services = filter(takes_queries, observed.all("Service"))
    ours = (each for each in services if manifests.selects(selector_of(each), labels))
    return {*record.service.addresses, *(address for each in ours for address in addresses(each))}


def check_rules(target: Revision, record: Record, settings: Settings, observed: Observed) -> None:
    """Raise if the target would hide the cluster's names, or forward to itself."""
    assert record.service
    own_domain.check(target.domain, settings)
    if not losses.is_new(target, record):
        return
    # No canary shows this loop: until it is rolled out, the old pods answer what it forwards.
    served = inherit.served_by(target, record.service.pod_port)
    lists = {
        "upstreams": served.upstreams,
        "stub-domains": [resolver for each in served.stubs.values() for resolver in each],
    }
    used = {option: [r.address for r in each if r.port == 53] for option, each in lists.items()}
    if not served.upstreams:  # so the pod's own resolv.conf is used
        used["pod-template"] = (target.template["spec"].get("dnsConfig") or {}).get(
            "nameservers", []
        )
    own = _own_addresses(target, record, observed)
    for option, resolvers in used.items():
        for address in own.intersection(resolvers):
            written = {"corefile": settings.corefile, "corefile-extra": settings.corefile_extra}
            culprit = next((name for name, text in written.items() if address in text), option)
            problem = f"{address} is the cluster's own DNS, so a forwarding loop"
            raise bad_option(culprit, problem, "name a resolver outside the cluster")


def check_size(record: Record, options: Options, target: Revision) -> None:
    """Raise if the record would be too large to store with this target."""
    accepted = record.accepted.replace(options=options)
    at_rest = record.replace(accepted=accepted, revisions=Revisions(target), rollback=None)
    at_rest = at_rest.replace(traffic=Traffic())  # which clients choose, and which is small
    if (size := packing.size_of(packing.pack(at_rest))) > _MAX_AT_REST:
        raise TooLargeError(f"it would take {size:,} bytes to store, of {_MAX_AT_REST:,}")
