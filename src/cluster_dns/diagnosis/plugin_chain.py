"""Find the plugin that ends a query before it reaches the one that should answer it.

CoreDNS runs a block's plugins in a fixed order. Most of those that answer take every name of
their zones, known to them or not, unless they have `fallthrough`.
"""

from cluster_dns.dns.corefile.servers import Servers, zone_name
from cluster_dns.dns.corefile.syntax import Entry
from cluster_dns.model.answers.rules import is_under

_ORDER = ("template", "hosts", "kubernetes", "file", "forward")


def _covers(zones: list[str], name: str) -> bool:
    """Say whether a plugin's zones hold the name. With none it takes those of its block."""
    return not zones or "." in zones or is_under(name, set(map(zone_name, zones)))


def _takes(plugin: Entry, name: str) -> bool:
    match plugin.name, plugin.arguments:
        case "template", [_, "A" | "ANY", *zones] if plugin.all("match"):
            pass  # without `match` it answers on purpose, which the config's facts show
        case ("hosts" | "file", [_, *zones]) | ("hosts", [] as zones) | ("kubernetes", zones):
            pass
        case _:
            return False
    passes_on = any(_covers(each.arguments, name) for each in plugin.all("fallthrough"))
    return _covers(zones, name) and not passes_on


def stopped_before(corefile: Servers, name: str, wanted: str) -> str | None:
    """Return why the name never reaches the plugin `wanted` in its block, or None if it does."""
    earlier = _ORDER[: _ORDER.index(wanted)]
    for block in corefile.answering(name)[:1]:
        for plugin in (each for kind in earlier for each in block.all(kind)):
            if block.all(wanted) and _takes(plugin, name):
                return f"`{plugin.name}` takes them first, and has no `fallthrough` for them"
    return None
