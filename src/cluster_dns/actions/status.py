"""The `status` action."""

from cluster_dns import images, names
from cluster_dns.actions.result import Result, table
from cluster_dns.machine import admission, health
from cluster_dns.machine.decide import decide
from cluster_dns.machine.step import Facts
from cluster_dns.messages import StatusError
from cluster_dns.names import key_of
from cluster_dns.observe.cluster import observe
from cluster_dns.observed import Observed, Pod
from cluster_dns.providers import PROVIDERS
from cluster_dns.session import Session


def _state(pod: Pod, seen: Observed) -> str:
    if pod.ends is not None:
        return "terminating"
    if not pod.ready:
        return pod.trouble or pod.unschedulable or "not ready"
    return seen.fault(pod) or ("serving" if pod.name in seen.endpoints else "ready")


def _advice(session: Session, seen: Observed) -> list[str]:
    record, found = seen.record, []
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
            target = admission.target_of(record, Facts(session.intent, settings, seen))
            found += [f"left out of the Corefile: {what}" for what in target.omitted]
    return found + [
        f"{dead.count} dead pods on {n}: {dead.reason}" for n, dead in seen.dead.items()
    ]


def show(session: Session) -> Result:
    seen = observe(session.cluster, session.intent)
    record, active = seen.record, seen.record.active
    try:
        step = decide(session.intent, seen)
        status, notes = step.report, [*step.notes, *_advice(session, seen)]
    except StatusError as error:
        status, notes = error.status, []
    count = health.tally(active, record, seen) if active else health.Tally(0, 0, False, "")
    rows = [
        (
            p.name,
            p.labels.get(names.PROVIDER, p.role),
            p.node,
            ",".join(p.addresses),
            _state(p, seen),
        )
        for p in seen.pods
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
            "judged-by": "queries" if seen.probes.reaches_pods else "readiness",
            "predecessor": str(key_of(record.predecessor.workload)) if record.predecessor else "",
            "pods": table(("POD", "KIND", "NODE", "ADDRESS", "STATE"), rows),
            "notes": "\n".join(notes),
        }
    )
