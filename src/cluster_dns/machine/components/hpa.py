"""A copy of the predecessor's HorizontalPodAutoscaler. Its own idles while it is parked."""

import copy

from cluster_dns import templates
from cluster_dns.machine import converge
from cluster_dns.machine.components import server
from cluster_dns.machine.step import Context, Step
from cluster_dns.model.names import Json
from cluster_dns.model.observed import HPA
from cluster_dns.model.record import Revision
from cluster_dns.model.settings import Scaling


def _for_containers(rule: Json, revision: Revision) -> Json:
    """A metric may name a container, and ours need not be called as theirs was."""
    ours = [container["name"] for container in revision.template["spec"]["containers"]]
    rule = copy.deepcopy(rule)
    for metric in rule.get("metrics", ()):
        if (source := metric.get("containerResource")) and source["container"] not in ours:
            source["container"] = ours[0]
    return rule


def leave(step: Step, context: Context) -> Step:
    observed = context.observed
    is_left = step.record.has_hpa and bool(observed.all(HPA) or HPA in observed.unseen)
    return step.with_record(has_hpa=is_left)


def keep(step: Step, context: Context) -> Step:
    _, upkeep, observed = context
    inherited, scaled = step.record.inherited, server.deployed(step.record)
    if not scaled or not inherited or not inherited.hpa or upkeep.replicas is not Scaling.AUTO:
        return leave(step, context)
    wanted = templates.manifests(
        "common/hpa.yaml.j2",
        target=observed.workload_key(scaled).name,
        rule=_for_containers(inherited.hpa, scaled),
    )
    return converge.ensure(step.with_record(has_hpa=True), context, wanted)
