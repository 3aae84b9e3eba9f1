"""A copy of the predecessor's HorizontalPodAutoscaler. Its own idles while it is parked."""

import copy

from cluster_dns import templates
from cluster_dns.model.inputs.settings import Scaling
from cluster_dns.model.objects.names import Json
from cluster_dns.model.state.observed import HPA
from cluster_dns.model.state.record import Revision
from cluster_dns.state_machine.applying import converge
from cluster_dns.state_machine.components import server
from cluster_dns.state_machine.plan import Context, Plan


def _for_containers(rule: Json, revision: Revision) -> Json:
    """A metric may name a container, and ours need not be called as theirs was."""
    ours = [container["name"] for container in revision.template["spec"]["containers"]]
    rule = copy.deepcopy(rule)
    for metric in rule.get("metrics", ()):
        if (source := metric.get("containerResource")) and source["container"] not in ours:
            source["container"] = ours[0]
    return rule


def leave(plan: Plan, context: Context) -> Plan:
    observed = context.observed
    is_left = plan.record.has_hpa and bool(observed.all(HPA) or HPA in observed.unreadable)
    return plan.with_record(has_hpa=is_left)


def keep(plan: Plan, context: Context) -> Plan:
    _, runtime, observed = context
    inherited, scaled = plan.record.inherited, server.deployed(plan.record)
    if not scaled or not inherited or not inherited.hpa or runtime.replicas is not Scaling.AUTO:
        return leave(plan, context)
    wanted = templates.manifests(
        "common/hpa.yaml.j2",
        target=observed.workload_key(scaled).name,
        rule=_for_containers(inherited.hpa, scaled),
    )
    return converge.ensure(plan.with_record(has_hpa=True), context, wanted)
