"""The two ways to answer one name as another: a `rewrite`, and a `template` with a CNAME."""

from cluster_dns.dns.corefile.servers import zone_name
from cluster_dns.dns.corefile.syntax import Entry

TTL = "30"  # of records and rewrites


def exactly(name: str) -> Entry:
    return Entry(["match", "^" + f"{name}.".replace(".", "[.]") + "$"])


def as_rewrite(name: str, target: str) -> Entry:
    return Entry(["rewrite", "stop", "name", "exact", f"{name}.", f"{target}."])


def as_cname(name: str, target: str) -> Entry:
    answer = Entry(["answer", f'"{name}. {TTL} IN CNAME {target}."'])
    return Entry(
        ["template", "IN", "ANY", f"{name}."], [exactly(name), answer, Entry(["fallthrough"])]
    )


def read_rewrite(directive: Entry) -> tuple[str, str] | None:
    match directive.name, [w for w in directive.arguments if w not in ("stop", "exact")]:
        case "rewrite", ["name", name, target] if not directive.children:
            return zone_name(name), zone_name(target)
    return None


def read_cname(directive: Entry) -> tuple[str, str] | None:
    match directive.name, directive.arguments, directive.all("answer"):
        case "template", ["IN", "ANY", name], [answer]:
            match "".join(answer.arguments).split():
                case [owner, _, "IN", "CNAME", target] if zone_name(owner) == zone_name(name):
                    return zone_name(name), zone_name(target)
    return None
