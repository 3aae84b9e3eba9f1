"""Add `corefile-extra` to a base Corefile, and point its file names at `files`."""

import copy
import re
from collections.abc import Mapping

from cluster_dns.dns.corefile import scope, syntax, versions
from cluster_dns.dns.corefile.servers import Servers, zone_name
from cluster_dns.dns.corefile.syntax import Entry
from cluster_dns.model.answers.rules import within
from cluster_dns.model.findings.messages import StatusError, bad_option

# A block takes one of each, so the operator's replaces the base's.
_SINGLE = (
    "bufsize",
    "cache",
    "errors",
    "health",
    "loadbalance",
    "loop",
    "prometheus",
    "ready",
    "reload",
)
# The arguments of these are names and zones, which a file may well be called after.
_TAKES_NO_FILE = (
    "acl",
    "cache",
    "k8s_external",
    "kubernetes",
    "log",
    "rewrite",
    "secondary",
    "template",
    "autopath",
    "transfer",
    "view",
)
_SETTINGS_OF_NAMES = ("except", "fallthrough", "tls_servername", "to")
_FILE_FIRST = ("file", "hosts", "sign")


def _refusal(entry: Entry, problem: str, remedy: str) -> StatusError:
    return bad_option("corefile-extra", problem, remedy, entry.line)


def _is_server(entry: Entry, files: Mapping[str, str]) -> bool:
    if entry.name == "import":
        name = "".join(entry.arguments[:1])
        held = syntax.parse_fragment(files[name]) if name in files else []
        return name.endswith(".server") or any(_is_server(each, {}) for each in held)
    if entry.block is None or entry.name in versions.PLUGINS:  # though a zone may have its name
        return any(each.name in ("file", "forward", "hosts", "whoami") for each in entry.children)
    is_zone = any(mark in entry.name for mark in ".:(/")
    return is_zone or any(each.name in versions.PLUGINS for each in entry.children)


def split(text: str, files: Mapping[str, str]) -> tuple[list[Entry], list[Entry]]:
    """Return the directives, and the server blocks."""
    found = syntax.expand_snippets(syntax.parse_fragment(text))
    servers = [entry for entry in found if _is_server(entry, files)]
    return [entry for entry in found if not _is_server(entry, files)], servers


def _add_hosts(hosts: Entry, more: Entry) -> None:
    if more.arguments and hosts.arguments not in ([], more.arguments):
        problem = "the base has a `hosts` with another file, and CoreDNS takes only one"
        raise _refusal(more, problem, "put these names in records")
    hosts.words = hosts.words if hosts.arguments else more.words
    lines = list(filter(scope.is_host_line, more.children))
    settings = [each for each in more.children if not scope.is_host_line(each)]
    hosts.drop(*(each.name for each in settings))
    hosts.block = sorted(
        [*lines, *hosts.children, *settings], key=lambda e: e.name == "fallthrough"
    )


def _add_directives(server: Entry, directives: list[Entry]) -> None:
    """Add the directives to a server block.

    They go first, since the first rule or forwarder that matches wins.
    """
    first: list[Entry] = []
    replacing: dict[
        int, list[Entry]
    ] = {}  # the forwarders that take the place of one of the base's
    for directive in copy.deepcopy(directives):
        if directive.name in (*_SINGLE, "kubernetes"):
            server.drop(directive.name)
        if directive.name == "hosts" and server.all("hosts"):
            _add_hosts(server.all("hosts")[0], directive)
            continue
        source = [zone_name(word) for word in directive.arguments[:1]]
        same = [e for e in server.all("forward") if [*map(zone_name, e.arguments[:1])] == source]
        if directive.name == "forward" and same:
            replacing.setdefault(id(same[0]), []).append(directive)
        else:
            first.append(directive)
    server.block = first + [
        new for old in server.block or [] for new in replacing.get(id(old), [old])
    ]


def _check_directive(directive: Entry, domain: str) -> None:
    """Raise if the directive would hide the cluster's own names."""
    if directive.name == "kubernetes":
        shadows = domain not in map(zone_name, directive.arguments)
    elif directive.name == "template":
        shadows = not directive.all("match") and any(
            within(domain, z) for z in scope.reach(directive)
        )
    else:
        is_final = directive.name == "hosts" and not directive.all("fallthrough")
        shadows = is_final and any(
            within(domain, zone_name(z)) for z in directive.arguments[1:] or ["."]
        )
    if shadows:
        problem = f"this `{directive.name}` would hide the cluster's own names under {domain}"
        remedy = "give it a zone or a `fallthrough`, or set the whole corefile"
        raise _refusal(directive, problem, remedy)


def add(servers: Servers, text: str, files: Mapping[str, str], domain: str) -> Servers:
    """Return the Corefile with the directives and server blocks of `corefile-extra` added."""
    directives, blocks = split(text, files)
    for directive in directives:
        _check_directive(directive, domain)
    for block in (each for each in blocks if each.block is not None):
        # Clients ask at port 53, which the Service sends to the pods' own.
        block.words = [re.sub(r':53(?="?,?$)', f":{servers.port}", key) for key in block.words]
        for zone in servers.zones(block):
            if zone in servers.by_zone and not block.all("view"):
                problem = f"the base has a block for {zone or '.'} already"
                raise _refusal(
                    block, problem, "give only the directives, or set the whole corefile"
                )
            if (within(domain, zone) and not block.all("kubernetes")) or zone == f"svc.{domain}":
                problem = f"a block for {zone or '.'} would hide the cluster's own names"
                raise _refusal(block, problem, "set the whole corefile for that")
    for server in servers.answering("") or [servers.add("")]:
        _add_directives(server, directives)
    for plugin in (each for each in directives if each.name == "kubernetes"):
        for other in (
            each for server in servers.answering(domain) for each in server.all("kubernetes")
        ):
            other.block = copy.deepcopy(plugin.block)  # where the domain has a block of its own
    views = [block for block in blocks if block.all("view")]  # which must come before the fallback
    others = [block for block in blocks if not block.all("view")]
    return Servers(syntax.dump([*views, *servers.entries, *others]), servers.port)


def _point_at(entry: Entry, paths: Mapping[str, str]) -> None:
    start = 2 if entry.name == "forward" else 1
    end = (
        2 if entry.name in _FILE_FIRST else 0 if entry.name in _TAKES_NO_FILE else len(entry.words)
    )
    entry.words[start:end] = [paths.get(word.strip('"'), word) for word in entry.words[start:end]]
    if entry.name != "hosts":
        for setting in entry.children:
            if setting.name in _SETTINGS_OF_NAMES:
                continue
            if entry.name not in _TAKES_NO_FILE or setting.name in ("kubeconfig", "tls"):
                _point_at(setting, paths)


def point_at_files(servers: Servers, paths: Mapping[str, str]) -> None:
    """Replace each file's name by its path, which `paths` gives."""
    if paths:
        for entry in servers.entries:
            for directive in [entry] if entry.block is None else entry.children:
                _point_at(directive, paths)
