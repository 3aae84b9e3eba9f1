"""The sampler: one more pod of the revision that serves, which logs its queries."""

import json

from cluster_dns.dns.providers import PROVIDERS, inherit
from cluster_dns.model.objects import manifests, names
from cluster_dns.model.objects.names import Json, Role, key_of
from cluster_dns.model.state.revision import Revision
from cluster_dns.render import server


def with_query_log(revision: Revision, port: int) -> Revision | None:
    """Return the revision with every query logged, which is itself if it does that already."""
    if not (config := inherit.config_of(revision)):
        return None
    files, arguments = PROVIDERS[revision.provider].query_log(config, port)
    if not files and not arguments:
        return revision
    old = revision.config
    new = server.configmap(names.SAMPLER, old["data"] | files, old.get("binaryData", {}))
    template = json.loads(json.dumps(revision.template).replace(key_of(old).name, key_of(new).name))
    for container in template["spec"]["containers"]:
        if arguments and container["name"] == PROVIDERS[revision.provider].resolver:
            container["args"] += arguments
    return revision.replace(template=template, config=new)


def _near(node: str, spec: Json) -> Json:
    """Return the spec, drawn to this node. Where clients prefer their own, only it has traffic."""
    field = {"key": "metadata.name", "operator": "In", "values": [node]}
    preferred = [{"weight": 100, "preference": {"matchFields": [field]}}] if node else []
    rules = spec["affinity"].get("nodeAffinity", {})
    rules = rules | {"preferredDuringSchedulingIgnoredDuringExecution": preferred}
    return spec | {"affinity": {"nodeAffinity": rules}, "topologySpreadConstraints": []}


def render(template: Json, name: str, node: str, in_front: Role, owner: Json) -> Json:
    """Return the pod. It has the role label of the pods that clients reach, and so joins them.

    Behind a node cache it would see neither the clients nor the names that are cached.
    """
    labels = {k: v for k, v in manifests.labels(template).items() if k != names.TOPOLOGY}
    metadata = {
        "name": name,
        "namespace": names.NAMESPACE,
        "labels": labels | {names.ROLE: in_front, names.IS_SAMPLER: "true"},
        "annotations": manifests.annotations(template),
        # With an owner, it holds up no node drain and no DaemonSet adopts it.
        "ownerReferences": [manifests.as_owner(owner)],
    }
    spec = _near(node, template["spec"])
    return {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec}
