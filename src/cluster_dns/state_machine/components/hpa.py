"""A copy of the predecessor's HorizontalPodAutoscaler, aimed at our Deployment."""

import copy
from collections.abc import Mapping

from cluster_dns import templates
from cluster_dns.model.inputs.settings import Scaling
from cluster_dns.model.objects.names import Json, Key
from cluster_dns.model.state.observed import HPA
from cluster_dns.model.state.record import Record
from cluster_dns.model.state.revision import Revision
from cluster_dns.state_machine.applying import converge
from cluster_dns.state_machine.components import server
from cluster_dns.state_machine.plan import Context, Plan


def _for_containers(rule: Json, revision: Revision) -> Json:
    """Return the HPA's spec, with any metric of a container aimed at one that our pods have."""
    ours = [container["name"] for container in revision.template["spec"]["containers"]]
    rule = copy.deepcopy(rule)
    for metric in rule.get("metrics", ()):
        if (source := metric.get("containerResource")) and source["container"] not in ours:
            source["container"] = ours[0]
    return rule


def may_exist(record: Record, objects: Mapping[Key, Json]) -> bool:
    """Say whether the predecessor had one, or another predecessor may just have replaced that."""
    saved = record.predecessor
    had_one = saved and any(each["kind"] == HPA for each in saved.saved_dependencies)
    return bool(had_one or (saved and saved.is_being_retired))


def ensure(plan: Plan, context: Context) -> Plan:
    settings, observed = context.settings, context.observed
    inherited, scaled = plan.record.inherited, server.deployed(plan.record)
    if not scaled or not inherited or not inherited.hpa or settings.replicas is not Scaling.AUTO:
        return plan
    wanted = templates.manifests(
        "common/hpa.yaml.j2",
        target=observed.workload_key(scaled).name,
        rule=_for_containers(inherited.hpa, scaled),
    )
    return converge.ensure(plan, context, wanted)
