"""The everyday options, over the built-in Corefile and over an inherited one."""

import json
import ssl

import pytest
import trustme

from lab import releases
from lab.queries import API_NAME, ask
from lab.upstream import ANSWER, Resolver
from support import corefiles, everyday, installers
from support.corefiles import CORP, answer
from support.rendering import inherited_from

API = "10.152.183.1"


@pytest.fixture(params=["built-in", "inherited"])
def base(request, upstream):
    upstream()
    return (
        inherited_from(corefiles.files("hosts", "import")) if request.param == "inherited" else None
    )


@pytest.fixture
def stub():
    resolver = Resolver("10.1.0.1", answer="192.0.2.8")
    yield f"10.1.0.1:{resolver.port}"
    resolver.close()


def asked(pod, expected):
    return {question: answer(pod, *question.split()) for question in expected}


def test_each_kind_of_record_is_served_and_hides_no_other_name(serve, base):
    pod = serve({"records": everyday.RECORDS}, base)
    assert asked(pod, everyday.ANSWERS) == everyday.ANSWERS


def test_what_only_coredns_can_serve(serve, base):
    key = "k" * 255
    records = f"""\
out.example.com. 7 CNAME far.example.com.
*.any.example.com CNAME far.example.com.
*.any2.example.com TXT "any"
key.example.com TXT "{key}" "{key}"
short.example.com. 9 IN A 192.0.2.9
192.0.2.1 one.example.com two.example.com
"""
    pod = serve({"records": records}, base)
    expected = {
        "out.example.com": ANSWER,
        "out.example.com CNAME": "far.example.com.",
        "a.any.example.com CNAME": "far.example.com.",
        "a.any2.example.com TXT": '"any"',
    }
    assert asked(pod, expected) == expected
    assert str(ask(pod, "key.example.com", "TXT", tcp=True).answer[0][0]) == f'"{key}" "{key}"'
    assert (
        ask(pod, "short.example.com").answer[0].ttl <= 9 < ask(pod, "one.example.com").answer[0].ttl
    )


def test_a_suffix_rewrite_puts_the_name_back(serve, base, stub):
    rewrites = "*.old.example: *.default.svc.cluster.local\n.was.example: .example.org\n"
    rewrites += "*.far.example: *.far.example.com\n*.stub.example: *.lab.example.com"
    options = {"stub-domains": f"lab.example.com {stub}", "records": "db.example.org 192.0.2.7"}
    pod = serve(options | {"rewrites": rewrites}, base)
    expected = {
        "kubernetes.old.example": API,
        "db.was.example": "192.0.2.7",
        "a.b.far.example": ANSWER,
        "a.stub.example": "192.0.2.8",
        "old.example": "NXDOMAIN",
    }
    assert asked(pod, expected) == expected
    for name in list(expected)[:-1]:
        assert ask(pod, name).answer[0].name.to_text() == f"{name}."


def test_the_order_of_precedence(serve, base, stub):
    options = everyday.precedence(stub)
    options["rewrites"] = f"alias.w.{CORP}: {API_NAME}\n*.r.w.{CORP}: *.default.svc.cluster.local"
    options["records"] += f"\n192.0.2.5 mine.r.w.{CORP} *.deep.r.w.{CORP}"
    options["stub-domains"] += f"\nlab.w.{CORP}: {stub}"
    expected = everyday.PRECEDENCE | {
        f"alias.w.{CORP}": API,
        f"kubernetes.r.w.{CORP}": API,
        f"mine.r.w.{CORP}": "192.0.2.5",
        f"a.deep.r.w.{CORP}": "192.0.2.5",
        f"a.lab.w.{CORP}": "192.0.2.3",
    }
    assert asked(serve(options, base, everyday.TENANTS), expected) == expected


def test_a_name_that_the_base_lists_outranks_a_wildcard_and_its_patterns_do_not(serve, upstream):
    upstream()
    inherited = inherited_from(corefiles.files("hosts", "rewrite", "wildcard", "pattern"))
    expected = {f"db.{CORP}": "192.0.2.21", f"git.{CORP}": API}
    expected |= {f"{label}.{CORP}": "192.0.2.3" for label in ("a", "a.apps", "a.svc")}
    assert asked(serve({"records": f"*.{CORP}: 192.0.2.3"}, inherited), expected) == expected


def test_twenty_thousand_blocked_domains(serve, base):
    blocked = "".join(f"0.0.0.0 ads-{n}.example.com\n" for n in range(20_000))
    pod = serve({"blocked-domains": blocked, "cache-ttl": 5}, base)
    expected = {"ads-19999.example.com": "NXDOMAIN", "a.ads-0.example.com TXT": "NXDOMAIN"}
    expected |= {"ads.example.com": ANSWER, API_NAME: API}
    assert asked(pod, expected) == expected


def test_only_outside_names_lose_their_aaaa_answers(serve, upstream):
    outside = upstream()
    data = corefiles.files("hosts", "file")
    data |= {
        "hosts": "2001:db8::1 six.example.com",
        "zone.db": data["zone.db"] + "www AAAA 2001:db8::2\n",
    }
    options = {"filter-aaaa": True, "records": "mine.example.com 2001:db8::3"}
    pod = serve(options, inherited_from(data))
    expected = {
        "six.example.com AAAA": "2001:db8::1",
        f"www.zone.{CORP} AAAA": "2001:db8::2",
        "mine.example.com AAAA": "2001:db8::3",
        "2001-db8--4.default.pod.cluster.local AAAA": "2001:db8::4",
        "absent.svc.cluster.local AAAA": "NXDOMAIN",
    }
    filtered = ("a.example.com", "acluster.local", "local", "luster.local", f"azone.{CORP}", CORP)
    expected |= {f"{name} AAAA": "NOERROR" for name in filtered}
    assert asked(pod, expected) == expected
    assert not outside.asked.keys() & set(filtered)
    assert answer(pod, "a.example.com") == ANSWER


@pytest.mark.parametrize(("policy", "shares"), [("Sequential", [20, 0]), ("round_robin", [10, 10])])
def test_the_forward_policy_picks_the_resolver(serve, upstream, policy, shares):
    resolvers, names = [upstream(), upstream()], [f"a{n}.example.com" for n in range(20)]
    pod = serve({"forward-policy": policy, "corefile": installers.corefile()})
    assert {answer(pod, name) for name in names} == {ANSWER}
    assert [sum(each.asked[name] for name in names) for each in resolvers] == shares


def test_tls_resolvers_are_checked_against_the_given_certificates(serve, base):
    ours, other, context = trustme.CA(), trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    ours.issue_cert("dns.example").configure_cert(context)
    resolver = Resolver("10.1.0.1", answer="192.0.2.53", tls=context)
    stub = {"stub-domains": f"{CORP}: tls://10.1.0.1:{resolver.port}#dns.example"}
    pems = [each.cert_pem.bytes().decode() for each in (other, ours)]
    bundle = "\ufeffsubject=CN = Other\n{}\n# Ours\n{}".format(*pems).replace("\n", "\r\n")
    trusting, doubting = serve.all(
        *(serve.render(stub | {"upstream-ca": ca}, base) for ca in (bundle, pems[0]))
    )
    assert answer(trusting, f"a.{CORP}") == "192.0.2.53"
    assert answer(doubting, f"a.{CORP}") == "SERVFAIL"
    resolver.close()


def test_extra_directives_and_blocks_with_their_files(serve, base, stub):
    extra = f"""\
rewrite name api.example {API_NAME}
hosts {{
    192.0.2.6 extra.example
    fallthrough
}}
cache 4
import more.conf
zone.example {{
    file zone.example zone.example
}}
consul {{
    template IN A {{
        answer "{{{{ .Name }}}} 5 IN A 192.0.2.5"
    }}
}}
"""
    files = {
        "zone.example": corefiles.zone_file("zone.example", "192.0.2.30").replace(" ", "\t"),
        "more.conf": corefiles.wildcard("more.example", "192.0.2.31"),
    }
    pod = serve({"corefile-extra": extra, "files": json.dumps(files)}, base)
    expected = {"api.example": API, "extra.example": "192.0.2.6", "www.zone.example": "192.0.2.30"}
    expected |= {"a.more.example": "192.0.2.31", "a.consul": "192.0.2.5", "a.example.com": ANSWER}
    expected |= {f"db.{CORP}": "192.0.2.21"} if base else {}
    assert asked(pod, expected) == expected
    assert ask(pod, "b.example.com").answer[0].ttl <= 4


@pytest.mark.parametrize("release", [releases.DEFAULT])
def test_kube_dns_serves_the_same(serve, upstream, stub):
    first, second = upstream(), upstream()
    options = everyday.precedence(stub) | {"dns-provider": "kube-dns"}
    options["records"] += f"\n{everyday.RECORDS}"
    pod = serve(
        options | {"forward-policy": "sequential", "filter-aaaa": True}, None, everyday.TENANTS
    )
    expected = everyday.ANSWERS | everyday.PRECEDENCE
    assert asked(pod, expected) == expected
    assert (first.asked["sibling.example.com"], second.asked["sibling.example.com"]) == (1, 0)


@pytest.mark.parametrize("kind", ["A", "AAAA", "MX", "TXT", "SRV"])
def test_a_wildcard_cname_to_a_name_under_it_ends_there_for_every_type(serve, upstream, kind):
    upstream()
    pod = serve({"records": "*.shop.example CNAME www.shop.example.\nwww.shop.example A 192.0.2.9"})
    reply = ask(pod, "a.shop.example", kind)
    assert (reply.rcode(), str(reply.answer[0][0])) == (0, "www.shop.example.")


@pytest.mark.parametrize("network", ["192.0.2.0/24:53", "192.0.0.0/22"])
def test_a_stub_domain_replaces_the_forwarder_of_a_block_for_its_network(serve, upstream, network):
    upstream()
    old, new = (Resolver("10.1.0.1", answer=f"192.0.2.{n}", zones=("arpa",)) for n in (8, 9))
    block = f"{network} {{\nforward . 10.1.0.1:{old.port}\n}}"
    base = inherited_from({"Corefile": installers.corefile(top=block)})
    pod = serve({"stub-domains": f"2.0.192.in-addr.arpa 10.1.0.1:{new.port}"}, base)
    for name in ("7.2.0.192.in-addr.arpa", "7.1.0.192.in-addr.arpa"):
        ask(pod, name, "PTR")
    assert list(new.asked) == ["7.2.0.192.in-addr.arpa"]
    assert list(old.asked) == ["7.1.0.192.in-addr.arpa"] * ("/22" in network)
    for each in (old, new):
        each.close()
