"""List what the files change that one pod cannot show."""

import contextlib
from collections.abc import Iterator

from cluster_dns.actions.own_change.proposal import Proposal
from cluster_dns.kube.client import Cluster
from cluster_dns.kube.kinds import KINDS
from cluster_dns.manifest_files.reading import Files
from cluster_dns.model.findings.messages import StatusError, first_few
from cluster_dns.model.objects import manifests, names
from cluster_dns.model.objects.names import Json, Key, key_of

_MAX_COMPARED = 20
_ABOUT_ITSELF = ("apiVersion", "kind", "metadata", "status")


def _is_as_given(given: object, live: object) -> bool:
    """Say whether the live value has all that is given. It may have defaults besides."""
    if isinstance(given, dict) and isinstance(live, dict):
        return all(_is_as_given(value, live.get(key)) for key, value in given.items())
    if isinstance(given, list) and isinstance(live, list):
        return len(given) == len(live) and all(map(_is_as_given, given, live))
    return given == live or (not given and live is None)


def _fate(key: Key, given: Json, cluster: Cluster) -> str:
    """Say how applying an object would change the cluster, or nothing if it would not."""
    with contextlib.suppress(StatusError):
        if not (live := cluster.get(key)):
            return "which is new"
        content = {field: value for field, value in given.items() if field not in _ABOUT_ITSELF}
        return "" if _is_as_given(content, live) else "which changes"
    return "which could not be read"


def _of_workload(proposal: Proposal) -> Iterator[str]:
    new, old, key = proposal.workload, proposal.present, key_of(proposal.workload)
    if key != key_of(old):
        yield f"what becomes of {key_of(old)}, as {key} is new"
    if new["spec"].get("replicas") not in (None, old["spec"].get("replicas")):
        yield f"whether {new['spec']['replicas']} replicas fit, and are enough"
    for what, field in (("its resources", "resources"), ("its lifecycle hooks", "lifecycle")):
        given, live = (
            [c.get(field, {}) for c in manifests.pod_spec(w)["containers"]] for w in (new, old)
        )
        if not _is_as_given(given, live):
            yield f"the change to {what}, in {key}"


def of(proposal: Proposal, files: Files, cluster: Cluster) -> Iterator[str]:
    yield from _of_workload(proposal)
    others = [key for key in files.objects if key not in proposal.given]
    near = [k for k in others if k.kind in KINDS and k.name and k.namespace == names.NAMESPACE]
    compared = sorted(near, key=lambda key: "dns" not in key.name)[:_MAX_COMPARED]
    for key in compared:
        if fate := _fate(key, files.objects[key].manifest, cluster):
            yield f"{key}, {fate}"
    if rest := [key for key in others if key not in compared]:
        yield first_few(rest)
