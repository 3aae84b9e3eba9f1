"""All that the charm runs in a cluster. A component is a module here, and a line of this list."""

from collections.abc import Callable, Iterable, Mapping
from typing import NamedTuple

from cluster_dns.model.findings.status import Finding
from cluster_dns.model.objects.names import Json, Key
from cluster_dns.model.state.observed import GUARD_KINDS, HPA, Observed
from cluster_dns.model.state.record import Record
from cluster_dns.state_machine.components import (
    autoscaler,
    budget,
    canary,
    deletion_guard,
    hpa,
    node_cache,
    server,
    service,
)
from cluster_dns.state_machine.plan import Context, Plan

Step = Callable[[Plan, Context], Plan]


def _unchanged(plan: Plan, context: Context) -> Plan:
    return plan


class Component(NamedTuple):
    """One part of what runs, as the functions that each step of a pass calls."""

    ensure: Step  # makes its objects as the record says
    status: Callable[[Record, Observed], Iterable[Finding]] = lambda *_: ()
    teardown: Step = _unchanged  # under dns-provider=none, where pruning is not enough
    repair: Step = _unchanged  # puts back what queries pass through, from the record alone
    validate: Callable[[Record, Context], None] = lambda *_: None  # raises if options cannot work
    kinds: tuple[str, ...] = ()  # of its objects, beyond those that repair reads
    may_exist: Callable[[Record, Mapping[Key, Json]], bool] = lambda *_: True
    is_optional: bool = False  # DNS can do without it, so an error in it holds nothing else up


# What serves comes first, so that an error in the rest cannot delay it.
COMPONENTS = (
    Component(service.ensure, service.status, service.teardown, service.ensure, service.validate),
    Component(server.ensure, server.status, repair=server.repair),
    Component(canary.ensure, teardown=canary.teardown),
    Component(
        node_cache.ensure,
        node_cache.status,
        node_cache.teardown,
        node_cache.repair,
        node_cache.validate,
        is_optional=True,
    ),
    Component(
        deletion_guard.ensure,
        teardown=deletion_guard.as_the_option_says,
        kinds=GUARD_KINDS,
        may_exist=deletion_guard.may_exist,
        is_optional=True,
    ),
    Component(budget.ensure, kinds=("PodDisruptionBudget",), is_optional=True),
    Component(
        autoscaler.ensure,
        autoscaler.status,
        kinds=("Role", "RoleBinding"),
        may_exist=autoscaler.may_exist,
        is_optional=True,
    ),
    Component(hpa.ensure, kinds=(HPA,), may_exist=hpa.may_exist, is_optional=True),
)


def kinds_in_use(record: Record, objects: Mapping[Key, Json]) -> list[str]:
    """Return the further kinds to read and to watch. One that we cannot have made costs nothing."""
    return [kind for each in COMPONENTS if each.may_exist(record, objects) for kind in each.kinds]


def _run(component: Component, step: Step, plan: Plan, context: Context) -> Plan:
    after = step(plan, context)
    return after.optional_since(plan) if component.is_optional else after


def ensure(plan: Plan, context: Context) -> Plan:
    for component in COMPONENTS:
        plan = _run(component, component.ensure, plan, context)
        if not plan.record.active and not context.observed.has_service_at(plan.record.address):
            break  # with no address there is nothing to start pods for
    return plan


def teardown(plan: Plan, context: Context) -> Plan:
    for component in COMPONENTS:
        plan = _run(component, component.teardown, plan, context)
    return plan


def repair(plan: Plan, context: Context) -> Plan:
    for component in COMPONENTS:
        plan = component.repair(plan, context)
    return plan


def validate(record: Record, context: Context) -> None:
    for component in COMPONENTS:
        component.validate(record, context)


def status(record: Record, observed: Observed) -> list[Finding]:
    return [finding for component in COMPONENTS for finding in component.status(record, observed)]
