"""Whose cluster this is, and what the record must say if it was lost."""

from dataclasses import replace

from cluster_dns.machine import drift, frontend
from cluster_dns.machine.step import Step
from cluster_dns.model import manifests, names
from cluster_dns.model.history import Entry
from cluster_dns.model.intent import Intent, Request
from cluster_dns.model.messages import HeldError
from cluster_dns.model.names import Json, Key, key_of
from cluster_dns.model.observed import Observed
from cluster_dns.model.record import Record, Revision


def _revision(workload: Json, observed: Observed) -> Revision | None:
    """Read a revision back from the objects that it made."""
    applied = drift.last_applied(workload)
    if not applied:
        return None
    template, name = applied["spec"]["template"], workload["metadata"]["name"]
    sources = [source["name"] for _, source in manifests.configmap_sources(template["spec"])]
    live = [
        observed.objects.get(Key("ConfigMap", each)) for each in sources if each.startswith(name)
    ]
    if not live or not live[0]:
        return None
    metadata = {"name": key_of(live[0]).name, "namespace": names.NAMESPACE, "labels": names.LABELS}
    role = observed.objects.get(Key("ClusterRole", name), {})
    return Revision(template, live[0] | {"metadata": metadata}, tuple(role.get("rules", ())))


def _rebuild(record: Record, observed: Observed) -> Record:
    """The mirror can lag or be missing, so what is running outranks it."""
    serving = [pod.labels[names.REVISION] for pod in observed.serving("server")]
    found = [(r, w) for w in observed.our_workloads() if (r := _revision(w, observed))]
    if not found:
        return record
    revision, workload = max(found, key=lambda pair: serving.count(pair[0].id))
    owner = manifests.annotations(workload).get(names.OWNER, record.owner)
    record = record.but(frontend=record.frontend or frontend.describe(observed, workload))
    if record.active and record.active.id in (revision.id, *serving):
        return record.but(owner=owner)
    return record.but(
        owner=owner,
        active=revision,
        incoming=None,
        provider=revision.provider,
        domain=revision.domain,
    )


def claim(intent: Intent, observed: Observed) -> tuple[Step, Intent]:
    record = observed.record if observed.stored else _rebuild(observed.record, observed)
    step = Step(record)
    if record.owner not in ("", intent.owner):
        if not record.released:
            if intent.request is not Request.CONFIRM:
                model, _, application = record.owner.partition("/")
                loss = f"application {application} in model {model} manages this cluster's DNS"
                raise HeldError(loss, "remove one of the two")
            intent = replace(intent, request=Request.RETRY)  # one confirmation, one loss
        step = step.with_history(Entry("the owner changes", record.owner, intent.owner))
        step = step.with_record(install=None)
    return step.with_record(
        owner=intent.owner,
        released=False,
        cluster=observed.cluster,
        api_address=observed.api_address,
    ), intent
