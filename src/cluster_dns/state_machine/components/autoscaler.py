"""The cluster-proportional-autoscaler, with its rights and its parameters."""

import json
from collections.abc import Iterator, Mapping

from cluster_dns import templates
from cluster_dns.model.findings.messages import Message, shorten
from cluster_dns.model.findings.status import Finding
from cluster_dns.model.inputs.settings import RuntimeSettings, Scaling
from cluster_dns.model.objects import images, names
from cluster_dns.model.objects.names import Json, Key, Role
from cluster_dns.model.state.observed import Observed
from cluster_dns.model.state.record import Record
from cluster_dns.model.state.revision import Revision
from cluster_dns.options.parsers.autoscaler import LINEAR
from cluster_dns.render import placement
from cluster_dns.state_machine import health
from cluster_dns.state_machine.applying import converge
from cluster_dns.state_machine.components import server
from cluster_dns.state_machine.plan import Context, Plan

_SIZE = {"requests": {"cpu": "5m", "memory": "20Mi"}}


def _render(
    scaled: Revision, settings: RuntimeSettings, record: Record, observed: Observed
) -> list[Json]:
    inherited = record.inherited.scaler if record.inherited else None
    parameters = settings.autoscaler or (inherited and inherited.parameters) or {"linear": LINEAR}
    # Their image is known to be at hand, so it stays until the operator asks for ours.
    image = inherited.image if inherited and settings.replicas is Scaling.AUTO else ""
    return templates.manifests(
        "common/autoscaler.yaml.j2",
        target=observed.workload_key(scaled).name,
        parameters={mode: json.dumps(each) for mode, each in parameters.items()},
        image=images.choose(
            images.AUTOSCALER, "", image, settings.registry, record.accepted.cluster_registry
        ),
        has_health_check=not image,
        resources=placement.resources(_SIZE, settings.resources.get("autoscaler", {})),
        server=placement.avoiding(scaled.template, record.avoided_nodes)["spec"],
    )


def may_exist(record: Record, objects: Mapping[Key, Json]) -> bool:
    is_wanted = server.scaling(record.settings, record) is Scaling.PROPORTIONAL
    return is_wanted or Key("ServiceAccount", names.AUTOSCALER) in objects


def ensure(plan: Plan, context: Context) -> Plan:
    settings, observed = context.settings, context.observed
    scaled = server.deployed(plan.record)
    if not scaled or server.scaling(settings, plan.record) is not Scaling.PROPORTIONAL:
        return plan
    return converge.ensure(plan, context, _render(scaled, settings, plan.record, observed))


def status(record: Record, observed: Observed) -> Iterator[Finding]:
    pods = (pod for pod in observed.with_role(Role.AUTOSCALER) if not observed.is_orphan(pod))
    if reason := health.failure_reason(pods, observed):
        yield Message.AUTOSCALER_DOWN(reason=shorten(reason, 80))
