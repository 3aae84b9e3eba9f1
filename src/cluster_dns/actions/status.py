"""The `status` action."""

from collections.abc import Iterator

from cluster_dns.actions import all_findings
from cluster_dns.actions.changes import of_comparison
from cluster_dns.actions.result import Result
from cluster_dns.dns.providers import PROVIDERS, inherit
from cluster_dns.model.findings.messages import finding_of
from cluster_dns.model.findings.status import Severity, State, as_results
from cluster_dns.model.inputs.option_values import digest
from cluster_dns.model.objects import images, manifests, names
from cluster_dns.model.objects.names import Role, key_of
from cluster_dns.model.objects.services import addresses
from cluster_dns.model.state.observed import Observed, Pod, Route, is_running
from cluster_dns.model.state.record import Record
from cluster_dns.options.settings import readable, settings_of
from cluster_dns.reconciler.session import Session
from cluster_dns.results import Table, Value
from cluster_dns.state_machine import health
from cluster_dns.state_machine.components.node_cache import readiness
from cluster_dns.state_machine.predecessor import discovery
from cluster_dns.state_machine.rollout import target
from cluster_dns.state_machine.status import state_of


def _state(pod: Pod, observed: Observed) -> str:
    if pod.is_being_deleted:
        return "terminating"
    if pod.role is Role.DRAINING:
        return "out of the Service"
    if not pod.ready:
        return pod.failure_reason or pod.unschedulable or pod.waiting_for or "not ready"
    if pod.role is Role.CANARY and (reasons := observed.record.hold.from_answers):
        return str(reasons[0])
    return observed.answer_error(pod) or ("serving" if pod.name in observed.endpoints else "ready")


def _pod_table(observed: Observed) -> Table:
    def kind(pod: Pod) -> str:
        return pod.labels.get(names.PROVIDER, "") if pod.role is Role.SERVER else pod.role

    rows = [
        (pod.name, kind(pod), pod.node, ",".join(pod.addresses), _state(pod, observed))
        for pod in observed.pods
    ]
    return Table(("POD", "KIND", "NODE", "ADDRESS", "STATE"), rows)


def _advice(observed: Observed) -> Iterator[str]:
    record = observed.record
    if record.active and record.service:
        options = readable(record.options or {})
        settings = settings_of(options)
        provider, version = PROVIDERS[record.active.provider], record.active.version
        own = images.tag(next(iter(provider.images.values())))
        running, pinned = images.version(version), images.version(own)
        if not settings.releases[provider.name] and running and pinned and running < pinned:
            yield f"the inherited {version} is older than {own}; set {provider.option}=pinned"
        if settings.wants_dns:
            omitted = target.of_options(record, options, observed).omitted
            yield from (f"left out of the Corefile: {what}" for what in omitted)
    for node, dead in observed.dead.items():
        yield f"{dead.count} dead pods on {node}: {dead.reason}"


def _what_serves(record: Record, observed: Observed) -> dict[str, str]:
    """Describe the charm's own DNS, or else whatever runs behind the Service."""
    provider, image, count = "none", "", health.PodCount()
    if record.active:
        provider = record.active.provider
        image = record.active.template["spec"]["containers"][0]["image"]
        count = health.count_pods(record.active, record, observed)
    elif running := [
        each
        for each in (*discovery.behind_service(record, observed), *observed.workloads(Role.SERVER))
        if is_running(each)
    ]:
        spec, serving = manifests.pod_spec(running[0]), len(observed.serving())
        provider = inherit.provider_of(running[0]) or "other"
        image = spec["containers"][0]["image"]
        count = health.PodCount(serving, running[0]["spec"].get("replicas", serving))
    return {
        "provider": provider,
        "version": record.active.version if record.active else images.tag(image).removeprefix("v"),
        "image": image,
        "serving": str(count.serving),
        "wanted": str(count.wanted),
    }


def _node_cache(record: Record, observed: Observed) -> str:
    if not record.node_cache:
        return "off"
    found, state = readiness.count(observed), "in" if record.node_cache.is_in_use else "not in"
    return f"{state} use, {found.answering}/{found.wanted} pods answering"


def show(session: Session) -> Result:
    observed = session.observe()
    record, (plan, findings) = observed.record, session.inspect(observed)
    findings = tuple(all_findings.for_status(session, observed, findings))
    has_work = any(not each.is_optional for each in plan.writes)
    state = State.RECONCILING if has_work else state_of(findings, plan.requeue)
    level, message = session.status(findings)
    notes = [
        each.format(session.format_command) for each in findings if each.severity is Severity.NOTE
    ]
    serves: dict[str, Value] = {}
    reasons = dict.fromkeys((*plan.record.hold.reasons, *plan.unstored_reasons))
    try:
        serves = {**_what_serves(record, observed), **of_comparison(record, reasons)}
        notes += _advice(observed)
    except Exception as error:  # the findings are still worth giving
        notes.append(finding_of(error).format(session.format_command))
    live_addresses = addresses(observed.service) if observed.service else ()
    return Result(
        {
            "status": level,
            "message": message,
            **as_results(findings, session.format_command),
            "held": "\n".join(map(str, reasons)),
            "phase": record.phase.value,
            "state": state.value,
            "options-digest": digest(session.intent.options),
            "observed-options-digest": "" if record.options is None else digest(record.options),
            **serves,
            "node-cache": _node_cache(record, observed),
            "last-provider": record.revisions.provider,
            "address": record.address or next(iter(live_addresses), ""),
            "domain": record.revisions.domain,
            "judged-by": "queries" if observed.probes.route is Route.DIRECT else "readiness",
            "predecessor": str(key_of(record.predecessor.workload)) if record.predecessor else "",
            "pods": _pod_table(observed),
            "notes": "\n".join(dict.fromkeys(notes)),
        }
    )
