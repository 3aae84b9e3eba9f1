"""Accept the options, or hold them and go on with the last ones that were accepted."""

from cluster_dns import manifests
from cluster_dns.corefile.servers import Servers
from cluster_dns.history import Entry
from cluster_dns.intent import Intent, Request, settings_of
from cluster_dns.machine import frontend, holds, survey
from cluster_dns.machine.step import Facts, Step
from cluster_dns.messages import Say, StatusError, bad_option
from cluster_dns.names import DEFAULT_DOMAIN, key_of
from cluster_dns.observed import Observed, is_running
from cluster_dns.options.settings import Settings
from cluster_dns.parsing.text import InputError
from cluster_dns.providers import PROVIDERS, inherit
from cluster_dns.record import MAX_BYTES, Record, Revision, Rollout, Stage, pack
from cluster_dns.render import revision
from cluster_dns.render.revision import Ground, Target

OLDEST_KUBERNETES = (1, 30, 0)  # for preStop.sleep and ValidatingAdmissionPolicy


def admit(step: Step, intent: Intent, seen: Observed) -> tuple[Step, Facts, Revision | None]:
    try:
        facts = Facts(intent, settings_of(intent.options), seen)
        accepted, target = accept(step, facts)
        return accepted, facts, target and target.revision
    except StatusError as objection:
        record = step.record
        last = record.incoming.revision if record.incoming else record.active
        if record.options is None:
            raise
        facts = Facts(intent, settings_of(record.options), seen)
        if not last and facts.settings.provider != "none":
            raise
        return step.saying(objection.status), facts, last


def accept(step: Step, facts: Facts) -> tuple[Step, Target | None]:
    intent, settings, seen = facts
    target = None
    if settings.provider != "none":
        for node in seen.nodes.values():
            if node.version and node.version < OLDEST_KUBERNETES:
                raise StatusError(Say.TOO_OLD(version=".".join(map(str, node.version))))
        step = survey.look(step, facts)
        frontend.check(step.record, facts)
        if intent.request is Request.RESTART:
            step = step.saving(restarted=intent.asked_at)
        target = target_of(step.record, facts)
        _check_rules(target.revision, step.record, settings)
        step = holds.check(step, facts, target)
        if intent.install is not None:
            step = step.saving(install=intent.install)
        registry = intent.cluster_registry or step.record.cluster_registry
        step = step.saving(handed_to="", cluster_registry=registry)
    elif step.record.options is None and not step.record.active:
        return step, None  # the charm has never managed this cluster, and keeps no record of it
    else:
        step = survey.recall(step, facts)
    before = step.record.options
    if before is not None and before != intent.options:
        names = sorted(before.keys() | intent.options.keys())
        changed = {n: before.get(n) for n in names if before.get(n) != intent.options.get(n)}
        step = step.logging(Entry(f"options change: {', '.join(changed)}", options=changed))
    step = step.saving(options=intent.options)
    if target and step.record != seen.record:
        _check_size(step.record, target.revision)
    return step, target


def _domain(record: Record, settings: Settings, port: int) -> str:
    try:
        written = Servers(settings.corefile, port).domains()
    except InputError:
        written = []  # rendering reports it
    if written and record.domain not in written and "{" not in written[0]:
        return settings.domain or written[0]
    return settings.domain or record.domain or DEFAULT_DOMAIN


def _priority_class(record: Record, seen: Observed) -> str:
    """The scheduler would evict a predecessor of lower priority to make room for our pods."""
    before = record.predecessor
    live = seen.objects.get(key_of(before.workload)) if before else None
    if not before or not live or (before.stage is Stage.DONE and not is_running(live)):
        return revision.CRITICAL
    theirs = str(manifests.pod_spec(live).get("priorityClassName", ""))
    return revision.CRITICAL if theirs.startswith("system-") else theirs


def target_of(record: Record, facts: Facts) -> Target:
    intent, settings, seen = facts
    assert record.frontend
    wanted = record.provider if settings.provider == "auto" else settings.provider
    ground = Ground(
        provider=wanted or next(iter(PROVIDERS)),
        domain=_domain(record, settings, record.frontend.pod_port),
        frontend=record.frontend,
        inherited=record.inherited,
        cluster_registry=intent.cluster_registry or record.cluster_registry,
        restarted=record.restarted,
        priority_class=_priority_class(record, seen),
    )
    return revision.render(settings, ground)


def _check_rules(target: Revision, record: Record, settings: Settings) -> None:
    assert record.frontend
    if target.domain in settings.rules.stubs:
        fault = f"{target.domain} is the cluster's own domain"
        raise bad_option("stub-domains", fault, "take it out")
    if record.active and record.active.id == target.id:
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


def _check_size(record: Record, target: Revision) -> None:
    """During a rollout the record holds the options and two revisions."""
    size = len(pack(record.but(incoming=Rollout(target, 0)))) * 3 // 4
    if size > MAX_BYTES:
        fault = f"the charm's record would take {size:,} bytes of a ConfigMap's {MAX_BYTES:,}"
        raise bad_option("records", fault, "serve some names from a stub domain")
