"""Rewrite a Corefile so that it needs nothing of the pod that it ran in."""

import posixpath
import re
from collections.abc import Mapping

from cluster_dns.dns.corefile import imports, syntax
from cluster_dns.dns.corefile.syntax import Entry

_VARIABLE = re.compile(r"\{[$%](\w+)%?\}")
# Only what is plainly a list of addresses or host names is known to be no credential.
_ADDRESS, _HOST = r"[0-9a-f:.\[\]]{1,50}", r"[a-z0-9-]{1,40}(?:\.[a-z0-9-]{1,40})+\.?"
_PLAIN = re.compile(rf"(?:dns://|tls://)?(?:(?=.*[.:]){_ADDRESS}|{_HOST})")
_ALWAYS_THERE = ("/dev/null", "/etc/hosts", "/etc/resolv.conf")


class FileCollector:
    """Collects the files that the Corefiles given to it refer to, and what cannot be taken."""

    def __init__(
        self,
        files: Mapping[str, str],
        environment: Mapping[str, str],
        working_folder: str,
        port: int,
    ) -> None:
        self._files, self._environment = files, environment
        self._folder, self._port = working_folder, port
        self.packed: dict[str, str] = {}  # by their new names
        self.missing: list[str] = []

    def _value(self, match: re.Match[str]) -> str:
        value = self._environment.get(match[1], "")
        if value.split() and all(map(_PLAIN.fullmatch, value.split())):
            return value
        self.missing.append(f"the environment variable {match[1]}")
        return match[0]

    def _name_for(self, path: str) -> str:
        name = re.sub(r"[^-._A-Za-z0-9]", "_", posixpath.basename(path)).lstrip(".-")
        while self.packed.setdefault(name, self._files[path]) != self._files[path]:
            name = f"other-{name}"
        return name

    def _pack(self, directive: Entry, roots: list[str]) -> None:
        takes_relative_path = directive.name in ("file", "hosts")
        for entry in syntax.walk([directive]):
            for place, word in enumerate(entry.arguments, 1):
                if not word.startswith("/") and not (
                    takes_relative_path and (entry, place) == (directive, 1)
                ):
                    continue
                path = posixpath.normpath(posixpath.join(self._folder, *roots, word))
                if path in self._files:
                    entry.words[place] = self._name_for(path)
                elif word.startswith("/") and path not in _ALWAYS_THERE and entry.name != "root":
                    self.missing.append(f"{path}, which `{directive.name}` reads")

    def rewrite(self, entries: list[Entry], path: str) -> str:
        """Return a Corefile with its imports written out, and its paths replaced by file names.

        `path` is the Corefile's own, from which its imports are found.
        """
        whole = syntax.expand_snippets(imports.follow(entries, path, self._files))
        for entry in syntax.walk(whole):
            entry.drop("import")
            entry.words = [_VARIABLE.sub(self._value, word) for word in entry.words]
        whole = [entry for entry in whole if entry.name != "import"]
        for entry in whole:
            entry.words = [re.sub(rf":{self._port}(,?)$", r":53\1", word) for word in entry.words]
            roots = [word for root in entry.all("root") for word in root.arguments[:1]]
            is_server = "." in entry.name or entry.all("forward") or entry.all("file")
            for directive in entry.children if is_server else [entry]:
                self._pack(directive, roots)
        return syntax.dump(whole)
