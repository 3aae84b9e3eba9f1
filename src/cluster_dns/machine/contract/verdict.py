"""What a canary's answers mean for its rollout. A failed check stands until it is passed."""

from cluster_dns.machine.step import Step
from cluster_dns.model.hold import Difference
from cluster_dns.model.messages import shorten
from cluster_dns.model.observed import Observed, Pod
from cluster_dns.model.record import Record

SETTLED_AFTER_RESTART = 30  # a canary that crashed once must then stay up this long


def was_asked(canary: Pod, observed: Observed) -> bool:
    """One that is left from an earlier try has not been asked this rollout's checks."""
    examined = observed.record.incoming
    return canary.ready and examined is not None and examined.revision.id == canary.revision


def _unconfirmed(record: Record, observed: Observed) -> list[Difference]:
    checks = set(record.incoming.checks if record.incoming else ())
    return [each for each in observed.probes.differences if each.check in checks]


def passes(canary: Pod, record: Record, observed: Observed) -> bool:
    if not was_asked(canary, observed) or observed.fault(canary) or _unconfirmed(record, observed):
        return False
    has_failed = (record.incoming and record.incoming.fault) or record.hold.from_answers
    if has_failed and not observed.probes.reaches_pods:
        return False  # readiness alone cannot overrule a wrong answer
    return not canary.restarts or observed.now - (canary.ready_since or 0) > SETTLED_AFTER_RESTART


def remember(step: Step, canary: Pod, observed: Observed) -> Step:
    record, incoming = step.record, step.record.incoming
    assert incoming
    if fault := observed.fault(canary):
        is_first = not incoming.fault and not record.hold.from_answers
        return step.with_record(incoming=incoming.but(fault=shorten(fault))) if is_first else step
    if not was_asked(canary, observed) or not observed.probes.reaches_pods:
        return step
    # The first wording of each is kept, or an answer that varies would be stored on every hook.
    known = {each.check: each for each in record.hold.from_answers}
    found = (known.get(each.check, each) for each in _unconfirmed(record, observed))
    return step.with_record(incoming=incoming.but(fault=""), hold=record.hold.with_answers(found))
