"""Judge whether the new pods keep an answer, as glibc's and musl's clients would find."""

from enum import Enum, auto
from ipaddress import ip_address, ip_network
from typing import NamedTuple

from cluster_dns.comparison.change import Asked, Change
from cluster_dns.dns.questions import Answer, Result
from cluster_dns.model.answers.check import Check, Why

OTHER_FAMILY = {"A": "AAAA", "AAAA": "A"}
_PRIVATE = ("10.0.0.0/8", "172.16.0.0/12", "192.168.0.0/16", "100.64.0.0/10", "fc00::/7")


class Outcome(Enum):
    KEPT = auto()
    LOST = auto()
    UNKNOWN = auto()


class Answers(NamedTuple):
    """What both sides gave for one check."""

    old: Answer
    new: Answer
    related: Answer  # the new pod's, for the other address family or for a rewrite's target


class _Reach(Enum):
    """Where an address leads."""

    NOWHERE = auto()  # as a resolver answers for a name that it filters
    PRIVATE = auto()
    PUBLIC = auto()


def _reach(record: str) -> _Reach:
    address = ip_address(record)
    if address.is_unspecified or address.is_loopback:
        return _Reach.NOWHERE
    is_private = any(address in ip_network(each) for each in _PRIVATE)
    return _Reach.PRIVATE if is_private else _Reach.PUBLIC


def leads_elsewhere(check: Check, old: Answer, new: Answer) -> bool:
    """Say whether a name gets a filter's address, or the public one in place of a private one."""
    if check.kind not in OTHER_FAMILY or not old.records or not new.records:
        return False
    was, would_be = ({_reach(each) for each in answer.records} for answer in (old, new))
    is_filtered = would_be == {_Reach.NOWHERE} and would_be != was
    return is_filtered or (was, would_be) == ({_Reach.PRIVATE}, {_Reach.PUBLIC})


def _telling_parts(check: Check, answer: Answer) -> set[str]:
    """Return what two answers must share. Each server has its own serial, priority and weight."""
    if check.kind in ("SOA", "NS") and not check.expected:
        return {check.kind}
    is_a_services = check.kind == "SRV" and ".svc." in check.name
    found = {each.split(" ", 2)[-1] if is_a_services else each for each in answer.records}
    return {each.lower() for each in (*found, answer.alias) if each}


def agree(check: Check, one: Answer, other: Answer) -> bool:
    """Say whether two answers share a record or a CNAME. A Service may gain a pod meanwhile."""
    return not _telling_parts(check, one).isdisjoint(_telling_parts(check, other))


def is_as_expected(check: Check, answer: Answer) -> bool:
    """Say whether the answer has an expected record or response code, or else any record."""
    if not check.expected:
        return bool(answer.records)
    wanted = Answer("", tuple(each for each in check.expected if not each.isalpha()))
    has_record = not _telling_parts(check, wanted).isdisjoint(
        _telling_parts(check, answer._replace(alias=""))
    )
    return answer.outcome in check.expected or (bool(answer.records) and has_record)


def _keeps_records(check: Check, change: Change, old: Answer, new: Answer) -> bool:
    asked = change.asked(check)
    if not new.records:
        return False
    if agree(check, old, new) or asked >= Asked.OTHER_ANSWER:
        return True
    if change.new_values.issuperset(new.records):
        return True
    if leads_elsewhere(check, old, new):
        return False
    # An outside server may give each asker other addresses.
    are_forwarded = old.is_recursive and new.is_recursive
    return not check.is_local and (are_forwarded or (asked > 0 and _is_forwarded_alike(old, new)))


def _is_forwarded_alike(old: Answer, new: Answer) -> bool:
    """Say whether a move of resolver explains two answers. Not every resolver offers recursion."""
    return new.is_recursive or not old.is_recursive


def _keeps_denial(check: Check, change: Change, answers: Answers) -> bool:
    """Say whether a name that had no such record is still of the same use to clients."""
    old, new, related = answers
    if old.other_owner:  # which musl takes
        is_sent_out = new.is_recursive and not old.is_recursive and not change.asked(check)
        return bool(new.records or new.other_owner) and not is_sent_out
    if check.why is Why.SEARCHED:
        is_as_meant = bool(new.records) and change.captures_on_purpose(check.name)
        return old.result is not Result.DENIED or new.result is Result.DENIED or is_as_meant
    if new.result is Result.FAILURE and (old.result is Result.EMPTY or check.why is Why.FORWARDER):
        return False
    if (old.result, new.result) == (Result.EMPTY, Result.DENIED):
        # musl fails a name that has one address family, if the other is denied.
        is_of_a_zone = check.kind == "SOA" and not check.neighbour_of
        return not related.records and not is_of_a_zone
    is_by_rule = check.why is Why.EXAMPLE and (check.is_local or not old.is_recursive)
    is_lifted = is_by_rule and old.result is not new.result and new.resolved
    return not is_lifted or change.asked(check) > Asked.NOTHING


def _keeps_refusal(check: Check, change: Change, old: Answer, new: Answer) -> bool:
    """Say whether a rule that refused the name still does. No other failure can be lost."""
    is_by_rule = check.why is Why.EXAMPLE and old.outcome == "REFUSED" and not old.is_recursive
    return not is_by_rule or not new.resolved or change.asked(check) > Asked.NOTHING


def _is_as_set(check: Check, answers: Answers) -> bool:
    old, new, target = answers
    if old.outcome == new.outcome == "REFUSED":
        return True  # an `acl` keeps us from that name
    if not check.rewritten_to:
        return (new.records or (new.outcome,)) == check.expected
    if new.alias.endswith(f"{check.rewritten_to.lstrip('*')}.") or not target.resolved:
        return True
    is_alike = new.result is target.result
    return is_alike and (target.is_recursive or not new.records or agree(check, target, new))


def _is_kept(check: Check, change: Change, answers: Answers) -> bool:
    old, new, _ = answers
    if check.why is Why.AS_SET:
        return _is_as_set(check, answers)
    if check.why is Why.REQUIRED:
        return is_as_expected(check, new) or not is_as_expected(check, old)
    if old.result is Result.FAILURE:
        return _keeps_refusal(check, change, old, new)
    if check.why is Why.FORWARDER:
        return new.resolved
    has_only_ipv4 = (check.kind, new.result) == ("AAAA", Result.EMPTY) and answers.related.records
    if has_only_ipv4 and change.asked(check) >= Asked.OTHER_ANSWER:
        return True  # it is meant to get another address, which need not be of both families
    if old.result is Result.RECORDS:
        return _keeps_records(check, change, old, new)
    return _keeps_denial(check, change, answers)


def needs_old_answer(check: Check, answers: Answers) -> bool:
    """Say whether the old pods could have an answer that this new one would lose altogether."""
    new = answers.new
    if check.why is Why.AS_SET:
        return new.outcome == "REFUSED"
    if check.why is Why.FORWARDER:
        return not new.resolved
    if check.why is Why.SEARCHED:
        return new.result is not Result.DENIED
    if check.why is Why.REQUIRED:
        return not is_as_expected(check, new)
    has_address = new.result is Result.EMPTY and answers.related.records
    return not (new.records or has_address)


def judge(check: Check, change: Change, answers: Answers) -> Outcome:
    """Return whether the answer is kept. What the old pods do not resolve cannot be lost."""
    if not all(each.was_asked for each in answers):
        return Outcome.UNKNOWN
    return Outcome.KEPT if _is_kept(check, change, answers) else Outcome.LOST
