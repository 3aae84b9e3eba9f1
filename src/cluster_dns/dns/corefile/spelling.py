"""Find the words of a Corefile that CoreDNS does not know, and what may have been meant."""

import difflib
from collections.abc import Collection, Iterable, Iterator
from typing import NamedTuple

from cluster_dns.dns.corefile import versions
from cluster_dns.dns.corefile.syntax import Entry

_PLUGINS = versions.PLUGINS | {"grpc_server", "https", "https3", "on", "quic"}
_EXTERNAL = ("kubernetai",)  # a well-known plugin from elsewhere, and no slip for `kubernetes`
# Those of the usual plugins that are not in `versions.WORDS`, as every release has them.
_SETTINGS = {
    "acl": "allow block drop filter",
    "cache": "denial prefetch success",
    "errors": "consolidate",
    "file": "reload transfer upstream",
    "forward": "except expire force_tcp health_check max_fails policy prefer_udp tls "
    "tls_servername",
    "health": "lameduck",
    "k8s_external": "apex ttl",
    "kubernetes": "endpoint endpoint_pod_names fallthrough ignore kubeconfig labels "
    "namespace_labels namespaces noendpoints pods tls transfer ttl",
    "log": "class",
    "ready": "",
    "template": "additional answer authority expr fallthrough match rcode upstream var",
}


class Unknown(NamedTuple):
    line: int
    what: str
    nearest: str  # empty if no known word is close


def _nearest(word: str, known: Collection[str]) -> str:
    alike = [
        each for each in known if each[0] == word[0].lower() and abs(len(each) - len(word)) < 2
    ]
    found = difflib.get_close_matches(word.lower(), alike, 1, 0.66)
    return found[0] if found and word not in _EXTERNAL else ""


def unknown_words(directives: Iterable[Entry]) -> Iterator[Unknown]:
    """Yield each plugin, and each setting of a usual plugin, that no release has had."""
    for plugin in (each for each in directives if each.name and "{" not in each.name):
        if plugin.name not in _PLUGINS:
            yield Unknown(plugin.line, f"plugin `{plugin.name}`", _nearest(plugin.name, _PLUGINS))
        elif plugin.name in _SETTINGS:
            newer = (w.split()[1] for w in versions.WORDS if w.startswith(f"{plugin.name} "))
            known = {*_SETTINGS[plugin.name].split(), *newer, "import"}
            fold = str.lower if plugin.name == "acl" else str
            for each in (e for e in plugin.children if e.name and fold(e.name) not in known):
                what = f"setting `{each.name}` in `{plugin.name}`"
                yield Unknown(each.line, what, _nearest(each.name, known))
