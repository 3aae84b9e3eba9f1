"""What the charm decides and says, where no real server has a part in it."""

import itertools
import json

import pytest
import yaml

from cluster_dns.model.objects.names import Key
from cluster_dns.store import stored_record
from support import installers
from support.charm_on_world import Deployed
from support.findings import Status
from support.model_dns import MISTYPED_UPSTREAM
from support.world import HISTORY, RECORD, World

OURS = Key("Deployment", "cluster-dns-coredns")
VALUES = ("auto", "none", "coredns", "kube-dns")
NEWER = {"data": {"format": "9"}}


@pytest.mark.parametrize("walk", list(itertools.product(VALUES, repeat=2)), ids="-".join)
@pytest.mark.parametrize("first", ["coredns", "kube-dns"])
def test_every_pair_of_providers_ends_in_the_right_state(first, walk):
    world, running = World(), first
    for value in (first, *walk):
        status = world.hook({"dns-provider": value})
        running = value if value in ("coredns", "kube-dns") else running
        expected = ("blocked", "handing-over") if value == "none" else ("active", "serving")
        assert (status.level, world.record.phase) == expected
        workloads = {key.name for key in world.objects if key.kind == "Deployment"}
        assert workloads == {f"cluster-dns-{running}"}


def test_an_outage_while_paused_or_scaled_to_zero_ends_as_the_status_says():
    world = World()
    world.hook({"management-mode": "ensure-exists"})
    world.edit(OURS, {"spec": {"replicas": 0}})
    for _ in range(3):
        world.tick()
    status = world.hook({"management-mode": "ensure-exists"})
    assert status.leads_with("ScaledToZero", OURS.name, "management-mode=reconcile")
    assert world.hook({"management-mode": "paused"}).leads_with("ScaledToZero", "undo the pause")
    assert world.hook({}).level == "active"


def test_a_hold_stands_while_the_old_upstream_is_down_too():
    world = World()
    world.hook({})
    assert world.hook({"upstreams": MISTYPED_UPSTREAM}).leads_with("ChangeHeld")
    world.upstream_is_down = True
    assert world.hook({"upstreams": MISTYPED_UPSTREAM}).leads_with("ChangeHeld")


def test_a_damaged_history_is_reported_and_kept():
    world, damage = World(), {"binaryData": {"history.json.xz": "AAAA"}}
    world.hook({"replicas": "1"})
    world.edit(HISTORY, damage)
    assert "history: it is damaged" in world.run("history", {"replicas": "1"})["failure"]
    status = world.hook({"replicas": "2"})
    [kept] = (key for key in world.objects if "damaged" in key.name)
    assert status.has("HistoryDamaged", kept.name)
    assert world.objects[kept]["binaryData"] == damage["binaryData"]
    assert "replicas: 1 -> 2" in world.run("history", {"replicas": "2"})["table"]
    del world.objects[kept]
    assert world.hook({"replicas": "2"}).only_serves(2)


def test_before_a_takeover_the_status_action_shows_what_serves():
    world = World(installers.plain(replicas=2))
    found = world.run("status", {"management-mode": "paused"})
    shown = [found[key] for key in ("provider", "version", "serving", "wanted", "address")]
    assert shown == ["coredns", installers.RELEASE, "2", "2", world.service["spec"]["clusterIP"]]


def test_no_action_shows_a_credential_from_a_corefile(caplog):
    text = installers.corefile("nomad { token hunter2 }\n# aws_access_key ID hunter2")
    caplog.set_level("INFO")
    charm = Deployed()
    shown = [charm.run("plan", options=json.dumps({"corefile": text}))]
    shown += [charm.config({"corefile": text}), charm.config({"corefile": ""})]
    shown += [charm.run("history")]
    assert "nomad" in shown[0]["diff"]
    assert "nomad" in shown[-1]["config"]
    assert "hunter2" not in str([shown, caplog.text, charm.context.juju_log])


@pytest.mark.parametrize(
    ("key", "edit", "code"),
    [
        (HISTORY, NEWER, "NewerFormat"),
        (RECORD, NEWER, "NewerFormat"),
        (RECORD, {"binaryData": {"record.json.xz": "AAAA"}}, "RecordUnreadable"),
    ],
)
def test_what_is_stored_and_cannot_be_read_is_left_alone(key, edit, code):
    world = World()
    world.hook({})
    world.edit(key, edit)
    before = dict(world.objects)
    assert world.hook({"replicas": "3"}).leads_with(code)
    assert world.objects == before


def test_a_peers_copy_in_a_newer_format_is_left_alone():
    charm = Deployed()
    del charm.world.objects[RECORD]
    bag, before = charm.relation("peers").local_app_data, dict(charm.world.objects)
    bag["record"] = newer = json.dumps(json.loads(bag["record"]) | NEWER)
    assert charm.config({"replicas": "3"}).leads_with("NewerFormat", "mirror")
    assert (charm.relation("peers").local_app_data["record"], charm.world.objects) == (
        newer,
        before,
    )


def test_credentials_for_another_cluster_block():
    world = World()
    world.hook({})
    known = stored_record.read(world.objects[RECORD], {})
    world.peer_copy = known.replace(ownership=known.ownership.replace(cluster="another-uid"))
    assert (world.hook({"replicas": "3"}).leads_with("ClusterChanged"), world.writes) == (True, [])


def test_each_change_keeps_its_number_and_its_config_gives_the_revision_before_it():
    def changes():
        return {each["change"]: each for each in json.loads(charm.run("history")["changes"])}

    charm = Deployed({"records": "db.example 192.0.2.7"})
    first = charm.world.record.active.id
    charm.config({"records": "db.example 192.0.2.66"})
    second = changes()[2]
    assert second["what"] == "records: db.example 192.0.2.7 -> db.example 192.0.2.66"
    assert second["result"].startswith("serving: coredns ")
    charm.config({"rewrites": "alias.example db.example", "log-queries": True})
    assert (list(changes()), changes()[2]) == ([3, 2, 1], second)

    entries = json.loads(charm.run("history", change=2)["entries"])
    saving = [charm.run("history", entry=each["entry"]) for each in entries if each["saved"]]
    saving.append(charm.run("history", change=2))
    [(config, reset)] = {(each["config"], each["reset"]) for each in saving}
    assert "corefile" not in config
    options = charm.state.config | yaml.safe_load(config)["cluster-dns"]
    options = {name: value for name, value in options.items() if name not in reset.split(",")}
    assert charm.fire(charm.on.config_changed(), config=options).only_serves()
    assert charm.world.record.active.id == first


def test_results_and_failures_carry_the_codes_of_their_findings():
    world = World()
    world.hook({})
    assert Status.of(world.run("status", {"topology": "ring"})).findings.codes[0] == "InvalidOption"
    assert world.run("reconcile", {})["codes"] == "Serving"
    assert world.run("resolve", {}, name="not a name")["codes"] == "InvalidOption"


def test_a_corefile_that_misses_the_services_port_is_refused_before_any_canary():
    status = World().hook({"corefile": ".:5353 {\n  kubernetes cluster.local\n}"})
    assert status.leads_with("InvalidOption", "corefile: line 1", "port 53")


@pytest.mark.parametrize(
    ("port", "files"),
    [
        (
            9254,
            {"Corefile": "k8s.example:9254 {\n kubernetes\n}\n.:9254 {\n forward . 10.0.0.2\n}"},
        ),
        (53, {"Corefile": ".:54 {\n kubernetes other.example\n}\nk8s.example {\n kubernetes\n}"}),
        (53, {"Corefile": ". {\n forward . 127.0.0.1:54\n}\nk8s.example:54 {\n kubernetes\n}"}),
        (53, {"Corefile": ". {\n import cluster\n}", "cluster": "kubernetes k8s.example"}),
    ],
    ids=["another port", "two ports", "behind a forwarder", "imported"],
)
def test_a_takeover_keeps_the_domain_wherever_the_corefile_names_it(port, files):
    service = installers.service("kube-dns", {"k8s-app": "kube-dns"}, (port, port))
    world = World([*installers.coredns(data=files, port=port), service])
    world.hook({})
    assert world.record.latest.domain == "k8s.example"
