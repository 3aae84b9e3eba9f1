"""Jinja2, set up so that a value cannot become syntax: every `{{ }}` passes through one filter."""

import functools
import json
import os
import re
from collections.abc import Callable
from typing import Any

import jinja2
import yaml

from cluster_dns.model.objects import names
from cluster_dns.model.objects.names import Json
from cluster_dns.model.paths import TOP

FOLDER = TOP / "templates"
_Loader = getattr(yaml, "CSafeLoader", yaml.SafeLoader)


def _quoted(value: object) -> str:
    """Write a value as JSON, with YAML's own escapes for all but printable ASCII."""
    text = json.dumps(value, ensure_ascii=False, default=str)  # str() of an undefined one raises
    return re.sub(r"[^ -~]", lambda match: f"\\U{ord(match[0]):08x}", text)


def _word(value: object) -> str:
    if not re.fullmatch(r"[a-z0-9_.:-]+", str(value)):
        raise ValueError(f"{value!r} is not a plain word")
    return str(value)


def _compiled() -> jinja2.BytecodeCache | None:
    """Return a cache for compiled templates, if the folder can be written.

    Compiling them would otherwise be a tenth of an idle hook.
    """
    try:
        (FOLDER / "__pycache__").mkdir(exist_ok=True)
    except OSError:
        return None
    writable = os.access(FOLDER / "__pycache__", os.W_OK)
    return jinja2.FileSystemBytecodeCache(str(FOLDER / "__pycache__")) if writable else None


@functools.cache
def _environment(finalize: Callable[[object], str]) -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(FOLDER),
        undefined=jinja2.StrictUndefined,
        finalize=finalize,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
        auto_reload=False,
        bytecode_cache=_compiled(),
    )
    environment.globals["names"] = names
    return environment


@functools.lru_cache(64)
def _parse(text: str) -> str:
    return json.dumps([each for each in yaml.load_all(text, Loader=_Loader) if each])


def manifests(template: str, /, **values: Any) -> list[Json]:
    """Render a YAML template, with every value quoted, and return its documents."""
    text = _environment(_quoted).get_template(template).render(values)
    return list(json.loads(_parse(text)))


def text(template: str, /, **values: Any) -> str:
    """Render a text template, whose values must be plain words."""
    return _environment(_word).get_template(template).render(values)
