"""Options as they were typed, before they are read."""

import hashlib
import json
from collections.abc import Mapping

Options = dict[str, str | int | bool]
Changes = dict[str, str | int | bool | None]  # None is an option that is not set


def differences(old: Options, new: Options) -> Changes:
    """Return the old value of each option that differs."""
    names = sorted(old.keys() | new.keys())
    return {name: old.get(name) for name in names if old.get(name) != new.get(name)}


def with_changes(options: Options, changes: Changes) -> Options:
    return {name: value for name, value in {**options, **changes}.items() if value is not None}


def format_value(value: object) -> str:
    """Return an option's value as an operator would write it."""
    return str(value).lower() if isinstance(value, bool) else str(value).strip()


def digest(options: Mapping[str, object]) -> str:
    """Return a short hash that tells one set of options from another."""
    return hashlib.sha256(json.dumps(dict(options), sort_keys=True).encode()).hexdigest()[:10]
