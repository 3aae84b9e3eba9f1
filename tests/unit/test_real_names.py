"""What decides a rollout beside the config's text: required names and caches."""

import pytest
from ops import testing

from cluster_dns.dns.questions import Answer, Question
from cluster_dns.model.inputs.request import Request
from cluster_dns.model.objects.names import Key, key_of
from support import installers
from support.busy_world import BusyWorld
from support.charm_on_world import Deployed
from support.world import World

RECORD_SET = {"records": "db.example 192.0.2.7"}
REQUIRED = RECORD_SET | {"required-names": "db.example 192.0.2.7"}


@pytest.fixture
def world():
    world = World()
    assert world.hook(REQUIRED).level == "active"
    return world


@pytest.mark.parametrize("records", ["", "db.example 192.0.2.8"])
def test_a_change_that_breaks_a_required_name_is_held_until_that_is_changed_too(world, records):
    assert world.hook(REQUIRED | {"records": records}).leads_with("ChangeHeld", "db.example: was ")
    assert world.hook({"records": records, "required-names": records}).level == "active"


def test_a_required_name_that_fails_is_reported_and_stops_no_change():
    options = {"required-names": "db.example"}
    charm = Deployed(options, [testing.Relation("metrics-endpoint")])

    def alerts():
        return charm.relation("metrics-endpoint").local_app_data["alert_rules"]

    assert charm.state.unit_status.message.startswith("required name db.example gives NXDOMAIN")
    assert "ClusterDnsRequiredName" in alerts()
    charm.config({"cache-ttl": 9})
    assert charm.world.record.active.source.options["cache-ttl"] == 9
    assert charm.config(RECORD_SET).level == "active"
    assert "ClusterDnsRequiredName" not in alerts()


class OldPodsHaveAnAnswerCached(BusyWorld):
    """As in CoreDNS, a question of another type or with other flags gets past the cache."""

    cached = ()

    def cache(self, name, answer):
        self.cached = {
            Question(self.processes[pod].address, name): answer for pod in self.answering()
        }

    def answer(self, process, question):
        return (
            self.cached[question] if question in self.cached else super().answer(process, question)
        )


@pytest.fixture(params=[{"records": "a.example 192.0.2.1"}, {"stub_domains": "b.example 10.0.0.2"}])
def in_an_outage(request):
    world = OldPodsHaveAnAnswerCached()
    world.cache("db.corp.example", Answer("NOERROR", ("192.0.2.1",), is_recursive=True))
    world.upstream_is_down, pods = True, world.answering()
    assert world.change(**request.param).leads_with("ChangeHeld", "only the old pods' cache has it")
    assert world.answering() == pods
    return world


def test_a_change_is_held_while_the_cache_is_all_there_is(in_an_outage):
    in_an_outage.upstream_is_down = False
    assert in_an_outage.change().level == "active"


def test_that_hold_ends_when_the_stale_answers_have_expired(in_an_outage):
    assert in_an_outage.change().level == "blocked"
    in_an_outage.cached = ()
    assert in_an_outage.change().level == "active"


def test_that_hold_can_be_confirmed(in_an_outage):
    assert in_an_outage.hook(in_an_outage.options, request=Request.CONFIRM).level == "active"


def test_a_rollback_and_a_new_forwarder_do_not_wait_for_an_outage_to_end(world):
    world.hook(options := REQUIRED | {"cache-ttl": 9})
    world.upstream_is_down = True
    assert world.run("rollback", options)["status"] == "active"
    assert world.hook(REQUIRED | {"upstreams": "10.0.0.53"}).level == "active"


def test_a_difference_that_is_only_in_the_old_pods_cache_holds_nothing():
    world = OldPodsHaveAnAnswerCached(**RECORD_SET, rewrites="alias.example db.example")
    world.cache("alias.example", Answer("NOERROR", ("192.0.2.66",)))
    shown = []
    world.show_progress = shown.append
    assert world.change(cache_ttl=9).level == "active"
    assert not [message for message in shown if "held" in message]


def test_a_stub_domains_service_is_followed(world):
    def stubs():
        return [str(each) for each in world.processes[min(world.answering())].stubs["consul"]]

    def put(address):
        world.objects.pop(Key("Service", "dns", "consul"), None)
        world.put(
            installers.thing(
                "Service", "dns", namespace="consul", spec={"clusterIP": address, "ports": []}
            )
        )

    options = {"stub-domains": "consul: consul/dns:8600"}
    assert "there is no Service consul/dns" in world.hook(options).message
    for address in ("10.152.183.50", "10.152.183.51"):
        put(address)
        assert (world.hook(options).level, stubs()) == ("active", [f"{address}:8600"])
    del world.objects[Key("Service", "dns", "consul")]
    assert (world.hook(options).level, world.writes) == ("active", [])


def test_answers_are_compared_through_the_api_server_unless_that_is_forbidden_too():
    world = World()
    world.reaches_pods, world.may_forward_ports = False, True
    world.hook(REQUIRED)
    assert world.hook(REQUIRED | {"records": ""}).leads_with("ChangeHeld", "db.example")
    assert world.hook(RECORD_SET | {"cache-ttl": 8}).only_serves()
    world.may_forward_ports = False
    assert world.hook(RECORD_SET).leads_with("ChangeHeld", "answers not checked")


def test_a_file_that_the_corefile_still_names_cannot_be_taken_away(world):
    options = {"corefile-extra": "qa.example {\nfile qa.db\n}", "files": "{qa.db: '', other: ''}"}
    world.hook(options)
    assert world.hook(options | {"files": "qa.db: ''"}).level == "active"
    assert world.hook(options | {"files": ""}).leads_with(
        "InvalidOption", "files: qa.db is gone, but"
    )


def test_an_imported_forwarder_that_would_win_over_upstreams_is_named():
    world = World(installers.k3s())
    text = installers.corefile("").replace("forward", "import custom/*.override\nforward")
    world.update(Key("ConfigMap", "coredns"), {"data": {"Corefile": text}})
    world.hook({})
    world.update(Key("ConfigMap", "coredns-custom"), {"data": {"a.override": "forward . 10.0.0.2"}})
    assert "custom/a.override forwards all names" in world.hook({"upstreams": "10.0.0.3"}).message


def test_names_in_a_file_that_is_mounted_as_etc_hosts_survive_a_switch():
    data = {
        "Corefile": installers.corefile("hosts {\nfallthrough\n}"),
        "hosts": "192.0.2.9 a.example",
    }
    manifests_ = installers.plain(data=data)
    [container] = next(m for m in manifests_ if m["kind"] == "Deployment")["spec"]["template"][
        "spec"
    ]["containers"]
    mount = container["volumeMounts"][0] | {"mountPath": "/etc/hosts", "subPath": "hosts"}
    container["volumeMounts"].append(mount)
    world = World(manifests_)
    world.hook({})
    assert world.hook({"dns-provider": "kube-dns"}).level == "active"
    assert world.processes[min(world.answering())].records == {"a.example": ("192.0.2.9",)}


def test_what_pods_get_through_their_account_is_inherited():
    world = World(installers.plain())
    [theirs] = world.all("ServiceAccount")
    marks = {"annotations": {"example.com/role": "dns"}}
    world.update(key_of(theirs), {"imagePullSecrets": [{"name": "mirror"}], "metadata": marks})
    world.hook({})
    assert world.record.active.template["spec"]["imagePullSecrets"] == [{"name": "mirror"}]
    ours = world.objects[Key("ServiceAccount", "cluster-dns-coredns")]
    assert ours["metadata"]["annotations"]["example.com/role"] == "dns"
