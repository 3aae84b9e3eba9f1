"""What an action returns."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import yaml

from cluster_dns.model.redaction import redact
from cluster_dns.model.settings import Changes
from cluster_dns.reconcile import Outcome

MAX_VALUE = 100_000  # bytes; each result is one argument to a program, which Linux bounds


class Result(NamedTuple):
    values: dict[str, str]
    failure: str = ""
    outcome: Outcome | None = None  # if it reconciled


def table(heading: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    cells = [[str(cell) for cell in row] for row in (heading, *rows)]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in cells)


class _Dumper(yaml.SafeDumper):
    def represent_str(self, data: str) -> yaml.ScalarNode:
        return self.represent_scalar("tag:yaml.org,2002:str", data, "|" if "\n" in data else None)

    def ignore_aliases(self, data: object) -> bool:
        return True


_Dumper.add_representer(str, _Dumper.represent_str)


def _without_env_values(value: object) -> object:
    """An inherited environment may hold a credential, under any name."""
    if isinstance(value, list | tuple):
        return [_without_env_values(item) for item in value]
    if not isinstance(value, dict):
        return value
    found = {key: _without_env_values(item) for key, item in value.items()}
    if isinstance(value.get("env"), list):
        found["env"] = [e | {"value": "REDACTED"} if "value" in e else e for e in value["env"]]
    found.pop("kubectl.kubernetes.io/last-applied-configuration", None)
    return found


def as_yaml(value: object) -> str:
    return yaml.dump(_without_env_values(value), Dumper=_Dumper, allow_unicode=True, width=1000)


def config_file(application: str, changes: Changes) -> dict[str, str]:
    """`config` is a file for `juju config --file`, and `reset` a list for `--reset`."""
    config = {
        k: redact(v) if isinstance(v, str) else v for k, v in changes.items() if v is not None
    }
    return {
        "config": as_yaml({application: config}) if config else "",
        "reset": ",".join(name for name, value in changes.items() if value is None),
    }
