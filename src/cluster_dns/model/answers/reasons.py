"""The reasons for which a change is held. Each has the key by which `accept-losses` accepts it."""

import re
from collections.abc import Iterable
from enum import StrEnum

from cluster_dns.model.answers.check import Check, Why
from cluster_dns.model.answers.fact_key import FactKey, FactKind
from cluster_dns.model.frozen import Frozen
from cluster_dns.model.objects import manifests

OUTSIDE_NAMES = "unresolved:outside-names"
KEY_SUBJECT = r"[a-z0-9][a-z0-9./_-]{0,99}"
_OF_A_NAME = (FactKind.RECORD, FactKind.REWRITE, FactKind.ZONE_RECORD)
_OF_A_ZONE = (FactKind.ZONE, FactKind.ZONE_FILE, FactKind.DOMAIN)


class Difference(Frozen, frozen=True, tag="config"):
    """A part of the config that a change would serve in another way, or not at all."""

    key: FactKey
    was: str = ""
    would_be: str = ""

    @property
    def accept_key(self) -> str:
        kind, subject, detail = self.key.kind, self.key.subject, self.key.detail
        if subject and kind in (*_OF_A_NAME, *_OF_A_ZONE):
            return subject if kind in _OF_A_NAME else f"*.{subject}"
        if not detail and re.fullmatch(KEY_SUBJECT, subject or "all"):
            return f"{kind}:{subject or 'all'}"
        first_word = "".join(re.findall("[a-z0-9]+-?", subject.partition(" ")[0].lower())[:1])
        return f"{kind}:{first_word[:40].strip('-') or 'line'}-{manifests.digest(self.key)[:6]}"

    def __str__(self) -> str:
        change = f": was {self.was}, would be {self.would_be}" if self.was else ""
        return f"{self.key}{change}"


class LostAnswer(Frozen, frozen=True, tag="answer"):
    """An answer that clients get from the old pods, and would not get from the new ones."""

    check: Check
    was: str
    would_be: str
    count: int = 0  # how often a sample of clients' queries had the name
    is_stale: bool = False  # whether the old pods have it only in their cache

    @property
    def accept_key(self) -> str:
        if self.check.is_for_upstreams:
            return OUTSIDE_NAMES
        return re.sub(r"^.*\*[^.]*", "*", self.check.name)  # all that is left of a fresh label

    @property
    def is_failure(self) -> bool:
        """Whether the new pods get no answer at all, which may end by itself."""
        return self.would_be in ("SERVFAIL", "REFUSED", "no reply")

    def __str__(self) -> str:
        check = self.check
        if check.why is Why.FORWARDER:
            what = "outside names" if check.is_for_upstreams else check.name
            return f"the new pods cannot resolve {what} ({self.would_be})"
        if check.why is Why.SEARCHED:
            return f"searches would stop at {check}, which would give {self.would_be}"
        if self.count:
            often = f"{self.count:,} times" if self.count > 1 else "once"
            stale = ", as only the old pods' cache has it" if self.is_stale else ""
            return f"{check}, asked {often}, would give {self.would_be}{stale}"
        verb = "is set to" if check.why is Why.AS_SET else "was"
        return f"{check}: {verb} {self.was}, would be {self.would_be}"


class Gap(StrEnum):
    """What a comparison could not check."""

    ANSWERS = "answers"  # pods could not be asked
    TRAFFIC = "traffic"  # clients' queries could not be sampled
    CLIENTS = "clients"  # some clients may be given other answers than ours


class NotChecked(Frozen, frozen=True, tag="not-checked"):
    gap: Gap
    cause: str
    cure: str = ""

    @property
    def accept_key(self) -> str:
        return f"not-checked:{self.gap}"

    def __str__(self) -> str:
        what = {Gap.TRAFFIC: "clients' queries", Gap.CLIENTS: "each client's answers"}
        return f"{what.get(self.gap, self.gap)} not checked: {self.cause}"


class RolledBack(Frozen, frozen=True, tag="rolled-back"):
    """An option whose value a rollback undid, and that the change would serve again."""

    option: str

    @property
    def accept_key(self) -> str:
        return f"rolled-back:{self.option}"

    def __str__(self) -> str:
        return f"the option {self.option}"


class OtherOwner(Frozen, frozen=True, tag="owner"):
    """Someone else manages this DNS. No option accepts that, or two owners would take turns."""

    application: str
    model: str

    @property
    def accept_key(self) -> str:
        return ""

    def __str__(self) -> str:
        return f"application {self.application} in model {self.model} manages this cluster's DNS"


MeasuredReason = LostAnswer | NotChecked
Reason = Difference | RolledBack | OtherOwner | MeasuredReason


def entry_for(reason: Reason, accepted: frozenset[str]) -> str | None:
    """Return the entry that accepts this reason. A zone does not stand for a required name."""
    key = reason.accept_key
    is_required = isinstance(reason, LostAnswer) and reason.check.why is Why.REQUIRED
    labels = [] if ":" in key or is_required else key.removeprefix("*.").split(".")
    zones = (".".join(["*", *labels[start:]]) for start in range(len(labels)))
    return next((each for each in (key, *zones) if each in accepted), None)


def accept_keys(reasons: Iterable[Reason]) -> list[str]:
    """Return the fewest entries of `accept-losses` that accept just these reasons."""
    found = {each.accept_key: each for each in reasons if each.accept_key}
    zones = frozenset(key for key in found if key.startswith("*."))
    return [key for key, each in found.items() if key in zones or not entry_for(each, zones)]
