"""The `history` action."""

import json

from cluster_dns.actions.result import Result, as_yaml, table
from cluster_dns.model import history, names
from cluster_dns.model.history import Entry
from cluster_dns.model.messages import shorten
from cluster_dns.model.names import Key, key_of
from cluster_dns.model.redaction import redact
from cluster_dns.model.settings import DELEGATED
from cluster_dns.session import Session


def _summary(entry: Entry) -> dict[str, object]:
    saved = [kind for kind in ("options", "files", "objects") if getattr(entry, kind)]
    return {
        "when": entry.when,
        "from": entry.before,
        "to": entry.after,
        "why": entry.why,
        "saved": saved,
    }


def _replaced(entry: Entry, application: str) -> dict[str, str]:
    """`config` is a file for `juju config --file`, `reset` a list for `--reset`."""
    options = {
        k: redact(v) if isinstance(v, str) else v
        for k, v in entry.options.items()
        if k != DELEGATED
    }
    config = {name: value for name, value in options.items() if value is not None}
    if corefile := entry.files.get("Corefile"):
        config["corefile"] = redact(corefile)
    return {
        "config": as_yaml({application: config}) if config else "",
        "reset": ",".join(name for name, value in options.items() if value is None),
        "files": as_yaml({k: redact(v) for k, v in entry.files.items()}) if entry.files else "",
        "objects": "---\n".join(map(as_yaml, entry.objects)),
    }


def show(session: Session, limit: int, entry: int | None = None) -> Result:
    stored = session.cluster.get(Key("ConfigMap", names.HISTORY))
    try:
        entries = history.read(stored)[::-1]
    except history.DamagedError:
        copy = key_of(history.set_aside(stored or {}))
        return Result(
            {}, f"the history is damaged; the next change moves it to {copy}, and starts anew"
        )
    numbered = list(enumerate(entries, 1))
    if entry is not None and not 0 < entry <= len(entries):
        return Result({}, f"there is no entry {entry}; the history has {len(entries)}")
    chosen = numbered[:limit] if entry is None else [numbered[entry - 1]]
    summaries = [{"entry": number} | _summary(each) for number, each in chosen]
    rows = [
        (n, e.when, e.before, e.after, shorten(e.why, 120) + (" *" if _summary(e)["saved"] else ""))
        for n, e in chosen
    ]
    values = {
        "table": table(("ENTRY", "WHEN", "FROM", "TO", "WHY (* saved something)"), rows),
        "entries": json.dumps(summaries),
    }
    # Without a number, the newest entry that replaced options is the one most likely wanted.
    detailed = [each for _, each in chosen if entry is not None or each.options]
    return Result(values | _replaced(next(iter(detailed), Entry("")), session.intent.application))
