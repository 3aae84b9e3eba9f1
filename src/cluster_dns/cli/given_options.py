"""The options that a command is given: by --config, then --set, then --reset."""

import functools
import shlex
from dataclasses import dataclass

from cluster_dns.cli import given_files
from cluster_dns.model.findings.messages import InputError, StatusError, bad_option, quote
from cluster_dns.model.inputs.option_values import Changes, Options, with_changes
from cluster_dns.options import config_file
from cluster_dns.options.parsers import text
from cluster_dns.options.parsers.text import YamlNode

_SEE_OPTIONS = "correct it; `options` lists them"


def as_status(source: str, error: InputError) -> StatusError:
    return bad_option(source, str(error), error.remedy or _SEE_OPTIONS, error.line)


def _read(name: str) -> str:
    return given_files.read(name, text.MAX_CHARACTERS)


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
