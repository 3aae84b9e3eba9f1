"""Run one command, and say how it went."""

import functools
from pathlib import Path
from typing import Any

from cluster_dns.cli.output import Exit, Output, Reply, refusal
from cluster_dns.dns.corefile import syntax
from cluster_dns.model.findings.messages import InputError, StatusError, bad_option, finding_of
from cluster_dns.model.inputs.option_values import Options, format_value
from cluster_dns.options import config_file
from cluster_dns.options.declared import OPTIONS
from cluster_dns.options.parsers import text
from cluster_dns.options.settings import settings_of
from cluster_dns.results import Table

APPLICATION = "cluster-dns"


def _as_status(source: str, error: InputError, remedy: str) -> StatusError:
    place = f"line {error.line}: " if error.line else ""
    return bad_option(source, f"{place}{error}", error.remedy or remedy)


def read_config(path: Path, application: str) -> Options:
    try:
        with path.open(encoding="utf-8-sig") as file:
            return config_file.read(file.read(text.MAX_CHARACTERS + 1), application)
    except OSError as error:
        raise bad_option(str(path), str(error.strerror).lower(), "name a file of options") from None
    except UnicodeError:
        raise bad_option(str(path), "it is not UTF-8 text", "save it as that") from None
    except InputError as error:
        raise _as_status(str(path), error, "correct it; `cluster-dns options` lists them") from None


def _check(config: Path | None) -> Reply:
    if not config:
        raise bad_option("check", "there is nothing to check", "give --config FILE")
    settings = settings_of(read_config(config, APPLICATION))
    for name, written, parse in (
        ("corefile", settings.corefile, syntax.parse),
        ("corefile-extra", settings.corefile_extra, syntax.parse_fragment),
    ):
        try:
            parse(written)
        except InputError as error:
            raise _as_status(name, error, "correct it") from None
    notes = "\n".join(each.format() for each in settings.notes)
    return Reply(
        {"message": "the options can be read; `plan` tries them on a cluster", "notes": notes}
    )


def _options() -> Reply:
    rows = [
        (name, "" if each.default is None else format_value(each.default), each.description)
        for name, each in OPTIONS.items()
        if each.kind != "secret"
    ]
    return Reply({"table": Table(("OPTION", "DEFAULT", "MEANING"), rows)})


def _reply(name: str, arguments: dict[str, Any], output: Output) -> Reply:
    if name in ("check", "options"):
        return _check(arguments["config"]) if name == "check" else _options()
    from cluster_dns.cli import on_cluster  # which those two must not wait for

    config = arguments.pop("config", None)
    read_once = functools.cache(lambda app: read_config(config, app) if config else None)
    with output.showing_progress() as show_progress:
        return on_cluster.run(name, arguments, read_once, show_progress)


def run(name: str, as_json: bool, arguments: dict[str, Any]) -> int:
    output = Output(as_json)
    try:
        reply = _reply(name, arguments, output)
    except Exception as error:
        code = Exit.PROBLEM if isinstance(error, StatusError) else Exit.UNREACHABLE
        reply = refusal(finding_of(error), code)
    output.show(name, reply)
    return reply.code
