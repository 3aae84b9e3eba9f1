"""Write out the files that a Corefile imports, so that what they hold can be read."""

import fnmatch
import posixpath
from collections.abc import Mapping
from dataclasses import replace

from cluster_dns.dns.corefile import syntax
from cluster_dns.dns.corefile.syntax import Entry
from cluster_dns.model.findings.messages import InputError

_MAX_FILES = 1000


def _matching(pattern: str, importer: str, files: Mapping[str, str]) -> list[str]:
    wanted = posixpath.normpath(posixpath.join(posixpath.dirname(importer), pattern))
    same_depth = (path for path in files if path.count("/") == wanted.count("/"))
    return sorted(path for path in same_depth if fnmatch.fnmatchcase(path, wanted))


def _entries_of(text: str) -> list[Entry]:
    try:
        return syntax.parse_fragment(text)
    except InputError:
        return []  # CoreDNS will say what is wrong with it, in the canary


def follow(entries: list[Entry], path: str, files: Mapping[str, str]) -> list[Entry]:
    """Return the entries, with each `import` followed by what its files hold now.

    The `import` itself stays, since its files may change.
    """
    budget = _MAX_FILES

    def expand(block: list[Entry], importers: tuple[str, ...]) -> list[Entry]:
        nonlocal budget
        result, origin = [], importers[-1] if len(importers) > 1 else ""
        for entry in block:
            inner = entry.block and expand(entry.block, importers)
            result.append(replace(entry, block=inner, imported_from=origin))
            if entry.name != "import":
                continue
            for found in _matching("".join(entry.arguments[:1]), importers[-1], files):
                budget -= 1
                if budget > 0 and found not in importers and len(importers) < syntax.MAX_DEPTH:
                    held = _entries_of(files[found])
                    result += expand(held, (*importers, found))
        return result

    if not any(entry.name == "import" for entry in syntax.walk(entries)):
        return entries
    return expand(entries, (path,))
