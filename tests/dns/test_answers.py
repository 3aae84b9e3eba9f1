"""An option changes the answers for the names that it is about, and no others."""

import itertools
import os
import random

import pytest

from cluster_dns.dns import checks, compare_answers, served
from cluster_dns.dns.providers import inherit
from cluster_dns.dns.providers.base import ClusterTraits
from cluster_dns.dns.questions import Question
from cluster_dns.kube import prober
from cluster_dns.model.fact_key import FactKey, FactKind
from lab.queries import API_NAME
from lab.upstream import ANSWER, Resolver
from support import corefiles
from support.corefiles import CORP, NAMES, PARTS, THEIR_RESOLVER, answer, answers
from support.rendering import inherited_from

STUB_ANSWER, THEIR_ANSWER, RECORD_ANSWER = "192.0.2.8", "192.0.2.7", "192.0.2.99"
API_PTR = "1.183.152.10.in-addr.arpa"
CHANGES_PER_COREFILE = 5
TRAITS = ClusterTraits(53, "10.152.183.1", False, "coredns", None)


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


def objections(old_revision, new_revision, old_pod, new_pod, entries=()):
    """Return what the charm's own comparison finds, when it takes these revisions to be served."""
    old, new = (served.read(inherit.config_of(r), {}, TRAITS) for r in (old_revision, new_revision))
    chosen = checks.choose(old, new, {FactKey(FactKind.RECORD, name) for name in entries})
    found = compare_answers.compare(prober, Question(new_pod, ""), Question(old_pod, ""), chosen)
    return list(map(str, found))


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
