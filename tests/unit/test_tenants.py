"""Which of the records that related charms ask for are granted."""

import json
import uuid

import pytest
from hypothesis import given
from hypothesis import strategies as st

from cluster_dns.model.inputs.intent import RecordRequest, RecordRequests
from cluster_dns.options import tenants
from cluster_dns.options.settings import settings_of
from support import faults
from support.record_requests import entry
from support.rendering import hostile, target, words

ZONES = {"delegated-zones": "shop: [shop.example]\nblog: [blog.shop.example, shop.example]"}


def tenancy(options=None, granted=(), **payloads):
    asked = tuple(RecordRequest(n, *each) for n, each in enumerate(payloads.items()))
    return tenants.decide(RecordRequests(asked), settings_of(ZONES | (options or {})), granted)


def rule(options=None, granted=(), **requests):
    found = tenancy(options, granted, **{app: json.dumps(each) for app, each in requests.items()})
    return found.grants, [decision.status for decision in found.decisions]


def lines(grants):
    return "\n".join(str(tenants.record_of(each)) for each in grants)


@pytest.mark.parametrize(
    ("asked", "line"),
    [
        (entry("WWW", "Shop.Example."), "www.shop.example. 600 IN A 192.0.2.1"),
        (entry("@", kind="TXT", data="v=spf1 -all"), 'shop.example. 600 IN TXT "v=spf1 -all"'),
        (entry("*.a", kind="CNAME", data="b"), "*.a.shop.example. 600 IN CNAME b.shop.example."),
        (entry("a", kind="MX", data="5 mail.example"), "a.shop.example. 600 IN MX 5 mail.example."),
        (
            {
                "uuid": str(uuid.uuid4()),
                "domain": "shop.example",
                "host_label": "a",
                "record_data": "::1",
            },
            "a.shop.example.  IN AAAA ::1",
        ),
    ],
)
def test_a_request_in_a_delegated_zone_is_granted(asked, line):
    grants, outcomes = rule(shop=[asked])
    assert (lines(grants), outcomes) == (line, ["pending"])


@pytest.mark.parametrize(
    ("asked", "options", "outcome"),
    [
        (entry("a", "other.example"), {}, "permission_denied"),
        (entry("a", "myshop.example"), {}, "permission_denied"),
        (entry("a.blog"), {}, "permission_denied"),  # the narrower zone is another's
        (entry("a"), {"records": "a.shop.example 192.0.2.9"}, "conflict"),
        (entry("a.b"), {"records": "*.b.shop.example 192.0.2.9"}, "conflict"),
        (entry("a.b"), {"rewrites": "*.b.shop.example *.c.example"}, "conflict"),
        (entry("a.b"), {"blocked-domains": "b.shop.example"}, "conflict"),
        (entry("good", kind="CNAME", data="a.example"), {}, "conflict"),
        (entry("a b"), {}, "invalid_data"),
        (entry("a", data="192.0.2"), {}, "invalid_data"),
        (entry("a", data="192.0.2.1\nb.example. A 192.0.2.2"), {}, "invalid_data"),
        (entry("a", kind="NS", data="ns.example."), {}, "invalid_data"),
        (entry("a", kind="TXT", data="x" * 5_000), {}, "invalid_data"),
        (entry("a") | {"ttl": -1}, {}, "invalid_data"),
        (entry("a") | {"domain": {"a": 1}}, {}, "invalid_data"),
    ],
)
def test_a_bad_request_is_denied_by_itself(asked, options, outcome):
    granted, outcomes = rule(options, shop=[entry("good"), asked, 7, {"uuid": "none"}])
    assert outcomes == ["pending", outcome]
    assert lines(granted) == "good.shop.example. 600 IN A 192.0.2.1"


def test_a_type_that_is_not_served_is_denied_with_those_that_are():
    [decision] = tenancy(shop=json.dumps([entry("a", kind="NS", data="ns.example.")])).decisions
    assert decision.description.startswith('"NS" is not a valid value; use A, AAAA, ')


def test_the_first_application_keeps_a_name():
    assert rule(shop=[entry("a")], blog=[entry("a", data="192.0.2.2")])[1] == [
        "pending",
        "conflict",
    ]


def test_a_huge_request_takes_only_its_own_share():
    grants, outcomes = rule(shop=[entry(f"a{n}") for n in range(5_000)], blog=[entry("a.blog")])
    assert outcomes == ["pending"] * 250 + ["failure"] * 1_750 + ["pending"]
    assert "a.blog.shop.example" in str(target(ZONES, tenants=grants).revision.config)


@pytest.mark.parametrize(
    "payload", ["{", "7", '{"a": 1}', "[" * 100_000, f"[{' ' * 10**6}]"], ids=lambda text: text[:8]
)
def test_a_request_that_cannot_be_read_leaves_what_was_granted(payload):
    granted, _ = rule(shop=[entry("a")])
    found = tenancy(None, granted, shop=payload)
    assert (found.grants, found.relations) == (granted, ())
    assert found.findings[0].cause.startswith("shop's request is ")
    assert tenancy(None, granted, shop="").grants == ()


@pytest.mark.parametrize("provider", ["coredns", "kube-dns"])
@given(label=hostile, data=hostile, kind=st.sampled_from(["A", "TXT", "TXT", "CNAME", "SRV"]))
def test_a_request_adds_no_directive_or_argument(provider, label, data, kind):
    good = [entry("good"), entry("text", kind="TXT"), entry("alias", kind="CNAME", data="good")]
    plain = target(ZONES, provider, tenants=rule(shop=good)[0]).revision
    grants, _ = rule(shop=[*good, entry(f"a{label}"), entry("b", kind=kind, data=data)])
    found = target(ZONES, provider, tenants=grants)
    assert (words(found.revision) <= words(plain), found.lost) == (True, ())


def test_a_name_that_is_too_long_only_with_its_wildcard_is_invalid():
    assert rule(shop=[entry("a"), faults.LONG_WILDCARD])[1] == ["pending", "invalid_data"]


def test_what_is_approved_stays_though_earlier_relations_fill_the_total():
    zones = {"delegated-zones": json.dumps({f"app{n}": f"z{n}.example" for n in range(5)})}
    asked = {f"app{n}": [entry(f"a{i}", f"z{n}.example") for i in range(250)] for n in range(5)}
    granted, _ = rule(zones, app4=asked["app4"])
    assert (
        rule(zones, granted, **asked)[1]
        == ["pending"] * 750 + ["failure"] * 250 + ["pending"] * 250
    )


WILDCARD_TO_WWW = entry("*", kind="CNAME", data="www")


@pytest.mark.parametrize(
    ("asked", "outcomes"),
    [
        ([WILDCARD_TO_WWW], ["invalid_data"]),
        ([WILDCARD_TO_WWW, entry("www", kind="TXT")], ["invalid_data", "pending"]),
        ([WILDCARD_TO_WWW, entry("www")], ["pending", "pending"]),
        (
            [entry("a", kind="CNAME", data="b"), entry("b", kind="CNAME", data="a")],
            ["invalid_data"] * 2,
        ),
    ],
)
def test_a_cname_that_leads_back_to_itself_is_refused(asked, outcomes):
    assert rule(shop=asked)[1] == outcomes


def test_a_cname_goes_when_its_target_does_and_leaves_a_loop():
    granted, _ = rule(shop=[WILDCARD_TO_WWW, entry("www")])
    assert rule(None, granted, shop=[WILDCARD_TO_WWW]) == ((), ["invalid_data"])


def test_the_request_that_closes_a_loop_is_the_one_that_is_refused():
    first, second = entry("a", kind="CNAME", data="b"), entry("b", kind="CNAME", data="a")
    granted, _ = rule(shop=[first])
    assert rule(None, granted, shop=[second, first])[1] == ["invalid_data", "pending"]
