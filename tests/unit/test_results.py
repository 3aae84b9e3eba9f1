"""Every result is valid and whole, holds no credential, and reads well as Juju prints it."""

import itertools
import json
import logging
import re
import shlex
import shutil
import subprocess

import pytest
import yaml

from cluster_dns.results import MAX_VALUE, AsJson, serialised
from lab.install import ROOT, conda
from lab.juju import cli
from support import installers
from support.world import World

ENV = "spec: {containers: [{name: coredns, env: [{name: ANYTHING, value: hunter2}]}]}"
KEYS = "PrivateKey: hunter2\naws_secret_access_key=hunter2\n  client-key-data: hunter2\n"
WITH_CREDENTIALS = [
    {"pod-template": ENV},
    {"pod-template": json.dumps(yaml.safe_load(ENV))},
    {"pod-template": "metadata: {annotations: {example.com/api-token: hunter2}}"},
    {"files": yaml.safe_dump({"keys": KEYS})},
    {"files": json.dumps({"keys": KEYS, "account": json.dumps({"private_key": "hunter2"})})},
    {"corefile-extra": "route53 a.example:Z {\n  aws_access_key ID hunter2\n}"},
    {"records": "db.example 192.0.2.7 # its password: hunter2"},
]


def all_results(world, options):
    found = [world.run(name, options) for name in ("status", "show-config", "export", "diagnose")]
    found += [world.run("history", options), world.run("plan", options, options="replicas=3")]
    changes = [each["change"] for each in json.loads(found[-2]["changes"])]
    found += [world.run("history", options, change=number) for number in changes]
    assert [each["failure"] for each in found if "failure" in each] == []
    return found


def whole(results, key):
    more = (results.get(f"{key}-{number}") for number in itertools.count(2))
    return results[key] + "".join(itertools.takewhile(bool, more))


@pytest.mark.parametrize("secret", WITH_CREDENTIALS, ids=lambda each: next(iter(each)))
def test_no_credential_is_shown_on_its_way_in_or_out(secret, caplog):
    caplog.set_level(logging.INFO)
    world = World()
    world.hook({})
    seen = [world.run("plan", {}, options=json.dumps(secret)), world.hook(secret)]
    seen += [
        *all_results(world, secret),
        world.run("plan", secret, options=f"{next(iter(secret))}="),
    ]
    seen += [world.hook({}, install=2), world.findings, world.hook(secret), world.hook({})]
    seen += [world.run("rollback", {}), world.hook({}), world.findings, *all_results(world, {})]
    assert world.record.active.source.options == secret
    assert [each for each in (*seen, caplog.text) if "hunter2" in str(each)] == []


@pytest.mark.parametrize(
    "options",
    [
        {"records": "10.0.0.7 vault.example # secrets server"},
        {"records": "$ORIGIN example.\nsecrets IN A 10.0.0.7\ntoken 60 A 10.0.0.8\n"},
        {"files": "zone: |\n  secrets IN A 10.0.0.7\n  token A 10.0.0.8\n"},
        {"node-selector": "secret-zone: a"},
        {"blocked-domains": " ".join(f"tracker-number-{n}.example" for n in range(6_000))},
        {"records": "".join(f"10.0.0.1 host-number-{n}.example.com\n" for n in range(4_000))},
    ],
    ids=["comment", "zone-lines", "file", "label", "one-line", "many-lines"],
)
def test_options_come_back_whole_and_valid(options):
    world = World()
    world.hook(options)
    assert (
        options.items()
        <= yaml.safe_load(whole(world.run("export", options), "config"))["app"].items()
    )
    world.hook({})
    results = world.run("history", {})
    assert yaml.safe_load(whole(results, "config")) == {"app": options}
    assert ("config-2" in results) == ("config: it goes on" in results.get("left-out", ""))
    assert json.loads(results["changes"])[0]["options"].keys() == options.keys()
    assert max(len(value.encode()) for value in results.values()) <= MAX_VALUE


def test_json_that_is_too_long_stays_valid_and_says_what_it_lacks():
    results = serialised({"checks": AsJson(["é" * 100] * 1_000)}, str)
    count = len(json.loads(results["checks"]))
    assert results["left-out"] == f"checks: it has the first {count} of 1,000"


def test_text_is_printed_as_a_block_and_the_history_fits_a_terminal():
    text = installers.corefile("\n\n\thosts { \n192.0.2.10\tmine.example\nfallthrough\n}\n\n")
    world = World(installers.plain(data={"Corefile": text}))
    plan = world.run("plan", {})
    for options in (
        {},
        {"upstreams": "10.0.0.53, 10.0.0.54", "stub-domains": "corp.example 10.0.0.2"},
    ):
        world.hook(options)
    for results in (plan, *all_results(world, options)):
        printed = cli.printed(results)
        assert [
            key for key, value in results.items() if "\n" in value and f"{key}: |" not in printed
        ] == []
    table = cli.printed({"table": world.run("history", options)["table"]})
    assert max(map(len, table.splitlines())) <= 80
    assert "10.0.0.53, 10.0.0.54" in " ".join(table.split())


def test_the_manuals_command_saves_an_export_of_several_parts():
    world, options = (
        World(),
        {"blocked-domains": " ".join(f"tracker-{n}.example" for n in range(9_000))},
    )
    world.hook(options)
    output = json.dumps({"app/0": {"results": world.run("export", options)}})
    [command] = re.findall(r"\| (jq .+) > ", (ROOT / "docs/backup.md").read_text())
    program, *arguments = shlex.split(command)
    program = shutil.which(program) or conda("jq", ["jq=1.7.1"]) / program
    saved = subprocess.run(
        [program, *arguments], input=output, text=True, capture_output=True
    ).stdout
    assert options.items() <= yaml.safe_load(saved)["app"].items()


def test_an_action_ahead_of_its_hook_says_that_the_change_is_pending():
    world, options = World(), {"records": "db.example 192.0.2.7"}
    world.hook({})
    assert "records is pending" in world.run("resolve", options, name="db.example")["pending"]
    world.hook(options)
    assert "pending" not in world.run("resolve", options, name="db.example")


@pytest.mark.parametrize(
    ("rule", "name", "target"),
    [
        (r"regex (.*)\.old\.example {1}.new.example", "a.old.example", "a.new.example"),
        ("substring .prod. .prd.", "a.prod.example", "a.prd.example"),
        ("prefix dev- test-", "dev-a.example", "test-a.example"),
    ],
)
def test_diagnose_names_the_pattern_that_answers(rule, name, target):
    world, options = World(), {"corefile-extra": f"rewrite name regex ^x$ y\nrewrite name {rule}"}
    world.hook(options)
    report = world.run("diagnose", options, name=name)["report"]
    assert f"`rewrite name {rule}` answers it as {target}" in report
    assert "may answer" not in report


def test_a_forward_policy_is_shown_with_its_zone():
    stub = "corp.example {\nforward . 10.0.0.2 10.0.0.3 {\npolicy sequential\n}\n}"
    world = World(installers.plain(data={"Corefile": installers.corefile("", stub)}))
    world.hook({})
    assert "for corp.example (sequential)" in world.run("show-config", {})["about"]


ZONE = "@ SOA ns a 1 1 1 1 1\nweb A 10.70.0.2\ndb A 10.70.0.3\n"


@pytest.mark.parametrize(
    ("zone", "fate"),
    [
        (
            ZONE.replace("0.3", "0.300"),
            'unknown, as in qa.db line 3, "db A 10.70.0.300", cannot be read',
        ),
        (ZONE.replace("db A 10.70.0.3\n", ""), "NXDOMAIN"),
        (ZONE.replace("db A 10.70.0.3", "db TXT a"), "no record"),
        (ZONE + "$GENERATE 1-100000000 a$ A 10.0.0.1", "unknown, as in qa.db line 4, "),
    ],
)
def test_a_plan_says_what_becomes_of_a_name_in_a_zone_file(zone, fate):
    world = World()
    options = {
        "corefile-extra": "qa.example {\nfile qa.db\n}",
        "files": json.dumps({"qa.db": ZONE}),
    }
    world.hook(options)
    answers = world.run("plan", options, options=json.dumps({"files": {"qa.db": zone}}))["answers"]
    assert f"db.qa.example: was 10.70.0.3, would be {fate}" in answers


def test_the_recommended_resources_can_be_set_beside_a_sidecar():
    world, options = World(), {"pod-template": "spec: {containers: [{name: logs, image: 'a:1'}]}"}
    world.hook(options)
    [(name, value)] = cli.parse(world.run("recommend-resources", options)["command"]).pairs
    assert world.hook(options | {name: value}).level == "active"


def test_a_limit_for_the_other_providers_container_replaces_no_pod():
    world = World()
    world.hook({})
    pods = world.answering()
    world.hook({"resources": "dnsmasq: {limits: {memory: 70Mi}}"})
    assert world.answering() == pods


def test_juju_folds_no_command_and_no_json_of_any_action():
    world, held = World(installers.helm()), {"domain": "a-rather-long-name.of-a-domain.example"}
    replies = [world.run("plan", {})]
    world.hook({})
    replies += [world.run(name, {}) for name in ("recommend-resources", "history", "diagnose")]
    replies += [world.run("resolve", {}, name="a.example"), world.run("verify", {})]
    world.hook({"records": "a.example 192.0.2.1"})
    replies += [world.run(name, held) for name in ("reconcile", "status", "plan", "rollback")]
    found = 0
    for reply in replies:
        printed = cli.printed({k: v for k, v in reply.items() if k not in ("message", "failure")})
        for key in reply.keys() - {"message", "failure"}:
            whole = [reply[key].strip()] if key in ("command", "checks", "resources") else []
            for text in (*whole, *re.findall("`[^`\n]+`", reply[key])):
                assert text in printed or text.replace("'", "''") in printed, (key, printed)
                found += 1
    assert found > 10
    assert replies[5]["verdict"][:20] in cli.printed(replies[5]).partition("\n")[0]
