"""An option changes the answers for the names that it is about, and no others."""

import os
import random

import dns.rcode
import pytest

from lab.queries import API_NAME, ask
from lab.upstream import ANSWER, Resolver
from support import installers

CORP = "corp.example.com"
STUB_ANSWER, RECORD_ANSWER, THEIR_RESOLVER = "192.0.2.8", "192.0.2.99", "10.1.0.55"
PATTERN = rf"name regex (.*)\.svc\.corp\.example\.com {API_NAME}"
API_PTR = "1.183.152.10.in-addr.arpa"


def wildcard(zone, address):
    return f'template IN A {zone} {{\nanswer "{{{{ .Name }}}} 30 IN A {address}"\n}}'


# What operators put into their main block, and beside it.
INSIDE = {
    "rewrite": f"rewrite name git.{CORP} {API_NAME}",
    "pattern": f"rewrite stop {{\n{PATTERN}\nanswer name {API_NAME} a.svc.{CORP}\n}}",
    "wildcard": wildcard(f"apps.{CORP}", "192.0.2.20"),
    "block": f"template ANY ANY ads.{CORP} {{\nrcode NXDOMAIN\n}}",
    "acl": f"acl secret.{CORP} {{\nblock\n}}",
    "hosts": f"hosts {{\n192.0.2.21 db.{CORP}\n192.0.2.22 db.example.com\nfallthrough\n}}",
    "snippet": "import shared",
}
BESIDE = {
    "inner-block": f"lab.{CORP} {{\nforward . {THEIR_RESOLVER}\n}}",
    "shared-block": f"one.example.com, two.example.com {{\nforward . {THEIR_RESOLVER}\n}}",
}
SNIPPET = f"(shared) {{\n{wildcard(f'shared.{CORP}', '192.0.2.23')}\n}}\n"
NAMES = [
    *(f"{label}.{CORP}" for label in ("git", "a.svc", "a.apps", "a.ads", "a.secret", "db", "a")),
    *(f"{label}.{CORP}" for label in ("a.lab", "a.shared", "b.apps", "x.a.apps")),
    *(f"{label}.example.com" for label in ("db", "a", "a.one", "a.two")),
    API_NAME,
]


def base(*parts):
    inside = "\n".join(INSIDE[part] for part in parts if part in INSIDE)
    beside = "\n".join(BESIDE[part] for part in parts if part in BESIDE)
    return SNIPPET + installers.corefile(inside, beside)


def answer(address, name, kind="A"):
    reply = ask(address, name, kind)
    records = sorted(str(item) for rrset in reply.answer for item in rrset)
    return " ".join(records) or dns.rcode.to_text(reply.rcode())


@pytest.fixture
def compare(serve, upstream):
    """Return the answers without and with some options. A stub's resolver is `{stub}`."""
    upstream()
    stub = Resolver("10.1.0.1", answer=STUB_ANSWER, zones=("example.com", "in-addr.arpa"))
    theirs = Resolver(THEIR_RESOLVER, 53, answer="192.0.2.7")

    def both(corefile, options):
        options = {k: v.format(stub=f"10.1.0.1:{stub.port}") for k, v in options.items()}
        pods = [serve({"corefile": corefile} | each) for each in ({}, options)]
        both.changed = pods[1]
        return [{name: answer(pod, name) for name in NAMES} for pod in pods]

    yield both
    stub.close()
    theirs.close()


def with_stub(before, zone, has_own_block):
    """Only what a forwarder of that zone answered may move."""
    forwarded = "192.0.2.7" if has_own_block else ANSWER
    inside = (name for name in before if name.endswith(f".{zone}") and before[name] == forwarded)
    return before | dict.fromkeys(inside, STUB_ANSWER)


def test_a_stub_domain_replaces_only_the_forwarder(compare):
    before, after = compare(base(*INSIDE, *BESIDE), {"stub-domains": f"{CORP} {{stub}}"})
    assert len(set(before.values())) == 9  # so each rule is at work
    assert after == before | {f"a.{CORP}": STUB_ANSWER}


def test_a_stub_for_a_reverse_zone_keeps_the_services_names(compare):
    compare(base(), {"stub-domains": "10.in-addr.arpa {stub}"})
    assert answer(compare.changed, API_PTR, "PTR") == f"{API_NAME}."
    assert answer(compare.changed, "9.9.9.10.in-addr.arpa") == STUB_ANSWER


@pytest.mark.parametrize("label", ["a.apps", "a.ads", "a.svc", "git"])
def test_a_record_wins_over_what_covered_its_name(compare, label):
    name = f"{label}.{CORP}"
    before, after = compare(base(*INSIDE), {"records": f"{name} {RECORD_ANSWER}"})
    assert after == before | {name: RECORD_ANSWER}
    assert answer(compare.changed, name, "AAAA") == "NOERROR"


@pytest.mark.parametrize("seed", range(int(os.environ.get("COREFILES", 25))))
def test_a_drawn_change_alters_only_what_it_names(compare, seed):
    dice = random.Random(seed)
    parts = dice.sample([*INSIDE, *BESIDE], dice.randint(0, 6))
    zone = dice.choice(
        [CORP, CORP, f"apps.{CORP}", f"lab.{CORP}", "one.example.com", "example.com"]
    )
    # An `acl` guards a name whoever answers it.
    name = dice.choice([name for name in NAMES[:-1] if "secret" not in name])
    options = {"stub-domains": f"{zone} {{stub}}", "records": f"{name} {RECORD_ANSWER}"}
    options = dict(dice.sample(sorted(options.items()), dice.randint(1, 2)))
    expected, after = compare(base(*parts), options)
    if "stub-domains" in options:
        own = {f"lab.{CORP}": "inner-block", "one.example.com": "shared-block"}.get(zone) in parts
        expected = with_stub(expected, zone, own)
    if "records" in options:
        expected = expected | {name: RECORD_ANSWER}
    assert after == expected, (parts, options)
