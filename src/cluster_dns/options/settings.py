"""Read all the options into `Settings`."""

import functools
from typing import Any

from cluster_dns.dns.providers import PROVIDERS
from cluster_dns.model.messages import InputError, StatusError, bad_option
from cluster_dns.model.record import Record
from cluster_dns.model.rules import Rules
from cluster_dns.model.settings import DELEGATED, Mode, Options, Settings
from cluster_dns.options import records, text
from cluster_dns.options.declared import OPTIONS


@functools.lru_cache(4 * len(OPTIONS))
def _parsed(name: str, typed: str) -> Any:
    """Return None for an option that is empty."""
    option = OPTIONS[name]
    try:
        cleaned = text.clean(typed)
        if text.is_blank(cleaned):
            return None
        return option.parse(cleaned if "\n" in cleaned.strip() else cleaned.strip())
    except InputError as error:
        place = f"line {error.line}: " if error.line and "\n" in typed.strip() else ""
        cure = error.cure or f"use e.g. {option.example}"
        raise bad_option(name, f"{place}{error}", cure) from None


def _read(options: Options, name: str) -> Any:
    return _parsed(name, str(options.get(name, "")))


def mode(options: Options) -> Mode:
    return _read(options, "management-mode") or Mode.RECONCILE


def _rules(fields: dict[str, Any], delegated: str) -> Rules:
    rules: Rules = fields.get("rules", Rules())
    if both := rules.names & fields.get("rewrites", {}).keys():
        raise bad_option("rewrites", f"{min(both)} is in records too", "keep it in one of them")
    rules = rules.but(**{k: v for k, v in fields.items() if k in Rules.__struct_fields__})
    theirs = records.parse(delegated) if delegated else Rules()
    return rules.over(theirs.but(delegated=frozenset(theirs.names)))


def parse(options: Options) -> Settings:
    """Raise `StatusError` for the first option that is wrong."""
    found = {name: _read(options, name) for name in OPTIONS}
    fields = {OPTIONS[name].field: value for name, value in found.items() if value is not None}
    own = {name: value for name, value in fields.items() if name in Settings.__annotations__}
    own["rules"] = _rules(fields, str(options.get(DELEGATED, "")))
    own["releases"] = {name: found[each.option] or "" for name, each in PROVIDERS.items()}
    return Settings(**own)


@functools.lru_cache(8)
def _parse_once(items: tuple[tuple[str, str | int | bool], ...]) -> Settings:
    return parse(dict(items))


def settings_of(options: Options) -> Settings:
    """Like `parse`, but a hook that decides many times reads its options once."""
    return _parse_once(tuple(sorted(options.items())))


def valid_or_last(options: Options, record: Record) -> Settings:
    """Return these options if they are valid, else the last that were."""
    try:
        return settings_of(options)
    except StatusError:
        if record.options is None:
            raise
        return settings_of(record.options)
