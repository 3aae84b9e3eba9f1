"""Read a `juju` command line as strictly as Juju does, and carry out `config` and `run`."""

import argparse
import re
import shlex
import time
from itertools import takewhile
from pathlib import Path
from typing import Any, NoReturn

import yaml

from lab.juju.application import Application, UsageError


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise UsageError(f"{self.prog}: {message}")


def _seconds(duration: str) -> int:
    if not re.fullmatch("([0-9]+[hms])+", duration):
        raise ValueError(duration)
    parts = re.findall("([0-9]+)(.)", duration)
    return sum(int(count) * {"h": 3600, "m": 60, "s": 1}[unit] for count, unit in parts)


def _pair(word: str) -> tuple[str, str]:
    key, value = word.split("=", 1)
    return key, value


def _parser(command: str) -> _Parser:
    parser = _Parser(f"juju {command}", allow_abbrev=False)
    add = parser.add_argument
    match command:
        case "run":
            add("unit")
            add("action")
            add("pairs", nargs="*", type=_pair)
            add("--format", choices=["json", "yaml"])
            add("--string-args", action="store_true")
            add("--wait", type=_seconds, default=60)
        case "config":
            add("application")
            add("pairs", nargs="*", type=_pair)
            add("--reset", default="")
        case "deploy":
            add("charm")
            add("--config", dest="pairs", type=_pair, action="append", default=[])
            add("--trust", action="store_true")
            add("--base")
            add("--overlay")
        case "trust":
            add("application")
            add("--scope", choices=["cluster"], required=True)  # as on a Kubernetes model
        case "add-secret" | "update-secret":
            add("secret")
            add("pairs", nargs="+", type=_pair)
        case "grant-secret" | "integrate":
            add("two", nargs=2)
        case "remove-application":
            add("application")
        case "status" | "debug-log":
            pass
        case _:
            raise UsageError(f"the lab does not know `juju {command}`")
    return parser


def parse(line: str) -> argparse.Namespace:
    _, command, *words = takewhile(lambda word: word[:1] not in ("#", "|"), shlex.split(line))
    return _parser(command).parse_intermixed_args(words, argparse.Namespace(command=command))


def action_parameters(arguments: argparse.Namespace) -> dict[str, Any]:
    """Read each value as YAML, as Juju does unless `--string-args` is given."""
    try:
        return {k: v if arguments.string_args else yaml.safe_load(v) for k, v in arguments.pairs}
    except yaml.YAMLError as error:
        raise UsageError(str(error)) from None


def options(app: Application, arguments: argparse.Namespace) -> dict[str, Any]:
    found: dict[str, Any] = {}
    for name, text in arguments.pairs:
        is_text = app.option_type(name) is str
        found[name] = text if is_text else yaml.safe_load(text)
    return found


def execute(app: Application, line: str) -> dict[str, str]:
    """Return an action's results."""
    arguments = parse(line)
    if arguments.command == "config":
        values = {
            name: Path(value[1:]).read_text() if str(value).startswith("@") else value
            for name, value in options(app, arguments).items()
        }
        app.config(dict.fromkeys(filter(None, arguments.reset.split(","))) | values)
        return {}
    if arguments.command != "run":
        raise UsageError(f"the lab can only check `juju {arguments.command}`, and not run it")
    unit = None if arguments.unit == f"{app.state.name}/leader" else arguments.unit
    started = time.monotonic()
    results = app.run(arguments.action, unit, **action_parameters(arguments))
    if time.monotonic() - started > arguments.wait:
        raise TimeoutError(f"timed out after {arguments.wait} s, waiting for results")
    return results


class _Printer(yaml.SafeDumper):
    """Like Juju's, it writes a block where text has a new line, and folds any other at 80 columns.

    It falls back on one quoted string for text that a block cannot hold.
    """

    def represent_str(self, data: str) -> yaml.ScalarNode:
        tag = "tag:yaml.org,2002:str"
        is_plain = self.resolve(yaml.ScalarNode, data, (True, False)) == tag  # type: ignore[no-untyped-call]
        return self.represent_scalar(tag, data, "|" if "\n" in data else None if is_plain else '"')


_Printer.add_representer(str, _Printer.represent_str)


def printed(results: dict[str, str]) -> str:
    """Return an action's results as `juju run` shows them."""
    return yaml.dump(results, Dumper=_Printer, allow_unicode=True, width=80)
