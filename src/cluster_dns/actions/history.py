"""The `history` action."""

import itertools
import json
from typing import NamedTuple

from cluster_dns.actions.result import Result, as_yaml, config_file, table
from cluster_dns.machine import rollback
from cluster_dns.model import history, names, record
from cluster_dns.model.history import Entry
from cluster_dns.model.messages import StatusError, bad_option, first_few, shorten
from cluster_dns.model.names import Key, key_of
from cluster_dns.model.record import Phase
from cluster_dns.model.redaction import redact
from cluster_dns.model.settings import Options, with_changes
from cluster_dns.session import Session

_LONGEST_VALUE = 40


class Moment(NamedTuple):
    position: int  # 1 is the newest
    entry: Entry
    before: Options
    after: Options


def read_entries(session: Session) -> list[Entry]:
    stored = session.cluster.get(Key("ConfigMap", names.HISTORY))
    try:
        return history.read(stored)
    except history.DamagedError:
        copy = key_of(history.set_aside(stored or {}))
        cure = f"the next change moves it to {copy}, and starts anew"
        raise bad_option("history", "it is damaged", cure) from None


def _accepted_options(session: Session) -> Options:
    stored = session.cluster.get(Key("ConfigMap", names.RECORD))
    try:
        return (record.from_configmap(stored).options if stored else None) or session.intent.options
    except StatusError:
        return session.intent.options


def _moments(entries: list[Entry], options: Options) -> list[Moment]:
    """Each entry keeps the values that it replaced, so the options can be followed back."""
    found = []
    for position, entry in enumerate(reversed(entries), 1):
        found.append(Moment(position, entry, with_changes(options, entry.options), options))
        options = found[-1].before
    return found


def _shown(value: object) -> str:
    text = (
        "unset" if value is None else str(value).lower() if isinstance(value, bool) else str(value)
    )
    return " ".join(redact(text).split()) or '""'


def _difference(name: str, old: object, new: object) -> str:
    """Of a long value, only the lines that differ are shown."""
    lines = [redact(str(value or "")).splitlines() for value in (old, new)]
    if max(map(len, lines)) < 2:
        was, now = (shorten(_shown(value), _LONGEST_VALUE) for value in (old, new))
        return f"{name}: {was} -> {now}"
    parts = []
    for sign, these, others in (("-", lines[0], set(lines[1])), ("+", lines[1], set(lines[0]))):
        differing = [f"{sign}{_shown(line)}" for line in these if line not in others]
        parts += [first_few(differing, 2, _LONGEST_VALUE)] * bool(differing)
    return f"{name}: {', '.join(parts) or 'reordered'}"


def _change(moments: list[Moment]) -> dict[str, object]:
    """`moments` are those of one change, the oldest first."""
    entries = [moment.entry for moment in moments]
    old, new = moments[0].before, moments[-1].after
    changed = list(dict.fromkeys(name for entry in entries for name in entry.options))
    causes = [_difference(name, old.get(name), new.get(name)) for name in changed]
    causes += [each.why for each in entries if not each.options and not each.before]
    phases = [each for each in entries if each.after in tuple(Phase)]
    result = phases[-1].after if phases else "done"
    if phases and ": " in phases[-1].why:
        result += f": {phases[-1].why.partition(': ')[2]}"
    return {
        "change": entries[0].change,
        "when": entries[0].when,
        "what": "; ".join(causes or [entries[0].why.partition(": ")[0]]),
        "result": result,
        "replaced": next((each.before for each in entries if each.replaces_revision), ""),
        "options": {
            name: {"old": shorten(_shown(old.get(name))), "new": shorten(_shown(new.get(name)))}
            for name in changed
        },
    }


def _summary(moment: Moment) -> dict[str, object]:
    entry = moment.entry
    return {
        "entry": moment.position,
        "change": entry.change,
        "when": entry.when,
        "from": entry.before,
        "to": entry.after,
        "why": entry.why,
        "saved": [kind for kind in ("options", "files", "objects") if getattr(entry, kind)],
    }


def _replaced(chosen: list[Moment], start: Options, session: Session) -> dict[str, str]:
    """Return what these entries saved, and how to set every option as it was before them."""
    entries = [moment.entry for moment in chosen]
    then = next((each.served_options for each in entries if each.served_options), start)
    changes = rollback.to_set(session.intent.options, then)
    if not any(each.options or each.files or each.replaces_revision for each in entries):
        changes = {}
    files = {name: redact(text) for each in entries for name, text in each.files.items()}
    # A revision's Corefile has the options in it, so only one that was inherited is a base.
    inherited = (each.files.get("Corefile") for each in entries if not each.before)
    if (corefile := next(filter(None, inherited), "")) and not then.get("corefile"):
        changes["corefile"] = corefile
    return config_file(session.intent.application, changes) | {
        "files": as_yaml(files) if files else "",
        "objects": "---\n".join(as_yaml(each) for entry in entries for each in entry.objects),
    }


def show(
    session: Session, limit: int, entry: int | None = None, change: int | None = None
) -> Result:
    moments = _moments(read_entries(session), _accepted_options(session))
    groups = itertools.groupby(moments, key=lambda moment: moment.entry.change)
    by_change = {number: list(group)[::-1] for number, group in groups}
    if entry is not None and not 0 < entry <= len(moments):
        return Result({}, f"there is no entry {entry}; the history has {len(moments)}")
    if change is not None and change not in by_change:
        return Result({}, f"the history has no change {change}; run `history` to see which it has")
    numbers, listed = list(by_change)[:limit], moments[:limit]
    # Without a number, the newest entry that replaced options is the one most likely wanted.
    detailed = [each for each in listed if each.entry.options][:1]
    if entry is not None:
        detailed = listed = [moments[entry - 1]]
        numbers = [listed[0].entry.change]
    elif change is not None:
        numbers, detailed, listed = [change], by_change[change], by_change[change][::-1]
    changes = [_change(by_change[number]) for number in numbers]
    columns = ("change", "when", "what", "result", "replaced")
    rows = [[shorten(str(each[column]), 160) for column in columns] for each in changes]
    start = by_change[detailed[0].entry.change][0].before if detailed else session.intent.options
    return Result(
        {
            "table": table([column.upper() for column in columns], rows),
            "changes": json.dumps(changes),
            "entries": json.dumps(list(map(_summary, listed))),
            **_replaced(detailed, start, session),
        }
    )
