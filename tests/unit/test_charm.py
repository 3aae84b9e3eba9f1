"""State in, event, state out, for all that needs no cluster."""

import pytest
from ops import testing

from charm import ClusterDnsCharm


@pytest.fixture
def context(monkeypatch, tmp_path):
    monkeypatch.setenv("HOME", str(tmp_path))
    for name in ("KUBECONFIG", "KUBERNETES_SERVICE_HOST"):
        monkeypatch.delenv(name, raising=False)
    return testing.Context(ClusterDnsCharm)


def test_another_unit_relays_what_the_leader_found(context):
    data = {"status": "active", "message": "all well", "address": "10.0.0.10", "domain": "k8s"}
    dns = testing.Relation("dns-provider")
    state = testing.State(relations={testing.PeerRelation("peers", local_app_data=data), dns})
    out = context.run(context.on.update_status(), state)
    assert out.unit_status == testing.ActiveStatus("all well")
    published = {"sdn-ip": "10.0.0.10", "domain": "k8s", "port": "53"}
    assert published.items() <= out.get_relation(dns.id).local_unit_data.items()


def test_another_unit_waits_until_the_leader_has_reported(context):
    out = context.run(context.on.install(), testing.State())
    assert out.unit_status == testing.WaitingStatus("waiting for the leader's report")


def test_an_action_on_another_unit_points_at_the_leader(context):
    with pytest.raises(testing.ActionFailed, match="cluster-dns/leader restart"):
        context.run(context.on.action("restart"), testing.State())


def test_a_wrong_option_is_named_before_missing_credentials(context):
    state = testing.State(leader=True, config={"topology": "ring"})
    out = context.run(context.on.config_changed(), state)
    assert out.unit_status == out.app_status
    assert out.unit_status.message.startswith('topology: "ring" is not a valid value')


@pytest.mark.parametrize("junk", ["", "{", "[]", '{"a": 1}', "[1]", "null"])
def test_junk_on_a_relation_is_no_error(context, junk):
    offer = dict.fromkeys(("creds", "api-endpoints", "registry-location"), junk)
    control = testing.Relation("kube-control", remote_units_data={0: offer})
    peers = testing.PeerRelation("peers", local_app_data={"record": junk})
    out = context.run(
        context.on.update_status(), testing.State(leader=True, relations={control, peers})
    )
    assert out.unit_status.message == "waiting for credentials on the kube-control relation"
