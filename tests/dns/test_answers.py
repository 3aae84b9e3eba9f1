"""An option changes the answers for the names that it is about, and no others."""

import itertools
import json
import os
import random
import time

import dns.query
import pytest

from cluster_dns.dns import served
from cluster_dns.dns.providers import inherit
from cluster_dns.model.answers.fact_key import FactKey, FactKind
from cluster_dns.probing import network
from lab import releases
from lab.queries import API_NAME, ask
from lab.releases import as_numbers
from lab.upstream import ANSWER, Behaviour, Resolver
from support import corefiles, installers
from support.comparing import TRAITS, objections
from support.corefiles import CORP, NAMES, PARTS, THEIR_RESOLVER, answer, answers
from support.rendering import inherited_from

STUB_ANSWER, THEIR_ANSWER, RECORD_ANSWER = "192.0.2.8", "192.0.2.7", "192.0.2.99"
API_PTR = "1.183.152.10.in-addr.arpa"
CHANGES_PER_COREFILE = 5


@pytest.fixture
def stub(upstream):
    """Start the resolvers, and return the address of the one that no Corefile names yet."""
    upstream(zones=("example.com", "example.net"))
    stub = Resolver("10.1.0.1", answer=STUB_ANSWER, zones=("example.com", "in-addr.arpa"))
    theirs = Resolver(THEIR_RESOLVER, 53, answer=THEIR_ANSWER)
    yield f"10.1.0.1:{stub.port}"
    stub.close()
    theirs.close()


def base(*parts):
    return inherited_from(corefiles.files(*parts))


def before_and_after(serve, inherited, options):
    return serve.all(serve.render({}, inherited), serve.render(options, inherited))


def test_a_stub_domain_replaces_only_the_forwarder(serve, stub):
    pods = before_and_after(serve, base(*PARTS), {"stub-domains": f"{CORP} {stub}"})
    before, after = map(answers, pods)
    assert len(set(before.values())) == 12  # so each rule is at work
    assert after == before | {f"a.{CORP}": STUB_ANSWER}


def test_a_stub_for_a_reverse_zone_keeps_the_services_names(serve, stub):
    pod = serve({"stub-domains": f"10.in-addr.arpa {stub}"}, base())
    assert answer(pod, API_PTR, "PTR") == f"{API_NAME}."
    assert answer(pod, "9.9.9.10.in-addr.arpa") == STUB_ANSWER


def test_a_stub_domain_inside_the_clusters_domain_is_served(serve, upstream):
    upstream()
    theirs = Resolver("10.1.0.1", answer=STUB_ANSWER, zones=("consul.cluster.local",))
    pod = serve({"stub-domains": f"consul.cluster.local 10.1.0.1:{theirs.port}"})
    assert (answer(pod, "a.consul.cluster.local"), answer(pod, API_NAME)) == (
        STUB_ANSWER,
        "10.152.183.1",
    )
    theirs.close()


def test_a_record_wins_over_what_covered_its_name(serve, stub):
    labels = ("a.apps", "a.ads", "a.svc", "git", "db", "www.zone", "a.more")
    names = [*(f"{label}.{CORP}" for label in labels), "db.example.com"]
    pods = before_and_after(serve, base(*PARTS), {"records": f"{RECORD_ANSWER} {' '.join(names)}"})
    before, after = map(answers, pods)
    assert after == before | dict.fromkeys(names, RECORD_ANSWER)
    assert {answer(pods[1], name, "AAAA") for name in names} == {"NOERROR"}


def draw_change(dice, parts, before, stub):
    """Return options, and the answers that they should lead to."""
    options, expected = {}, dict(before)
    kinds = dice.sample(["stub-domains", "records", "rewrites", "cache-ttl"], dice.randint(1, 3))
    # An `acl` guards a name whoever answers it, and an imported block is a clash.
    free = [name for name in NAMES[:-1] if "secret" not in name and "team" not in name]
    recorded, rewritten = dice.sample(free, 2)
    if "stub-domains" in kinds:
        zone = dice.choice([CORP, CORP, f"apps.{CORP}", f"lab.{CORP}", "one.example.com"])
        zone = dice.choice([zone, zone, zone, "example.com"])
        own_block = {f"lab.{CORP}": "inner-block", "one.example.com": "shared-block"}.get(zone)
        moving = THEIR_ANSWER if own_block in parts else ANSWER  # only what its forwarder answered
        stays = {f"out.{CORP}"} if "rewrite-out" in parts else set()
        inside = (n for n in before if n.endswith(f".{zone}") and before[n] == moving)
        expected |= dict.fromkeys(set(inside) - stays, STUB_ANSWER)
        options["stub-domains"] = f"{zone} {stub}"
    if "records" in kinds:
        options["records"], expected[recorded] = f"{recorded} {RECORD_ANSWER}", RECORD_ANSWER
    if "rewrites" in kinds:
        options["rewrites"], expected[rewritten] = f"{rewritten} {API_NAME}", before[API_NAME]
    if "cache-ttl" in kinds:
        options["cache-ttl"] = dice.choice([0, 7])
    return options, expected


@pytest.mark.parametrize("seed", range(int(os.environ.get("COREFILES", 24))))
def test_drawn_changes_alter_only_what_they_name_and_raise_no_alarm(serve, stub, seed):
    dice = random.Random(seed)
    parts = dice.sample(PARTS, dice.randint(0, len(PARTS)))
    old = serve.render({}, inherited := base(*parts))
    [old_pod] = serve.all(old)
    before = answers(old_pod)
    changes = [draw_change(dice, parts, before, stub) for _ in range(CHANGES_PER_COREFILE)]
    revisions = [serve.render(options, inherited) for options, _ in changes]
    for (options, expected), new, pod in zip(
        changes, revisions, serve.all(*revisions), strict=True
    ):
        assert answers(pod) == expected, (parts, options)
        entries = options.get("records", "").split()[:1]
        assert objections(old, new, old_pod, pod, entries) == [], (parts, options)


@pytest.mark.parametrize("release", [releases.DEFAULT])
@pytest.mark.parametrize("provider", ["coredns", "kube-dns"])
@pytest.mark.parametrize("seed", range(int(os.environ.get("COREFILES", 24)) // 6))
def test_a_node_cache_changes_no_answer(serve, stub, provider, seed):
    dice = random.Random(seed)
    parts = dice.sample(PARTS, dice.randint(0, len(PARTS)))
    options = {
        "stub-domains": f"apps.{CORP} {stub}",
        "records": f'{dice.choice(NAMES[:-1])} {RECORD_ANSWER}\nnote.example. TXT "note"\n'
        + "".join(f"many.example 192.0.2.{number}\n" for number in range(1, 90)),
        "blocked-domains": "a.two.example.com",
        "filter-aaaa": seed % 2 == 1 and provider == "coredns",
        "upstreams": "none" if seed % 4 == 2 else "",
    }
    server = serve(options | {"dns-provider": provider}, base(*parts))
    names = [*NAMES, API_PTR, "note.example", "many.example", "absent.svc.cluster.local"]
    asked = list(
        itertools.product([*names, f"_https._tcp.{API_NAME}"], ("A", "AAAA", "PTR", "SRV", "TXT"))
    )

    def whole(address, name, kind, tcp):
        query = dns.message.make_query(name, kind)
        reply = (
            dns.query.tcp(query, address, 5)
            if tcp
            else dns.query.udp_with_fallback(query, address, 5)[0]
        )
        return reply.rcode(), {(each.name, str(item)) for each in reply.answer for item in each}

    cache, expected = serve.cache_for(server), {each: whole(server, *each, False) for each in asked}
    assert len(expected["many.example", "A"][1]) == 89
    for tcp in dice.sample([False, True], 2):  # the first misses, and the second hits
        assert {each: whole(cache, *each, tcp) for each in asked} == expected, (parts, options)


@pytest.mark.parametrize("release", [releases.DEFAULT])
def test_a_node_cache_keeps_no_answer_beyond_the_stated_time(serve, upstream):
    server = upstream(zones=("example.com", "cluster.local"))
    cache, names = (
        serve.cache_for(next(iter(upstream.running))),
        ("a.svc.cluster.local", "a.example.com"),
    )
    assert [ask(cache, name).answer[0].ttl for name in names] == [5, 30]
    server.answer = RECORD_ANSWER
    time.sleep(5)
    assert [answer(cache, name) for name in names] == [RECORD_ANSWER, ANSWER]
    server.behaviour = Behaviour(ttl=1)
    assert ask(cache, "b.example.com").answer[0].ttl <= 1
    server.answer = STUB_ANSWER
    time.sleep(1)
    assert answer(cache, "b.example.com") == STUB_ANSWER


def test_real_answers_show_a_loss_that_reading_has_missed(serve, stub):
    """The pod lacks one part each time, while the comparison is told that nothing has changed."""
    whole = serve.render({}, base(*PARTS))
    # These give other addresses from outside, which may vary by nature.
    parts = [p for p in PARTS if p not in ("rewrite-out", "inner-block", "shared-block")]
    lacking = [serve.render({}, base(*(p for p in PARTS if p != part))) for part in parts]
    old_pod, *pods = serve.all(whole, *lacking)
    found = {
        part: objections(whole, whole, old_pod, pod) for part, pod in zip(parts, pods, strict=True)
    }
    assert [part for part in parts if not found[part]] == []
    assert found["wildcard"] == [f"*.apps.{CORP}: was 192.0.2.20, would be {ANSWER}"]


class Rotating(Resolver):
    """It never gives the same address twice."""

    numbers = itertools.count()

    def _begin(self, name):
        self.answer = "198.18.{}.{}".format(*divmod(next(self.numbers), 256))
        return super()._begin(name)


def test_answers_that_rotate_outside_raise_no_alarm(serve, upstream):
    outside = Rotating("10.1.0.1", zones=("example.com", "example.net", "invalid"))
    theirs = Rotating(THEIR_RESOLVER, 53)
    extra = f"k8s_external ext.{CORP}\n" + corefiles.wildcard(f"some.{CORP}", "192.0.2.9").replace(
        "answer", "match ^only[.]\nfallthrough\nanswer"
    )
    data = corefiles.files(*PARTS)
    data["Corefile"] = data["Corefile"].replace("cache 30", f"cache 30\n{extra}")
    options = {"upstreams": f"10.1.0.1:{outside.port}"}
    old, new = (
        serve.render(options | more, inherited_from(data)) for more in ({}, {"cache-ttl": 9})
    )
    upstream()
    old_pod, new_pod = serve.all(old, new)
    assert answer(old_pod, f"out.{CORP}") != answer(new_pod, f"out.{CORP}")
    assert objections(old, new, old_pod, new_pod) == []
    outside.close()
    theirs.close()


def over(extra, **replaced):
    text = installers.corefile(extra)
    for old, new in replaced.values():
        text = text.replace(old, new)
    return inherited_from({"Corefile": text})


def test_a_minimum_ttl_is_kept_under_cache_ttl(serve, upstream):
    upstream().behaviour = Behaviour(ttl=1)
    pod = serve(
        {"cache-ttl": 600}, over("", cache=("cache 30", "cache {\nsuccess 9984 3600 120\n}"))
    )
    assert ask(pod, "a.example.com").answer[0].ttl == 120


def test_two_forwarders_of_one_zone_are_both_asked_in_order(serve, stub, release):
    if as_numbers(release) < (1, 11, 4):
        pytest.skip("this release has no `next`")
    extra = f"forward . {stub} {{\nnext NXDOMAIN\n}}\nforward . /etc/resolv.conf"
    pod = serve({"corefile-extra": extra})
    assert (answer(pod, "a.example.com"), answer(pod, "a.example.net")) == (STUB_ANSWER, ANSWER)


def test_a_blocked_domain_stays_blocked_when_autopath_tries_it(serve, upstream):
    upstream()
    options = {"files": "search: search default.svc.cluster.local."}
    options["corefile-extra"] = "autopath /etc/cluster-dns/search"
    pod = serve(options | {"blocked-domains": "ads.example.com"}, base())
    found = [
        answer(pod, f"{label}.example.com.default.svc.cluster.local") for label in ("a", "ads")
    ]
    assert found == [ANSWER, "NXDOMAIN"]


def test_a_record_wins_over_a_rewrite_that_is_written_as_a_block(serve, upstream):
    upstream()
    inherited = over(f"rewrite continue {{\nname exact a.example {API_NAME}\n}}")
    old, new = (serve.render(each, inherited) for each in ({}, {"records": "a.example 192.0.2.7"}))
    pods = serve.all(old, new)
    assert (answer(pods[1], "a.example"), objections(old, new, *pods, ["a.example"])) == (
        "192.0.2.7",
        [],
    )


def test_a_port_that_comes_from_the_environment_is_probed_there(serve, upstream):
    upstream()
    inherited = over("", health=("health", "health :{$HEALTH_PORT}"))
    env = {"env": [{"name": "HEALTH_PORT", "value": "8099"}]}
    revision = serve.render({}, inherited.replace(container=inherited.container | env))
    probe = revision.template["spec"]["containers"][0]["livenessProbe"]["httpGet"]
    assert network.http_get(serve.all(revision)[0], probe["port"], probe["path"]).status == 200


def test_records_and_files_that_look_like_syntax_are_served_as_set(serve, upstream):
    upstream()
    options = {
        "records": 'a.example. TXT "CORP\\\\123abc"\n'
        'a.example. CAA 0 issue "ca.example"\nb.example. NS n.example.',
        "files": json.dumps({"qa.example": corefiles.zone_file("qa.example", "192.0.2.24")}),
        "corefile-extra": "file qa.example qa.example\ntransfer qa.example {\nto *\n}\n"
        "forward . /etc/resolv.conf {\nexcept qa.example\n}",
    }
    old, new = serve.render(), serve.render(options)
    pods = serve.all(old, new)
    asked = (
        ("a.example", "TXT"),
        ("a.example", "CAA"),
        ("b.example", "NS"),
        ("www.qa.example", "A"),
    )
    expected = ['"CORP\\\\123abc"', '0 issue "ca.example"', "n.example.", "192.0.2.24"]
    assert [answer(pods[1], *each) for each in asked] == expected
    facts = served.read(inherit.config_of(new), {}, TRAITS)
    assert facts[FactKey(FactKind.ZONE_RECORD, "a.example", "TXT")].values == (expected[0],)
    assert next(dns.query.xfr(pods[1], "qa.example", timeout=5)).answer


@pytest.mark.parametrize(
    "extra",
    [
        "header {\nset ra\n}",
        "header {\nresponse set ra\n}",
        "acl secret.example {\ndrop\n}",
        "errors {\nconsolidate 5m .* warning show_first\n}",
        "cache {\nserve_stale 1h verify 200ms 30s 30s\n}",
    ],
    ids=lambda text: text.split()[2] + text.split()[0],
)
def test_arguments_of_another_release_do_not_keep_it_from_starting(serve, upstream, extra):
    upstream()
    assert answer(serve({"corefile-extra": extra}), "a.example.com") == ANSWER
