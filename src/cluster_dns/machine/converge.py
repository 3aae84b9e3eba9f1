"""Turn the objects that the record calls for into writes."""

from collections.abc import Sequence

from cluster_dns.machine import additions, drift
from cluster_dns.machine.step import Context, Step, Wait
from cluster_dns.model import manifests
from cluster_dns.model.history import HistoryEntry
from cluster_dns.model.messages import Message
from cluster_dns.model.names import Json, key_of
from cluster_dns.model.observed import WORKLOADS, Observed
from cluster_dns.model.settings import Mode


def report_if_being_deleted(step: Step, live: Json) -> Step:
    """It works until it goes, and can be made again only then, so a person must be there."""
    if not manifests.is_being_deleted(live):
        return step
    finding = Message.BEING_DELETED(what=key_of(live), finalizers=manifests.finalizers(live))
    return step.with_findings(finding).with_wait(Wait.IF_CHANGED)


def undoing_edit(step: Step, edited: Json, observed: Observed) -> Step:
    entry = HistoryEntry(f"an edit to {key_of(edited)} is undone", objects=(edited,))
    return step.with_history(entry).with_record(undone=(str(key_of(edited)), int(observed.now)))


def ensure(step: Step, context: Context, wanted: Sequence[Json]) -> Step:
    _, upkeep, observed = context
    for manifest in wanted:
        key = key_of(manifest)
        live, step = observed.objects.get(key), step.keeping(key)
        if key.kind in observed.unseen:  # what is there is not known, so nothing is written over it
            step = step.with_findings(observed.unseen[key.kind].finding)
            continue
        if live and key.kind in WORKLOADS:
            step = step.with_changes(*additions.hand_over(live))
        changes, undoes_edit = drift.compare(manifest, live, upkeep.mode is Mode.ENSURE_EXISTS)
        if live and undoes_edit:
            step = undoing_edit(step, drift.for_history(live), observed)
        step = (report_if_being_deleted(step, live) if live else step).with_changes(*changes)
    return step
