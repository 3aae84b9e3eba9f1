"""The options that a command is given: by --config, then --set, then --reset."""

import functools
import os
import shlex
from dataclasses import dataclass

import click

from cluster_dns.model.findings.messages import InputError, StatusError, bad_option, quote
from cluster_dns.model.inputs.option_values import Changes, Options, with_changes
from cluster_dns.options import config_file
from cluster_dns.options.parsers import text
from cluster_dns.options.parsers.text import YamlNode

_SEE_OPTIONS = "correct it; `options` lists them"


def as_status(source: str, error: InputError) -> StatusError:
    return bad_option(source, str(error), error.remedy or _SEE_OPTIONS, error.line)


def _read(name: str) -> str:
    """Return a file's text, or that of standard input for `-`."""
    try:
        with click.open_file(os.path.expanduser(name), encoding="utf-8-sig") as file:
            return str(file.read(text.MAX_CHARACTERS + 1))
    except OSError as error:
        raise bad_option(name, str(error.strerror).lower(), "name a file") from None
    except UnicodeError:
        raise bad_option(name, "it is not UTF-8 text", "save it as that") from None


@dataclass(frozen=True)
class GivenOptions:
    files: tuple[str, ...] = ()
    settings: tuple[str, ...] = ()  # each name=value or name=@file
    resets: tuple[str, ...] = ()

    def __bool__(self) -> bool:
        return bool(self.files or self.settings or self.resets)

    @property
    def words(self) -> str:
        """The flags that give these options again."""
        flags = [("--config", each) for each in self.files]
        flags += [("--set", each) for each in self.settings]
        flags += [("--reset", each) for each in self.resets]
        return shlex.join(word for pair in flags for word in pair)

    @functools.cached_property
    def contents(self) -> dict[str, str]:
        return {name: _read(name) for name in dict.fromkeys(self.files)}

    @functools.cached_property
    def changes(self) -> Changes:
        """What --set and --reset change. Of two for one option, the later counts."""
        found: Changes = {}
        try:
            for setting in self.settings:
                name, has_value, value = setting.partition("=")
                if not has_value:
                    raise InputError(f"{quote(name)} has no value", remedy="write name=value")
                content = _read(value[1:]) if value.startswith("@") else value
                found |= config_file.changes_in([(name, YamlNode(0, content))])
            for name in (name for each in self.resets for name in each.split(",")):
                found |= config_file.changes_in([(name, YamlNode(0, "", is_null=True))])
        except InputError as error:
            raise as_status("--set or --reset", error) from None
        return found

    def over(self, stored: Options | None, application: str) -> Options:
        """Return every option. The files take the place of all the stored ones."""
        options = stored if stored and not self.files else config_file.defaults()
        for name in self.files:
            try:
                changes = config_file.changes_in(
                    config_file.entries(self.contents[name], application)
                )
                options = config_file.merged(options, changes)
            except InputError as error:
                raise as_status(name, error) from None
        return with_changes(options, self.changes)
