"""The `blocked-domains` option: a plain list, or a block list as its makers publish it."""

import re
from collections.abc import Iterable

from cluster_dns.model.answers import values
from cluster_dns.model.answers.rules import WILDCARD, is_under
from cluster_dns.model.findings.messages import InputError, quote
from cluster_dns.options.parsers import text
from cluster_dns.options.parsers.text import ParsedWithSkips, YamlNode

MAX_BLOCKED = 25_000
# A block list begins with a stock hosts file, whose names are not meant to be blocked.
_STOCK_HOST = re.compile(r"local|localhost(\.localdomain)?|broadcasthost|ip6-[\w-]+|0\.0\.0\.0")
_COMMENT = re.compile(r"^\s*(?:[!;#]|//|\[Adblock|server:\s*$).*|\s(?:[#!]|//).*")
# A line of each of these forms blocks its names outright.
_FORMS = re.compile(
    r"\|\|([^\s^$/*]+)\^?\|?(?:\$(?:important|all))?"  # Adblock
    r"|(?:local|server|address)=/(\S+)/(?:#|0\.0\.0\.0|::|127\.0\.0\.1)?"  # dnsmasq
    r'|local-zone:\s*"?([^\s"]+)"?\s+'  # Unbound
    r"(?:always_(?:nxdomain|null|refuse)|static|refuse|deny)"
    r"|(\S+)\s+(?:[0-9]+\s+)?(?:IN\s+)?CNAME\s+\.",  # a response policy zone
    re.I,
)
_LIST_ITEM = re.compile(r"\S*\w\.\w\S*|\*\.\S+")
# Other rules of those formats hide part of a page, make an exception or forward a zone.
_OTHER_RULE = re.compile(r"[#^$=@/]|^local-|\s(?:CNAME|SOA|NS)\s")


def _name(word: str) -> str:
    return values.name(word.removeprefix(WILDCARD))


def _listed_name(word: str) -> str:
    """Return a name from a plain list, where a word with no dot is more likely prose or a typo."""
    name = _name(word)
    if "." not in name and not word.startswith(WILDCARD):
        remedy = f"take it out, or write *.{name} to block all of it"
        raise InputError(f"{quote(word)} is a whole top-level domain", remedy=remedy)
    return name


def _without_comment(line: str) -> str:
    """Return the line less its comment. A `;` that only names follow is a separator."""
    line = _COMMENT.sub("", line)
    before, _, after = line.partition(";")
    words = re.findall(r"[^\s,;]+", after)
    is_plain_list = not _OTHER_RULE.search(before) and not _is_hosts_line(before)
    if not all(map(_LIST_ITEM.fullmatch, words)) or not (is_plain_list or "^" in after):
        return before
    if words and before[-1:].isspace():
        remedy = "use a comma between names, and # before a comment"
        raise InputError(f"{quote(after.strip())} after the ; may be a comment", remedy=remedy)
    return line


def _is_hosts_line(line: str) -> bool:
    words = line.split()
    return len(words) > 1 and values.is_address(words[0].partition("%")[0])


def _names_on(line: str, number: int) -> Iterable[str]:
    if _is_hosts_line(line):
        hosts = line.partition("#")[0].split()[1:]
        return [_listed_name(word) for word in hosts if not _STOCK_HOST.fullmatch(word)]
    if form := _FORMS.fullmatch(line.strip()):
        return [_name(word) for word in "".join(form.groups("")).split("/")]
    words = text.parse_list(YamlNode(number, line), str)
    if words and all(forms := [_FORMS.fullmatch(word) for word in words]):
        return [_name("".join(form.groups(""))) for form in forms if form]
    if _OTHER_RULE.search(line):
        raise InputError(f"{quote(line.strip())} does not block a whole domain")
    return [_listed_name(word) for word in words]


def parse(source: str) -> ParsedWithSkips:
    """Return the domains to block.

    A published list has rules that DNS cannot follow, so a line that is no name is skipped.
    """
    found: set[str] = set()
    errors: list[InputError] = []
    skipped, lines = [], source.split("\n")
    for number, line in enumerate(lines, 1):
        try:
            with text.at_line(number):
                found.update(_names_on(_without_comment(line), number))
        except InputError as error:
            errors = errors or [error]
            skipped.append((number, line))
        if len(found) + len(skipped) > MAX_BLOCKED:
            problem = f"it has over {MAX_BLOCKED:,} domains"
            raise InputError(problem, remedy="forward to a filtering resolver with upstreams")
    if errors and not found:
        raise errors[0]
    widest = frozenset(name for name in found if not is_under(name.partition(".")[2], found))
    return ParsedWithSkips(widest, skipped)
