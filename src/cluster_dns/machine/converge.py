"""Turn the objects that the record calls for into writes."""

from collections.abc import Sequence

from cluster_dns.machine import additions, drift, pruning
from cluster_dns.machine.step import Context, Step, Wait
from cluster_dns.model import manifests
from cluster_dns.model.change import Change, Verb
from cluster_dns.model.history import Entry
from cluster_dns.model.messages import Message
from cluster_dns.model.names import Json, Key, Role, key_of
from cluster_dns.model.observed import WORKLOADS, Observed
from cluster_dns.model.record import Record, Revision
from cluster_dns.model.settings import Mode
from cluster_dns.render import objects
from cluster_dns.render.canary import canary


def report_if_being_deleted(step: Step, live: Json) -> Step:
    """It works until it goes, and can be made again only then, so a person must be there."""
    if not manifests.is_being_deleted(live):
        return step
    finding = Message.BEING_DELETED(what=key_of(live), finalizers=manifests.finalizers(live))
    return step.with_findings(finding).with_wait(Wait.IF_CHANGED)


def ensure(step: Step, context: Context, wanted: Sequence[Json]) -> Step:
    _, settings, observed = context
    for manifest in wanted:
        key = key_of(manifest)
        live = observed.objects.get(key)
        step = (
            step.with_changes(*additions.hand_over(live))
            if live and key.kind in WORKLOADS
            else step
        )
        changes, undoes_edit = drift.compare(manifest, live, settings.mode is Mode.ENSURE_EXISTS)
        if live and undoes_edit:
            entry = Entry(f"an edit to {key} is undone", objects=(drift.for_history(live),))
            step = step.with_history(entry).with_record(undone=(str(key), int(observed.now)))
        step = (report_if_being_deleted(step, live) if live else step).with_changes(*changes)
    return step


def _wanted_canaries(record: Record, observed: Observed) -> list[tuple[Revision, str]]:
    """Return each revision to run, with a node where it is the node that is in doubt."""
    incoming = record.incoming
    found = [(incoming.revision, "")] if incoming and not incoming.proven else []
    due = [node for node in record.avoided_nodes if observed.now >= record.avoided[node].until]
    return found + [(record.active, node) for node in due if record.active]


def ensure_canaries(step: Step, observed: Observed, wanted: list[tuple[Revision, str]]) -> Step:
    kept = set()
    for revision, node in wanted:
        config = observed.objects.get(key_of(revision.config))
        if live := observed.canary_of(revision, node):
            kept.add(live.name)
        elif config and (not node or (node in observed.nodes and observed.nodes[node].ready)):
            pod = canary(
                additions.with_additions(revision, step.record, observed),
                step.record,
                observed,
                config,
                node,
            )
            step = step.with_changes(Change(Verb.CREATE, key_of(pod), pod))
    others = (pod for pod in observed.with_role(Role.CANARY) if pod.name not in kept)
    stale = [Key("Pod", pod.name) for pod in others if not pod.is_being_deleted]
    return step.with_changes(*(Change(Verb.DELETE, key) for key in stale))


def to_record(step: Step, context: Context, keep: Sequence[Json] = ()) -> Step:
    _, settings, observed = context
    rendered = objects.render(settings, step.record, observed)
    wanted = [additions.for_new_workload(each, step.record, observed) for each in rendered]
    step = ensure(step, context, wanted)
    step = ensure_canaries(step, observed, _wanted_canaries(step.record, observed))
    return pruning.prune(step, observed, {key_of(manifest) for manifest in (*wanted, *keep)})
