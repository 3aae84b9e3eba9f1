"""Whose cluster this is, and what the record must say where it is lost or out of date."""

from dataclasses import replace

from cluster_dns.model.answers.fact_key import FactKey, FactKind
from cluster_dns.model.answers.hold import Difference
from cluster_dns.model.findings.messages import HeldError, Message
from cluster_dns.model.inputs.intent import Intent
from cluster_dns.model.inputs.request import Request
from cluster_dns.model.objects import manifests, names
from cluster_dns.model.objects.names import Json, Key, Role, key_of
from cluster_dns.model.state.history import HistoryEntry
from cluster_dns.model.state.observed import Observed
from cluster_dns.model.state.record import Record, Revision, Source
from cluster_dns.state_machine.answer_checks import hold
from cluster_dns.state_machine.applying import drift
from cluster_dns.state_machine.components import service
from cluster_dns.state_machine.plan import Plan


def _read_back(workload: Json, observed: Observed) -> Revision | None:
    """Read a revision back from the objects that it made."""
    if not (applied := drift.last_applied(workload)):
        return None
    template = applied["spec"]["template"]
    account = template["spec"]["serviceAccountName"]
    sources = (source["name"] for _, source in manifests.configmap_sources(template["spec"]))
    key = Key("ConfigMap", next((name for name in sources if name.startswith(account)), ""))
    if not (config := observed.objects.get(key)):
        return None
    metadata = {"name": key_of(config).name, "namespace": names.NAMESPACE, "labels": names.LABELS}
    role = observed.objects.get(Key("ClusterRole", account), {})
    return Revision(template, config | {"metadata": metadata}, tuple(role.get("rules", ())))


def corrected_by_what_runs(record: Record, observed: Observed) -> Record:
    """The mirror can lag or be missing, and a stored record can come from an old backup."""
    serving = [pod.revision for pod in observed.serving(Role.SERVER)]
    known = {
        each.id for each in (record.active, record.incoming and record.incoming.revision) if each
    }
    if observed.stored and (not serving or known & set(serving)):
        return record
    found = [
        (revision, workload)
        for workload in observed.workloads(Role.SERVER)
        if (revision := _read_back(workload, observed))
        if revision.id in serving or not observed.stored
    ]
    if not found:
        return record
    revision, workload = max(found, key=lambda pair: serving.count(pair[0].id))
    record = record.replace(
        owner=manifests.annotations(workload).get(names.OWNER, record.owner),
        service=record.service or service.describe(observed, workload),
    )
    if record.active and record.active.id in (revision.id, *serving):
        return record
    revision = revision.replace(
        source=Source(record.options or {}, record.inherited, record.tenants)
    )
    return record.replace(
        hold=record.hold.with_answers(()),
        active=revision,
        incoming=None,
        provider=revision.provider,
        domain=revision.domain,
    )


def claim(intent: Intent, observed: Observed) -> tuple[Plan, Intent]:
    record = corrected_by_what_runs(observed.record, observed)
    plan = Plan(record)
    if record.owner not in ("", intent.owner):
        model, _, application = record.owner.partition("/")
        # An application may have what the command set up, unless that was taken from it.
        was_ours = intent.mirror is not None and intent.mirror.owner == intent.owner
        if not record.released and (model != names.COMMAND_LINE or was_ours):
            reasons = [Difference(FactKey(FactKind.OWNER, application, model))]
            if not (confirmed := hold.confirm(plan, intent, observed, reasons)):
                briefly, remedy = (
                    f"application {application} manages this DNS",
                    "remove one of the two",
                )
                if model == names.COMMAND_LINE:
                    briefly, remedy = (
                        "the command line has taken this DNS over",
                        "remove this application",
                    )
                raise HeldError(
                    Message.HELD(
                        reasons=briefly if model == names.COMMAND_LINE else reasons[0],
                        briefly=briefly,
                        remedy=remedy,
                    ),
                    reasons,
                )
            # What the other application was shown is not confirmed with that.
            plan, intent = confirmed, replace(intent, request=Request.RETRY)
        plan = plan.with_history(HistoryEntry("the owner changes", record.owner, intent.owner))
        plan = plan.with_record(install=None)
    identity = {"cluster": observed.cluster, "api_address": observed.api_address}
    return plan.with_record(owner=intent.owner, released=False, **identity), intent
