import json

import pytest
from hypothesis import given

from cluster_dns.model.answers.rules import Resolver
from cluster_dns.model.findings.messages import StatusError
from cluster_dns.model.findings.redaction import redact
from cluster_dns.model.objects import images
from cluster_dns.options.settings import parse
from support.rendering import hostile, refusal, target, words
from support.world import World

TWO = (Resolver("10.0.0.2"), Resolver("fd00::3", 5353))


@pytest.mark.parametrize("typed", ["coredns", " Core-DNS\n", "CORE_DNS", "\ufeffcoredns\r\n"])
def test_a_provider_is_matched_loosely(typed):
    assert parse({"dns-provider": typed}).provider == "coredns"
    assert parse({"dns-provider": "KubeDNS"}).provider == "kube-dns"


@pytest.mark.parametrize(
    "typed",
    [
        "10.0.0.2,[fd00::3]:5353",
        "10.0.0.2:53  [FD00:0::3]:5353 10.0.0.2",
        "\ufeff# ours\r\n10.0.0.2 # main\r\n\r\n\t[fd00::3]:5353\r\n",
        "- 10.0.0.2\n- '[fd00::3]:5353'",
        '["10.0.0.2", "[fd00::3]:5353"]',
        "[10.0.0.2, [fd00::3]:5353]",
        "10.0.0.2; fd00::3#5353",
    ],
)
def test_a_list_is_read_however_it_is_typed(typed):
    assert parse({"upstreams": typed}).rules.upstreams == TWO


@pytest.mark.parametrize(
    "typed",
    [
        "no: [10.0.0.2, '[fd00::3]:5353']\n1.10: 10.0.0.9",
        '// ours\n{"NO.":["10.0.0.2","[fd00::3]:5353"],\n\t"1.10":"10.0.0.9"}',
        "---\r\nno:\r\n\t- 10.0.0.2  # main\r\n\t- '[fd00::3]:5353'\r\n\r\n.1.10: [10.0.0.9]\r\n",
        "no=10.0.0.2,[fd00::3]:5353, 1.10=10.0.0.9",
        "no 10.0.0.2 [fd00::3]:5353\n1.10\t10.0.0.9",
        "- no: 10.0.0.2, [fd00::3]:5353\n- 1.10: 10.0.0.9",
    ],
)
def test_a_table_is_read_however_it_is_typed_and_nothing_is_retyped(typed):
    assert parse({"stub-domains": typed}).rules.stubs == {
        "no": TWO,
        "1.10": (Resolver("10.0.0.9"),),
    }


@pytest.mark.parametrize(
    "typed",
    ["Bücher.example.: [10.0.0.7, '::1']", "10.0.0.7\tbücher。example # shop\n::1 BÜCHER.example"],
)
def test_records_are_yaml_or_a_hosts_file(typed):
    assert parse({"records": typed}).rules.records == {"xn--bcher-kva.example": ("10.0.0.7", "::1")}


@pytest.mark.parametrize(
    ("option", "value", "expected"),
    [
        ("upstreams", "8.8.8", '"8.8.8" is not an address; use e.g. 8.8.8.8 or 8.8.8.8:53'),
        ("upstreams", "1.1.1.1\n1.1.1.1:99999", "line 2: "),
        ("upstreams", "tls://9.9.9.9", "lacks the name on its certificate"),
        ("upstreams", "fe80::1%eth0", "which a pod cannot use"),
        ("upstreams", " ".join(f"10.0.0.{n}" for n in range(16)), "keep 15 at most"),
        (
            "stub-domains",
            "a.example: 10.0.0.1\nA.example.: 10.0.0.2",
            'line 2: "A.example." is given twice',
        ),
        ("stub-domains", "a.example: 10.0.0.1\nb.example:", 'line 2: "b.example" has no value'),
        ("stub-domains", "{a.example: [10.0.0.1}", "not YAML or JSON"),
        ("stub-domains", "a: 10.0.0.1\n---\nb: 10.0.0.1", "a second YAML document"),
        ("records", "a.*.example 10.0.0.1", "not a DNS name"),
        ("records", "10.0.0.1", "needs both a name and an address"),
        ("records", "a.example 010.0.0.1", "not an address"),
        ("records", "a.example 10.0.0.1\0", "control character"),
        ("rewrites", "a: b\nb: a", "which is rewritten too"),
        ("replicas", "0", "from 1 to 1000; use e.g. 3, auto, proportional or unmanaged"),
        ("resources", "requests: {memory: 70}", "add a unit"),
        ("resources", "requests: {memory: 70m}", "such as 70Mi"),
        ("resources", "{requests: {cpu: 1}, limits: {cpu: 500m}}", "above its limit"),
        ("resources", "cordns: {}", '"cordns" is not one of'),
        ("tolerations", "{key: a, tolerationSeconds: 5}", "needs `effect: NoExecute`"),
        ("node-selector", "pool: [a, b]", "a single value"),
        ("autoscaler", "{min: 5, max: 2}", "min is above max"),
        ("autoscaler", "nodesToReplicas: [1, 2]", "list of pairs"),
        ("coredns-image", "coredns/coredns", "has no tag"),
        ("service-ip", "10.0.0.1 10.0.0.2", "one family"),
        ("cache-ttl", -1, "from 0 to 86400"),
        ("corefile", ".:53 {\n errors\n}\n}", "line 4: a } closes nothing"),
        ("corefile", "(a) {\nimport a\n}\n. {\nimport a\n}", "without end"),
    ],
)
def test_a_wrong_value_names_the_option_the_place_and_the_remedy(option, value, expected):
    assert expected in refusal(option, value)


def test_what_is_too_large_is_refused_before_it_is_expanded():
    bomb = "a0: &a0 [1, 1, 1, 1, 1, 1, 1, 1, 1]\n" + "".join(
        f"a{n}: &a{n} [{', '.join([f'*a{n - 1}'] * 9)}]\n" for n in range(1, 30)
    )
    assert "over 100,000 values" in refusal("stub-domains", bomb)
    assert "nest" in refusal("resources", "[" * 100_000)
    assert "over 1,000,000 characters" in refusal("records", "x" * 1_000_001)
    assert "over 2,000 entries" in refusal(
        "stub-domains", json.dumps({f"z{n}": "::1" for n in range(2001)})
    )
    wide = "".join(f"10.0.0.1 {'a' * 25}{n}.example\n" for n in range(19_000))
    assert (
        World()
        .hook({"records": wide})
        .leads_with("InvalidOption", "records: the config would take ")
    )


def test_yaml_anchors_within_bounds_work():
    stubs = parse({"stub-domains": "a: &both [10.0.0.2, '[fd00::3]:5353']\nb: *both"}).rules.stubs
    assert stubs == {"a": TWO, "b": TWO}


def test_placement_values_stay_text():
    settings = parse({"node-selector": "a: no\nb: 1.10", "tolerations": "x=010:noschedule, y"})
    assert settings.node_selector == {"a": "no", "b": "1.10"}
    assert settings.tolerations == (
        {"key": "x", "operator": "Equal", "value": "010", "effect": "NoSchedule"},
        {"key": "y", "operator": "Exists"},
    )


PINNED = "registry.k8s.io/coredns/coredns:v1.14.7"
THEIRS = "rocks.example:443/cdk/coredns/coredns:1.11.1"
FLAT = "m.example/k8s/coredns:v1.8.4"
VENDORS = "ghcr.io/canonical/coredns:1.14.6-ck0"
STOCK = "rocks.canonical.com:443/cdk"


@pytest.mark.parametrize(
    ("asked", "inherited", "mirror", "named_by_cluster", "expected"),
    [
        ("", "", "", "", PINNED),
        ("", THEIRS, "", "c.example", THEIRS),
        ("", THEIRS, "m.example:5000/a", "", "m.example:5000/a/coredns/coredns:1.11.1"),
        ("", "", "", "c.example", "c.example/coredns/coredns:v1.14.7"),
        # A mirror of upstream is kept, and only the tag changes.
        ("pinned", THEIRS, "", "c.example", THEIRS.replace("1.11.1", "1.14.7")),
        ("1.12.1", FLAT, "", "", "m.example/k8s/coredns:v1.12.1"),
        ("pinned", f"{FLAT}@sha256:0a", "", "", "m.example/k8s/coredns:v1.14.7"),
        ("pinned", FLAT, "m.example/k8s", "", "m.example/k8s/coredns:v1.14.7"),
        ("", FLAT, "n.example/k8s", "", "n.example/k8s/coredns:v1.8.4"),
        # A vendor's repository has only the vendor's builds.
        ("pinned", VENDORS, "", "", PINNED),
        ("1.14.7-ck1", VENDORS, "", "", "ghcr.io/canonical/coredns:1.14.7-ck1"),
        ("pinned", "k8s.gcr.io/coredns:1.7.0", "", "", PINNED),
        # Canonical's stock mirrors hold only what Canonical deploys.
        ("", "", "", STOCK, PINNED),
        ("", "", "", "ghcr.io/canonical/cdk", PINNED),
        ("pinned", f"{STOCK}/coredns/coredns:1.9.4", "", STOCK, PINNED),
        ("", "", STOCK, "", f"{STOCK}/coredns/coredns:v1.14.7"),
        ("me/dns:1", THEIRS, "", "c.example", "me/dns:1"),
        ("me/dns:1", "", "m.example", "c.example", "m.example/me/dns:1"),
    ],
)
def test_what_is_set_beats_what_is_inherited(asked, inherited, mirror, named_by_cluster, expected):
    assert images.choose(PINNED, asked, inherited, mirror, named_by_cluster) == expected


def test_keys_in_a_corefile_are_not_shown():
    text = "route53 a:b {\n+    aws_access_key ID KEY\n}\nendpoint https://me:word@etcd\n"
    assert (
        redact(text)
        == "route53 a:b {\n+    aws_access_key REDACTED\n}\nendpoint https://REDACTED@etcd\n"
    )


# Each is a valid value with one hole, so that many examples get past the first check.
HOLES = [
    ("upstreams", "10.0.0.1@"),
    ("upstreams", "tls://10.0.0.1#dns@.example"),
    ("stub-domains", '{"a@.example": "10.0.0.1"}'),
    ("stub-domains", "a_b.example: 10.0.0.1@"),
    ("records", "10.0.0.1 a@"),
    ("records", "*.a@.example: 10.0.0.1"),
    ("records", 'a.example TXT "x@"'),
    ("records", "a.example. SRV 1 2 3 b@.example."),
    ("rewrites", "a.example: b@"),
    ("rewrites", "*.a@.example: *.b@.example"),
    ("blocked-domains", "a@.example"),
    ("forward-policy", "sequential@"),
    ("delegated-zones", "shop: a@.example"),
    ("files", '{"a@": "b@"}'),
    ("node-selector", "a: b@"),
    ("tolerations", "a=b@"),
    ("resources", "requests: {cpu: 1@}"),
    ("image-registry", "m.example@"),
    ("coredns-image", "me/coredns:v1.14.7@"),
    ("kube-dns-version", "1.26.7@"),
]


# A hole in one record may make room for a second, of another kind.
ANY_RECORD = {"hosts", "ttl", "reload", "fallthrough"}


def shape(value, path=""):
    if isinstance(value, dict) and not path.endswith(("nodeSelector", "tolerations")):
        return {found for key, item in value.items() for found in shape(item, f"{path}/{key}")}
    if isinstance(value, list):
        return {found for item in value for found in shape(item, path)}
    return {path}


@pytest.mark.parametrize("provider", ["coredns", "kube-dns"])
@pytest.mark.parametrize(("option", "pattern"), HOLES)
@given(text=hostile)
def test_a_value_adds_no_directive_argument_or_key(provider, option, pattern, text):
    plain = target({option: pattern.replace("@", "")}, provider).revision
    try:
        revision = target({option: pattern.replace("@", text)}, provider).revision
    except StatusError as error:
        message = error.finding.format()
    else:
        assert words(revision) <= words(plain) | {"--server", "--no-resolv"} | ANY_RECORD
        assert shape(revision.template) == shape(plain.template)
        return
    assert message.startswith(option)
