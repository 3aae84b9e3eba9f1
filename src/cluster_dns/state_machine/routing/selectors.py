"""Give the selector that each DNS Service should have. No other module decides one.

A selector is narrowed with our role label while pods drain, and while there are node caches. The
API server marks that edit as ours by its field manager, and only an edit so marked is undone.
"""

import math

from cluster_dns.model.inputs.settings import Mode, NonePolicy
from cluster_dns.model.objects import manifests, names
from cluster_dns.model.objects.names import Json, Key, Role, key_of
from cluster_dns.model.objects.services import (
    live_selector,
    narrowed_to,
    selector_of,
    takes_queries,
    without_role,
)
from cluster_dns.model.objects.writes import Patch
from cluster_dns.model.state.drain_times import GIVE_UP_SECONDS
from cluster_dns.model.state.observed import Observed
from cluster_dns.model.state.record import Record
from cluster_dns.state_machine.applying import converge
from cluster_dns.state_machine.plan import Context, Plan

_REROUTED = "cluster-dns/rerouted"  # an annotation that came with format 3 of the record


def is_narrowed_by_us(service: Json) -> bool:
    is_marked = names.FIELD_MANAGER in manifests.managers_of(service, "spec", "selector")
    return is_marked and bool(narrowed_to(service)) and not manifests.is_ours(service)


def reset_by(service: Json, record: Record) -> str:
    """Return the field manager that has put the Service's selector back during a drain, if any."""
    began = min((each.since for each in record.draining.values()), default=math.inf)
    others = manifests.managers_of(service, "spec", "selector", since=began // 1)
    return "" if narrowed_to(service) else min(others - {names.FIELD_MANAGER}, default="")


def cannot_be_narrowed(record: Record, observed: Observed) -> bool:
    """Return True if patching a Service was refused, or has failed or been undone for long."""
    is_late = any(observed.now > e.since + GIVE_UP_SECONDS for e in record.draining.values())
    return any(
        key in observed.refused or (is_late and (key in observed.failing or reset_by(live, record)))
        for key, live in observed.objects.items()
        if key.kind == "Service" and takes_queries(live)
    )


def is_made_by_us(service: Json, record: Record) -> bool:
    """Say whether we made the DNS Service, or a person made a bare one in its place."""
    assert record.service
    live = {port["port"] for port in service["spec"].get("ports", [])}
    lacks_port = any(port["port"] not in live for port in record.service.ports)
    labels = manifests.labels(service)
    return labels.get(names.ROLE) == Role.SERVICE or (lacks_port and not labels)


def may_repair(service: Json, record: Record, context: Context) -> bool:
    """Say whether edits to the DNS Service are undone. Not if they lead to others' working DNS."""
    settings, observed = context.settings, context.observed
    is_ours = settings.wants_dns and is_made_by_us(service, record)
    is_serving = settings.wants_dns or (
        record.active and settings.none_policy is not NonePolicy.REMOVE
    )
    is_shared = observed.serving(Role.FOREIGN) and not is_ours
    return settings.mode is not Mode.ENSURE_EXISTS and bool(is_serving) and not is_shared


def _selects_other_pods(service: Json, record: Record, context: Context) -> bool:
    assert record.service
    observed = context.observed
    has_ready_pods = any(pod.ready for pod in observed.with_role(Role.SERVER))
    can_move = has_ready_pods or not observed.serving(Role.FOREIGN)
    is_wrong = not manifests.selects(selector_of(service), record.service.pod_labels)
    return is_wrong and can_move and may_repair(service, record, context)


def _has_caches(record: Record, context: Context) -> bool:
    settings, observed = context.settings, context.observed
    is_wanted = record.node_cache and settings.node_cache and settings.wants_dns
    has_pods = any(map(observed.is_alive, observed.with_role(Role.CACHE)))
    return bool(is_wanted or has_pods or observed.workloads(Role.CACHE))


def _role(live: Json | None, is_main: bool, record: Record, context: Context) -> Role | None:
    """Return the role of the only pods that the Service should select, if it is to be narrowed."""
    is_parking = record.predecessor and record.predecessor.is_leaving
    is_shared = live and not narrowed_to(live) and context.observed.serving(Role.FOREIGN)
    if is_main and is_shared and not is_parking:
        return None  # others' pods that serve are not cut off; the status names them
    if is_main and record.node_cache and record.node_cache.is_in_use:
        return Role.CACHE
    return Role.SERVER if record.draining or is_parking or _has_caches(record, context) else None


def _may_narrow(service: Json, is_main: bool, record: Record, context: Context) -> bool:
    settings = context.settings
    if narrowed_to(service):
        is_managed = is_main and settings.wants_dns and settings.mode is Mode.RECONCILE
        return is_managed or is_narrowed_by_us(service)
    ours = manifests.labels(record.active.template) if record.active else {}
    return (is_main or takes_queries(service)) and manifests.selects(selector_of(service), ours)


def desired_selector(name: str, record: Record, context: Context) -> dict[str, str]:
    """Return the selector for the Service of this name, whether or not it exists yet."""
    assert record.service
    observed = context.observed
    live = observed.objects.get(Key("Service", name))
    if name == names.SERVERS:  # which must never select the caches that forward to it
        return record.service.selector | {names.ROLE: Role.SERVER}
    is_main = live is None or live is observed.service
    if not live or (is_main and _selects_other_pods(live, record, context)):
        selector = record.service.selector
    elif _may_narrow(live, is_main, record, context):
        selector = selector_of(live)
    else:
        return live_selector(live)
    role = _role(live, is_main, record, context)
    return selector | ({names.ROLE: role} if role else {})


def ensure(plan: Plan, context: Context) -> Plan:
    """Patch each selector that is not as desired. Our own Services are applied whole, elsewhere."""
    observed = context.observed
    for service in observed.all("Service"):
        key, live = key_of(service), live_selector(service)
        if (
            manifests.is_ours(service)
            or (desired := desired_selector(key.name, plan.record, context)) == live
        ):
            continue
        has_others_role = names.ROLE in live and not is_narrowed_by_us(service)
        if has_others_role or without_role(live) != without_role(desired):
            plan = converge.undoing_edit(plan, manifests.portable(service), observed)
        elif manager := reset_by(service, observed.record):
            plan = converge.undoing_edit(plan, manifests.portable(service), observed, manager)
        patch: Json = {"spec": {"selector": dict.fromkeys(live) | desired}}
        if _REROUTED in manifests.annotations(service):
            patch["metadata"] = {"annotations": {_REROUTED: None}}
        plan = plan.with_writes(Patch(key, patch), stops_serving=names.ROLE in desired)
    return plan
