import contextlib
import json
import os
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cluster_dns import templates
from cluster_dns.dns.corefile import syntax
from cluster_dns.dns.providers import inherit
from cluster_dns.model.answers.fact_key import FactKey, FactKind
from cluster_dns.model.findings.messages import InputError, StatusError
from cluster_dns.options.settings import parse
from support import installers
from support.rendering import corefile, target
from support.world import World

GOLDEN = Path(__file__).with_name("golden")
EVERYTHING = {
    "upstreams": "tls://9.9.9.9#dns.quad9.net",
    "stub-domains": "corp.example: [10.0.0.2, '[fd00::3]:5353']\nlocal: 10.0.0.4",
    "records": "db.example: 10.0.0.7\nhost.corp.example: 10.0.0.8",
    "rewrites": "a.example: a.default.svc.cluster.local\nb.example: b.corp.example",
    "cache-ttl": 10,
    "log-queries": True,
}
NEWEST = installers.corefile("multisocket\ntimeouts {\nidle 5m\n}").replace(
    "cache 30", "cache 30 {\nkeepttl\ndisable denial\n}"
)
CASES = {
    **{
        f"built-in-{v}": {"coredns-image": v}
        for v in ("1.9.3", "1.9.4", "1.13.0", "1.13.2", "1.14.7")
    },
    **{
        f"fitted-{v}": {"coredns-image": v, "corefile": NEWEST}
        for v in ("1.9.3", "1.10.0", "1.10.1", "1.12.0")
    },
    "every-option": EVERYTHING,
    "two-tls-names": {"upstreams": "tls://9.9.9.9#a.example tls://1.1.1.1:8853#b.example"},
}


@pytest.mark.parametrize("name", CASES)
def test_golden_corefile(name):
    path = GOLDEN / f"{name}.Corefile"
    if os.environ.get("UPDATE_GOLDEN"):
        path.write_text(corefile(CASES[name]))
    assert corefile(CASES[name]) == path.read_text()


def test_a_directive_that_changes_answers_is_a_loss_on_an_older_release():
    text = installers.corefile("view inside {\nexpr true\n}")
    assert target({"corefile": text, "coredns-image": "1.9.4"}).lost == (
        FactKey(FactKind.NEWER_DIRECTIVE, "view", "1.10.0"),
    )
    assert target({"corefile": text, "coredns-image": "1.10.0"}).lost == ()
    held = World().hook({"corefile": text, "coredns-image": "1.9.4"})
    assert "set coredns-image=pinned" in held.message
    with pytest.raises(StatusError, match="one TLS server name"):
        target(CASES["two-tls-names"] | {"coredns-image": "1.13.1"})


def test_a_plugin_that_a_release_removed_holds_the_upgrade():
    data = {"Corefile": installers.corefile("federation {\nprod prod.example\n}")}
    world = World(installers.plain(data=data, image="coredns/coredns:1.6.9"))
    assert world.hook({}).level == "active"
    held = world.hook({"coredns-image": "pinned"}).message
    assert "`federation` (removed in CoreDNS 1.7.0); keep coredns-image before 1.7.0" in held


def test_a_release_without_the_ready_plugin_is_probed_by_its_health():
    revision = target({"corefile": installers.corefile(), "coredns-image": "1.3.1"}).revision
    assert "ready" not in revision.config["data"]["Corefile"]
    probe = revision.template["spec"]["containers"][0]["readinessProbe"]
    assert probe["httpGet"] == {"path": "/health", "port": 8080}


def test_the_transfer_plugin_goes_back_into_the_plugin_whose_zone_it_is():
    text = installers.corefile("file /z z.example\ntransfer z.example {\nto 10.0.0.9\n}")
    old = corefile({"corefile": text, "coredns-image": "1.7.1"})
    assert "file /z z.example {\n        transfer to 10.0.0.9\n" in old
    assert old.count("transfer") == 1


def test_multicluster_gets_the_right_to_service_imports():
    text = installers.corefile().replace("pods insecure", "multicluster clusterset.local")
    assert "serviceimports" in str(target({"corefile": text}).revision.access)
    assert "serviceimports" not in str(target({}).revision.access)


@pytest.mark.parametrize("release", ["1.8.4", "1.13.2", "1.14.7"])
def test_nothing_in_the_built_in_corefile_counts_as_a_customisation(release):
    assert inherit.served_by(target({"coredns-image": release}).revision, 53).extras == {}


def test_the_status_says_when_the_operators_failover_would_flood():
    forward = "forward . /etc/resolv.conf"
    text = installers.corefile().replace(forward, f"{forward} {{\nfailover SERVFAIL\n}}")
    world = World(installers.plain(data={"Corefile": text}, image="coredns/coredns:1.14.2"))
    assert world.hook({}).has("FailoverFloods")
    assert world.hook({"coredns-image": "pinned"}).only_serves(1)


def test_a_metrics_container_beside_kube_dns_holds_the_takeover():
    status = World(installers.gke(with_exporter=True)).hook({})
    assert status.has("ChangeHeld", "the container prometheus-to-sd")


def test_what_is_not_understood_is_kept():
    kept = '    madeup "a # b" {$HOME} { # why\n'
    kept += '        nested {\n            deep "x\\"y"\n        }\n    }\n'
    text = corefile({"corefile": f"# top\n. {{\n{kept}}}\nimport *.server\n", "cache-ttl": 5})
    assert kept in text
    assert text.startswith("# top\n")
    assert text.endswith("import *.server\n")


@pytest.mark.parametrize(
    "text",
    [
        ".:53\nforward . 1.1.1.1",
        "\ufeff.:53\r\n{\r\n\tforward . 1.1.1.1\r\n}",
        ".:53 { forward . 1.1.1.1 }",
    ],
)
def test_a_corefile_is_read_however_it_is_laid_out(text):
    assert syntax.dump(syntax.parse(text)) == ".:53 {\n    forward . 1.1.1.1\n}\n"


@pytest.mark.parametrize("provider", ["coredns", "kube-dns"])
def test_what_is_rendered_reads_back_as_the_options(provider):
    options = EVERYTHING | {"upstreams": "1.1.1.1 1.0.0.1 8.8.8.8 [::1]:54"}
    asked, served = parse(options).rules, inherit.served_by(target(options, provider).revision, 53)
    assert (served.upstreams, served.stubs, served.records) == (
        asked.upstreams,
        asked.stubs,
        asked.records,
    )
    assert served.rewrites == (asked.rewrites if provider == "coredns" else {})
    assert served.extras == {}


tokens = st.sampled_from(
    [
        *(
            "{",
            "}",
            "\n",
            "\n",
            "\n",
            ".",
            ".:53",
            "a.example,",
            "cluster.local",
            "(s)",
            "s",
            '"',
            '"a b"',
        ),
        *(
            "#",
            "\\",
            "import",
            "forward",
            "hosts",
            "cache",
            "rewrite",
            "name",
            "kubernetes",
            "health",
        ),
        *(
            "lameduck",
            "template",
            "IN",
            "ANY",
            "answer",
            "10.0.0.1",
            "tls://::1",
            "30",
            "denial",
            "{$X}",
        ),
    ]
)
soup = st.lists(tokens | st.text(max_size=3), max_size=30).map(" ".join)


@settings(max_examples=1500)
@given(soup | soup.map(lambda inner: f". {{\n{inner}\n}}"))
def test_any_text_is_parsed_stably_or_refused_with_a_line(text):
    try:
        once = syntax.dump(syntax.parse(text))
    except InputError as error:
        line = error.line
    else:
        assert syntax.dump(syntax.parse(once)) == once
        for provider in ("coredns", "kube-dns"):
            with contextlib.suppress(StatusError):  # and no other exception
                inherit.served_by(target(EVERYTHING | {"corefile": text}, provider).revision, 53)
        return
    assert line > 0


@given(
    st.recursive(
        st.text(),
        lambda inner: st.lists(inner) | st.dictionaries(st.text(max_size=9), inner),
        max_leaves=5,
    )
)
def test_any_value_passes_through_a_template_unchanged(value):
    rendered = templates.manifests("common/access.yaml.j2", name="x", rules=value)
    assert json.dumps(rendered[1]["rules"]) == json.dumps(value)
