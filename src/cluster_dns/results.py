"""The values that actions return. Each is redacted as what it is, and turned into text last."""

import json
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from cluster_dns.model.findings.redaction import redact, redacted
from cluster_dns.model.findings.status import CommandFormatter, no_commands
from cluster_dns.model.inputs.option_values import Changes
from cluster_dns.model.objects.names import Json
from cluster_dns.options.parsers import text
from cluster_dns.options.redaction import for_command, redact_options

MAX_VALUE = 100_000  # bytes; each result is one argument to a program, which Linux bounds
MAX_PARTS = 40
_FOLDED_AT = 78
LEFT_OUT = "left-out"


class Table(NamedTuple):
    heading: Sequence[str]
    rows: Sequence[Sequence[object]]

    def __str__(self) -> str:
        cells = [[redact(str(cell)) for cell in row] for row in (self.heading, *self.rows)]
        widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
        return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in cells)


class AsJson(NamedTuple):
    value: list[Any] | Json


class AsYaml(NamedTuple):
    documents: Sequence[object]


class ConfigFile(NamedTuple):
    """Options in the format of a file that sets them. An unset one cannot be written there."""

    application: str
    options: Mapping[str, str | int | bool | None]


class Command(NamedTuple):
    """Options to set, which the charm or the command shows in its own syntax."""

    to_set: Changes


Value = str | Table | AsJson | AsYaml | ConfigFile | Command


def to_restore(application: str, changes: Changes) -> dict[str, Value]:
    """Return the results `config`, a file of the options to set, and `reset`, those to unset."""
    reset = ",".join(name for name, value in changes.items() if value is None)
    return {"config": ConfigFile(application, changes), "reset": reset}


def _readable(prose: str) -> str:
    """Return the text without credentials, tabs, control characters or trailing spaces.

    Juju shows results as YAML, which writes only such text as a block.
    """
    lines = (line.expandtabs(4) for line in redact(prose).split("\n"))
    plain = (
        x if x.isprintable() else "".join(c if c.isprintable() else " " for c in x) for x in lines
    )
    return "\n".join(line.rstrip() for line in plain)


def as_text(value: Value, format_command: CommandFormatter = no_commands) -> str:
    """Return a value as text, without credentials."""
    match value:
        case AsJson(plain):
            return json.dumps(redacted(plain))
        case AsYaml(documents):
            return "---\n".join(text.dump(redacted(each)) for each in documents if each)
        case ConfigFile(application, options):
            shown_options = {k: v for k, v in redact_options(options).items() if v is not None}
            return text.dump({application: shown_options}) if shown_options else ""
        case Command(to_set):
            return format_command(for_command(to_set))
    return _readable(str(value))


def parts_of(whole: str) -> list[str]:
    """Split a long text into parts that Juju can take, at line ends where it can."""
    rest, parts = whole.encode(), []
    while len(rest) > MAX_VALUE:
        part = rest[: rest.rfind(b"\n", 0, MAX_VALUE) + 1 or MAX_VALUE].decode(errors="ignore")
        parts.append(part)
        rest = rest[len(part.encode()) :]
    return [*parts, rest.decode()]


def _first_that_fit(value: AsJson) -> AsJson:
    plain = value.value
    while len(as_text(AsJson(plain))) >= MAX_VALUE:
        count = len(plain) * 3 // 4
        plain = plain[:count] if isinstance(plain, list) else dict(list(plain.items())[:count])
    return AsJson(plain)


def _unfoldable(key: str, value: Value, text: str) -> str:
    """End JSON, and a line that holds a command, with a new line.

    Juju prints such text as it is, and folds any other at 80 columns.
    """
    has_command = isinstance(value, Command) or ("`" in text and key != "message")
    is_folded = "\n" not in text and " " in text[_FOLDED_AT - len(f"{key}: '") :]
    return f"{text}\n" if is_folded and (has_command or isinstance(value, AsJson)) else text


def serialised(values: Mapping[str, Value], format_command: CommandFormatter) -> dict[str, str]:
    """Return the results as Juju takes them.

    A long value goes on in `key-2` and so on, but JSON is cut so that it stays valid. `left-out`
    tells of both.
    """
    found, notes = dict[str, str](), []
    for key, value in values.items():
        if isinstance(value, AsJson):
            whole, value = value, _first_that_fit(value)
            if len(value.value) < len(whole.value):
                notes.append(
                    f"{key}: it has the first {len(value.value):,} of {len(whole.value):,}"
                )
        first, *others = parts_of(_unfoldable(key, value, as_text(value, format_command)))
        more = {f"{key}-{n}": part for n, part in enumerate(others[: MAX_PARTS - 1], 2)}
        found |= {key: first} | more
        if more:
            end = ", and is cut short there" if len(more) < len(others) else ""
            notes.append(f"{key}: it goes on in {key}-2, up to {list(more)[-1]}{end}")
    return found | ({LEFT_OUT: "\n".join(notes)} if notes else {})
