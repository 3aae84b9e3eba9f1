"""Options as a config file gives them, or a parameter of `plan`."""

import difflib
import json
import re
from collections.abc import Iterable

from cluster_dns.model.answers import values
from cluster_dns.model.findings.messages import InputError, first_few, quote
from cluster_dns.model.inputs.option_values import Changes, Options, with_changes
from cluster_dns.options.declared import OPTIONS
from cluster_dns.options.parsers import text
from cluster_dns.options.parsers.text import YamlNode

DEEPEST = 18  # for a pod-template


def _plain(name: str) -> str:
    return re.sub(r"[-_\s]", "", name.lower())


_NAMES = {_plain(name): name for name in OPTIONS}


def option_named(key: str) -> str:
    if name := _NAMES.get(_plain(key)):
        return name
    similar = difflib.get_close_matches(key.lower()[:100], OPTIONS, 1)
    raise InputError(
        f"{quote(key)} is no option", remedy=f"use {similar[0]}" if similar else "take it out"
    )


def defaults() -> Options:
    """Return every option that has a default, with that value."""
    found = {name: each.default for name, each in OPTIONS.items() if each.default is not None}
    return {name: str(each) if isinstance(each, str) else each for name, each in found.items()}


def _convert(name: str, node: YamlNode) -> str | int | bool | None:
    kind = OPTIONS[name].kind
    value = node.value if isinstance(node.value, str) else json.dumps(text.plain(node))
    if node.is_null or (not value and kind != "string"):
        return defaults().get(name)
    if kind == "boolean":
        return values.boolean(value)
    return int(value) if kind == "int" and value.isdecimal() and len(value) < 10 else value


def changes_in(pairs: Iterable[tuple[str, YamlNode]]) -> Changes:
    """Return the options that these names and values set.

    A secret is passed over, as credentials do not come from a file of options.
    """
    found: Changes = {}
    for key, node in pairs:
        with text.at_line(node.line):
            name = option_named(key)
            if name in found:
                raise InputError(f"{name} is given twice", remedy="keep one")
            if OPTIONS[name].kind != "secret":
                found[name] = _convert(name, node)
    return found


def entries(content: str, application: str) -> list[tuple[str, YamlNode]]:
    """Return a file's names and values. They may stand under an application's name, or alone."""
    top = text.load(text.clean(content), verbatim=True, deepest=DEEPEST + 1)
    if not isinstance(top.value, dict):
        raise InputError("it sets no option", remedy=f"write `{application}:` and them under it")
    sections = {
        key: node
        for key, node in top.value.items()
        if _plain(key) not in _NAMES and (isinstance(node.value, dict) or node.is_null)
    }
    if sections and len(sections) == len(top.value):
        if len(sections) > 1 and application not in sections:
            problem = f"it is for the applications {first_few(list(sections))}"
            raise InputError(problem, remedy=f"keep one, or name it {application}")
        top = sections.get(application) or next(iter(sections.values()))
    elif application in sections:
        raise InputError(f"some options are not under {application}", remedy="indent them")
    return list(top.value.items()) if isinstance(top.value, dict) else []


def merged(earlier: Options, later: Changes) -> Options:
    """Return the options with a later file's laid over them."""
    changes = dict(later)
    for name in later.keys() & earlier.keys():
        texts = [text.clean(str(each or "")) for each in (earlier[name], later[name])]
        if (merge := OPTIONS[name].merge) and not any(map(text.is_blank, texts)):
            try:
                changes[name] = merge(*texts)
            except InputError as error:
                problem = f"{name} cannot be merged with the earlier files' ({error})"
                raise InputError(problem, remedy=error.remedy or "correct one of them") from None
    return with_changes(earlier, changes)
