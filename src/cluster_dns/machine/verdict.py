"""What a canary's answers mean for its rollout. A failed check stands until it is passed."""

from cluster_dns.model.messages import shorten
from cluster_dns.model.observed import Observed, Pod, Verdict
from cluster_dns.model.record import Check, Rollout

SETTLED_AFTER_RESTART = 30  # a canary that crashed once must then stay up this long


def _was_asked(canary: Pod, incoming: Rollout, observed: Observed) -> bool:
    """One that is left from an earlier try has not been asked this rollout's checks."""
    examined = observed.record.incoming
    return canary.ready and examined is not None and examined.revision.id == incoming.revision.id


def _unconfirmed(incoming: Rollout, observed: Observed) -> Verdict:
    checks, (refusals, differences) = set(incoming.checks), observed.probes.verdict
    return Verdict(
        {check: why for check, why in refusals.items() if check in checks},
        {check: loss for check, loss in differences.items() if check in checks},
    )


def passes(canary: Pod, incoming: Rollout, observed: Observed) -> bool:
    if not _was_asked(canary, incoming, observed) or observed.fault(canary):
        return False
    if any(_unconfirmed(incoming, observed)):
        return False
    if (incoming.refusal or incoming.differences) and not observed.probes.reaches_pods:
        return False  # readiness alone cannot overrule a wrong answer
    return not canary.restarts or observed.now - (canary.ready_since or 0) > SETTLED_AFTER_RESTART


def refusal(canary: Pod, incoming: Rollout, observed: Observed) -> str:
    if not _was_asked(canary, incoming, observed):
        return ""
    if not observed.probes.reaches_pods:
        return "" if incoming.differences else incoming.refusal
    return next(iter(_unconfirmed(incoming, observed).refusals.values()), "")


def remember(canary: Pod, incoming: Rollout, observed: Observed) -> Rollout:
    """From now on the canary must pass what it failed, whatever the old pods do."""
    if fault := observed.fault(canary):
        return incoming.but(refusal=incoming.refusal or shorten(fault))
    if not _was_asked(canary, incoming, observed) or not observed.probes.reaches_pods:
        return incoming
    refusals, differences = _unconfirmed(incoming, observed)

    def marked(check: Check) -> Check:
        if check in refusals:
            return check.but(required=True, failed=True)
        if check in differences:  # which a refusal keeps out of the status
            return check.but(was=check.was or differences[check].was, failed=not refusals)
        return check

    # The first wording of each is kept, or an answer that varies would be stored on every hook.
    known = {loss.key: loss for loss in incoming.differences}
    return incoming.but(
        checks=tuple(map(marked, incoming.checks)),
        refusal=incoming.refusal or next(iter(refusals.values()), ""),
        differences=tuple({d.key: known.get(d.key, d) for d in differences.values()}.values()),
    )


def confirmed(incoming: Rollout) -> Rollout:
    """Waive the checks that the operator was shown to fail, and no others."""
    checks = tuple(check for check in incoming.checks if not check.failed)
    return incoming.but(checks=checks, refusal="", differences=())
