"""Word a remedy as a `juju` command."""

import shlex

from cluster_dns.model.inputs.option_values import Changes, format_value


def to_set(application: str, changes: Changes) -> str:
    """Return the `juju config` command for these changes, or nothing if one line will not do."""
    words = ["juju", "config", application]
    words += [f"{k}={shlex.quote(format_value(v))}" for k, v in changes.items() if v is not None]
    if unset := [name for name, value in changes.items() if value is None]:
        words += ["--reset", ",".join(unset)]
    line = " ".join(words)
    # A leading @ would be read as a file's name, and peer data takes no surrogate pair.
    is_safe = line.isprintable() and "=@" not in line and max(line) <= "\uffff"
    return line if changes and is_safe else ""
