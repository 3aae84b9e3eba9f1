"""Turn the objects that the record calls for into writes."""

from collections.abc import Sequence

from cluster_dns.model.findings.messages import Message
from cluster_dns.model.inputs.settings import Mode
from cluster_dns.model.objects import manifests
from cluster_dns.model.objects.names import Json, key_of
from cluster_dns.model.state.history import HistoryEntry
from cluster_dns.model.state.observed import WORKLOADS, Observed
from cluster_dns.model.state.record import UndoneEdit
from cluster_dns.state_machine.applying import additions, drift
from cluster_dns.state_machine.plan import Context, Plan, Wait


def report_if_being_deleted(plan: Plan, live: Json) -> Plan:
    """Add a finding if a finalizer keeps the object from going.

    It works until it goes, and can be made again only then, so a person must be there.
    """
    if not manifests.is_being_deleted(live):
        return plan
    finding = Message.BEING_DELETED(what=key_of(live), finalizers=manifests.finalizers(live))
    return plan.with_findings(finding).requeue_after(wait=Wait.RECHECK)


def undoing_edit(plan: Plan, edited: Json, observed: Observed, manager: str = "") -> Plan:
    """Save someone's edit in the history, and note that it is being undone."""
    entry = HistoryEntry(f"an edit to {key_of(edited)} is undone", objects=(edited,))
    undone = UndoneEdit(str(key_of(edited)), int(observed.now), manager)
    return plan.with_history(entry).with_record(undone_edit=undone)


def forget_undone_edit(plan: Plan) -> Plan:
    return plan.with_record(undone_edit=None)


def ensure_repaired(plan: Plan, context: Context, wanted: Sequence[Json], is_down: bool) -> Plan:
    """Make what is missing. The options may now allow an edit, so only an outage undoes one."""
    missing = [each for each in wanted if key_of(each) not in context.observed.objects]
    return ensure(plan, context, wanted if is_down else missing)


def ensure(plan: Plan, context: Context, wanted: Sequence[Json]) -> Plan:
    """Add the writes that make these objects as wanted, and keep them from being pruned."""
    settings, observed = context.settings, context.observed
    for manifest in wanted:
        key = key_of(manifest)
        live, plan = observed.objects.get(key), plan.keeping(key)
        if key.kind in observed.unreadable:  # so nothing is written over what may be there
            plan = plan.with_findings(observed.unreadable[key.kind].finding)
            continue
        if live and key.kind in WORKLOADS:
            plan = plan.with_writes(*additions.hand_over(live))
        changes, undoes_edit = drift.compare(manifest, live, settings.mode is Mode.ENSURE_EXISTS)
        if live and undoes_edit:
            plan = undoing_edit(plan, drift.for_history(live), observed)
        plan = (report_if_being_deleted(plan, live) if live else plan).with_writes(*changes)
    return plan
