"""What can be read is compared on every path to a new revision, with no query needed."""

import json

import pytest

from cluster_dns.dns.corefile.directives import matching_name
from cluster_dns.dns.questions import Answer
from cluster_dns.model.inputs.request import Request
from cluster_dns.model.objects.names import Key
from support import corefiles, installers
from support.corefiles import CORP, PARTS
from support.record_requests import entry
from support.world import RECORD, World

THEIR_CONFIG = Key("ConfigMap", "coredns")
TLS = "forward . tls://9.9.9.9 {\ntls_servername dns.example\n}"


def taken_over(manifests):
    world = World(manifests)
    assert world.hook({}).level == "active"
    return world


def held(world, options=None, **arguments):
    serving = world.record.active
    level, message = world.hook(options or {}, **arguments)
    assert (level, message.startswith("held: ")) == ("blocked", True), message
    assert world.record.active == serving
    return world.findings


def edit(world, **files):
    world.update(THEIR_CONFIG, {"data": files})


@pytest.mark.parametrize("part", PARTS)
def test_inheriting_a_config_that_has_lost_any_part_is_held(part):
    world = taken_over(installers.plain(data=corefiles.files(*PARTS)))
    edit(world, **corefiles.files(*(each for each in PARTS if each != part)))
    assert "`inherit` would lose" in held(world, request=Request.INHERIT)
    assert world.hook({}, request=Request.CONFIRM).level == "active"


@pytest.mark.parametrize(
    ("files", "loss"),
    [
        (
            {"hosts": "192.0.2.9 db.example.com"},
            "db.example.com: was 192.0.2.22, would be 192.0.2.9",
        ),
        (
            {"zone.db": corefiles.FILES["zone.db"].replace("www", "ftp")},
            f"www.zone.{CORP}: was 192.0.2.24, would be NXDOMAIN",
        ),
        ({"more.override": corefiles.wildcard(f"more.{CORP}", "192.0.2.9")}, "192.0.2.25"),
        ({"team.server": ""}, f"in team.{CORP}"),
    ],
    ids=["hosts", "zone", "import", "imported-block"],
)
def test_a_loss_in_a_file_is_held_too(files, loss):
    world = taken_over(installers.plain(data=corefiles.files(*PARTS)))
    edit(world, **files)
    assert loss in held(world, request=Request.INHERIT)


def test_inheriting_only_additions_is_not_held():
    world = taken_over(installers.plain(data=corefiles.files(*PARTS[::2])))
    more = corefiles.files(*PARTS)
    edit(world, **more | {"zone.db": more["zone.db"].replace("a 1 ", "a 2 ") + "new A 192.0.2.9\n"})
    assert world.hook({}, request=Request.INHERIT).level == "active"


def test_a_plugin_that_is_not_known_is_a_fact_line_by_line():
    text = installers.corefile("madeup a.example {\nkey one\nother two\n}")
    world = taken_over(installers.plain(data={"Corefile": text}))
    edit(world, Corefile=text.replace("key one", "key three"))
    assert "was `key one`, would be `key three`" in held(world, request=Request.INHERIT)


def test_a_reset_that_drops_a_tls_forwarder_is_held():
    plain = installers.corefile()
    data = {"Corefile": plain.replace("forward . /etc/resolv.conf", TLS)}
    world = taken_over(installers.plain(data=data))
    edit(world, Corefile=plain)
    loss = "outside names: was sent to tls://9.9.9.9:853#dns.example, would be sent to the node's"
    assert loss in held(world, request=Request.INHERIT)


def test_confirming_waives_only_the_losses_that_were_shown():
    world = taken_over(installers.plain(data=corefiles.files("acl", "block")))
    edit(world, **corefiles.files("block"))
    assert "ads" not in held(world, request=Request.INHERIT)
    edit(world, **corefiles.files())
    assert "ads" in held(world, request=Request.CONFIRM)
    assert world.hook({}, request=Request.CONFIRM).level == "active"


@pytest.mark.parametrize(
    "options",
    [
        {"upstreams": "10.0.0.53"},
        {"stub-domains": "a.example 10.0.0.53"},
        {"rewrites": "a.example b.example"},
        {"corefile": installers.corefile("whoami")},
    ],
    ids=lambda options: next(iter(options)),
)
def test_unsetting_an_option_is_asked_for_but_a_reinstall_without_it_is_not(options):
    world = World()
    world.hook(options)
    assert next(iter(options)) in held(world, install=2)
    assert world.hook(options, install=2).level == "active"
    assert world.hook({}, install=2).level == "active"


def test_a_reinstall_may_set_another_value():
    world = World()
    world.hook({"upstreams": "10.0.0.53"})
    assert world.hook({"upstreams": "10.0.0.54"}, install=2).level == "active"


@pytest.mark.parametrize(
    "detour", [{"dns-provider": "none"}, {"coredns-image": "absent.example/coredns:v1"}]
)
def test_what_was_unset_on_the_way_still_counts_as_asked_for(detour):
    world = World()
    world.hook({"records": "db.example 192.0.2.7"})
    assert world.hook(detour).level == "blocked"
    assert world.hook({}).level == "active"


def test_a_restored_record_that_lacks_what_was_inherited_since_is_held():
    world = taken_over(installers.plain(data=corefiles.files()))
    backup = world.objects[RECORD]
    edit(world, **corefiles.files("wildcard"))
    world.hook({}, request=Request.INHERIT)
    world.put(backup)
    assert f"apps.{CORP}" in world.hook({}).message


@pytest.mark.parametrize("at_once", [False, True])
def test_a_corefile_does_not_stand_in_for_kube_dnss_stub_domains(at_once):
    world, options = taken_over(installers.gke("10.0.0.2")), {"corefile": installers.corefile("")}
    assert at_once or world.hook(options).level == "active"
    loss = "mine.example: was sent to 10.0.0.2, would be sent to the node's resolvers"
    assert loss in held(world, options | {"dns-provider": "coredns"})


def test_kube_dns_is_held_on_a_dual_stack_cluster_whose_dns_service_has_one_family():
    world = taken_over(installers.plain())
    web = installers.thing("Service", "web", spec={"clusterIP": "10.152.183.9", "ports": []})
    world.put(web)
    world.update(Key("Service", "web"), {"spec": {"clusterIPs": ["10.152.183.9", "fd00::9"]}})
    assert "dual-stack" in held(world, {"dns-provider": "kube-dns"})


def test_under_kube_dns_a_reverse_stub_that_takes_the_services_names_is_held():
    world, options = World(), {"dns-provider": "kube-dns"}
    world.hook(options)
    assert world.hook(options | {"stub-domains": "168.192.in-addr.arpa 10.0.0.2"}).level == "active"
    stub = {"stub-domains": "10.in-addr.arpa 10.0.0.2"}
    assert "the PTR records of Services" in held(world, options | stub)


@pytest.mark.parametrize(
    ("manifests", "provider"),
    [
        (installers.gke("resolver.example"), "coredns"),
        (
            installers.plain(
                data={
                    "Corefile": installers.corefile("", "mine.example {\nforward . ns.example\n}")
                }
            ),
            "kube-dns",
        ),
    ],
    ids=["to-coredns", "to-kube-dns"],
)
def test_a_resolver_given_by_name_is_no_loss_once_its_zone_is_supplied(manifests, provider):
    world, options = taken_over(manifests), {"dns-provider": provider}
    assert "mine.example" in held(world, options)
    status = world.hook(options | {"stub-domains": "mine.example 10.0.0.2"})
    assert (status.level, status.has("LossConfirmed")) == ("active", False), status


@pytest.mark.parametrize(
    ("custom", "options"),
    [
        ({}, {"stub-domains": "mine.example 10.0.0.2"}),
        ({}, {"records": "db.mine.example 192.0.2.7"}),
        ({"a.override": "hosts {\nfallthrough\n}"}, {"records": "db.example 192.0.2.7"}),
    ],
)
def test_a_clash_with_an_imported_file_is_named(custom, options):
    world = taken_over(installers.aks())
    world.update(Key("ConfigMap", "coredns-custom"), {"data": custom})
    message = world.hook(options).message
    assert message.startswith(f"{next(iter(options))}: ")
    assert f"/etc/coredns/custom/{next(iter(custom), 'mine.server')}" in message


def test_the_rescue_is_to_be_deleted_and_inheriting_from_it_is_held():
    world = taken_over(installers.plain())
    data = {"Corefile": installers.corefile("")}
    for manifest in installers.coredns(
        "dns-rescue", {"k8s-app": "kube-dns", "app": "rescue"}, data
    ):
        world.put(manifest)
    world.tick(), world.tick()
    assert world.hook({}).has("RescueStillRunning")
    assert "the saved copy of Deployment coredns" in held(world, request=Request.INHERIT)
    assert world.record.predecessor.workload["metadata"]["name"] == "coredns"


def test_a_predecessors_autoscaler_is_carried_on_by_its_own_rule():
    rule = {"ladder": json.dumps({"nodesToReplicas": [[1, 2]]})}
    world = taken_over(
        [*installers.gke(), installers.thing("ConfigMap", "kube-dns-autoscaler", data=rule)]
    )
    assert world.objects.get(Key("ConfigMap", "cluster-dns-autoscaler"))["data"] == rule
    world.hook({"replicas": "3"})
    assert not world.objects.get(Key("Deployment", "cluster-dns-autoscaler"))


def test_resolvers_that_options_do_not_reach_are_noted():
    cache = {"containers": [{"name": "cache", "image": "absent/k8s-dns-node-cache:1"}]}
    world = taken_over(
        [
            *installers.node_local(),
            installers.service("secondary", {"k8s-app": "second"}, address="10.152.183.12"),
            installers.workload("node-local-dns", {"k8s-app": "cache"}, cache, "DaemonSet"),
        ]
    )
    assert world.hook({}).message.endswith("; more in `status`")
    assert world.findings.has("OtherDnsService", "Service secondary")
    assert world.findings.has("NodeLocalDnsCache", "node-local-dns")
    assert world.hook({"node-cache": True}).message.endswith("remove it, or set node-cache=false")


def test_a_takeover_that_cannot_be_compared_is_held_and_the_status_says_so_once_accepted():
    world = World(installers.plain())
    world.reaches_pods = False
    assert world.hook({}).leads_with("ChangeHeld", "answers not checked", "pods/portforward")
    status = world.hook({"accept-losses": "not-checked:answers"})
    assert (status.level, status.has("AnswersNotCompared")) == ("active", True)


class NewPodsAnswerOtherwise(World):
    """For these names the old pods have an answer that their config does not show."""

    names, old_pods_fail = (), False

    def answer(self, process, question):
        if question.name in self.names and "new.example" not in process.records:
            return Answer("SERVFAIL") if self.old_pods_fail else Answer("NOERROR", ("192.0.2.66",))
        return super().answer(process, question)


OLD = {"records": "a.example 192.0.2.1\nb.example 192.0.2.2"}
NEW = {"records": OLD["records"] + "\nnew.example 192.0.2.3"}


@pytest.fixture
def differing():
    world = NewPodsAnswerOtherwise()
    world.hook(OLD)
    world.names = ["a.example"]
    assert "a.example: was 192.0.2.66, would be 192.0.2.1" in held(world, NEW)
    return world


def test_a_difference_stands_though_the_old_pods_fail_or_cannot_be_asked(differing):
    differing.old_pods_fail = True
    held(differing, NEW, request=Request.RETRY)
    differing.reaches_pods = False
    differing.hook(NEW, request=Request.RETRY)  # which makes it go by readiness
    held(differing, NEW)


def test_a_difference_ends_when_the_answers_agree(differing):
    differing.names = []
    assert differing.hook(NEW).level == "active"


def test_confirming_a_difference_waives_no_other(differing):
    differing.names = ["a.example", "b.example"]
    assert "b.example" in held(differing, NEW, request=Request.CONFIRM)
    assert differing.hook(NEW, request=Request.CONFIRM).level == "active"


@pytest.mark.parametrize(
    ("pattern", "name"),
    [
        (r"(.*)\.svc\.corp\.example", "x.svc.corp.example"),
        (r"^ip-(?P<a>[0-9]*)-(?P<b>\d+)[.]example[.]$", "ip-1-1.example"),
        (r"^([a-z0-9-]+)\.(dev|test)\.example\.?$", "x.dev.example"),
        (r"^(.*\.)?example\.com\.$", "x.example.com"),
    ],
)
def test_a_name_is_made_up_for_a_pattern(pattern, name):
    assert matching_name(pattern, "x") == name


def test_a_delegated_record_that_an_imported_file_would_hide_is_a_conflict():
    world = taken_over(installers.aks())
    world.tenants = {"shop": [entry("www", "mine.example"), entry("www", "shop.example")]}
    assert world.hook({"delegated-zones": "shop: [mine.example, shop.example]"}).level == "active"
    assert [each["status"] for each in world.replies[0]] == ["conflict", "approved"]
