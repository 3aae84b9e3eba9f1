"""Read all the options into `Settings`."""

import contextlib
import functools
import re
from typing import Any

from cluster_dns.dns.providers import PROVIDERS
from cluster_dns.model.answers.rules import Rules
from cluster_dns.model.findings.messages import InputError, Message, StatusError, bad_option, quote
from cluster_dns.model.findings.status import Finding
from cluster_dns.model.inputs.option_values import Options
from cluster_dns.model.inputs.settings import RuntimeSettings, Settings
from cluster_dns.options.declared import OPTIONS
from cluster_dns.options.parsers import text
from cluster_dns.options.parsers.text import ParsedWithSkips


@functools.lru_cache(4 * len(OPTIONS))
def _parsed(name: str, raw: str) -> Any:
    """Return an option's value, or None if it is empty.

    An error is returned as a finding, so that it is cached too.
    """
    option = OPTIONS[name]
    try:
        cleaned = text.clean(raw)
        if text.is_blank(cleaned):
            return None
        if re.fullmatch(r"@[\w./~-]+", cleaned.strip()):
            remedy = f"write its content here, or give {name}={cleaned.strip()} on the command line"
            raise InputError("no file is read from here", remedy=remedy)
        return option.parse(cleaned if "\n" in cleaned.strip() else cleaned.strip())
    except InputError as error:
        line = error.line if "\n" in raw.strip() else 0
        remedy = error.remedy or f"use e.g. {option.example}"
        return bad_option(name, str(error), remedy, line).finding


def _read(options: Options, name: str) -> Any:
    found = _parsed(name, str(options.get(name, "")))
    if isinstance(found, Finding):
        raise StatusError(found)
    return found


def _rules(fields: dict[str, Any]) -> Rules:
    rules: Rules = fields.get("rules", Rules())
    if both := rules.names & fields.get("rewrites", {}).keys():
        raise bad_option("rewrites", f"{min(both)} is in records too", "keep it in one of them")
    rules = rules.replace(**{k: v for k, v in fields.items() if k in Rules.__struct_fields__})
    rules = rules.over(Rules())
    if looping := rules.looping_cnames():
        problem = f"the CNAME of {looping[0]} leads back to itself"
        raise bad_option("records", problem, "give its target an address")
    return rules


def _skipped(option: str, lines: list[tuple[int, str]]) -> Finding:
    count = f"{len(lines):,} line{'s' if len(lines) > 1 else ''}"
    return Message.LINES_SKIPPED(
        option=option, count=count, line=lines[0][0], example=quote(lines[0][1].strip())
    )


def parse(options: Options) -> Settings:
    """Return the settings, or raise `StatusError` for the first option that is wrong."""
    read = {name: _read(options, name) for name in OPTIONS}
    found = {
        name: each.value if isinstance(each, ParsedWithSkips) else each
        for name, each in read.items()
    }
    fields = {OPTIONS[name].field: value for name, value in found.items() if value is not None}
    own = {name: value for name, value in fields.items() if name in Settings.__struct_fields__}
    own["rules"] = _rules(fields)
    own["notes"] = tuple(
        _skipped(name, each.lines)
        for name, each in read.items()
        if isinstance(each, ParsedWithSkips) and each.lines
    )
    services = (each.service for to in own["rules"].stubs.values() for each in to)
    own["resolver_services"] = tuple(sorted(set(filter(None, services))))
    own["releases"] = {name: found[each.option] or "" for name, each in PROVIDERS.items()}
    if own.get("node_cache") and own["rules"].cache_ttl == 0:
        raise bad_option("node-cache", "cache-ttl=0 turns caching off", "unset one of them")
    return Settings(**own)


@functools.lru_cache(8)
def _parse_once(items: tuple[tuple[str, str | int | bool], ...]) -> Settings:
    return parse(dict(items))


def settings_of(options: Options) -> Settings:
    """Parse the options, once for all the passes of a hook."""
    return _parse_once(tuple(sorted(options.items())))


def readable(options: Options) -> Options:
    """Return the options without those that an earlier release accepted, and this one does not."""
    found = {
        name: value
        for name, value in options.items()
        if name in OPTIONS and not isinstance(_parsed(name, str(value)), Finding)
    }
    try:
        settings_of(found)
    except StatusError:  # which only `records` can cause, with the others or by itself
        found.pop("records", None)
    return found


def requested_settings(options: Options, stored: RuntimeSettings) -> RuntimeSettings:
    """Return what the options come to, or what is stored if they will be refused."""
    try:
        return settings_of(options).runtime
    except Exception:  # validation meets the same error, and reports it
        return stored


def with_pause_and_none(options: Options, stored: RuntimeSettings) -> RuntimeSettings:
    """Return the stored settings, with the options that tell the charm to write less.

    These few count even while another option is wrong, or too slow to read.
    """
    for name in ("management-mode", "dns-provider", "none-policy"):
        with contextlib.suppress(StatusError):
            field = OPTIONS[name].field
            stored = stored.replace(
                **{field: _read(options, name) or getattr(RuntimeSettings(), field)}
            )
    return stored
