"""All that the charm runs in a cluster. A component is a module here, and a line of this list."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import NamedTuple

from cluster_dns.model.findings.status import Finding
from cluster_dns.model.state.observed import Observed
from cluster_dns.model.state.record import Record
from cluster_dns.state_machine.components import (
    autoscaler,
    budget,
    canary,
    guard,
    hpa,
    node_cache,
    server,
    service,
)
from cluster_dns.state_machine.plan import Context, Plan


def _nothing_to_say(record: Record, observed: Observed) -> Iterable[Finding]:
    return ()


def _by_pruning(plan: Plan, context: Context) -> Plan:
    return plan


class Component(NamedTuple):
    keep: Callable[[Plan, Context], Plan]  # makes its objects as the record says
    judge: Callable[[Record, Observed], Iterable[Finding]] = _nothing_to_say
    leave: Callable[[Plan, Context], Plan] = _by_pruning  # under dns-provider=none
    is_optional: bool = False  # DNS can do without it, so a fault in it holds nothing else up


# What serves comes first, so that a fault in the rest cannot delay it.
COMPONENTS = (
    Component(service.keep, service.judge, service.leave),
    Component(server.keep, server.judge),
    Component(canary.keep, leave=canary.leave),
    Component(node_cache.keep, node_cache.judge, node_cache.forget, is_optional=True),
    Component(guard.keep, leave=guard.as_the_option_says, is_optional=True),
    Component(budget.keep, is_optional=True),
    Component(autoscaler.keep, autoscaler.judge, is_optional=True),
    Component(hpa.keep, leave=hpa.leave, is_optional=True),
)


def _with_changes_of(component: Component, before: Plan, after: Plan) -> Plan:
    added = after.changes[len(before.changes) :]
    marked = (change._replace(is_optional=component.is_optional) for change in added)
    return replace(after, changes=(*before.changes, *marked))


def keep_all(plan: Plan, context: Context) -> Plan:
    for component in COMPONENTS:
        plan = _with_changes_of(component, plan, component.keep(plan, context))
        if not plan.record.active and not service.is_in_place(plan.record, context.observed):
            break  # with no address there is nothing to start pods for
    return plan


def leave_all(plan: Plan, context: Context) -> Plan:
    for component in COMPONENTS:
        plan = _with_changes_of(component, plan, component.leave(plan, context))
    return plan


def judge_all(record: Record, observed: Observed) -> list[Finding]:
    return [finding for component in COMPONENTS for finding in component.judge(record, observed)]
