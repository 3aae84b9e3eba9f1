"""What a release stored must open whole in every later one. Never edit a file in formats/."""

import json
import os
from pathlib import Path

import msgspec

from cluster_dns.model import history, record
from cluster_dns.model.history import Entry
from cluster_dns.model.intent import Request
from support.world import World

FORMATS = Path(__file__).with_name("formats")


def test_format_1_opens_whole():
    stored = json.loads((FORMATS / "1.json").read_text())
    opened = record.from_configmap(stored["record"])
    assert msgspec.json.decode(msgspec.json.encode(opened)) == json.loads(
        record.unpack(stored["record"]["binaryData"][record.BODY])
    )
    assert (opened.phase, opened.provider) == ("serving", "coredns")
    assert record.from_configmap(json.loads(stored["peers"]["record"])) == opened
    assert history.read(stored["history"])[-1].after == "serving"

    world = World([stored["record"]])
    assert world.hook(opened.options, opened.install, request=Request.CONFIRM).level == "active"
    assert "mine.example" in world.record.active.config["data"]["Corefile"]


def test_the_history_is_bounded_and_keeps_the_newest():
    entries = [Entry(str(n), files={"f": os.urandom(20_000).hex()}) for n in range(100)]
    configmap = history.to_configmap(entries)
    assert len(configmap["binaryData"][history.BODY]) * 3 // 4 <= history.MAX_BYTES
    assert history.read(configmap)[-1] == entries[-1]


def test_entries_that_a_crashed_hook_wrote_count_once():
    once = history.extend([], [Entry("a"), Entry("b")], "then")
    assert history.extend(once, [Entry("a"), Entry("b")], "now") == once
