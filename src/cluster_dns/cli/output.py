"""Write results for a terminal, a pipe or a program. Only results go to standard output."""

import contextlib
import json
import logging
from collections.abc import Callable, Iterator, Mapping
from enum import IntEnum
from typing import NamedTuple

import rich.table
from rich.console import Console
from rich.text import Text

from cluster_dns.model.findings.redaction import redact
from cluster_dns.model.findings.status import Finding
from cluster_dns.results import AsJson, Table, Value, as_text

# These say again what another result of that command has.
_REPEATED = {
    "plan": ("advice", "answers", "steps", "losses", "inherited", "problems", "replaces", "status"),
    "diagnose": ("problems", "findings", "hops"),
    "top": ("queries",),
    "export": ("parts", "reset"),
}
_WITHOUT_HEADING = ("about", "message", "report", "table")
_DIFF_STYLES = {"+++": "bold", "---": "bold", "@@": "cyan", "+": "green", "-": "red"}
_LEVEL_STYLES = {"active": "green", "waiting": "yellow", "blocked": "red"}


class Exit(IntEnum):
    OK = 0
    UNREACHABLE = 1
    PROBLEM = 2  # or held, or refused


class Reply(NamedTuple):
    values: Mapping[str, Value]
    failure: str = ""
    code: Exit = Exit.OK


def refusal(finding: Finding, code: Exit) -> Reply:
    return Reply({"codes": finding.code}, finding.format(), code)


def _for_json(value: Value) -> object:
    if isinstance(value, Table):
        keys = [word.lower() for word in value.heading]
        return [
            dict(zip(keys, (redact(str(cell)) for cell in row), strict=True)) for row in value.rows
        ]
    return json.loads(as_text(value)) if isinstance(value, AsJson) else as_text(value)


def _fitting(table: Table) -> rich.table.Table:
    columns = (rich.table.Column(word, overflow="fold") for word in table.heading)
    fitted = rich.table.Table(*columns, box=None, pad_edge=False)
    for row in table.rows:
        fitted.add_row(*(Text(as_text(str(cell))) for cell in row))
    return fitted


def _styled(key: str, text: str) -> Text:
    if key != "diff":
        return Text(text, _LEVEL_STYLES.get(text, "") if key == "status" else "")
    return Text("\n").join(
        Text(
            line,
            next((style for start, style in _DIFF_STYLES.items() if line.startswith(start)), ""),
        )
        for line in text.split("\n")
    )


class _Lines(logging.Handler):
    def __init__(self, console: Console) -> None:
        super().__init__()
        self._console = console

    def emit(self, record: logging.LogRecord) -> None:
        self._console.print(Text(record.getMessage(), "dim"))


class Output:
    def __init__(self, as_json: bool) -> None:
        self._as_json = as_json
        self._results, self._remarks = (
            Console(stderr=each, soft_wrap=True, highlight=False) for each in (False, True)
        )

    @contextlib.contextmanager
    def showing_progress(self) -> Iterator[Callable[[str], None]]:
        """Each write gets a line. What is waited for has a spinner, or in a pipe a line too."""
        logger, handler = logging.getLogger("cluster_dns"), _Lines(self._remarks)
        spinner, last = self._remarks.status(""), ""

        def show(message: str) -> None:
            nonlocal last
            if self._remarks.is_terminal:
                spinner.update(Text(message))
                spinner.start()  # only now, as a credential plugin may have had to ask
            elif message != last:
                last = message
                self._remarks.print(Text(message))

        logger.setLevel(logging.INFO)
        logger.addHandler(handler)
        try:
            yield show
        finally:
            spinner.stop()
            logger.removeHandler(handler)

    def _show(self, console: Console, key: str, value: Value) -> None:
        text = as_text(value).rstrip("\n")
        is_empty = not value.rows if isinstance(value, Table) else not text
        is_the_message = key == "findings" and "\n" not in text
        if is_empty or is_the_message or isinstance(value, AsJson):
            return
        heading = Text(f"{key}:", "bold")
        if key not in _WITHOUT_HEADING and "\n" not in text:
            console.print(heading, _styled(key, text))
            return
        if key not in _WITHOUT_HEADING:
            console.print(heading)
        if isinstance(value, Table) and console.is_terminal:
            console.print(_fitting(value), soft_wrap=False)
        else:
            console.print(_styled(key, text))

    def show(self, command: str, reply: Reply) -> None:
        values = dict(reply.values)
        if self._as_json:
            found = {key: _for_json(value) for key, value in values.items()}
            print(
                json.dumps(found | ({"failure": reply.failure} if reply.failure else {}), indent=2)
            )
            values = {}
        elif command == "export" and "config" in values:  # so that its output is the file
            print(as_text(values.pop("config")), end="")
        for key, value in values.items():
            if key not in (*_REPEATED.get(command, ()), "codes"):
                self._show(self._remarks if command == "export" else self._results, key, value)
        if reply.failure:
            self._remarks.print(Text(f"cluster-dns: {reply.failure}", "red"))
