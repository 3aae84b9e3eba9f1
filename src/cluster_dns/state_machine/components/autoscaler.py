"""The cluster-proportional-autoscaler, with its rights and its parameters."""

import json
from collections.abc import Iterator

from cluster_dns import templates
from cluster_dns.model.findings.messages import Message, shorten
from cluster_dns.model.findings.status import Finding
from cluster_dns.model.inputs.settings import RuntimeSettings, Scaling
from cluster_dns.model.objects import images
from cluster_dns.model.objects.names import Json, Role
from cluster_dns.model.state.observed import Observed
from cluster_dns.model.state.record import Record, Revision
from cluster_dns.options.autoscaler import LINEAR
from cluster_dns.render import placement
from cluster_dns.state_machine import health
from cluster_dns.state_machine.applying import converge
from cluster_dns.state_machine.components import server
from cluster_dns.state_machine.plan import Context, Plan

_SIZE = {"requests": {"cpu": "5m", "memory": "20Mi"}}


def _render(
    scaled: Revision, runtime: RuntimeSettings, record: Record, observed: Observed
) -> list[Json]:
    theirs = record.inherited.scaler if record.inherited else None
    parameters = runtime.autoscaler or (theirs and theirs.parameters) or {"linear": LINEAR}
    # Their image is known to be at hand, so it stays until the operator asks for ours.
    image = theirs.image if theirs and runtime.replicas is Scaling.AUTO else ""
    return templates.manifests(
        "common/autoscaler.yaml.j2",
        target=observed.workload_key(scaled).name,
        parameters={mode: json.dumps(each) for mode, each in parameters.items()},
        image=images.choose(
            images.AUTOSCALER, "", image, runtime.registry, record.cluster_registry
        ),
        has_health_check=not image,
        resources=placement.resources(_SIZE, runtime.resources.get("autoscaler", {})),
        server=placement.avoiding(scaled.template, record.avoided_nodes)["spec"],
    )


def keep(plan: Plan, context: Context) -> Plan:
    _, runtime, observed = context
    scaled = server.deployed(plan.record)
    if not scaled or server.scaling(runtime, plan.record) is not Scaling.PROPORTIONAL:
        return plan
    return converge.ensure(plan, context, _render(scaled, runtime, plan.record, observed))


def judge(record: Record, observed: Observed) -> Iterator[Finding]:
    pods = (pod for pod in observed.with_role(Role.AUTOSCALER) if not observed.is_orphan(pod))
    if reason := health.trouble(pods, observed):
        yield Message.AUTOSCALER_DOWN(reason=shorten(reason, 80))
