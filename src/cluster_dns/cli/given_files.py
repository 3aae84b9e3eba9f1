"""The files that a command is given."""

import os
from collections.abc import Iterable, Iterator
from pathlib import Path

import click

from cluster_dns.model.findings.messages import bad_option

_SUFFIXES = (".json", ".yaml", ".yml")


def read(name: str, limit: int) -> str:
    """Return a file's text, or that of standard input for `-`, up to just past the limit."""
    try:
        with click.open_file(os.path.expanduser(name), encoding="utf-8-sig") as file:
            return str(file.read(limit + 1))
    except OSError as error:
        raise bad_option(name, str(error.strerror).lower(), "name a file") from None
    except UnicodeError:
        raise bad_option(name, "it is not UTF-8 text", "save it as that") from None


def _with_folders_listed(names: Iterable[str]) -> Iterator[str]:
    for name in names:
        if not (folder := Path(name).expanduser()).is_dir():
            yield name
        elif found := [
            p for p in folder.iterdir() if p.suffix in _SUFFIXES or p.name == "Corefile"
        ]:
            yield from sorted(map(str, found))
        else:
            raise bad_option(name, "it holds no manifest or Corefile", "name the folder that does")


def contents(names: Iterable[str], limit: int) -> dict[str, str]:
    """Return the text of these files, and of those directly in these folders, by name.

    It stops once they are past the limit together.
    """
    found = {}
    for name in dict.fromkeys(_with_folders_listed(names)):
        found["standard input" if name == "-" else name] = content = read(name, limit)
        if (limit := limit - len(content)) < 0:
            break
    return found
