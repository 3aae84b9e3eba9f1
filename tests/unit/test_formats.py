"""What a release stored must open whole in every later one. Never edit a file in formats/."""

import json
import os
from pathlib import Path

import msgspec
import pytest

from cluster_dns.model import history, record
from cluster_dns.model.history import Entry
from cluster_dns.model.loss import Loss, LossKind
from cluster_dns.model.record import Request
from support import format_1
from support.world import World

FORMATS = Path(__file__).with_name("formats")


def body_of(configmap):
    return json.loads(record.unpack(configmap["binaryData"][record.BODY]))


def without_blanks(value):
    if not isinstance(value, dict):
        return value
    return {key: without_blanks(item) for key, item in value.items() if item != []}


def test_format_1_opens_whole():
    stored = json.loads((FORMATS / "1.json").read_text())
    opened = record.from_configmap(stored["record"])
    # Whole, since all that it held can be written again.
    assert without_blanks(body_of(format_1.configmap_of(opened))) == without_blanks(
        body_of(stored["record"])
    )
    assert (opened.phase, opened.provider) == ("serving", "coredns")
    assert record.from_configmap(json.loads(stored["peers"]["record"])) == opened
    assert history.read(stored["history"])[-1].after == "serving"

    world = World([stored["record"]])
    assert world.hook(opened.options, opened.install, request=Request.CONFIRM).level == "active"
    assert "mine.example" in world.record.active.config["data"]["Corefile"]


@pytest.mark.parametrize(
    ("sentence", "loss"),
    [
        ("the zone corp.example", Loss(LossKind.ZONE, "corp.example")),
        ("the record a.example", Loss(LossKind.RECORD, "a.example")),
        ("the rewrite of a.example", Loss(LossKind.REWRITE, "a.example")),
        ("every name under k8s", Loss(LossKind.DOMAIN, "k8s")),
        (
            "the TLS resolver tls://9.9.9.9:853#a",
            Loss(LossKind.TLS_RESOLVER, "tls://9.9.9.9:853#a"),
        ),
        ("the node's resolvers for local", Loss(LossKind.NODE_RESOLVERS, "local")),
        ("IPv6 addresses on a dual-stack cluster", Loss(LossKind.DUAL_STACK)),
        ("`acl {...}`", Loss(LossKind.DIRECTIVE, "acl {...}")),
        ("`file /z in x` in z.example", Loss(LossKind.ZONE_DIRECTIVE, "file /z in x", "z.example")),
        ("`view` (needs CoreDNS 1.10.0)", Loss(LossKind.NEWER_DIRECTIVE, "view", "1.10.0")),
        ("the server `tls://.:853`", Loss(LossKind.SERVER_BLOCK, "tls://.:853")),
        ("dnsmasq's `--address=/a/`", Loss(LossKind.DNSMASQ_ARGUMENT, "--address=/a/")),
        ("the container exporter", Loss(LossKind.CONTAINER, "exporter")),
        ("host port 53", Loss(LossKind.HOST_PORT, "53")),
        ("the settings of a/b, which new pods use", Loss(LossKind.HANDOVER_SERVICE, "a/b")),
    ],
)
def test_a_loss_that_was_confirmed_in_format_1_stays_confirmed(sentence, loss):
    stored = {
        "data": {"format": "1"},
        "binaryData": {record.BODY: record.pack({"waived": [sentence]})},
    }
    assert record.from_configmap(stored).waived == (loss,)


def test_format_2_opens_whole():
    stored = json.loads((FORMATS / "2.json").read_text())
    opened = record.from_configmap(stored["record"])
    assert msgspec.json.decode(msgspec.json.encode(opened)) == body_of(stored["record"])
    assert (opened.phase, opened.held_request) == ("failed", "inherit")
    assert (opened.waived[0].subject, opened.incoming.checks[0].required) == ("whoami", True)


def test_a_stored_rollback_stays_in_force_and_its_history_keeps_its_numbers():
    stored = json.loads((FORMATS / "2-rolled-back.json").read_text())
    opened, entries = record.from_configmap(stored["record"]), history.read(stored["history"])
    assert msgspec.json.decode(msgspec.json.encode(opened)) == body_of(stored["record"])
    assert {entry.change for entry in entries} == {1, 2, 3}
    first, second = (entry.replaced_revision for entry in entries if entry.revision)
    assert (first, "192.0.2.2" in str(second.config)) == (opened.active, True)

    world = World(stored.values())
    assert "rolled back to" in world.hook(opened.options).message
    assert world.record.active == first


def test_the_history_is_bounded_and_keeps_the_newest():
    entries = [Entry(str(n), files={"f": os.urandom(20_000).hex()}) for n in range(100)]
    configmap = history.to_configmap(entries)
    assert len(configmap["binaryData"][history.BODY]) * 3 // 4 <= history.MAX_BYTES
    assert history.read(configmap)[-1].files == entries[-1].files


def test_entries_that_a_crashed_hook_wrote_count_once():
    once = history.extend([], [Entry("a"), Entry("b")], "then")
    assert history.extend(once, [Entry("a"), Entry("b")], "now") == once
