"""How each of the charm's rules is written in a Corefile, and how it is read back."""

import re
from collections.abc import Iterable, Sequence

from cluster_dns.dns.corefile.servers import zone_name
from cluster_dns.dns.corefile.syntax import Entry
from cluster_dns.model.answers.rules import TTL, WILDCARD, is_wildcard

_ASKED_NAME = "{{ .Name }}"
_PREFIX = "{{ .Group.prefix }}"
_NOWHERE_PORT = 5399
NOWHERE = f"127.0.0.1:{_NOWHERE_PORT}"
FORCED_TCP = Entry(["force_tcp"], comment="# tcp://")
_BLOCKS = "# blocked-domains, for the names that autopath tries"
_EXCEPT = "# except under "
_NO_AAAA = "# filter-aaaa: the pattern matches every name that is not served from here"
# These would be syntax to the Corefile or to Go's templates, so they go as a zone file's escapes.
_ESCAPES = {"\\\\": "\\092", '\\"': "\\034", "{": "\\123", "}": "\\125", '"': '\\"'}


def _literal(text: str) -> str:
    return text.replace(".", "[.]")


def _match(name: str, carved_out: Sequence[str] = ()) -> Entry:
    start = "^(?P<prefix>.+)[.]" if is_wildcard(name) else "^"
    if carved_out:
        start = (
            _ending_otherwise({f".{zone.removesuffix(name[1:])}" for zone in carved_out}) + "[.]"
        )
    return Entry(["match", f"{start}{_literal(name.removeprefix(WILDCARD) + '.')}$"])


def _template(
    name: str, kind: str, answers: Iterable[str], carved_out: Sequence[str] = ()
) -> Entry:
    owner = _ASKED_NAME if is_wildcard(name) else f"{name}."
    lines = [Entry(["answer", f'"{owner} {answer}"']) for answer in answers]
    head = ["template", "IN", "ANY" if kind == "CNAME" else kind, f"{name.removeprefix(WILDCARD)}."]
    comment = _EXCEPT + " ".join(carved_out) if carved_out else ""
    return Entry(head, [_match(name, carved_out), *lines, Entry(["fallthrough"])], comment)


def record(
    name: str, kind: str, data: Iterable[str], ttl: int = TTL, carved_out: Sequence[str] = ()
) -> Entry:
    """Return a `template` that serves this record. With no data, it denies that type."""
    escaped = (re.sub(r'\\[\\"]|[{}"]', lambda match: _ESCAPES[match[0]], each) for each in data)
    return _template(name, kind, (f"{ttl} IN {kind} {each}" for each in escaped), carved_out)


def cname(name: str, target: str) -> Entry:
    """Return a `template` that answers the name with a CNAME.

    Unlike a rewritten query, which stays in its block, this gets its target from any block.
    """
    return _template(name, "CNAME", [f"{TTL} IN CNAME {target.replace('*', _PREFIX)}."])


def rewrite(name: str, target: str) -> Entry:
    """Return a `rewrite` rule. A name that is rewritten to itself skips the rules that follow."""
    if not is_wildcard(name):
        return Entry(["rewrite", "stop", "name", "exact", f"{name}.", f"{target}."])
    put_back = ["answer", "auto"] if name != target else []
    return Entry(["rewrite", "stop", "name", "suffix", f"{name[1:]}.", f"{target[1:]}.", *put_back])


def nxdomain() -> Entry:
    return Entry(["template", "ANY", "ANY", "."], [Entry(["rcode", "NXDOMAIN"])])


def nowhere() -> Entry:
    """Return a server block that denies every name, for `upstreams=none` to forward to.

    Forwarding comes last, so it gets only what nothing else answers.
    """
    return Entry([f".:{_NOWHERE_PORT}"], [Entry(["bind", "127.0.0.1"]), nxdomain()])


def copy_of_blocks(zones: Iterable[str]) -> Entry:
    """Return a `template` that denies the blocked domains inside another server block."""
    return Entry(["template", "ANY", "ANY", *zones], [Entry(["rcode", "NXDOMAIN"])], _BLOCKS)


def is_copy_of_blocks(directive: Entry) -> bool:
    return directive.comment == _BLOCKS


def _ending_otherwise(endings: set[str]) -> str:
    """Return a pattern for text that has none of these endings. Go's have no way to say `not`."""
    last = sorted({ending[-1] for ending in endings})
    is_whole_zone = "." in endings  # only the dot before it is left, which its own name lacks
    in_class = "".join(sorted(last, key=lambda character: character == "-"))  # or it is a range
    choices = [f"[^{in_class}]"] if is_whole_zone else [f"[^{in_class}]", "^"]
    for character in last:
        rest = {ending[:-1] for ending in endings if ending[-1] == character}
        if "" not in rest:
            choices.append(_ending_otherwise(rest) + _literal(character))
    return f"(?:{'|'.join(choices)})"


def no_aaaa_outside(zones: Iterable[str]) -> Entry:
    """Return a `template` that empties the AAAA answer of every name outside these zones."""
    endings = {f".{zone}." for zone in zones}
    pattern = Entry(["match", f"{_ending_otherwise(endings)}$" if endings else "."])
    return Entry(["template", "IN", "AAAA", "."], [pattern, Entry(["fallthrough"])], _NO_AAAA)


def is_aaaa_filter(directive: Entry) -> bool:
    return directive.comment == _NO_AAAA


def read_rewrite(directive: Entry) -> tuple[str, str] | None:
    """Return the name and target of a `rewrite` that is written as the charm writes them."""
    if directive.name != "rewrite" or directive.children:
        return None
    match [word for word in directive.arguments if word not in ("stop", "exact")]:
        case ["name", name, target]:
            return zone_name(name), zone_name(target)
        case ["name", "suffix", name, target, *rest] if name[:1] == target[:1] == ".":
            is_ours = rest == (["answer", "auto"] if name != target else [])
            return (
                (f"*{zone_name(name)}", f"*{zone_name(target)}")
                if is_ours and len(name) > 1
                else None
            )
    return None


def read_record(directive: Entry) -> tuple[str, str, list[str]] | None:
    """Return the name, type and data of a template that is written as the charm writes them."""
    if directive.name != "template" or len(directive.arguments) != 3:
        return None
    kind, zone = directive.arguments[1].replace("ANY", "CNAME"), zone_name(directive.arguments[2])
    carved_out = directive.comment.partition(_EXCEPT)[2].split()
    candidates = (zone, WILDCARD + zone)
    name = next((n for n in candidates if directive.all("match") == [_match(n, carved_out)]), "")
    owner = _ASKED_NAME if is_wildcard(name) else f"{name}."
    shape = re.compile(rf"{re.escape(owner)} [0-9]+ IN {re.escape(kind)} (.+)")
    answers = [shape.fullmatch("".join(each.arguments)) for each in directive.all("answer")]
    data = [answer[1].replace(_PREFIX, "*") for answer in answers if answer]
    is_plain = len(directive.children) == len(data) + 2 and directive.all("fallthrough")
    if not name or not is_plain or any("{" in each for each in data):
        return None
    return name, kind, data
