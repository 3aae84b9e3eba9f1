"""The cluster's DNS as it would be, with the objects from the files in place of their namesakes."""

from collections.abc import Iterator
from typing import NamedTuple

from cluster_dns.dns.providers import PROVIDERS, inherit
from cluster_dns.kube.client import Cluster
from cluster_dns.manifest_files import mistakes, privileges
from cluster_dns.manifest_files.mistakes import Placed
from cluster_dns.manifest_files.reading import Files
from cluster_dns.model.findings.messages import Message, StatusError, bad_option, first_few
from cluster_dns.model.objects import manifests, names
from cluster_dns.model.objects.names import Json, Key, key_of
from cluster_dns.model.objects.services import live_selector
from cluster_dns.model.state.observed import ACCESS_KINDS, WORKLOADS, Observed, is_running
from cluster_dns.observation import for_change
from cluster_dns.state_machine.predecessor import discovery


class Proposal(NamedTuple):
    present: Json  # the workload that serves
    workload: Json
    service: Json
    configmaps: dict[str, Json]  # all that its pods mount, by name
    given: tuple[Key, ...]  # which of these come from the files

    @property
    def spec(self) -> Json:
        return manifests.pod_spec(self.workload)

    @property
    def template(self) -> Json:
        """The pods' template, marked with the port to which the Service would send queries."""
        template = self.workload["spec"]["template"]
        port = max(mistakes.pod_ports(self.service, self.spec).values(), default=53)
        marks = manifests.annotations(template) | {names.PORT: str(port)}
        return dict(template | {"metadata": template["metadata"] | {"annotations": marks}})


def _present_workload(observed: Observed) -> Json:
    record = observed.record
    ours = observed.workload_of(record.active) if record.active else None
    theirs = sorted(discovery.behind_service(record, observed), key=is_running, reverse=True)
    if not observed.service or not (found := ours or next(iter(theirs), None)):
        why = f"no Deployment or DaemonSet in {names.NAMESPACE} is behind a DNS Service"
        raise StatusError(Message.CANNOT_TEST(why=why, remedy="use `check -f`, or see `diagnose`"))
    if manifests.pod_spec(found).get("hostNetwork"):
        why = f"{key_of(found)} is on the host's network, where another pod would get its queries"
        raise StatusError(Message.CANNOT_TEST(why=why, remedy="use `check -f`"))
    return found


def _given_workload(files: Files, present: Json, service: Json) -> Json | None:
    """Return the namesake of the workload that serves, or else one that would serve beside it."""
    if namesake := files.objects.get(key_of(present)):
        return namesake.manifest
    others = (
        e.manifest for k, e in files.of_kind(*WORKLOADS).items() if k.namespace == names.NAMESPACE
    )
    selector = live_selector(service)
    return next(
        (w for w in others if manifests.selects(selector, manifests.labels(w["spec"]["template"]))),
        None,
    )


def _standing_in(given: Json, live: Json | None) -> Json:
    """Return the given ConfigMap, with the keys that the cluster itself keeps up in it."""
    kept = {k: v for k, v in (live or {}).get("data", {}).items() if k in inherit.LIVE_KEYS}
    return given | {"data": kept | given.get("data", {})}


def _with_corefile(workload: Json, configmaps: dict[str, Json], files: Files) -> Json:
    """Return the ConfigMap that holds the pods' Corefile, with the given one in its place."""
    assert files.corefile
    if inherit.provider_of(workload) == "coredns":
        path, seen = mistakes.files_seen(manifests.pod_spec(workload), configmaps)
        for configmap in configmaps.values():
            for key, text in configmap.get("data", {}).items():
                if text == seen.get(path):
                    return configmap | {"data": configmap["data"] | {key: files.corefile.text}}
    problem = f"{key_of(workload)} reads no Corefile from a ConfigMap"
    raise bad_option(files.corefile.file, problem, "give its manifests")


def of(files: Files, observed: Observed, cluster: Cluster) -> Proposal:
    """Put the files' objects in place, or raise if none of them is part of the cluster's DNS."""
    present = _present_workload(observed)
    assert observed.service
    given_service = files.objects.get(key_of(observed.service))
    service = given_service.manifest if given_service else observed.service
    given_workload = _given_workload(files, present, service)
    workload, in_files = given_workload or present, files.configmaps(names.NAMESPACE)
    given = [key_of(each) for each in (given_workload, given_service and service) if each]
    configmaps = {}
    for _, source in manifests.configmap_sources(manifests.pod_spec(workload)):
        key = Key("ConfigMap", source["name"])
        live = observed.objects.get(key) or cluster.get(key)
        if key.name in in_files:
            configmaps[key.name] = _standing_in(in_files[key.name], live)
            given.append(key)
        elif live:
            configmaps[key.name] = live
    if files.corefile:
        edited = _with_corefile(workload, configmaps, files)
        configmaps[key_of(edited).name] = edited
        given.append(key_of(edited))
    if not given:
        parts = [key_of(present), *(Key("ConfigMap", name) for name in configmaps), key_of(service)]
        why = f"the files hold none of {first_few(parts, 4)} in {names.NAMESPACE}"
        raise StatusError(Message.CANNOT_TEST(why=why, remedy="give them the same names"))
    return Proposal(present, workload, service, configmaps, tuple(dict.fromkeys(given)))


def _of_pods(proposal: Proposal, files: Files) -> Iterator[Placed]:
    key, spec = key_of(proposal.workload), proposal.spec
    for volume, source in manifests.configmap_sources(spec):
        configmap = proposal.configmaps.get(source["name"])
        held = (configmap or {}).get("data", {}) | (configmap or {}).get("binaryData", {})
        lacking = [each["key"] for each in source.get("items", ()) if each["key"] not in held]
        if (lacking or not configmap) and not source.get("optional"):
            what = f"{first_few(lacking)} in " if configmap else ""
            problem = f"volume {volume['name']} needs {what}ConfigMap {source['name']}"
            place = mistakes.place_of(Key("ConfigMap", source["name"]) if configmap else key, files)
            yield Placed(place, problem, "add that, or take it out of the volume")
    if PROVIDERS["coredns"].recognise(spec):
        path, seen = mistakes.files_seen(spec, proposal.configmaps)
        yield from mistakes.of_pod(spec, path, seen, files) if path in seen else ()


def _gained(proposal: Proposal, files: Files) -> Iterator[Placed]:
    templates = (each["spec"]["template"] for each in (proposal.workload, proposal.present))
    by_place: dict[str, list[str]] = {}
    for what, path in privileges.gained(*templates):
        place = files.objects[key_of(proposal.workload)].place("spec", "template", *path)
        by_place.setdefault(place, []).append(what)
    for place, found in by_place.items():
        problem = f"the pod would gain {first_few(found)}, which the present ones lack"
        yield Placed(place, problem, "have that reviewed and applied by itself, or use `check -f`")


def objections(
    proposal: Proposal, observed: Observed, files: Files, cluster: Cluster
) -> list[Placed]:
    """Return all that reading finds against it."""
    assert observed.service
    account, has_roles = privileges.account_of(proposal.spec), files.of_kind(*ACCESS_KINDS)
    roles = for_change.foreign_dependencies(cluster, observed) if has_roles else ()
    return [
        *_gained(proposal, files),
        *_of_pods(proposal, files),
        *mistakes.of_service(proposal.service, observed.service, proposal.workload, files),
        *mistakes.of_rights(account, roles, files),
    ]
