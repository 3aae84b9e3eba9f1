"""The fact that any directive is, with questions that show it at work, understood or not."""

import re
from collections.abc import Iterator

from cluster_dns.dns.corefile import scope, syntax, versions
from cluster_dns.dns.corefile.servers import zone_name
from cluster_dns.dns.corefile.syntax import Entry
from cluster_dns.model.answers.facts import RECORD_TYPES, ExampleQuestion, Fact
from cluster_dns.model.answers.rules import within

_NAME = re.compile(r"(?:(?:[a-z0-9_*-]{1,63})\.)*[a-z][a-z0-9-]{0,62}")
# A fresh label shows that a pattern matches. The others make a rewritten name one that exists.
_FILLERS = ("*", "kubernetes", "kubernetes.default")
_MAX_WORDS = 8
_REPEATED = r"(?:[*+]\??|\{[0-9,]+\})"


def is_name(word: str) -> bool:
    return len(word) < 200 and bool(_NAME.fullmatch(word))


def matching_name(pattern: str, filler: str) -> str:
    """Make up a name that a pattern of the usual kind matches. The pattern is never run."""
    text = re.sub(r"\\\.|\[\.\]", "\0", pattern[:500])
    text = re.sub(r"\(\?i\)|\?P<\w+>|\?:|^\^|\$$", "", text)
    text = re.sub(rf"(?:\\d|\[0-9\]){_REPEATED}?", "1", text)
    text = re.sub(rf"(?:\.|\\w|\[[^\]]*\]){_REPEATED}", "\1", text)
    text = re.sub(r"\|[^()]*", "", text)  # the first of each choice will do
    text = re.sub(r"[()?+*^\\]", "", text)
    return zone_name(text.replace("\0", ".").replace("\1", filler))


def _name_rule(directive: Entry) -> list[str]:
    """Return the words that follow `name` in a rewrite."""
    words = [*directive.arguments, *(w for line in directive.children for w in line.words)]
    return (
        words[words.index("name") + 1 :]
        if directive.name == "rewrite" and "name" in words[:2]
        else []
    )


def _as_pattern(rule: list[str]) -> tuple[str, str] | None:
    """Return a pattern for the whole name, with its final dot, and what that is replaced by."""
    match rule:
        case ["regex", pattern, target, *_]:
            return pattern, target
        case ["suffix", part, target, *_]:
            return rf"^(.*){re.escape(part.lower().rstrip('.'))}\.$", f"{{1}}{target}"
        case ["prefix", part, target, *_]:
            return f"^{re.escape(part.lower())}(.*)$", f"{target}{{1}}"
        case ["substring", part, target, *_]:
            return f"^(.*?){re.escape(part.lower())}(.*)$", f"{{1}}{target}{{2}}"
        case ["exact", name, target, *_] | [name, target, *_]:
            return rf"^{re.escape(zone_name(name))}\.$", target
    return None


def _rewrite_examples(directive: Entry) -> Iterator[ExampleQuestion]:
    for filler in _FILLERS:
        match _name_rule(directive):
            case ["regex", pattern, target, *_]:
                name, target = matching_name(pattern, filler), re.sub(r"\{\d+\}", filler, target)
            case ["suffix" | "substring", part, target, *_]:
                name, target = (f"{filler}.{each.lstrip('.')}" for each in (part, target))
            case ["prefix", part, target, *_]:
                name, target = (f"{each}{filler}.invalid" for each in (part, target))
            case ["exact", name, target, *_] | [name, target, *_]:
                pass
            case _:
                return
        yield ExampleQuestion(zone_name(name), rewritten_to=zone_name(target))


def _template_examples(directive: Entry, zones: list[str]) -> Iterator[ExampleQuestion]:
    asked = "".join(directive.arguments[1:2]).upper()
    kind = asked if asked in RECORD_TYPES else "A"
    for match in directive.all("match"):
        for pattern in match.arguments:
            yield ExampleQuestion(matching_name(pattern, "*"), kind)
    for zone in map(zone_name, directive.arguments[2:] or zones):
        yield ExampleQuestion(f"*.{zone or 'invalid'}", kind, is_local=not directive.all("match"))


def _examples(directive: Entry, zones: list[str]) -> Iterator[ExampleQuestion]:
    if directive.name == "rewrite":
        yield from _rewrite_examples(directive)
    elif directive.name == "template":
        yield from _template_examples(directive, zones)
    else:  # whatever looks like a zone may be one that it serves
        words = [zone_name(word) for entry in syntax.walk([directive]) for word in entry.arguments]
        named = [word for word in words if "." in word and is_name(word)]
        for zone in filter(None, [*zones, *named][:_MAX_WORDS]):
            yield from (ExampleQuestion(f"*.{zone}"), ExampleQuestion(zone))


def _lines(directive: Entry) -> Iterator[str]:
    for entry in syntax.walk(directive.children):
        word = versions.WORDS.get(f"{directive.name} {entry.name}")
        if entry.words and (not word or word.matters):
            yield " ".join(entry.words)


def fact_of(directive: Entry, zones: list[str]) -> Fact:
    """Return what a directive may do to names. `zones` are those of its server block."""
    # What an import holds is read by itself.
    reach = [] if directive.name == "import" else scope.reach(directive)
    if directive.name == "forward":
        reach = reach or [""]
    narrowed = (min(each, zone, key=lambda z: -len(z)) for each in reach for zone in zones)
    examples = (
        each
        for each in _examples(directive, zones)
        if is_name(each.name) and any(within(each.name, zone) for zone in zones)
    )
    return Fact(
        values=tuple(_lines(directive)),
        zones=tuple(dict.fromkeys(narrowed)),
        examples=tuple(dict.fromkeys(examples)),
        rewrite=_as_pattern(_name_rule(directive)),
    )
