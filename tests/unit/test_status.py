"""The status is the worst finding, and is true when the hook ends."""

import itertools
import re
from pathlib import Path

import pytest

from cluster_dns.model.findings.diagnoses import Diagnosis
from cluster_dns.model.findings.messages import Message
from cluster_dns.model.findings.redaction import redact
from cluster_dns.model.findings.status import Severity, summarise
from cluster_dns.model.objects import installers as managers
from cluster_dns.model.objects.names import Key
from cluster_dns.reconciler import session
from support import installers
from support.world import World

DOWN, TYPO = (
    Message.NOTHING_ANSWERS(address="it", remedy="act"),
    Message.INVALID_OPTION(option="a", problem="b", remedy="c"),
)
HEALTHY = Message.UNMANAGED()


@pytest.mark.parametrize(
    "findings", list(itertools.permutations([DOWN, TYPO, Message.WAITING_FOR_LEADER(), HEALTHY]))
)
def test_an_outage_leads_whoever_spoke_first(findings):
    assert summarise(*findings) == (
        "blocked",
        "DNS is down: nothing answers at it; act; also a: b; c",
    )


def test_only_an_outage_says_that_dns_is_down():
    for severity, cause, *_ in (each.value for each in Message):
        assert cause.startswith("DNS is down") == (severity is Severity.DOWN)


def test_every_code_that_was_released_is_still_there_and_none_is_an_alias():
    released = (Path(__file__).with_name("golden") / "codes.txt").read_text().split()
    codes = sorted(each.code for each in (*Message, *Diagnosis))
    assert released == codes, "add new codes, and remove none"
    assert len(Message.__members__) + len(Diagnosis.__members__) == len(codes)


def test_a_predecessor_that_is_back_hides_no_outage():
    world = World(installers.plain())
    world.hook({})
    absent = {"template": {"spec": {"containers": [{"name": "coredns", "image": "absent:1"}]}}}
    for name in ("coredns", "cluster-dns-coredns"):
        world.edit(Key("Deployment", name), {"spec": absent | {"replicas": 1}})
    for pod in world.all("Pod"):
        world.kill(pod)
    world.tick()
    status = world.hook({"management-mode": "ensure-exists"})
    assert status.leads_with("NoPodServing", "0/1", "ErrImagePull")
    assert "also an-operator put its DNS back" in status.message


def test_a_first_start_is_no_outage():
    world, shown = World(), []
    world.show_progress = shown.append
    assert world.hook({}).level == "active"
    assert shown
    assert not [message for message in shown if "down" in message]


def test_a_hook_that_runs_out_of_time_reports_what_its_last_write_did(monkeypatch):
    world = World()
    world.hook({})
    del world.objects[Key("Service", "kube-dns")]
    monkeypatch.setattr(session, "HOOK_SECONDS", 1)
    world.before_write = lambda _: world.sleep(2)
    assert world.hook({}).only_serves(2)
    assert world.writes == ["create Service kube-dns"]


def test_a_hook_that_has_written_nothing_still_sees_an_outage_out():
    world = World()
    world.hook({})
    for pod in world.all("Pod"):
        world.stop(pod)
    world.tick()
    assert not world.answering()
    assert (world.hook({}).level, world.writes) == ("active", [])


@pytest.mark.parametrize(
    "text",
    [
        "nomad { token hunter2 }",
        "nomad {\n+    token hunter2\n}",
        "    # aws_access_key ID hunter2",
        "route53 a:b { # was: aws_access_key ID hunter2",
        "# the old password is hunter2",
        'tsig {\n secret name. "hunter2"\n}',
        "netbox {\\n    API_KEY hunter2\\n}",
        "`client_secret hunter2`",
        "PrivateKey: hunter2",
        "aws_secret_access_key=hunter2",
        "    client-key-data: hunter2",
        "export API_TOKEN=hunter2",
        '{"a": "b", "private_key": "hunter2"}',
        "--client-secret=hunter2",
        "endpoint https://me:hunter2@etcd",
        "-----BEGIN EC PRIVATE KEY-----\nhunter2\n-----END EC PRIVATE KEY-----",
    ],
)
def test_a_credential_is_hidden(text):
    assert "hunter2" not in redact(text)
    assert redact(redact(text)) == redact(text)


@pytest.mark.parametrize(
    "text",
    [
        "10.0.0.7 token.example",
        "token 10.0.0.7",
        "secrets IN A 10.0.0.7",
        "token 60 CNAME vault",
        "10.0.0.7 vault.example # secrets server",
        "secrets.example:53 {",
        "the kubeconfig secret is",
    ],
)
def test_what_only_looks_like_a_credential_is_not_hidden(text):
    assert redact(text) == text


LONG = {
    "provider": "kube-dns",
    "version": "1.26.7",
    "remedy": "do as this says",
    "detail": " (a" * 99,
}


@pytest.mark.parametrize("message", Message, ids=lambda each: each.name)
@pytest.mark.parametrize("word", ["short", "a long, long value " * 30, "é" * 300])
def test_every_status_keeps_its_remedy_within_what_juju_shows(message, word):
    fields = re.findall(r"\{(\w+)\}", " ".join(message.value[1:]))
    finding = message(**dict.fromkeys(fields, word) | LONG | {"service": "kube-dns"})
    for others in ([], [DOWN], [HEALTHY]):
        level, text = summarise(finding, *others)
        assert len(text.encode()) <= 120, text
        if finding.severity is Severity.PROBLEM:
            assert (level, bool(finding.remedy.advice)) == ("blocked", True)
            assert finding.remedy.advice in text or finding.brief.remedy.advice in text, text


@pytest.mark.parametrize("remedy", managers.REMEDIES.values())
def test_every_managers_remedy_fits(remedy):
    finding = Message.PREDECESSOR_RESTARTED(
        manager="Canonical Kubernetes", workload="Deployment a", remedy=remedy
    )
    assert remedy in summarise(finding).message
