"""The cluster-proportional-autoscaler, with its rights and its parameters."""

import json

from cluster_dns import templates
from cluster_dns.model import images
from cluster_dns.model.names import Json
from cluster_dns.model.observed import Observed
from cluster_dns.model.record import Record, Revision
from cluster_dns.model.settings import Scaling, Settings
from cluster_dns.options.autoscaler import LINEAR
from cluster_dns.render import placement

_SIZE = {"requests": {"cpu": "5m", "memory": "20Mi"}}


def autoscaler(
    scaled: Revision, settings: Settings, record: Record, observed: Observed
) -> list[Json]:
    theirs = record.inherited.scaler if record.inherited else None
    parameters = settings.autoscaler or (theirs and theirs.parameters) or {"linear": LINEAR}
    # Their image is known to be at hand, so it stays until the operator asks for ours.
    image = theirs.image if theirs and settings.replicas is Scaling.AUTO else ""
    return templates.manifests(
        "common/autoscaler.yaml.j2",
        target=observed.workload_key(scaled).name,
        parameters={mode: json.dumps(each) for mode, each in parameters.items()},
        image=images.choose(
            images.AUTOSCALER, "", image, settings.registry, record.cluster_registry
        ),
        has_health_check=not image,
        resources=placement.resources(_SIZE, settings.resources.get("autoscaler", {})),
        server=placement.avoiding(scaled.template, record.avoided_nodes)["spec"],
    )
