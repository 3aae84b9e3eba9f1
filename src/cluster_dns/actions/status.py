"""The `status` action."""

from cluster_dns.actions.result import Result, table
from cluster_dns.dns.providers import PROVIDERS
from cluster_dns.kube.observe import observe
from cluster_dns.machine import admission, health
from cluster_dns.machine.decide import decide
from cluster_dns.machine.step import Context
from cluster_dns.model import images, names
from cluster_dns.model.messages import StatusError
from cluster_dns.model.names import key_of
from cluster_dns.model.observed import Observed, Pod
from cluster_dns.session import Session


def _state(pod: Pod, observed: Observed) -> str:
    if pod.deletion_deadline is not None:
        return "terminating"
    if not pod.ready:
        return pod.trouble or pod.unschedulable or "not ready"
    return observed.fault(pod) or ("serving" if pod.name in observed.endpoints else "ready")


def _advice(session: Session, observed: Observed) -> list[str]:
    record, found = observed.record, []
    if record.active and record.frontend:
        settings = session.intent.settings_or_last(record)
        provider = PROVIDERS[record.active.provider]
        own = images.tag(next(iter(provider.images.values())))
        running, pinned = images.version(record.active.version), images.version(own)
        if not settings.releases[provider.name] and running and pinned and running < pinned:
            option = provider.option
            found.append(
                f"the inherited {record.active.version} is older than {own}; set {option}=pinned"
            )
        if settings.provider != "none":
            target = admission.target_of(record, Context(session.intent, settings, observed))
            found += [f"left out of the Corefile: {what}" for what in target.omitted]
    return found + [
        f"{dead.count} dead pods on {n}: {dead.reason}" for n, dead in observed.dead.items()
    ]


def show(session: Session) -> Result:
    observed = observe(session.cluster, session.intent)
    record, active = observed.record, observed.record.active
    try:
        step = decide(session.intent, observed)
        status, notes = step.report, [*step.notes, *_advice(session, observed)]
    except StatusError as error:
        status, notes = error.status, []
    count = (
        health.count_pods(active, record, observed) if active else health.PodCount(0, 0, False, "")
    )
    rows = [
        (
            p.name,
            p.labels.get(names.PROVIDER, p.role),
            p.node,
            ",".join(p.addresses),
            _state(p, observed),
        )
        for p in observed.pods
    ]
    return Result(
        {
            "status": status.level,
            "message": status.message,
            "phase": record.phase.value,
            "provider": active.provider if active else "none",
            "last-provider": record.provider,
            "version": active.version if active else "",
            "image": active.template["spec"]["containers"][0]["image"] if active else "",
            "address": record.address,
            "domain": record.domain,
            "serving": str(count.serving),
            "wanted": str(count.wanted),
            "judged-by": "queries" if observed.probes.reaches_pods else "readiness",
            "predecessor": str(key_of(record.predecessor.workload)) if record.predecessor else "",
            "pods": table(("POD", "KIND", "NODE", "ADDRESS", "STATE"), rows),
            "notes": "\n".join(notes),
        }
    )
