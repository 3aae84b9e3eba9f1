"""Options that mean the same under every provider, with the answers that they should give."""

from cluster_dns.model.state.revision import Grant
from lab.queries import API_NAME
from lab.upstream import ANSWER
from support.corefiles import CORP

RECORDS = r"""
*.apps.example.com: 192.0.2.20
192.0.2.21 own.apps.example.com ; the old box
$ORIGIN example.com.
$TTL 1h
@   IN SOA ns admin ( 1 ; serial
        2 3 4 5 )
    IN NS ns
    IN MX 10 mail
mail    A    192.0.2.25
        AAAA 2001:db8::25
www 60 IN CNAME mail
_ldap._tcp SRV 0 5 389 mail
note TXT "a \"b\" {{ .Name }} {$HOME} ; # \\ é" "two"
9.2.0.192.in-addr.arpa. PTR mail
"""
ANSWERS = {
    "a.apps.example.com": "192.0.2.20",
    "a.b.apps.example.com": "192.0.2.20",
    "a.apps.example.com AAAA": "NOERROR",
    "own.apps.example.com": "192.0.2.21",
    "example.com MX": "10 mail.example.com.",
    "mail.example.com AAAA": "2001:db8::25",
    "www.example.com": "192.0.2.25",
    "www.example.com CNAME": "mail.example.com.",
    "_ldap._tcp.example.com SRV": "0 5 389 mail.example.com.",
    "note.example.com TXT": r'"a \"b\" {{ .Name }} {$HOME} ; # \\ \195\169" "two"',
    "9.2.0.192.in-addr.arpa PTR": "mail.example.com.",
    # No record hides its siblings, its children, its parent or the name's other types.
    **dict.fromkeys(("sibling.example.com", "a.mail.example.com", "apps.example.com"), ANSWER),
    **dict.fromkeys(("example.com", "note.example.com"), ANSWER),
    "box": "NXDOMAIN",
    API_NAME: "10.152.183.1",
}


def precedence(stub):
    return {
        "blocked-domains": f"ads.w.{CORP}",
        "records": f"192.0.2.2 one.w.{CORP} one.ads.w.{CORP}\n192.0.2.3 *.w.{CORP}",
        "delegated-zones": f"shop: [team.{CORP}, web.{CORP}]\nblog: blog.web.{CORP}",
        "stub-domains": f"{CORP}: {stub}\nlab.ads.w.{CORP}: {stub}",
    }


TENANTS = (
    Grant(f"team.{CORP}", "A", "10.152.183.1", application="shop"),
    Grant(f"*.web.{CORP}", "A", "192.0.2.4", application="shop"),
    Grant(f"www.blog.web.{CORP}", "A", "192.0.2.5", application="blog"),
)
PRECEDENCE = {
    **{f"{label}ads.w.{CORP}": "NXDOMAIN" for label in ("", "one.", "a.", "a.lab.")},
    f"one.w.{CORP}": "192.0.2.2",
    f"a.w.{CORP}": "192.0.2.3",
    f"team.{CORP}": "10.152.183.1",
    f"team.{CORP} AAAA": "NOERROR",
    f"a.web.{CORP}": "192.0.2.4",
    # The narrower zone is another tenant's, so the wildcard leaves its names to the forwarder.
    **{f"{label}blog.web.{CORP}": "192.0.2.8" for label in ("", "a.", "a.b.")},
    **{f"{label}.web.{CORP}": "192.0.2.4" for label in ("myblog", "log", "blog.a", "b")},
    f"www.blog.web.{CORP}": "192.0.2.5",
    "1.183.152.10.in-addr.arpa PTR": f"{API_NAME}.",  # which a delegated record must not take
    f"a.team.{CORP}": "192.0.2.8",
    f"a.{CORP}": "192.0.2.8",
    "a.example.com": ANSWER,
}
