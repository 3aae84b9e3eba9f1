"""Files work as people save them, and what would break a promise is refused."""

import json

import pytest

from cluster_dns.model.answers.fact_key import FactKind
from cluster_dns.options.settings import parse
from support import installers
from support.rendering import refusal, target
from support.world import World

STOCK_HOSTS = """\
# The following lines are desirable for IPv6 capable hosts
   127.0.0.1\tlocalhost
255.255.255.255 broadcasthost
::1     ip6-localhost ip6-loopback
fe00::  ip6-localnet
fe80::1%lo0 localhost
"""


def test_a_stock_hosts_file_is_read():
    records = parse({"records": STOCK_HOSTS.replace("\n", "\r\n")}).rules.records
    assert (records["ip6-localnet"], records["localhost"]) == (("fe00::",), ("127.0.0.1",))


def test_an_indented_line_after_a_comment_is_read_in_any_table():
    typed = "a.example 10.0.0.2\n# the lab\n  b.example 10.0.0.3\n"
    assert (
        len(parse({"stub-domains": typed}).rules.stubs)
        == len(parse({"records": typed}).rules.records)
        == 2
    )


@pytest.mark.parametrize(
    ("typed", "names"),
    [
        ("10.0.0.7 db.example ; old box", ["db.example"]),
        ("; old\ndb.example: 10.0.0.7; was 10.0.0.6", ["db.example"]),
        ("10.0.0.7 db.example; db2.example", ["db.example", "db2.example"]),
        ("a=10.0.0.7; b=10.0.0.8", ["a", "b"]),
        ("10.0.0.7 a mx txt", ["a", "mx", "txt"]),
        ("mx 10.0.0.7", ["mx"]),
        ("a:\n  10.0.0.7 10.0.0.8\n*.b: [10.0.0.7]", ["a", "*.b"]),
        ('{"*.b": "10.0.0.7", *.c: 10.0.0.8}', ["*.b", "*.c"]),
        (".a.example: 10.0.0.7", ["a.example"]),
    ],
)
def test_records_are_told_from_comments_and_zone_file_lines(typed, names):
    assert list(parse({"records": typed}).rules.records) == names


@pytest.mark.parametrize(
    "typed",
    [".old.example: .example.com", "*.Old.Example.: *.example.com", "*.old.example=*.example.com"],
)
def test_a_suffix_is_rewritten(typed):
    assert parse({"rewrites": typed}).rules.rewrites == {"*.old.example": "*.example.com"}


@pytest.mark.parametrize(
    "typed",
    [
        "ads.example, a.ads.example tracker.example",
        '["ads.example", "*.tracker.example"]',
        f"\ufeff{STOCK_HOSTS}127.0.0.1 local\n0.0.0.0 0.0.0.0\n"
        "0.0.0.0 ADS.example#why\n:: tracker.example",
        "ads.example ; seen in com and net\ntracker.example;as on example.org",
        "ads.example; tracker.example // not in com",
        "0.0.0.0 ads.example ; example.org\ntracker.example CNAME . ; com",
        "||ads.example^ ! com\nSocial\ntracker.example",
        "[Adblock Plus]\n! Title: a list\n||ads.example^\n||tracker.example^",
    ],
)
def test_a_block_list_is_read_in_its_usual_formats(typed):
    assert parse({"blocked-domains": typed}).rules.blocked == {"ads.example", "tracker.example"}


def test_a_file_stays_as_it_was_typed():
    content = "// no comment\n\ta: *.b # c\n"
    assert parse({"files": "a.db: |\n  // no comment\n  \ta: *.b # c\n"}).files == {"a.db": content}
    assert (
        target({"files": json.dumps({"a.db": content})}).revision.config["data"]["a.db"] == content
    )


def pod_template(typed, provider="coredns"):
    return target({"pod-template": typed}, provider).revision.template


LIMITED = "{name: coredns, resources: {limits: {memory: 1Gi}}}"


@pytest.mark.parametrize(
    ("options", "is_tuned"),
    [
        ({}, True),
        ({"resources": "limits: {memory: 170Mi}"}, False),
        ({"pod-template": f"spec: {{containers: [{LIMITED}]}}"}, False),
    ],
)
def test_coredns_trades_memory_for_speed_only_where_it_has_no_limit(options, is_tuned):
    assert ("GOGC" in str(target(options).revision.template)) == is_tuned


def test_a_pod_templates_values_get_the_types_that_kubernetes_wants():
    typed = """
spec:
  template:
    metadata: {annotations: {scrape: true, port: 9153, empty: "", word: "null"}}
    spec:
      enableServiceLinks: yes
      volumes: [{name: mine, secret: {secretName: no, defaultMode: 0440}}]
      containers:
        - {name: coredns, env: [{name: A, value: 1.10}], livenessProbe: {httpGet: {port: 8081}}}
        - {name: dnsmasq, env: [{name: B, value: b}]}
"""
    template = pod_template(typed)
    marks = {"scrape": "true", "port": "9153", "empty": "", "word": "null"}
    assert marks.items() <= template["metadata"]["annotations"].items()
    assert template["spec"]["enableServiceLinks"] is True
    assert template["spec"]["volumes"][1]["secret"] == {"secretName": "no", "defaultMode": 0o440}
    [container] = template["spec"]["containers"]
    assert container["env"][-1] == {"name": "A", "value": "1.10"}
    assert container["livenessProbe"]["httpGet"] == {"path": "/health", "port": 8081}
    assert pod_template(typed, "kube-dns")["spec"]["containers"][1]["env"][0]["name"] == "B"


def in_container(fields):
    return f"spec: {{containers: [{{name: coredns, {fields}}}]}}"


@pytest.mark.parametrize(
    ("option", "value", "expected"),
    [
        ("records", "a.example. DNAME b.example.", "serve that zone whole"),
        (
            "records",
            "a 10.0.0.1\nb.example. IN SRV 1 2",
            'line 2: "b.example. IN SRV 1 2" is no record',
        ),
        ("records", "@ IN A 10.0.0.1", "begin with e.g. $ORIGIN"),
        ("records", "$INCLUDE /etc/passwd", "cannot be used here"),
        ("records", "a. CNAME b.\n10.0.0.1 a", "has a CNAME and another record"),
        ("records", "".join(f"10.0.{n // 250}.{n % 250} a\n" for n in range(20_000)), "keep fewer"),
        ("records", "".join(f"a{n}. TXT x\n" for n in range(2_001)), "over 2,000 wildcards"),
        ("records", "a TXT (\n" + "x\n" * 100_000, "does not end"),
        ("rewrites", "*.a.example: b.example", "only one of"),
        ("blocked-domains", "# ads\n10.0.0.1", 'line 2: "10.0.0.1" is not a DNS name'),
        ("blocked-domains", "a.example, 10.0.0.1", '"10.0.0.1" is not a DNS name'),
        ("blocked-domains", "ads.example, com", '"com" is a whole top-level domain'),
        ("blocked-domains", "ads.example seen in com", '"seen" is a whole top-level domain'),
        ("blocked-domains", "0.0.0.0 ads.example net", '"net" is a whole top-level domain'),
        ("blocked-domains", "ads.example ; example.org", "may be a comment; use a comma"),
        ("blocked-domains", "news.example##.banner", "does not block a whole domain"),
        ("records", "db 10.0.0.7; web 10.0.0.8", "could be a record or a comment"),
        ("records", "10.0.0.7 db; 10.0.0.8 web", "could be a record or a comment"),
        ("records", "www IN A 10.0.0.7", "begin with e.g. $ORIGIN"),
        ("records", "www.a.example. CNAME web", "begin with e.g. $ORIGIN"),
        ("records", "$ORIGIN a.example.\nwww.a.example A 10.0.0.7", "its zone a second time"),
        ("records", "a.example. 86400 IN ALIAS b.example.", "ALIAS is a provider's own type"),
        ("records", "a.example. 86400 IN WEIRD b", "is no record"),
        ("records", "*.a.example CNAME www.a.example.", "leads back to itself"),
        ("upstreams", "none, 10.0.0.2", "keep one or the other"),
        ("upstreams", "tcp://10.0.0.2, 10.0.0.3", "give it to all or none"),
        ("stub-domains", "a.example: dns/absent", "there is no Service dns/absent"),
        ("required-names", "a.example MZ", "is no address or record type"),
        ("required-names", "a.example A 10.0.0", "is not the data of a record of type A"),
        ("blocked-domains", "".join(f"a{n}.example\n" for n in range(25_001)), "over 25,000"),
        ("forward-policy", "fastest", "use random, round-robin or sequential"),
        ("upstream-ca", "-----BEGIN CERTIFICATE-----\nAAAA\n-----END CERTIFICATE-----", "damaged"),
        ("upstream-ca", "-----BEGIN PRIVATE KEY-----\nsecret", "give only the CA's certificates"),
        ("upstream-ca", "/etc/ssl/ca.pem", "use e.g. upstream-ca=@ca.pem"),
        ("files", "../a: b", "not a file's name"),
        ("files", "Corefile: b", "cluster-dns's own file"),
        ("corefile-extra", "log\n}", "line 2: a } closes nothing"),
        ("corefile-extra", ".:53 {\nwhoami\n}", "has a block for . already"),
        ("corefile-extra", "local {\nwhoami\n}", "would hide the cluster's own names"),
        ("corefile-extra", "template ANY AAAA {\nrcode NOERROR\n}", "would hide"),
        ("corefile-extra", "hosts {\n10.0.0.1 a\n}", "would hide"),
        ("pod-template", "spec: {imagePullSecret: []}", "use imagePullSecrets"),
        ("pod-template", "spec: {volumes: {name: a}}", "takes a list"),
        ("pod-template", "metadata: {labels: {k8s-app: other}}", "the label k8s-app"),
        ("pod-template", "metadata: {labels: {cluster-dns/role: null}}", "cluster-dns/role"),
        ("pod-template", "metadata: null", "the label"),
        ("pod-template", "spec: null", "take that out"),
        ("pod-template", "spec: {terminationGracePeriodSeconds: 1}", "drain"),
        ("pod-template", "spec: {hostNetwork: true}", "hostNetwork"),
        ("pod-template", "spec: {dnsPolicy: ClusterFirst}", "would loop"),
        ("pod-template", "spec: {volumes: [{name: config, $patch: delete}]}", "holds the config"),
        ("pod-template", json.dumps({"spec": {"affinity": installers.REPELS}}), "beside the old"),
        ("pod-template", "spec: {containers: [{name: dns}]}", "name one of coredns"),
        ("pod-template", in_container("lifecycle: null"), "the lifecycle of coredns"),
        ("pod-template", in_container("readinessProbe: {periodSeconds: 30}"), "drain"),
        ("pod-template", in_container("image: mine:1"), "coredns-image"),
    ],
    ids=lambda value: value[:30],
)
def test_a_wrong_value_is_refused_with_its_remedy(option, value, expected):
    assert expected in refusal(option, value)


@pytest.mark.parametrize(
    ("option", "value"),
    [
        ("blocked-domains", "*.local"),
        ("blocked-domains", "default.svc.cluster.local"),
        ("records", "*.local 10.0.0.1"),
        ("records", "*.svc.cluster.local TXT a"),
        ("rewrites", "*.cluster.local *.example"),
        ("stub-domains", "svc.cluster.local 10.0.0.2"),
        ("delegated-zones", "shop: shop.svc.cluster.local"),
    ],
)
def test_nothing_but_a_corefile_can_hide_the_clusters_domain(option, value):
    message = World().hook({option: value}).message
    assert message.startswith(f"{option}: ")
    assert "the cluster's own domain" in message


@pytest.mark.parametrize(
    ("options", "kind"),
    [
        ({"rewrites": "*.a.example *.b.example"}, FactKind.REWRITE),
        ({"records": "a.example CNAME b.example."}, FactKind.ZONE_RECORD),
        ({"records": "*.a.example TXT a"}, FactKind.ZONE_RECORD),
        ({"records": "*.a.example ::1", "stub-domains": "b.a.example ::1"}, FactKind.RECORD),
        ({"forward-policy": "round-robin"}, FactKind.FORWARD_POLICY),
        ({"corefile-extra": "whoami"}, FactKind.DIRECTIVE),
    ],
)
def test_what_dnsmasq_cannot_express_is_a_loss(options, kind):
    assert [loss.kind for loss in target(options, "kube-dns").lost] == [kind]
    assert World().hook(options | {"dns-provider": "kube-dns"}).has("ChangeHeld")


def test_what_dnsmasq_can_express_of_an_extra_is_carried_over():
    found = target({"corefile-extra": "cache 5\na.example {\nforward . 10.0.0.2\n}"}, "kube-dns")
    assert (found.lost, found.revision.config["data"]["stubDomains"]) == (
        (),
        '{"a.example": ["10.0.0.2"]}',
    )


EXPORTS = {
    "bind": "$ORIGIN a.example.\n$TTL 60\n@ SOA ns admin 1 1 1 1 1\n NS ns\n{}",
    "no-origin": "a.example. 60 IN SOA ns.b.example. admin.b.example. 1 1 1 1 1\n{}",
    "no-dots": ";; Domain: a.example\na.example\t60\tIN\tSOA\tb. c. 1 1 1 1 1\n{}",
}
BODY = """www 60 IN A 10.0.0.7
a.example. 60 IN CAA 0 issue "ca.example"
sub 60 IN NS ns.b.example.
a.example. 60 IN RRSIG A 13 2 60 20300101000000 20200101000000 1 a.example. AAAA
"""


@pytest.mark.parametrize("export", EXPORTS.values(), ids=EXPORTS)
def test_a_zone_is_taken_as_providers_export_it(export):
    settings = parse({"records": export.format(BODY)})
    assert settings.rules.records == {"www.a.example": ("10.0.0.7",)}
    assert settings.rules.other_records == {
        ("a.example", "CAA"): ('0 issue "ca.example"',),
        ("sub.a.example", "NS"): ("ns.b.example.",),
    }
    assert settings.notes[0].cause.startswith("records: 1 line skipped, the first on line ")


@pytest.mark.parametrize("typed", ["*.zip", "||zip^", "local=/zip/", "*.zip CNAME ."])
def test_a_top_level_domain_can_be_blocked_on_purpose(typed):
    assert parse({"blocked-domains": typed}).rules.blocked == {"zip"}


@pytest.mark.parametrize("origin", ["0.0.0.0.8.b.d.0.1.0.0.2.ip6.arpa", "in-addr.arpa"])
def test_a_reverse_name_that_looks_like_an_address_is_no_hosts_line(origin):
    rules = parse({"records": f"$ORIGIN {origin}.\n7.0.0.0 IN PTR www.example.com."}).rules
    assert (rules.records, rules.other_records) == (
        {},
        {(f"7.0.0.0.{origin}", "PTR"): ("www.example.com.",)},
    )


@pytest.mark.parametrize(
    "line",
    [
        *("||x.example^$important", "local=/x.example/", "address=/x.example/0.0.0.0"),
        *(
            'local-zone: "x.example." always_nxdomain',
            "*.x.example CNAME .",
            "0.0.0.0 x.example#ad",
        ),
    ],
)
def test_each_format_of_block_list_is_taken(line):
    settings = parse({"blocked-domains": f"a.example\n{line}"})
    assert (settings.rules.blocked, settings.notes) == ({"a.example", "x.example"}, ())


@pytest.mark.parametrize(
    "line",
    [
        *(
            "-x.example",
            "x.example##.banner",
            "x.example#@#.ad",
            "@@||x.example^",
            "||x.example/ads",
        ),
        *("||x.example^$third-party", "server=/x.example/10.0.0.2", "address=/x.example/10.0.0.7"),
    ],
)
def test_a_line_that_blocks_no_whole_domain_is_skipped_and_shown(line):
    world, options = World(), {"blocked-domains": f"a.example\n{line}"}
    assert parse(options).rules.blocked == {"a.example"}
    assert world.hook(options).has("LinesSkipped", "blocked-domains: 1 line")
    assert f'on line 2: "{line}"' in world.findings


@pytest.mark.parametrize(
    "typed",
    [
        "a.example, B.example. mx 10 mail.example, 10.0.0.7, c.example ::1",
        "- a.example\r\n- b.example MX 10 Mail.example. # a\r\n- 10.0.0.7\r\n- c.example ::1",
        '["a.example", "b.example MX 10 mail.example", "10.0.0.7", "c.example ::1"]',
    ],
)
def test_required_names_as_people_type_them(typed):
    found = parse({"required-names": typed}).required_names
    assert [f"{each} {each.answer}".lower().strip() for each in found] == [
        *("a.example", "b.example mx 10 mail.example.", "7.0.0.10.in-addr.arpa ptr"),
        "c.example aaaa ::1",
    ]


def test_a_large_block_list_gets_its_memory_or_names_the_limit():
    options = {"blocked-domains": "\n".join(f"a{n}.example" for n in range(24_000))}
    [container] = target(options).revision.template["spec"]["containers"]
    assert container["resources"]["requests"]["memory"] == "130Mi"
    [note] = target(options | {"resources": "limits: {memory: 170Mi}"}).hazards
    assert note.format().endswith("raise it to 200Mi")
