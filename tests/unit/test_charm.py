"""State in, event, state out, for the leader over a model cluster."""

from unittest import mock

import ops
import pytest
from ops import testing

from charm import ClusterDnsCharm
from cluster_dns.model.objects.names import Key
from support import installers
from support.charm_on_world import Deployed, tenant
from support.record_requests import entry
from support.world import RECORD, World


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


ZONES = {"delegated-zones": "shop: shop.example"}


def test_the_leader_publishes_the_address_its_replies_and_the_mirror():
    charm = Deployed(ZONES, [tenant([entry("www")]), testing.Relation("dns-provider")])
    assert charm.state.unit_status == charm.state.app_status
    assert (charm.state.unit_status.name, charm.state.workload_version) == ("active", "1.14.7")
    assert charm.relation("dns-provider").local_unit_data["sdn-ip"] == "10.152.183.10"
    assert '"approved"' in charm.relation("dns-record").local_app_data["dns_entries"]
    known = charm.world.record
    del charm.world.objects[RECORD]
    charm.fire()
    assert charm.world.record == known


def test_the_remedy_for_a_hold_is_a_juju_command():
    charm = Deployed()
    charm.config({"domain": "new.example"})
    assert "run `juju config cluster-dns domain=cluster.local`" in charm.findings


def test_the_status_action_has_what_only_writing_shows():
    charm = Deployed()
    charm.world.fault_of = lambda verb, kind, _: (
        403 if (verb, kind) == ("apply", "Deployment") else None
    )
    charm.config({"replicas": "3"})
    assert "refused apply Deployment" in charm.run("status")["last-hook"]


@pytest.mark.parametrize("whose", ["theirs", "ours"])
def test_a_tenants_records_go_with_the_tenant_and_not_with_this_application(whose):
    charm = Deployed(ZONES, [relation := tenant([entry("www")])])
    departing = "shop/0" if whose == "theirs" else "cluster-dns/0"
    with mock.patch.object(
        ops.RelationDepartedEvent,
        "departing_unit",
        property(lambda event: event.framework.model.get_unit(departing)),
    ):
        charm.fire(charm.on.relation_departed(charm.relation(relation.endpoint), remote_unit=0))
    charm.fire(charm.on.relation_broken(charm.relation(relation.endpoint)))
    record = charm.world.record
    assert (bool(record.accepted.tenants), record.ownership.released) == (
        whose == "ours",
        whose == "ours",
    )


@pytest.mark.parametrize("whose", ["theirs", "ours"])
def test_the_records_of_a_tenant_that_has_no_unit_go_with_it(whose):
    charm = Deployed(ZONES, [relation := tenant([entry("www")])])
    charm.fire(charm.on.relation_broken(charm.relation(relation.endpoint)))
    others = {each for each in charm.state.relations if each.id != relation.id}
    if whose == "ours":
        charm.fire(charm.on.stop(), relations=others, planned_units=0)
    else:
        charm.fire(relations=others)
    assert bool(charm.world.record.accepted.tenants) == (whose == "ours")


@pytest.mark.parametrize(("planned", "is_released"), [(0, True), (1, False)])
def test_the_cluster_is_released_with_the_last_unit(planned, is_released):
    charm = Deployed()
    charm.fire(charm.on.stop(), planned_units=planned)
    assert (charm.world.record.ownership.released, bool(charm.world.answering())) == (
        is_released,
        True,
    )


def test_no_alert_waits_for_pods_that_were_handed_over():
    charm = Deployed(
        relations=[testing.Relation("metrics-endpoint")], world=World(installers.plain())
    )

    def alerts():
        return charm.relation("metrics-endpoint").local_app_data["alert_rules"]

    assert "ClusterDnsDown" in alerts()
    charm.config({"dns-provider": "none"})
    charm.world.edit(Key("Deployment", "coredns"), {"spec": {"replicas": 1}})
    for _ in range(8):
        charm.world.tick()
    assert charm.fire().has("HandedOver")
    assert "ClusterDnsDown" not in alerts()
