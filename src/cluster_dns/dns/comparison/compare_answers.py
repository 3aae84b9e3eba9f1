"""Ask a canary and an old pod a rollout's checks, and judge the answers."""

import os
from collections.abc import Callable, Iterable, Mapping
from typing import NamedTuple

from cluster_dns.dns.comparison.checks import unresolved
from cluster_dns.dns.questions import Answer, DnsClient, Question
from cluster_dns.model.answers.fact_key import FactKey, FactKind
from cluster_dns.model.answers.hold import Check, CheckKind, Difference
from cluster_dns.model.answers.rules import RequiredName
from cluster_dns.model.state.observed import Comparison

Lookup = Callable[[str], Answer]  # by a check's name or control
_NO_POD = Answer("no reply")
TIMEOUT = 2.5  # seconds for each of two tries, as some resolvers are that slow
_NOT_ASKED_HERE = (CheckKind.KEEPS_CACHE, CheckKind.IN_USE)
_QUICK = 0.3  # seconds, in which most answers come
DEFINITE = ("NOERROR", "NXDOMAIN", "REFUSED")
# A cache holds an answer for each setting of the flags DO and CD, so these reach the upstream.
PAST_THE_CACHE = ((True, False), (False, True), (True, True))


def fresh_label() -> str:
    """Return a label that no cache holds."""
    return f"cluster-dns-{os.urandom(4).hex()}"


def _overlap(one: Answer, other: Answer) -> bool:
    """Say whether two answers share a record or a CNAME, or are the same denial.

    Order and TTL are ignored, and a Service may gain a pod between two questions.
    """
    if one.alias and one.alias == other.alias:
        return True
    share_records = one.records == other.records or bool({*one.records} & {*other.records})
    return one.outcome == other.outcome and share_records


def _alike(one: Answer, other: Answer) -> bool:
    """Say whether two answers have the same code, and both have records or neither has.

    An outside server may give each asker other addresses.
    """
    return (one.outcome, bool(one.records)) == (other.outcome, bool(other.records))


def _may_be_forwarded(answer: Answer, control: Answer) -> bool:
    """Say whether the answer may have come from a forwarder.

    Plugins that answer by themselves offer no recursion, but nor does every outside server.
    """
    if answer.outcome == "REFUSED" and control.outcome != "REFUSED":
        return False
    return answer.is_recursive or (control.outcome in DEFINITE and not control.is_recursive)


def _ports_and_targets(answer: Answer) -> Answer:
    return answer._replace(records=tuple(each.split(" ", 2)[-1] for each in answer.records))


def _same_as_before(check: Check, old: Lookup, new: Lookup, seen_before: str | None) -> str | None:
    """Return the old answer, if the new one differs from it."""
    was, would_be = old(check.name), new(check.name)
    # Kubernetes leaves a Service's priority and weight open, and each provider has its own.
    is_a_services = check.kind == "SRV" and ".svc." in check.name and was.records
    if is_a_services and _overlap(_ports_and_targets(was), _ports_and_targets(would_be)):
        return None
    if _overlap(was, would_be) and _alike(was, would_be) and was.outcome in DEFINITE:
        return None
    if was.outcome not in DEFINITE:  # which proves nothing, so a difference once seen stands
        return None if str(would_be) == seen_before else seen_before
    if check.control and _may_be_forwarded(was, old(check.control)):
        # Upstreams may disagree, and a denial with an SOA is theirs.
        is_foreign = would_be.has_soa or (bool(would_be.records) and would_be.is_recursive)
        return None if check.forwarder_changes or is_foreign or _alike(was, would_be) else str(was)
    return None if _overlap(was, would_be) else str(was)


def _had_and_has(check: Check, was: Answer, would_be: Answer) -> tuple[bool, bool]:
    """Say whether the old pod's answer meets the check, and whether the canary's does."""
    if check.test is CheckKind.STILL_EXISTS:
        return was.outcome == "NOERROR", would_be.outcome == "NOERROR"
    if check.test is CheckKind.REQUIRED:
        wanted = RequiredName(check.name, check.kind, *check.expected[:1])
        return wanted.is_met_by(was.records), wanted.is_met_by(would_be.records)
    is_ours = check.kind == "PTR" and f"{check.neighbour_of}." in would_be.records
    is_displaced = is_ours and not _overlap(was, would_be)  # our record took the place of theirs
    is_upstreams_denial = would_be.has_soa and would_be.is_recursive and not check.forwarder_changes
    return bool(was.records), (bool(would_be.records) and not is_displaced) or is_upstreams_denial


def _keeps_records(check: Check, old: Lookup, new: Lookup, seen_before: str | None) -> str | None:
    """Return the old answer, if the canary has lost its records."""
    would_be = new(check.name)
    wanted = RequiredName(check.name, check.kind, *check.expected[:1])
    if check.kind != "PTR" and wanted.is_met_by(would_be.records):
        return None  # without waiting for the old pod
    was = old(check.name)
    had, has = _had_and_has(check, was, would_be)
    if has:
        return None
    if had:
        return str(was)
    return None if was.outcome in DEFINITE else seen_before


def _is_a_reply(answer: Answer) -> bool:
    """Say whether a failure came from the resolver itself.

    CoreDNS's own SERVFAIL, for a resolver that is dead, offers no recursion.
    """
    return answer.outcome == "REFUSED" or (answer.outcome == "SERVFAIL" and answer.is_recursive)


def _as_set(check: Check, old: Lookup, new: Lookup) -> str | None:
    """Return what was set, if the canary does not serve it."""
    would_be = new(check.name)
    if would_be.outcome == "REFUSED" and old(check.name).outcome == "REFUSED":
        return None  # an `acl` keeps this unit from that name
    if not check.control:
        is_served = (would_be.records or (would_be.outcome,)) == check.expected
        return None if is_served else " ".join(check.expected)
    target = new(check.control)
    if would_be.alias.endswith(f"{check.control.lstrip('*')}.") or not target.resolved:
        return None
    is_served = (_alike if target.is_recursive else _overlap)(target, would_be)
    return None if is_served else check.control


def _evaluate(
    check: Check, old: Lookup, new: Lookup, earlier: Difference | None
) -> Difference | None:
    """Return how the canary fails the check, if it does.

    A check that has failed before must be passed, whatever the old pods do now.
    """
    answer, detail = new(check.name), "" if check.kind == "A" else check.kind
    if check.test is CheckKind.RESOLVES:
        if answer.resolved:
            return None
        was = old(check.name)
        replies_alike = _is_a_reply(answer) and _is_a_reply(was) and answer.outcome == was.outcome
        must_resolve = earlier or was.resolved or (check.required and not replies_alike)
        failure = Difference(unresolved(check.name), "", str(answer), check)
        return failure if must_resolve else None
    if check.test is CheckKind.AS_SET:
        kind, right = FactKind.NOT_AS_SET, _as_set(check, old, new)
    else:
        judge = _same_as_before if check.test is CheckKind.SAME_AS_BEFORE else _keeps_records
        kind, right = FactKind.ANSWER, judge(check, old, new, earlier.was if earlier else None)
    return (
        Difference(FactKey(kind, check.name, detail), right, str(answer), check) if right else None
    )


class _Found(NamedTuple):
    difference: Difference
    was: Answer
    would_be: Answer


def _differences(
    client: DnsClient,
    canary: Question,
    old_pod: Question | None,
    checks: Mapping[Check, Difference | None],
) -> dict[Check, _Found]:
    """Return the checks that fail. `checks` holds how each has failed before, if it has.

    A slow answer is waited for only if a verdict depends on it, so that a silent resolver behind
    the old pods does not delay the change that replaces it.
    """
    label = fresh_label()

    def question(pod: Question, name: str, kind: str) -> Question:
        return pod._replace(name=name.replace("*", label), kind=kind)

    pods = [canary, *([old_pod] if old_pod else [])]
    wanted = {
        (name, check.kind) for check in checks for name in (check.name, check.control) if name
    }
    answers = client.ask(
        (question(pod, name, kind) for name, kind in wanted for pod in pods), 1, _QUICK
    )
    consulted: set[Question] = set()
    waited_for: set[Question] = set()

    def lookup(pod: Question | None, kind: str) -> Lookup:
        def answer_to(name: str) -> Answer:
            if not pod:
                return _NO_POD
            consulted.add(asked := question(pod, name, kind))
            return answers[asked]

        return answer_to

    while True:
        found = {}
        for check, earlier in checks.items():
            old, new = lookup(old_pod, check.kind), lookup(canary, check.kind)
            if difference := _evaluate(check, old, new, earlier):
                found[check] = _Found(difference, old(check.name), new(check.name))
        if not (slow := {each for each in consulted - waited_for if not answers[each].resolved}):
            return found
        answers |= client.ask(slow, 2, TIMEOUT)
        waited_for |= slow


def compare(
    client: DnsClient,
    canary: Question,
    old_pod: Question | None,
    checks: Iterable[Check],
    failed_before: Iterable[Difference] = (),
) -> Comparison:
    """Ask the canary and the old pod each check, and return how their answers differ."""
    earlier = {each.check: each for each in failed_before}
    asked = {each: earlier.get(each) for each in checks if each.test not in _NOT_ASKED_HERE}
    found = _differences(client, canary, old_pod, asked)
    # Upstreams may disagree, and each pod then keeps what its first pick said.
    for dnssec_ok, checking_disabled in PAST_THE_CACHE:
        unconfirmed = {
            check: None
            for check, each in found.items()
            if check not in earlier and each.would_be.has_soa and each.would_be.is_recursive
        }
        if not unconfirmed or not old_pod:
            break
        new, old = (
            pod._replace(dnssec_ok=dnssec_ok, checking_disabled=checking_disabled)
            for pod in (canary, old_pod)
        )
        gone = unconfirmed.keys() - _differences(client, new, old, unconfirmed).keys()
        found = {check: each for check, each in found.items() if check not in gone}
    return Comparison(
        tuple(each.difference for each in found.values()),
        max((each.was.ttl for each in found.values()), default=0),
    )
