"""Options as they were typed, before they are read."""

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
