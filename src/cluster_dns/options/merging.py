"""Merge an option's value from a later config file over an earlier one, as Helm merges values.

Tables are merged by key, and `null` removes a key. Any other value replaces the earlier one.
"""

import functools
import json
from collections.abc import Callable

from cluster_dns.options.parsers import pod_template, records, text

Merge = Callable[[str, str], str]
_dump = functools.partial(json.dumps, ensure_ascii=False)


def _merged(earlier: object, later: object, keeps_nulls: bool = False) -> object:
    if not isinstance(earlier, dict) or not isinstance(later, dict):
        return later
    both = earlier | {key: _merged(earlier.get(key), v, keeps_nulls) for key, v in later.items()}
    return {key: value for key, value in both.items() if value is not None or keeps_nulls}


def by_key(spelling: Callable[[str], str] = str) -> Merge:
    """Return the merge of a table. `spelling` gives the one form of a key that has several."""

    def read(source: str) -> dict[str, object]:
        return {spelling(key): text.plain(node) for key, node in text.pairs(source)}

    return lambda earlier, later: _dump(_merged(read(earlier), read(later)))


def dns_name(key: str) -> str:
    name = key.strip().lower().removesuffix(".")
    return f"*{name}" if name.startswith(".") else name


def documents(earlier: str, later: str) -> str:
    """Merge two YAML documents."""
    first, second = (text.plain(text.load(each, verbatim=True)) for each in (earlier, later))
    return _dump(_merged(first, second))


def pod_templates(earlier: str, later: str) -> str:
    """Merge two patches. A `null` stays, as it is to remove that field from the pod."""
    return _dump(_merged(pod_template.parse(earlier), pod_template.parse(later), keeps_nulls=True))


def of_records(earlier: str, later: str) -> str:
    """Merge `records`. A name that the later value has gets only the records that it gives."""
    both = records.by_name(earlier) | records.by_name(later)
    return "\n".join(line for lines in both.values() for line in lines or ())
