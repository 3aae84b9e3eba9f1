"""Accept the options, or hold them and go on with the last ones that were accepted."""

from cluster_dns.dns.corefile.servers import Servers
from cluster_dns.dns.providers import PROVIDERS, inherit
from cluster_dns.machine import frontend, losses, rollback, survey
from cluster_dns.machine.step import Context, Step
from cluster_dns.model import manifests, names
from cluster_dns.model.history import Entry
from cluster_dns.model.intent import Intent
from cluster_dns.model.messages import HeldError, InputError, Message, StatusError, bad_option
from cluster_dns.model.names import DEFAULT_DOMAIN, Role, key_of
from cluster_dns.model.observed import Observed, is_running
from cluster_dns.model.record import MAX_BYTES, Record, Request, Revision, Rollout, Stage, pack
from cluster_dns.model.rules import WILDCARD, is_wildcard, within
from cluster_dns.model.settings import AUTO, Settings, differences
from cluster_dns.options.settings import settings_of
from cluster_dns.render import server
from cluster_dns.render.server import RevisionInputs, Target

OLDEST_KUBERNETES = (1, 30, 0)  # for preStop.sleep and ValidatingAdmissionPolicy


def admit(step: Step, intent: Intent, observed: Observed) -> tuple[Step, Context, Revision | None]:
    """Return the step, the settings in force, and the revision that they call for."""
    step, earlier_revision = rollback.in_force(step, intent)
    try:
        settings = settings_of(intent.options)
        if earlier_revision:
            return (
                step,
                Context(intent, settings_of(step.record.options or {}), observed),
                earlier_revision,
            )
        return accept(step, Context(intent, settings, observed))
    except StatusError as objection:
        record = step.record
        last = earlier_revision or (record.incoming.revision if record.incoming else record.active)
        if record.options is None:
            raise
        context = Context(intent, settings_of(record.options), observed)
        if context.settings.wants_dns and not last:
            raise
        if isinstance(objection, HeldError) or intent.request is Request.RETRY:
            step = step.with_record(held_request=intent.inheritance_request(record))
        shown = objection.losses if isinstance(objection, HeldError) else ()
        step = step.with_record(held=HeldError.digest_of(shown))
        target = last if context.settings.wants_dns else None
        return step.with_findings(objection.finding), context, target


def accept(step: Step, context: Context) -> tuple[Step, Context, Revision | None]:
    intent, settings, observed = context
    target = None
    if settings.wants_dns:
        step, target = _accept_provider(step, context)
    elif step.record.options is None and not step.record.active:
        return step, context, None  # the charm has never managed this cluster, and keeps no record
    else:
        step = survey.recover_lost_predecessor(step, context)
    record = step.record
    changed = differences(record.options, intent.options) if record.options is not None else {}
    if changed:
        step = step.with_history(Entry(f"options change: {', '.join(changed)}", options=changed))
    is_served = not record.active or (target and target.id == record.active.id)
    step = step.with_record(
        options=intent.options,
        changed_since_served={} if is_served else changed | record.changed_since_served,
        changed_since_target={} if target else changed | record.changed_since_target,
        rollback=None,
        held="",
        held_request=None,
    )
    if target and step.record != observed.record:
        _check_size(step.record, target, settings)
    return step, context, target


def _accept_provider(step: Step, context: Context) -> tuple[Step, Revision]:
    intent, settings, observed = context
    for node in observed.nodes.values():
        if node.version and node.version < OLDEST_KUBERNETES:
            raise StatusError(Message.TOO_OLD(version=".".join(map(str, node.version))))
    step = survey.discover_predecessor(step, context)
    frontend.check(step.record, context)
    if intent.request is Request.RESTART:
        step = step.with_record(restarted=intent.asked_at)
    step = step.with_record(
        cluster_registry=intent.cluster_registry or step.record.cluster_registry
    )
    target = target_of(step.record, context)
    _check_rules(target.revision, step.record, settings)
    step = losses.check(step, context, target)
    if intent.install is not None:
        step = step.with_record(install=intent.install)
    return step.with_record(handed_to=""), target.revision


def _domain(record: Record, settings: Settings, port: int) -> str:
    try:
        written = Servers(settings.corefile, port).domains()
    except InputError:
        written = []  # rendering reports it
    if written and record.domain not in written and "{" not in written[0]:
        return settings.domain or written[0]
    return settings.domain or record.domain or DEFAULT_DOMAIN


def _priority_class(record: Record, observed: Observed) -> str:
    """The scheduler would evict a predecessor of lower priority to make room for our pods."""
    if record.inherited and (own := record.inherited.pod.get("priorityClassName")):
        return str(own)
    predecessor = record.predecessor
    live = observed.objects.get(key_of(predecessor.workload)) if predecessor else None
    if not predecessor or not live or (predecessor.stage is Stage.DONE and not is_running(live)):
        return server.CRITICAL
    theirs = str(manifests.pod_spec(live).get("priorityClassName", ""))
    return server.CRITICAL if theirs.startswith("system-") else theirs


def _provider(record: Record, settings: Settings, observed: Observed) -> str:
    """`auto` is the provider that last served, else the one that has just begun to."""
    if settings.provider != AUTO:
        return settings.provider
    serving = (pod.labels[names.PROVIDER] for pod in observed.serving(Role.SERVER))
    return record.provider or next(serving, next(iter(PROVIDERS)))


def target_of(record: Record, context: Context) -> Target:
    _, settings, observed = context
    assert record.frontend
    inputs = RevisionInputs(
        provider=_provider(record, settings, observed),
        domain=_domain(record, settings, record.frontend.pod_port),
        frontend=record.frontend,
        inherited=record.inherited,
        cluster_registry=record.cluster_registry,
        restarted=record.restarted,
        priority_class=_priority_class(record, observed),
    )
    return server.render(settings, inputs)


def _check_own_domain(domain: str, settings: Settings) -> None:
    """Only `corefile` may hide the cluster's names. One name or a narrower stub is as meant."""
    rules = settings.rules
    whole = (domain, f"svc.{domain}", f"pod.{domain}")
    zones = {
        "stub-domains": [zone for zone in rules.stubs if zone in whole],
        "blocked-domains": [*rules.blocked],
        "rewrites": list(filter(is_wildcard, rules.rewrites)),
        "records": list(filter(is_wildcard, rules.names - rules.delegated - rules.rewrites.keys())),
        "delegated-zones": [zone for each in settings.delegated_zones.values() for zone in each],
    }
    for option, entries in zones.items():
        for entry in entries:
            zone = entry.removeprefix(WILDCARD)
            if within(domain, zone) or within(zone, domain):
                fault = f"{entry} would hide names in the cluster's own domain, {domain}"
                raise bad_option(option, fault, "take it out")


def _check_rules(target: Revision, record: Record, settings: Settings) -> None:
    assert record.frontend
    _check_own_domain(target.domain, settings)
    if not losses.is_new(target, record):
        return
    # No canary shows this loop: until it is rolled out, the old pods answer what it forwards.
    served = inherit.served_by(target, record.frontend.pod_port)
    lists = {"upstreams": [served.upstreams], "stub-domains": list(served.stubs.values())}
    for option, each in lists.items():
        for resolver in (resolver for resolvers in each for resolver in resolvers):
            if resolver.address in record.frontend.addresses and resolver.port == 53:
                fault = (
                    f"{resolver} is the cluster's own DNS address, which makes a forwarding loop"
                )
                culprit = option if str(resolver) not in settings.corefile else "corefile"
                raise bad_option(culprit, fault, "name a resolver outside the cluster")


def _check_size(record: Record, target: Revision, settings: Settings) -> None:
    """During a rollout the record holds the options and two revisions."""
    size = len(pack(record.but(incoming=Rollout(target, 0)))) * 3 // 4
    if size > MAX_BYTES:
        fault = f"the stored record would take {size:,} bytes of a ConfigMap's {MAX_BYTES:,}"
        raise bad_option(
            server.largest_option(settings), fault, "serve some names from a stub domain"
        )
