"""Take a sample of real queries, for a risky change or for `top`, and store the names in use.

A sample is never needed for a change to go on. Whatever keeps one from being taken ends it.
"""

from collections.abc import Iterable, Iterator

from cluster_dns.dns.comparison.real_names import ConfigChange
from cluster_dns.model.answers.facts import FORWARDERS
from cluster_dns.model.answers.hold import Check
from cluster_dns.model.findings.messages import Message
from cluster_dns.model.findings.status import Finding
from cluster_dns.model.inputs.request import Request
from cluster_dns.model.objects import names
from cluster_dns.model.objects.names import Key, Role, key_of
from cluster_dns.model.objects.writes import Create
from cluster_dns.model.state.observed import Observed, Pod, Route
from cluster_dns.model.state.record import Record, RolloutStage
from cluster_dns.model.state.traffic import Sample, Sampling, Traffic
from cluster_dns.render import placement
from cluster_dns.state_machine import health
from cluster_dns.state_machine.applying import additions, converge
from cluster_dns.state_machine.plan import Context, Plan
from cluster_dns.traffic import names_in_use, sample, sampler_pod

_START_WITHIN = 20  # seconds
_UNCHECKED_SHOWN_FOR = 3600


def _with(plan: Plan, traffic: Traffic) -> Plan:
    return plan.with_record(traffic=traffic)


def _given_up(plan: Plan, reason: str) -> Plan:
    return _with(plan, plan.record.traffic.replace(sampling=None, failure=reason))


def _outage(record: Record, observed: Observed, changing: Iterable[str] = ()) -> str | None:
    """Return what is down, if sampling would delay its fix or give other answers than a cache has.

    `changing` holds the zones whose forwarders the change replaces.
    """
    failing = observed.traffic.failing_zones if observed.traffic else frozenset()
    if not observed.serving() or any(map(observed.answer_error, observed.with_role(Role.SERVER))):
        return "DNS was failing"
    is_forwarder_down = failing.intersection((*record.forwarders.answered, *changing))
    return "a forwarder was down" if is_forwarder_down else None


def _begin(plan: Plan, context: Context, seconds: int, is_for_rollout: bool) -> Plan:
    record, observed = plan.record, context.observed
    active, service = record.active, record.service
    logging = active and service and sampler_pod.with_query_log(active, service.pod_port)
    if not logging:
        return _given_up(plan, "the DNS that served was not ours")
    needs_pod = logging is not active or observed.role_in_front is Role.CACHE
    node, now = (observed.traffic and observed.traffic.busiest_node) or "", int(observed.now)
    sampling = Sampling(seconds, now, 0 if needs_pod else now, node, needs_pod, is_for_rollout)
    return _with(plan, record.traffic.replace(sampling=sampling, failure="")).requeue_after()


def before_rollout(
    plan: Plan, context: Context, change: ConfigChange
) -> tuple[Plan, list[Check] | None]:
    """Return the checks of the names in use, or None while those are not known yet."""
    record, observed, seconds = plan.record, context.observed, context.settings.sample_seconds
    traffic, rollout, now = record.traffic, record.incoming, int(observed.now)
    assert rollout
    if not rollout.is_risky or not seconds or observed.probes.route is Route.NONE:
        return _with(plan, traffic.replace(unchecked_at=0)), []
    if rollout.stage is RolloutStage.PREPARING:
        if not observed.traffic:
            return plan, None
        changing = (key.subject for key in change.keys if key.kind in FORWARDERS)
        if outage := _outage(record, observed, changing):
            return _with(plan, traffic.replace(sampling=None, failure=outage, unchecked_at=now)), []
        if observed.traffic.busiest_node is None or traffic.is_recent(now):
            plan = _with(plan, traffic.replace(failure="", unchecked_at=0))
        elif not traffic.sampling:
            plan = _begin(plan, context, seconds, is_for_rollout=True)
    traffic = plan.record.traffic
    if traffic.sampling:
        return plan, None
    plan = _with(plan, traffic.replace(unchecked_at=now)) if traffic.failure else plan
    return plan, list(names_in_use.checks_of(traffic.names, change))


def _stored(plan: Plan, context: Context, taken: Sample) -> Plan:
    if not (queries := taken.total(sample.QUERIES)):
        return _given_up(plan, "no query was logged")
    now = int(context.observed.now)
    in_use = names_in_use.merged(plan.record.traffic.names, taken, now)
    return _with(plan, Traffic(in_use, now, queries, taken.total(sample.SEARCHED)))


def _samplers(record: Record, observed: Observed) -> list[Pod]:
    """Return the pods that take the sample under way."""
    sampling, active = record.traffic.sampling, record.active
    if not sampling or not sampling.needs_pod or not active:
        return []
    own = (pod for pod in observed.with_role(Role.SAMPLER) if pod.revision == active.id)
    return [pod for pod in own if observed.is_alive(pod) and pod.name not in record.draining]


def spare_pods(record: Record, observed: Observed) -> list[Pod]:
    """Return the samplers that are to leave through the drain."""
    at_work = _samplers(record, observed)
    others = (pod for pod in observed.with_role(Role.SAMPLER) if pod not in at_work)
    return [pod for pod in others if not pod.is_being_deleted]


def _why_it_cannot_go_on(record: Record, observed: Observed, sampling: Sampling) -> str | None:
    pods = _samplers(record, observed)
    if reason := health.failure_reason(pods, observed):
        return f"its pod failed: {reason}"
    if any(key.name.startswith(names.SAMPLER) for key in observed.refused):
        return "its pod was refused"
    if sampling.since:
        return None if pods else "its pod was lost"
    return "its pod did not start" if observed.now > sampling.asked_at + _START_WITHIN else None


def _advance(plan: Plan, context: Context, sampling: Sampling) -> Plan:
    record, observed = plan.record, context.observed
    reason = observed.traffic.read_error if observed.traffic else None
    if sampling.needs_pod:
        reason = (
            reason or _outage(record, observed) or _why_it_cannot_go_on(record, observed, sampling)
        )
    if reason:
        return _given_up(plan, reason)
    if observed.sample and observed.sample.since == sampling.since:
        return _stored(plan, context, observed.sample)
    if not sampling.since and any(
        p.name in observed.endpoints for p in _samplers(record, observed)
    ):
        sampling = sampling.replace(since=int(observed.now))
        plan = _with(plan, record.traffic.replace(sampling=sampling))
    return plan.requeue_after(sampling.since + sampling.seconds - observed.now)


def follow(plan: Plan, context: Context) -> Plan:
    """Begin the sample that `top` asks for, take any one a step further, and forget old names."""
    intent, settings, now = context.intent, context.settings, context.observed.now
    if intent.request is Request.SAMPLE:
        plan = _begin(plan, context, intent.sample_seconds, is_for_rollout=False)
    sampling, rollout = plan.record.traffic.sampling, plan.record.incoming
    is_staying = settings.wants_dns and intent.request is not Request.RELEASE
    is_awaited = rollout and not rollout.has_its_checks and settings.sample_seconds
    if sampling and is_staying and (is_awaited or not sampling.is_for_rollout):
        plan = _advance(plan, context, sampling)
    elif sampling:
        plan = _given_up(plan, "")
    traffic = plan.record.traffic
    if not settings.sample_seconds:
        return _with(plan, Traffic(sampling=traffic.sampling, failure=traffic.failure))
    return _with(plan, traffic.replace(names=names_in_use.unexpired(traffic.names, now)))


def ensure_pod(plan: Plan, context: Context) -> Plan:
    """Start the sampler. The drain removes it, and its config is then pruned."""
    record, observed = plan.record, context.observed
    sampling, active = record.traffic.sampling, record.active
    if not sampling or not sampling.needs_pod or not active or not record.service:
        return plan
    logging = sampler_pod.with_query_log(active, record.service.pod_port)
    if not logging or not (owner := observed.objects.get(key_of(active.config))):
        return plan
    plan = converge.ensure(plan, context, [logging.config])
    if sampling.since or _samplers(record, observed):
        return plan
    template = additions.with_additions(logging, record, observed).template
    template = placement.avoiding(template, record.avoided_nodes)
    name = observed.free_key("Pod", names.SAMPLER).name
    pod = sampler_pod.render(template, name, sampling.node, observed.role_in_front, owner)
    return plan.with_writes(Create(Key("Pod", name), pod))


def status(record: Record, observed: Observed) -> Iterator[Finding]:
    traffic = record.traffic
    if traffic.failure and observed.now < traffic.unchecked_at + _UNCHECKED_SHOWN_FOR:
        yield Message.TRAFFIC_NOT_CHECKED(reason=traffic.failure)
