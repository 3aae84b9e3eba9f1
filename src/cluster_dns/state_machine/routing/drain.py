"""The one drain, for our old servers, a predecessor's pods and the node caches.

1. An EndpointSlice of ours lists the pods as terminating, so kube-proxy keeps what is in flight.
2. The Services stop selecting them. The record notes when each is seen to have left.
3. A few seconds later the EndpointSlice goes, and their queries are counted.
4. A pod has drained once it is quiet, after a minute, or if the Services cannot be made to drop it.
   Its owner then stops it. If no other server answers by then, it goes back into the Service.
5. The selectors are put back once the pods are gone.
"""

from collections.abc import Collection, Iterable

from cluster_dns import templates
from cluster_dns.model.objects import manifests, names
from cluster_dns.model.objects.names import Key, Role, key_of
from cluster_dns.model.objects.services import live_selector, takes_queries, without_role
from cluster_dns.model.objects.writes import Delete
from cluster_dns.model.state import drain_times
from cluster_dns.model.state.drain_times import IN_FLIGHT_SECONDS
from cluster_dns.model.state.observed import Observed, Pod
from cluster_dns.model.state.record import Drain, Record
from cluster_dns.state_machine.applying import converge
from cluster_dns.state_machine.plan import LONGEST_POLL, Context, Plan, Wait
from cluster_dns.state_machine.routing import old_pods, selectors

_MAX_ENDPOINTS = 1000  # in one EndpointSlice
_IN_SERVICE = (Role.SERVER, Role.CACHE)


def _server_labels(record: Record) -> dict[str, str]:
    return manifests.labels(record.active.template) if record.active else {}


def _selectors(record: Record, context: Context) -> dict[str, dict[str, str]]:
    """Return the desired selector of each Service that sends our pods queries, by its name."""
    observed, found = context.observed, {}
    for service in filter(takes_queries, observed.all("Service")):
        selector = selectors.desired_selector(key_of(service).name, record, context)
        if service is observed.service or manifests.selects(selector, _server_labels(record)):
            found[key_of(service).name] = selector
    return found


def _is_leaving(pod: Pod, selector: dict[str, str], stopping: Collection[str]) -> bool:
    """Say whether a Service with this selector is to do without the pod."""
    is_related = without_role(selector).items() <= pod.labels.items()
    return is_related and (pod.name in stopping or not manifests.selects(selector, pod.labels))


def _is_selected(pod: Pod, service: str, observed: Observed) -> bool:
    return manifests.selects(live_selector(observed.objects[Key("Service", service)]), pod.labels)


def _has_left(pod: Pod, services: list[str], observed: Observed) -> bool:
    """Say whether these Services have dropped the pod, and have others to send queries to."""
    endpoints = [observed.endpoints_of.get(name, frozenset()) for name in services]
    is_selected = any(_is_selected(pod, name, observed) for name in services)
    return not is_selected and all(each and pod.name not in each for each in endpoints)


def _drain_of(pod: str, record: Record, observed: Observed) -> Drain:
    return record.draining.get(pod) or Drain(observed.now)


def _elapsed(pod: Pod, record: Record, observed: Observed) -> float:
    left_at = record.left_at(pod.name)
    return max(observed.now - left_at, 0) if left_at else 0


def _keep_in_flight(plan: Plan, context: Context, service: str, pods: list[Pod]) -> Plan:
    assert plan.record.service
    spec = context.observed.objects[Key("Service", service)]["spec"]
    udp = [each for each in spec["ports"] if each["protocol"] == "UDP"]
    port = plan.record.service.pod_port
    for family in spec["ipFamilies"]:
        addresses = [(a, pod.node) for pod in pods for a in pod.addresses]
        addresses = [(a, node) for a, node in addresses if (":" in a) == (family == "IPv6")]
        if addresses:
            wanted = templates.manifests(
                "common/drain.yaml.j2",
                service=service,
                family=family,
                ports=[{"name": p.get("name", ""), "port": port, "protocol": "UDP"} for p in udp],
                pods=sorted(addresses)[:_MAX_ENDPOINTS],
            )
            plan = converge.ensure(plan, context, wanted)
    return plan


def route(plan: Plan, context: Context, stopping: Collection[str] = ()) -> Plan:
    """Give each Service its selector, and keep the queries in flight to the pods that it drops."""
    observed, desired = context.observed, _selectors(plan.record, context)
    ready = [pod for pod in observed.pods if pod.ready]
    dropped = {
        pod.name: _drain_of(pod.name, plan.record, observed).replace(left_at=0)
        for pod in ready
        for name, selector in desired.items()
        if pod.role in _IN_SERVICE and _is_selected(pod, name, observed)
        if _is_leaving(pod, selector, ())
    }
    plan = plan.with_record(draining=plan.record.draining | dropped)
    draining = [pod for pod in ready if pod.name in plan.record.draining]
    in_flight = [
        pod for pod in draining if _elapsed(pod, plan.record, observed) < IN_FLIGHT_SECONDS
    ]
    for name, selector in desired.items():
        pods = [pod for pod in in_flight if _is_leaving(pod, selector, stopping)]
        pods = [pod for pod in pods if (name, pod.role) != (names.SERVERS, Role.CACHE)]  # a loop
        plan = _keep_in_flight(plan, context, name, pods)
    return selectors.ensure(plan, context)


def _with_times(plan: Plan, context: Context, stopping: Collection[str]) -> Plan:
    """Bring up to date which pods drain, and since when."""
    observed, known = context.observed, plan.record.draining
    from_outside = old_pods.drain_from_outside(plan.record, context)
    times = {name: _drain_of(name, plan.record, observed) for name in stopping}
    desired = _selectors(plan.record.replace(draining=times), context)
    for pod in (pod for pod in observed.pods if pod.name in stopping or pod.name in known):
        services = [name for name, each in desired.items() if _is_leaving(pod, each, stopping)]
        if pod.is_being_deleted:
            # Were the selector put back sooner, a controller's stale cache could add a dead pod.
            if from_outside and observed.is_leaving(pod) and pod.role is not Role.FOREIGN:
                times[pod.name] = known[pod.name]
        elif pod.name in stopping or (
            pod.ready
            and services
            and pod.role in _IN_SERVICE
            and _elapsed(pod, plan.record, observed) < IN_FLIGHT_SECONDS
        ):
            left_at = min(plan.record.left_at(pod.name) or observed.now, observed.now)
            times[pod.name] = _drain_of(pod.name, plan.record, observed).replace(
                left_at=left_at if _has_left(pod, services, observed) else 0
            )
    return plan.with_record(draining=times)


def has_drained(pods: Iterable[Pod], plan: Plan, context: Context) -> bool:
    """Return True if every pod has drained, or if the Services cannot be made to drop them."""
    settings, observed = context.settings, context.observed

    def is_done(pod: Pod) -> bool:
        elapsed = _elapsed(pod, plan.record, observed)
        minimum = settings.drain if pod.role is Role.FOREIGN else IN_FLIGHT_SECONDS
        is_quiet = pod.name in observed.probes.quiet and elapsed >= minimum
        return not pod.ready or is_quiet or elapsed >= drain_times.longest(settings.drain)

    return all(map(is_done, pods)) or selectors.cannot_be_narrowed(plan.record, observed)


def _stop(plan: Plan, context: Context, pod: Pod) -> Plan:
    """Delete a drained pod of ours. One that may still have clients drains on by itself."""
    settings, observed = context.settings, context.observed
    left = settings.drain - _elapsed(pod, plan.record, observed) - drain_times.KUBELET_EXTRA_GRACE
    grace = max(round(left), 1) if pod.name in observed.probes.quiet else None
    grace = grace if pod.ready else drain_times.MIN_DRAIN_SECONDS
    return plan.with_writes(Delete(Key("Pod", pod.name), grace_seconds=grace), stops_serving=True)


def _requeue(plan: Plan, context: Context) -> Plan:
    settings, observed = context.settings, context.observed
    for pod in (pod for pod in observed.pods if pod.name in plan.record.draining):
        elapsed = _elapsed(pod, plan.record, observed)
        if pod.is_being_deleted:
            plan = plan.requeue_after(LONGEST_POLL, Wait.EFFECT)
        elif not plan.record.left_at(pod.name):
            giving_up = plan.record.draining[pod.name].since + drain_times.GIVE_UP_SECONDS
            plan = plan.requeue_after(
                1, Wait.EFFECT if observed.now > giving_up + LONGEST_POLL else Wait.PROGRESS
            )
        else:
            due = (
                IN_FLIGHT_SECONDS
                if elapsed < IN_FLIGHT_SECONDS
                else drain_times.first_count(settings.drain, pod.role)
            )
            plan = plan.requeue_after(due - elapsed)
    return plan


def _others_to_stop(record: Record, context: Context) -> list[Pod]:
    """Return the pods that drain here, though their owners stop them."""
    settings, observed = context.settings, context.observed
    pods = [] if settings.node_cache and settings.wants_dns else observed.with_role(Role.CACHE)
    if record.predecessor and record.predecessor.is_leaving:
        pods += observed.pods_of(record.predecessor.workload)
    return [pod for pod in pods if not pod.is_being_deleted]


def advance(plan: Plan, context: Context, withdrawing: bool = False) -> Plan:
    """Take the drain one step further.

    This comes before the workload is applied, which hands old pods back to their controller.
    """
    before, observed = plan, context.observed
    if not plan.record.service:
        return plan
    plan = plan if withdrawing else old_pods.put_back(plan, observed)
    ours = old_pods.to_stop(plan.record, context, withdrawing)
    others = [] if withdrawing else _others_to_stop(plan.record, context)
    if not old_pods.drain_from_outside(plan.record, context):
        plan, ours = old_pods.leave_to_drain_by_themselves(plan, ours), []
    stopping = {pod.name for pod in (*ours, *others)}
    plan = route(_with_times(plan, context, stopping), context, stopping)
    is_routed = len(plan.writes) == len(before.writes)
    plan = old_pods.detach(plan, observed, ours, is_routed)
    detached = [pod for pod in ours if not old_pods.replica_set_of(pod)]
    detached += [pod for pod in others if pod.role is Role.CACHE and observed.is_orphan(pod)]
    for pod in detached:
        if has_drained([pod], plan, context):
            plan = _stop(plan, context, pod)
    return _requeue(plan, context).optional_since(before)
