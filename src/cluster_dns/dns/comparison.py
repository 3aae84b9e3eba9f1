"""Ask a canary and an old pod a rollout's checks, and judge the answers."""

import os
from collections.abc import Callable, Sequence

from cluster_dns.dns.checks import OUTSIDE_NAME
from cluster_dns.dns.questions import Answer, Prober, Question
from cluster_dns.model.loss import Loss, LossKind
from cluster_dns.model.observed import Verdict
from cluster_dns.model.record import Check, Test

Lookup = Callable[[str], Answer]  # by a check's name or control
_NO_POD = Answer("no reply")
DEFINITE = ("NOERROR", "NXDOMAIN", "REFUSED")


def fresh_label() -> str:
    """Return a label that no cache holds."""
    return f"cluster-dns-{os.urandom(4).hex()}"


def _overlap(one: Answer, other: Answer) -> bool:
    """Order and TTL are not kept, and a Service may gain a pod between two questions."""
    if one.alias and one.alias == other.alias:
        return True
    share_records = one.records == other.records or bool({*one.records} & {*other.records})
    return one.outcome == other.outcome and share_records


def _alike(one: Answer, other: Answer) -> bool:
    """An outside server may give each asker other addresses."""
    return (one.outcome, bool(one.records)) == (other.outcome, bool(other.records))


def _may_be_forwarded(answer: Answer, control: Answer) -> bool:
    """Plugins that answer by themselves offer no recursion, but nor does every outside server."""
    if answer.outcome == "REFUSED" and control.outcome != "REFUSED":
        return False
    return answer.is_recursive or (control.outcome in DEFINITE and not control.is_recursive)


def _same_as_before(check: Check, old: Lookup, new: Lookup) -> str:
    """Return the old answer, if the new one differs from it."""
    was, would_be = old(check.name), new(check.name)
    if was.outcome not in DEFINITE:  # which proves nothing, so a difference once seen stands
        return "" if str(would_be) == check.was else check.was
    if check.control and _may_be_forwarded(was, old(check.control)):
        return "" if check.forwarder_changes or _alike(was, would_be) else str(was)
    return "" if _overlap(was, would_be) else str(was)


def _as_set(check: Check, old: Lookup, new: Lookup) -> str:
    """Return what was set, if the canary does not serve it."""
    would_be = new(check.name)
    if would_be.outcome == old(check.name).outcome == "REFUSED":
        return ""  # an `acl` keeps this unit from that name
    if not check.control:
        return (
            ""
            if (would_be.records or (would_be.outcome,)) == check.expected
            else " ".join(check.expected)
        )
    target = new(check.control)
    if would_be.alias.endswith(f"{check.control.lstrip('*')}.") or not target.resolved:
        return ""
    is_served = (_alike if target.is_recursive else _overlap)(target, would_be)
    return "" if is_served else check.control


def _refusal(check: Check, old: Lookup, new: Lookup) -> str:
    answer = new(check.name)
    if answer.resolved or not (check.required or old(check.name).resolved):
        return ""
    name = "an outside name" if check.name == OUTSIDE_NAME else check.name
    return f"asked for {name}, it gave {answer} (`reconcile confirm=true` accepts that)"


def compare(
    prober: Prober, canary: Question, old_pod: Question | None, checks: Sequence[Check]
) -> Verdict:
    label = fresh_label()

    def question(pod: Question, name: str, kind: str) -> Question:
        return pod._replace(name=name.replace("*", label), kind=kind)

    pods = [canary, *([old_pod] if old_pod else [])]
    wanted = {
        (name, check.kind) for check in checks for name in (check.name, check.control) if name
    }
    answers = prober.ask(question(pod, name, kind) for name, kind in wanted for pod in pods)

    def lookup(pod: Question | None, kind: str) -> Lookup:
        return lambda name: answers[question(pod, name, kind)] if pod else _NO_POD

    refusals, differences = {}, {}
    for check in checks:
        old, new = lookup(old_pod, check.kind), lookup(canary, check.kind)
        if check.test is Test.RESOLVES:
            refusals[check] = _refusal(check, old, new)
            continue
        is_new_entry = check.test is Test.AS_SET
        if right := (_as_set if is_new_entry else _same_as_before)(check, old, new):
            kind = LossKind.NOT_AS_SET if is_new_entry else LossKind.ANSWER
            loss = Loss(kind, check.name, "" if check.kind == "A" else check.kind)
            differences[check] = loss.with_change(right, str(new(check.name)))
    return Verdict({check: why for check, why in refusals.items() if why}, differences)
