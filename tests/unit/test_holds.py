"""One hold: every reason is shown, confirming waives those alone, and a rollback stays."""

import pytest
import yaml

from cluster_dns.dns.questions import Answer
from cluster_dns.model.inputs.request import Request
from cluster_dns.model.objects import manifests
from support import installers
from support.model_dns import MISTYPED_UPSTREAM
from support.record_requests import entry
from support.world import HISTORY, World

GOOD, BAD = {"records": "a.example 192.0.2.1"}, {"records": "a.example 192.0.2.66"}
ZONES = {"delegated-zones": "shop: shop.example"}


def served(world):
    [pod, *_] = world.answering()
    return {name: found[0] for name, found in world.processes[pod].records.items()}


class StubsCanBeDead(World):
    def answer(self, process, question):
        for zone, resolvers in process.stubs.items():
            if question.name.endswith(zone):
                return Answer(
                    "SERVFAIL" if MISTYPED_UPSTREAM in map(str, resolvers) else "NXDOMAIN"
                )
        return super().answer(process, question)


def test_every_reason_is_shown_before_it_can_be_confirmed():
    world = StubsCanBeDead()
    world.hook({"stub-domains": "corp.example 10.0.0.2"})
    options = {"upstreams": MISTYPED_UPSTREAM, "stub-domains": f"corp.example {MISTYPED_UPSTREAM}"}
    assert world.hook(options).leads_with(
        "ChangeHeld", "the new pods cannot resolve outside names (SERVFAIL) and 1 more"
    )
    assert world.run("status", options)["held"].splitlines() == [
        "the new pods cannot resolve outside names (SERVFAIL)",
        "the new pods cannot resolve *.corp.example (SERVFAIL)",
    ]
    assert world.run("reconcile", options, confirm=True)["status"] == "active"


def test_thousands_of_reasons_are_all_shown_and_one_more_is_held_again():
    world = World()
    world.hook({"records": "\n".join(f"10.0.0.1 n{n}.example" for n in range(3_000))})
    assert "and 2,999 more" in world.hook({}, install=2).message
    results = world.run("status", {}, 2)
    assert sum(text.count("the record") for key, text in results.items() if "held" in key) == 3_000
    partly = {"records": "10.0.0.1 n2999.example"}
    assert world.hook(partly, 2).level == "blocked"
    assert world.hook({}, 2, Request.CONFIRM).level == "blocked"
    assert world.hook({}, 2, Request.CONFIRM).level == "active"


class OnePodSettingBreaksTheWayOut(World):
    """No reading of the config shows this typo, so only the old pods' answers do."""

    def answer(self, process, question):
        is_broken = "log\n" in process.config and question.name.endswith("invalid")
        return Answer("SERVFAIL") if is_broken else super().answer(process, question)


def test_a_refusal_stands_whatever_else_changes_the_target_until_its_cause_is_gone():
    world, typo = OnePodSettingBreaksTheWayOut(), ZONES | {"log-queries": True}
    world.hook(ZONES)
    refusal = world.hook(typo)
    world.upstream_is_down, world.tenants = True, {"shop": [entry("www")]}
    assert (refusal.level, world.hook(typo).level) == ("blocked", "blocked")
    assert world.findings.has("ChangeHeld", "outside names")
    world.upstream_is_down = False
    assert world.hook(ZONES).level == "active"


def test_a_refusal_does_not_outlive_the_forwarder_that_it_was_about():
    world = World()
    world.hook({})
    assert world.hook({"upstreams": MISTYPED_UPSTREAM}).level == "blocked"
    world.upstream_is_down = True
    assert world.hook(GOOD).level == "active"


def test_a_new_domain_does_not_hide_the_loss_of_a_zone_that_ends_like_the_old_one():
    world, options = World(), {"domain": "new.example"}
    world.hook({"stub-domains": "mycluster.local 10.0.0.2"})
    world.hook(options, install=2)
    assert "the zone mycluster.local" in world.run("status", options, 2)["held"]


def test_a_confirmed_change_of_domain_does_not_hide_why_its_canary_fails():
    world, options = World(), {"domain": "new.example", "coredns-image": "absent.example/dns:v1"}
    world.hook({})
    assert world.hook(options).leads_with("ChangeHeld")
    for request in (Request.CONFIRM, None):
        assert world.hook(options, request=request).has("RolloutFailed", "ErrImagePull")


@pytest.fixture
def rolled_back():
    world = World()
    world.hook(GOOD | ZONES)
    world.hook(BAD | ZONES | {"cache-ttl": 9})
    assert world.run("rollback", BAD | ZONES | {"cache-ttl": 9})["status"] == "active"
    return world, BAD | ZONES | {"cache-ttl": 9}


@pytest.mark.parametrize(
    "more", [{"replicas": "3"}, {"filter-aaaa": False}, {"an-option-of-a-later-release": ""}]
)
def test_a_rollback_stays_through_what_shapes_no_pod(rolled_back, more):
    world, options = rolled_back
    level, message = world.hook(options | more)
    assert (level, "rolled back" in message, served(world)["a.example"]) == (
        "active",
        True,
        "192.0.2.1",
    )
    assert len(world.answering()) == int(more.get("replicas", 2))


def test_a_rollback_stays_through_none_and_back(rolled_back):
    world, options = rolled_back
    world.hook(options | {"dns-provider": "none", "none-policy": "remove"})
    assert (world.hook(options).level, served(world)["a.example"]) == ("active", "192.0.2.1")


@pytest.mark.parametrize(
    "change",
    [{"log-queries": True}, {"records": BAD["records"] + "\nb.example 192.0.2.2", "cache-ttl": 8}],
    ids=["another-option", "the-same-options"],
)
def test_a_change_that_would_bring_back_what_was_rolled_back_is_held(rolled_back, change):
    world, options = rolled_back
    assert world.hook(options | change).leads_with("ChangeHeld")
    assert served(world) == {"a.example": "192.0.2.1"}
    assert world.hook(options | change, request=Request.CONFIRM).level == "active"
    assert served(world)["a.example"] == "192.0.2.66"


def test_correcting_what_was_rolled_back_ends_the_rollback(rolled_back):
    world, _ = rolled_back
    assert world.hook(ZONES | {"records": "a.example 192.0.2.3"}).only_serves()


def applying_the_export(world, options):
    results = world.run("export", options)
    kept = {k: v for k, v in options.items() if k not in results["reset"].split(",")}
    return kept | yaml.safe_load(results["config"])["app"]


def test_the_export_makes_a_rollback_final_though_an_option_was_added():
    world, options = World(), GOOD | {"blocked-domains": "a.example", "cache-ttl": 9}
    world.hook(GOOD)
    world.hook(options)
    world.run("rollback", options)
    assert world.hook(applying_the_export(world, options)).only_serves()
    assert served(world) == {"a.example": "192.0.2.1"}


def test_the_export_has_what_was_inherited_after_that_is_cleared_and_rolled_back():
    world = World(installers.plain())
    world.hook({})
    world.run("inherit", {}, clear=True)
    world.run("rollback", {})
    options = applying_the_export(world, {})
    for each in (world, World()):
        assert each.hook(options).only_serves()
        assert served(each) == {"mine.example": "192.0.2.10"}


@pytest.mark.parametrize(
    ("revision", "typed"),
    [("1234567890", 1234567890), ("0123456701", 0o123456701), ("1234567e89", 1234567e89)],
)
def test_a_revision_is_found_though_yaml_reads_its_id_as_a_number(monkeypatch, revision, typed):
    world, digest = World(), manifests.digest
    monkeypatch.setattr(
        manifests,
        "digest",
        lambda value: (
            revision if "Default" in str(value) and "revision': ''" in str(value) else digest(value)
        ),
    )
    world.hook(options := {"records": f"a.example 192.0.2.1\n{revision}.example 192.0.2.1"})
    monkeypatch.undo()
    world.hook(options := options | BAD)
    assert world.run("rollback", options, revision=typed)["revision"] == revision


# Tenants


def test_tenants_are_no_part_of_the_history_and_of_what_is_rolled_back():
    world = World()
    for options in (GOOD, BAD):
        world.hook(options | ZONES)
    before = world.objects[HISTORY]
    for number in range(3):
        world.tenants = {"shop": [entry("www", data=f"192.0.2.{number}")]}
        assert world.hook(BAD | ZONES).level == "active"
    assert world.objects[HISTORY] is before
    world.run("rollback", BAD | ZONES)
    assert served(world) == {"a.example": "192.0.2.1", "www.shop.example": "192.0.2.2"}
    world.tenants = {}
    assert "rolled back" in world.hook(BAD | ZONES).message
    assert served(world) == {"a.example": "192.0.2.1"}


def test_tenants_records_stay_while_their_relations_cannot_be_read():
    world = World()
    world.tenants = {"shop": [entry("www")]}
    world.hook(ZONES)
    world.tenants, world.reads_all_relations = {}, False
    assert world.hook(ZONES | GOOD).level == "active"
    assert served(world).keys() == {"a.example", "www.shop.example"}


def test_a_reinstall_without_its_tenants_is_held():
    world = World()
    world.tenants = {"shop": [entry("www")]}
    world.hook(ZONES)
    world.tenants = {}
    assert "relate dns-record" in world.hook(ZONES, install=2).message


def operators_records(count):
    return "\n".join(f"10.0.0.1 host-{n}.shop.example" for n in range(count))


@pytest.mark.parametrize("is_inherited", [False, True])
def test_a_request_that_would_overfill_the_config_fails_and_blocks_nobody(is_inherited):
    hosts = f"hosts {{\n{operators_records(3_500)}\nfallthrough\n}}"
    world = World(
        installers.plain(data={"Corefile": installers.corefile(hosts)}) if is_inherited else ()
    )
    options = ZONES | ({} if is_inherited else {"records": operators_records(3_500)})
    world.tenants = {"shop": [entry("www")]}
    world.hook(options)
    world.tenants = {"shop": [entry("www"), entry("*")]}
    assert world.hook(options).level == "active"
    assert [each["status"] for each in world.replies[0]] == ["approved", "failure"]
