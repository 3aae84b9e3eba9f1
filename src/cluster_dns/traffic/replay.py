"""Ask a canary for the names in use, and find those that only the change has broken.

A name may also fail because it has just been deleted, is slow, or comes and goes. So one counts as
lost only if the old pod resolves it every time, past its cache, and the canary never does.
"""

from collections.abc import Iterable

from cluster_dns.dns.comparison.compare_answers import DEFINITE, PAST_THE_CACHE, TIMEOUT
from cluster_dns.dns.questions import RARE_TYPES, Answer, DnsClient, Question
from cluster_dns.model.answers.fact_key import FactKey, FactKind
from cluster_dns.model.answers.hold import Check, Difference

_EXAMINED_AT_ONCE, _MAX_EXAMINED = 20, 60  # each takes 14 questions that leave the cluster


def _ask(client: DnsClient, pod: Question, checks: Iterable[Check]) -> dict[Check, Answer]:
    asked = {each: pod._replace(name=each.name, kind=each.kind) for each in checks}
    answers = client.ask(asked.values(), 1, TIMEOUT) if asked else {}
    return {check: answers[question] for check, question in asked.items()}


def _ask_again(
    client: DnsClient, pod: Question, checks: list[Check], kinds: Iterable[str] = ()
) -> dict[Check, tuple[list[Answer], list[Answer]]]:
    """Return each check's answers past the cache, and those for other types of its name."""
    again = [pod._replace(dnssec_ok=do, checking_disabled=cd) for do, cd in PAST_THE_CACHE]
    asked = {
        check: (
            [each._replace(name=check.name, kind=check.kind) for each in again],
            [pod._replace(name=check.name, kind=kind) for kind in kinds],
        )
        for check in checks
    }
    answers = client.ask((q for own, others in asked.values() for q in own + others), 1, TIMEOUT)
    return {
        check: ([answers[q] for q in own], [answers[q] for q in others])
        for check, (own, others) in asked.items()
    }


def _certain(
    client: DnsClient, canary: Question, old_pod: Question, suspects: list[Check]
) -> list[Check]:
    steady = [
        check
        for check, (own, others) in _ask_again(client, old_pod, suspects, RARE_TYPES[:8]).items()
        if all(each.records for each in own) and len({each.outcome for each in others}) == 1
    ]
    answers = _ask_again(client, canary, steady)
    return [check for check in steady if not any(each.records for each in answers[check][0])]


def _without_records(
    client: DnsClient, canary: Question, checks: list[Check]
) -> dict[Check, Answer]:
    """Return the canary's answers that have no record. A name with an A record needs no AAAA."""
    answers = _ask(client, canary, (each for each in checks if each.kind != "AAAA"))
    reached = {each.name for each, got in answers.items() if each.kind == "A" and got.records}
    answers |= _ask(
        client, canary, (c for c in checks if c not in answers and c.name not in reached)
    )
    return {check: answer for check, answer in answers.items() if not answer.records}


def _still_lost(
    client: DnsClient, canary: Question, old_pod: Question | None, checks: list[Check]
) -> bool:
    """Say whether the canary still lacks one of these, which the old pod has not denied since."""
    new = _without_records(client, canary, checks)
    old = _ask(client, old_pod, new) if old_pod else dict.fromkeys(new, Answer("no reply"))
    return any(each.records or each.outcome not in DEFINITE for each in old.values())


def lost_names(
    client: DnsClient,
    canary: Question,
    old_pod: Question | None,
    checks: list[Check],
    earlier: Iterable[Difference],
) -> list[Difference]:
    """Return the names that the canary has lost, the busiest first.

    Those that were lost `earlier` stand for as long as one of the busiest does.
    """
    wanted = set(checks)
    standing = {each.check: each for each in earlier if each.check and each.check in wanted}
    if standing and _still_lost(client, canary, old_pod, list(standing)[:_EXAMINED_AT_ONCE]):
        return list(standing.values())
    if not old_pod:
        return []
    new = _without_records(client, canary, checks)
    old = _ask(client, old_pod, new)
    suspects = sorted((each for each in new if old[each].records), key=lambda each: -each.count)
    for start in range(0, min(len(suspects), _MAX_EXAMINED), _EXAMINED_AT_ONCE):
        end = start + _EXAMINED_AT_ONCE
        if lost := _certain(client, canary, old_pod, suspects[start:end]):
            # The change is held now, so the rest are shown without being examined.
            return [_difference(each, old[each], new[each]) for each in lost + suspects[end:]]
    return []


def _difference(check: Check, was: Answer, would_be: Answer) -> Difference:
    key = FactKey(FactKind.ANSWER, check.name, "" if check.kind == "A" else check.kind)
    return Difference(key, str(was)[:60], str(would_be), check)
