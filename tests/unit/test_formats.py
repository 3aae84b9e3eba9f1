"""What a release stored must open whole in every later one. Never edit a file in formats/."""

import json
import os
from pathlib import Path

import msgspec
import pytest

from cluster_dns.model.answers.fact_key import FactKey, FactKind
from cluster_dns.model.inputs.request import Request
from cluster_dns.model.state.history import HistoryEntry
from cluster_dns.model.state.record import Record
from cluster_dns.store import packing, stored_history, stored_record
from support import older_formats
from support.older_formats import body_of
from support.world import World

FORMATS = Path(__file__).with_name("formats")
NO_WAY_OUT = "the new pods cannot resolve outside names (SERVFAIL)"


def read(configmap):
    return stored_record.read(configmap, {})


def holds(whole, part):
    """A migration may add what an older format lacked."""
    if not isinstance(part, dict):
        return whole == part or (part == [] and not whole)
    return all(holds(whole.get(key), value) for key, value in part.items())


def less_questions(plain):
    """Take out a rollout's questions, which are chosen anew, and the reasons, which have types."""
    plain.get("revisions", plain).get("incoming", {}).pop("checks", None)
    plain.get("hold", {}).pop("reasons", None)
    return plain


def test_format_1_opens_whole():
    stored = json.loads((FORMATS / "1.json").read_text())
    opened = read(stored["record"])
    # Whole, since all that it held can be written again.
    assert holds(older_formats.format_1(opened), body_of(stored["record"]))
    assert (opened.phase, opened.revisions.provider) == ("serving", "coredns")
    assert read(json.loads(stored["peers"]["record"])) == opened
    assert stored_history.read(stored["history"], opened)[-1].after == "serving"

    world = World([stored["record"]])
    assert (
        world.hook(opened.options, opened.ownership.install, request=Request.CONFIRM).level
        == "active"
    )
    assert "mine.example" in world.record.active.config["data"]["Corefile"]


@pytest.mark.parametrize(
    ("sentence", "loss"),
    [
        ("the zone corp.example", FactKey(FactKind.ZONE, "corp.example")),
        ("the record a.example", FactKey(FactKind.RECORD, "a.example")),
        ("the rewrite of a.example", FactKey(FactKind.REWRITE, "a.example")),
        ("every name under k8s", FactKey(FactKind.DOMAIN, "k8s")),
        (
            "the TLS resolver tls://9.9.9.9:853#a",
            FactKey(FactKind.TLS_RESOLVER, "tls://9.9.9.9:853#a"),
        ),
        ("the node's resolvers for local", FactKey(FactKind.NODE_RESOLVERS, "local")),
        ("IPv6 addresses on a dual-stack cluster", FactKey(FactKind.DUAL_STACK)),
        ("`acl {...}`", FactKey(FactKind.DIRECTIVE, "acl {...}")),
        (
            "`file /z in x` in z.example",
            FactKey(FactKind.ZONE_DIRECTIVE, "file /z in x", "z.example"),
        ),
        ("`view` (needs CoreDNS 1.10.0)", FactKey(FactKind.NEWER_DIRECTIVE, "view", "1.10.0")),
        ("the server `tls://.:853`", FactKey(FactKind.SERVER_BLOCK, "tls://.:853")),
        ("dnsmasq's `--address=/a/`", FactKey(FactKind.DNSMASQ_ARGUMENT, "--address=/a/")),
        ("the container exporter", FactKey(FactKind.CONTAINER, "exporter")),
        ("host port 53", FactKey(FactKind.HOST_PORT, "53")),
        ("the settings of a/b, which new pods use", FactKey(FactKind.HANDOVER_SERVICE, "a/b")),
    ],
)
def test_a_loss_that_was_confirmed_in_format_1_stays_confirmed(sentence, loss):
    assert read(older_formats.stored({"waived": [sentence]}, 1)).hold.waived == (loss,)


def test_format_2_opens_whole():
    stored = json.loads((FORMATS / "2.json").read_text())
    opened = read(stored["record"])
    written, original = older_formats.format_2(opened), body_of(stored["record"])
    original.pop("held", None)  # a digest of what was shown, which the next hook shows again
    original.pop("workload_deleted_at")  # which counted for ten seconds
    assert less_questions(written) == less_questions(original)
    assert (opened.phase, opened.hold.request) == ("failed", "inherit")
    assert opened.hold.waived[0].subject == "whoami"


def test_a_stored_rollback_stays_in_force_and_its_history_keeps_its_numbers():
    stored = json.loads((FORMATS / "2-rolled-back.json").read_text())
    opened, entries = read(stored["record"]), stored_history.read(stored["history"], Record())
    assert older_formats.format_2(opened) == body_of(stored["record"])
    assert {entry.change for entry in entries} == {1, 2, 3}
    first, second = (entry.replaced_revision for entry in entries if entry.revision)
    assert (first.id, "192.0.2.2" in str(second.config)) == (opened.active.id, True)

    world = World(stored.values())
    assert world.hook(opened.options).has("RolledBack")
    assert world.record.active == opened.active


def test_format_3_and_the_historys_format_2_open_whole():
    stored = json.loads((FORMATS / "3.json").read_text())
    opened = read(stored["record"])
    entries = stored_history.read(stored["history"], opened)
    [record], [history] = (
        map(packing.unpack, stored[k]["binaryData"].values()) for k in ("record", "history")
    )
    assert holds(older_formats.format_3(opened), less_questions(record))
    assert all(map(holds, msgspec.json.decode(msgspec.json.encode(entries)), history))
    assert (len(entries), opened.accepted.tenants[0].name) == (len(history), "www.shop.example")
    assert (opened.phase, bool(opened.probation)) == ("failed", True)
    assert list(map(str, opened.hold.reasons)) == [NO_WAY_OUT]


def opened_and_stored(configmap):
    opened, [body] = read(configmap), configmap["binaryData"].values()
    return opened, msgspec.json.decode(msgspec.json.encode(opened)), packing.unpack(body)


def test_format_4_opens_whole():
    opened, written, stored = opened_and_stored(
        json.loads((FORMATS / "4.json").read_text())["record"]
    )
    assert holds(written, less_questions(stored))
    assert (opened.incoming.stage, opened.node_cache.is_in_use) == ("held", True)
    assert list(map(str, opened.hold.reasons)) == [NO_WAY_OUT]


@pytest.mark.parametrize(
    ("stage", "reasons"),
    [("sampling", []), ("held", ["db.corp.example, asked 40 times, would give NXDOMAIN"])],
)
def test_format_4_keeps_its_names_in_use_during_a_sample_and_a_hold(stage, reasons):
    configmap = json.loads((FORMATS / "4-sampled.json").read_text())[stage]
    opened, written, stored = opened_and_stored(configmap)
    assert written["traffic"]["names"] == stored["traffic"]["names"] != []
    assert (opened.incoming.stage, list(map(str, opened.hold.reasons))) == (stage, reasons)


def test_format_5_opens_whole():
    opened, written, stored = opened_and_stored(
        json.loads((FORMATS / "5.json").read_text())["record"]
    )
    assert holds(written, stored)
    assert (opened.hold.reasons[0].accept_key, opened.evidence.queries) == ("db.corp.example", 47)


def test_the_history_is_bounded_and_keeps_the_newest():
    entries = [HistoryEntry(str(n), files={"f": os.urandom(20_000).hex()}) for n in range(100)]
    configmap = stored_history.to_configmap(entries)
    assert len(configmap["binaryData"][stored_history.BODY]) * 3 // 4 <= stored_history.MAX_BYTES
    assert stored_history.read(configmap, Record())[-1].files == entries[-1].files


def test_entries_that_a_crashed_hook_wrote_count_once():
    once = stored_history.extend([], [HistoryEntry("a"), HistoryEntry("b")], "then")
    assert stored_history.extend(once, [HistoryEntry("a"), HistoryEntry("b")], "now") == once
