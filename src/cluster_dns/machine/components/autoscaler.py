"""The cluster-proportional-autoscaler, with its rights and its parameters."""

import json
from collections.abc import Iterator

from cluster_dns import templates
from cluster_dns.machine import converge, health
from cluster_dns.machine.components import server
from cluster_dns.machine.step import Context, Step
from cluster_dns.model import images
from cluster_dns.model.messages import Message, shorten
from cluster_dns.model.names import Json, Role
from cluster_dns.model.observed import Observed
from cluster_dns.model.record import Record, Revision
from cluster_dns.model.settings import Scaling, Upkeep
from cluster_dns.model.status import Finding
from cluster_dns.options.autoscaler import LINEAR
from cluster_dns.render import placement

_SIZE = {"requests": {"cpu": "5m", "memory": "20Mi"}}


def _render(scaled: Revision, upkeep: Upkeep, record: Record, observed: Observed) -> list[Json]:
    theirs = record.inherited.scaler if record.inherited else None
    parameters = upkeep.autoscaler or (theirs and theirs.parameters) or {"linear": LINEAR}
    # Their image is known to be at hand, so it stays until the operator asks for ours.
    image = theirs.image if theirs and upkeep.replicas is Scaling.AUTO else ""
    return templates.manifests(
        "common/autoscaler.yaml.j2",
        target=observed.workload_key(scaled).name,
        parameters={mode: json.dumps(each) for mode, each in parameters.items()},
        image=images.choose(images.AUTOSCALER, "", image, upkeep.registry, record.cluster_registry),
        has_health_check=not image,
        resources=placement.resources(_SIZE, upkeep.resources.get("autoscaler", {})),
        server=placement.avoiding(scaled.template, record.avoided_nodes)["spec"],
    )


def keep(step: Step, context: Context) -> Step:
    _, upkeep, observed = context
    scaled = server.deployed(step.record)
    if not scaled or server.scaling(upkeep, step.record) is not Scaling.PROPORTIONAL:
        return step
    return converge.ensure(step, context, _render(scaled, upkeep, step.record, observed))


def judge(record: Record, observed: Observed) -> Iterator[Finding]:
    pods = (pod for pod in observed.with_role(Role.AUTOSCALER) if not observed.is_orphan(pod))
    if reason := health.trouble(pods, observed):
        yield Message.AUTOSCALER_DOWN(reason=shorten(reason, 80))
