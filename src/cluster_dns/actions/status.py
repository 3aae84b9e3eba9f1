"""The `status` action."""

import contextlib
from collections.abc import Iterator

from cluster_dns.actions.result import Result, table
from cluster_dns.dns.providers import PROVIDERS
from cluster_dns.machine import admission, health, survey
from cluster_dns.machine.decide import decide
from cluster_dns.machine.step import Context
from cluster_dns.model import images, manifests, names
from cluster_dns.model.messages import StatusError
from cluster_dns.model.names import Role, key_of
from cluster_dns.model.observed import Observed, Pod, is_running
from cluster_dns.model.record import Record
from cluster_dns.model.services import addresses
from cluster_dns.model.status import Severity, worst_first
from cluster_dns.options.settings import valid_or_last
from cluster_dns.session import Session


def _state(pod: Pod, observed: Observed) -> str:
    if pod.is_being_deleted:
        return "terminating"
    if not pod.ready:
        return pod.trouble or pod.unschedulable or pod.waiting_for or "not ready"
    refusals, differences = observed.probes.verdict
    if pod.role is Role.CANARY and (failed := [*refusals.values(), *differences.values()]):
        return str(failed[0])
    return observed.fault(pod) or ("serving" if pod.name in observed.endpoints else "ready")


def _pod_table(observed: Observed) -> str:
    def kind(pod: Pod) -> str:
        return pod.labels.get(names.PROVIDER, "") if pod.role is Role.SERVER else pod.role

    rows = [
        (pod.name, kind(pod), pod.node, ",".join(pod.addresses), _state(pod, observed))
        for pod in observed.pods
    ]
    return table(("POD", "KIND", "NODE", "ADDRESS", "STATE"), rows)


def _advice(session: Session, observed: Observed) -> Iterator[str]:
    record = observed.record
    if record.active and record.frontend:
        settings = valid_or_last(session.intent.options, record)
        provider, version = PROVIDERS[record.active.provider], record.active.version
        own = images.tag(next(iter(provider.images.values())))
        running, pinned = images.version(version), images.version(own)
        if not settings.releases[provider.name] and running and pinned and running < pinned:
            yield f"the inherited {version} is older than {own}; set {provider.option}=pinned"
        if settings.wants_dns:
            with contextlib.suppress(StatusError):  # which is among the findings
                target = admission.target_of(record, Context(session.intent, settings, observed))
                yield from (f"left out of the Corefile: {what}" for what in target.omitted)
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
        for each in (*survey.behind_service(record, observed), *observed.workloads(Role.SERVER))
        if is_running(each)
    ]:
        spec, serving = manifests.pod_spec(running[0]), len(observed.serving())
        provider = next((name for name, each in PROVIDERS.items() if each.recognise(spec)), "other")
        image = spec["containers"][0]["image"]
        count = health.PodCount(serving, running[0]["spec"].get("replicas", serving))
    return {
        "provider": provider,
        "version": record.active.version if record.active else images.tag(image).removeprefix("v"),
        "image": image,
        "serving": str(count.serving),
        "wanted": str(count.wanted),
    }


def show(session: Session) -> Result:
    observed = session.observe()
    record, step = observed.record, decide(session.intent, observed)
    findings = worst_first(step.findings)
    notes = [each.message for each in findings if each.severity is Severity.NOTE]
    live_addresses = addresses(observed.service) if observed.service else ()
    return Result(
        {
            "status": step.status.level,
            "message": step.status.message,
            "findings": "\n".join(f"{each.severity}: {each.message}" for each in findings),
            "phase": record.phase.value,
            **_what_serves(record, observed),
            "last-provider": record.provider,
            "address": record.address or next(iter(live_addresses), ""),
            "domain": record.domain,
            "judged-by": "queries" if observed.probes.reaches_pods else "readiness",
            "predecessor": str(key_of(record.predecessor.workload)) if record.predecessor else "",
            "pods": _pod_table(observed),
            "notes": "\n".join([*notes, *_advice(session, observed)]),
        }
    )
