"""Fit a Corefile that was written for any CoreDNS release to another, older or newer."""

import copy
from typing import NamedTuple

from cluster_dns.dns.corefile import versions
from cluster_dns.dns.corefile.servers import Servers, zone_name
from cluster_dns.dns.corefile.syntax import Entry
from cluster_dns.model.answers.fact_key import FactKey, FactKind
from cluster_dns.model.answers.rules import within
from cluster_dns.model.objects.images import Version

_TRANSFERRING = ("auto", "file", "kubernetes", "secondary")


class Dropped(NamedTuple):
    lost: list[FactKey]  # what changes answers
    omitted: list[FactKey]  # what does not


def adapt(servers: Servers, release: Version) -> Dropped:
    """Edit the Corefile so that this release accepts it, and return what had to be left out."""
    dropped = Dropped([], [])
    for server in servers.blocks:
        _rename_proxies(server, release, dropped)
        _move_transfers(server, release)
        _drop_unknown(server, "", release, dropped)
        # These changed within a line, so leaving the whole line out would be wrong.
        for fit_arguments in (_fit_header, _fit_acl, _fit_errors, _fit_serve_stale):
            fit_arguments(server, release, dropped)
        for plugin in server.children:
            _drop_unknown(plugin, plugin.name, release, dropped)
        endpoints = (each for plugin in server.all("kubernetes") for each in plugin.all("endpoint"))
        if release >= versions.ONE_API_ENDPOINT:
            for endpoint in endpoints:
                del endpoint.words[2:]
    return Dropped(*(list(dict.fromkeys(losses)) for losses in dropped))


def failover_floods(servers: Servers, release: Version) -> bool:
    """Say whether one name that fails upstream would be asked there thousands of times."""
    has_failover = any(forward.all("failover") for forward in servers.directives("forward"))
    return has_failover and versions.FAILOVER <= release < versions.ATTEMPTS_ARE_BOUNDED


def _drop_unknown(owner: Entry, plugin: str, release: Version, dropped: Dropped) -> None:
    for entry in owner.children:
        name = f"{plugin} {entry.name}".strip()
        if (with_value := " ".join([name, *entry.arguments[:1]])) in versions.WORDS and plugin:
            name = with_value
        if not (word := versions.WORDS.get(name)) or word.is_known_to(release):
            continue
        owner.block = [other for other in owner.block or [] if other is not entry]
        if release < word.added:
            loss = FactKey(FactKind.NEWER_DIRECTIVE, name, versions.dotted(word.added))
        else:
            loss = FactKey(FactKind.REMOVED_DIRECTIVE, name, versions.dotted(word.removed))
        (dropped.lost if word.matters else dropped.omitted).append(loss)


def _settings(server: Entry, plugin: str) -> list[tuple[Entry, Entry]]:
    return [(each, line) for each in server.all(plugin) for line in each.children]


def _too_new(word: str, since: Version) -> FactKey:
    return FactKey(FactKind.NEWER_DIRECTIVE, word, versions.dotted(since))


def _fit_header(server: Entry, release: Version, dropped: Dropped) -> None:
    for header, line in _settings(server, "header"):
        if release >= versions.HEADER_SELECTORS and line.name in ("set", "clear"):
            line.words.insert(0, "response")
        elif release < versions.HEADER_SELECTORS and line.name == "response":
            del line.words[0]
        elif release < versions.HEADER_SELECTORS and line.name == "query":
            header.drop("query")
            dropped.lost.append(_too_new("header query", versions.HEADER_SELECTORS))
    server.block = [each for each in server.block or [] if each.name != "header" or each.children]


def _fit_acl(server: Entry, release: Version, dropped: Dropped) -> None:
    for _, line in _settings(server, "acl"):
        if release < versions.ACL_DROP and line.name == "drop":
            line.words[0] = "block"  # which still keeps those clients out
            dropped.lost.append(_too_new("acl drop", versions.ACL_DROP))


def _fit_errors(server: Entry, release: Version, dropped: Dropped) -> None:
    for _, line in _settings(server, "errors"):
        if release < versions.SHOW_FIRST and line.words[-1] == "show_first":
            line.words.pop()
            dropped.omitted.append(_too_new("errors show_first", versions.SHOW_FIRST))
        has_level = line.name == "consolidate" and len(line.words) > 3
        if release < versions.CONSOLIDATE_LEVEL and has_level:
            del line.words[3:]
            dropped.omitted.append(
                _too_new("errors consolidate's level", versions.CONSOLIDATE_LEVEL)
            )


def _fit_serve_stale(server: Entry, release: Version, dropped: Dropped) -> None:
    """Cut `serve_stale` off at the first argument that the release does not know."""
    for cache, line in _settings(server, "cache"):
        if line.name != "serve_stale":
            continue
        asks_first = "verify" in line.words
        needs = [versions.STALE_ASKS_FIRST, *([versions.STALE_WAITS_BRIEFLY] if asks_first else [])]
        needs += [versions.STALE_HAS_TTL] * 2
        for place, since in enumerate(needs, 2):
            if release < since and len(line.words) > place:
                dropped.omitted.append(_too_new(" ".join(["cache", *line.words]), since))
                del line.words[place:]
        if asks_first and release < versions.STALE_ASKS_FIRST:  # or it would not ask first
            cache.drop("serve_stale")


def _as_forward_setting(setting: Entry) -> list[Entry] | None:
    """Return what `forward` says for a setting of `proxy`, or None if it has nothing like it."""
    match setting.words:
        case ["protocol", "force_tcp", *_] | ["protocol", "dns", "force_tcp"]:
            return [Entry(["force_tcp"])]
        case ["protocol", "dns"]:
            return []
        case ["policy", "first"]:
            return [Entry(["policy", "sequential"])]
        case (
            ["except", *_]
            | ["max_fails", _]
            | ["policy", "random" | "round_robin" | "sequential"]
            | []
        ):
            return [setting]
    return None


def _rename_proxies(server: Entry, release: Version, dropped: Dropped) -> None:
    """Turn each `proxy` into a `forward`, for a release that has no `proxy`."""
    word, proxies = versions.WORDS["proxy"], server.all("proxy")
    if word.is_known_to(release) or not proxies:
        return
    # `proxy` took the longest zone that matches, and `forward` takes the first.
    longest_first = sorted(proxies, key=lambda proxy: -len("".join(proxy.arguments[:1])))
    forwards = iter(copy.deepcopy(longest_first))
    for proxy in proxies:
        forward = next(forwards)
        proxy.words, proxy.block = [word.renamed_to, *forward.words[1:]], None
        for setting in forward.block or []:
            if (renamed := _as_forward_setting(setting)) is not None:
                proxy.add(*renamed)
                continue
            loss = FactKey(
                FactKind.REMOVED_DIRECTIVE, f"proxy {setting.name}", versions.dotted(word.removed)
            )
            (dropped.lost if setting.name == "protocol" else dropped.omitted).append(loss)


def _zones_of(plugin: Entry) -> list[str]:
    return plugin.words[2:] if plugin.name == "file" else plugin.words[1:]


def _move_transfers(server: Entry, release: Version) -> None:
    """Move zone transfers into or out of the `transfer` plugin, as the release wants."""
    plugins = [plugin for plugin in server.children if plugin.name in _TRANSFERRING]
    if release >= versions.TRANSFER_PLUGIN:
        for plugin in plugins:
            own = [each for each in plugin.all("transfer") if each.arguments[:1] == ["to"]]
            if own:
                plugin.block = [each for each in plugin.block or [] if each not in own]
                targets = [Entry(each.words[1:]) for each in own]
                server.add(Entry(["transfer", *_zones_of(plugin)], targets))
        return
    for transfer in server.all("transfer"):
        zones = [zone_name(zone) for zone in transfer.arguments] or [""]
        for plugin in plugins:
            own_zones = [zone_name(zone) for zone in _zones_of(plugin)]
            if not own_zones or any(within(own, zone) for own in own_zones for zone in zones):
                plugin.add(*(Entry(["transfer", *each.words]) for each in transfer.all("to")))
    server.drop("transfer")
