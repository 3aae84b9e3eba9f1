"""A change ends, or says what is left of it, whatever works against it or cuts it short."""

import pytest

from cluster_dns.model.objects.names import Key
from support import installers
from support.front_ends import Charm, Command
from support.model_api import labels_of
from support.troubled_world import SERVICE, TroubledWorld

RECORD = {"records": "a.example 192.0.2.1"}
CHANGES = pytest.mark.parametrize(
    "change", [RECORD, {"dns-provider": "kube-dns"}, {"topology": "daemonset"}], ids=str
)
FRONT_ENDS = pytest.mark.parametrize("kind", [Charm, Command])


def deployed(kind=Command, installed=(), **options):
    front_end = kind(world := TroubledWorld(installed))
    assert front_end.set({"sample-seconds": 3} | options).is_well
    return world, front_end


def configs(world):
    return {world.processes[pod].config for pod in world.answering()}


@FRONT_ENDS
@CHANGES
def test_a_drain_ends_though_a_manager_resets_the_selector_and_names_it(kind, change):
    world, front_end = deployed(kind)
    old, world.resets_selector = world.answering(), True
    ran = front_end.set(change)
    assert (ran.is_well, "SelectorReset" in ran.codes, "argocd" in ran.said) == (True,) * 3, ran
    assert old.isdisjoint(world.processes)


@FRONT_ENDS
def test_a_takeover_ends_though_a_manager_resets_the_selector(kind):
    world = TroubledWorld(installers.plain())
    old, world.resets_selector = world.answering(), True
    assert kind(world).set(RECORD).is_well
    assert old.isdisjoint(world.answering())


@FRONT_ENDS
@CHANGES
def test_a_drain_ends_though_every_edit_to_the_service_times_out(kind, change):
    world, front_end = deployed(kind)
    old = world.answering()
    world.fault_of = lambda verb, kind, _: 504 * ((verb, kind) == ("patch", "Service"))
    front_end.set(change)
    world.tick()
    assert (old.isdisjoint(world.answering()), len(configs(world))) == (True, 1)


@FRONT_ENDS
@pytest.mark.parametrize("change", [RECORD, {"cache-ttl": 9}, {"coredns-image": "1.8.4"}], ids=str)
def test_a_change_ends_under_a_quota_with_room_for_one_more_pod(kind, change):
    world, front_end = deployed(kind)
    old, world.quota = world.answering(), 3
    assert front_end.set(change).is_well
    assert (len(world.answering()), old & world.answering()) == (2, set())


def test_a_second_apply_tries_a_rollout_again_that_had_run_out_of_time():
    world, command = deployed(topology="daemonset")
    world.quota = 3
    assert not command.set({"topology": "deployment"}).is_well
    world.sleep(3600)
    world.quota = None
    assert command.go_on().is_well


@pytest.mark.parametrize("at_write", range(1, 24, 2))
def test_apply_waits_for_an_api_server_that_is_away(at_write):
    world, command = deployed()
    world.interrupt("away", at_write)
    assert command.set(RECORD).is_well
    assert ["a.example" in each for each in configs(world)] == [True]


@pytest.mark.parametrize("installed", [tuple, installers.plain])
def test_after_a_signal_one_revision_serves_or_the_message_says_otherwise(installed):
    outcomes = set()
    for at_write in range(1, 28):
        world = TroubledWorld(installed())
        command = Command(world)
        command.set({"sample-seconds": 3}) if installed is tuple else None
        world.interrupt("signal", at_write)
        said = command.set(RECORD).said
        for _ in range(5):
            world.tick()
        assert len(configs(world)) == 1 or "answers may be split" in said, (at_write, said)
        outcomes.add(("one revision serving" in said, "a.example" in str(configs(world))))
    assert {(True, False), (True, True)} <= outcomes


@pytest.mark.parametrize("line", ["status", "diagnose", "repair"])
def test_split_answers_are_a_problem_wherever_the_cluster_is_described(line):
    world, command = deployed()
    world.before_write = lambda write: write.key.kind == "Deployment" and world.interrupt("kill", 1)
    command.set(RECORD)
    world.before_write, world.objects = lambda _: None, world.without_lease()
    world.interrupt("", 0)
    for _ in range(3):
        world.tick()
    ran = command.type(line)
    assert (len(configs(world)), ran.is_well, "AnswersSplit" in ran.codes) == (2, False, True)


@pytest.mark.parametrize("line", ["top seconds=2", "plan canary=true options=cache-ttl=7"])
@pytest.mark.parametrize("at_write", range(1, 9))
def test_a_signal_leaves_nothing_of_a_look(line, at_write):
    world, command = deployed()
    world.traffic, before = {"example.com": 9}, set(world.objects)
    world.interrupt("signal", at_write)
    command.type(line)
    world.tick()
    world.tick()
    assert set(world.objects) == before


@pytest.mark.parametrize(
    "line", ["top seconds=2", "plan canary=true options=cache-ttl=7", "diagnose nodes=true"]
)
def test_no_pod_is_preempted_for_a_test(line):
    world, command = deployed()
    world.traffic, world.has_full_nodes = {"example.com": 9}, True
    command.type(line)
    assert (any("Pod" in each or "Job" in each for each in world.writes), world.evicted) == (
        True,
        [],
    )


@pytest.mark.parametrize(
    ("do", "differs"),
    [
        (lambda world, command: command.type("rollback"), "a.example"),
        (
            lambda world, _: world.edit(
                Key("Deployment", "cluster-dns-coredns"), {"spec": {"replicas": 5}}
            ),
            "replicas 5 -> 2",
        ),
        (lambda world, _: world.objects.pop(SERVICE), "Service kube-dns: it is missing"),
    ],
    ids=["rollback", "scale", "delete"],
)
def test_a_plan_says_what_differs_from_the_options(do, differs):
    world, command = deployed()
    command.set(RECORD)
    assert command.type("plan --exit-code").is_well
    do(world, command)
    ran = command.type("plan --exit-code")
    assert (ran.code, differs in ran.values["about"]) == (3, True), ran.values["about"]


def test_a_second_rollback_that_leads_to_what_the_options_say_is_final():
    _, command = deployed()
    command.set(RECORD)
    command.type("rollback")
    assert command.type("rollback").codes == "Serving"
    assert command.go_on().is_well


@pytest.mark.parametrize("line", ["diagnose", "verify"])
def test_an_outside_name_that_leaves_no_room_for_a_label_gets_a_message(line):
    name = ".".join(["a" * 62] * 4)
    ran = deployed()[1].type(f"{line} outside-name={name}")
    assert (ran.code, ran.codes) == (2, "InvalidOption")


def test_the_preference_for_a_node_does_not_flip_with_the_nodes_that_a_pass_sees():
    world, charm = deployed(Charm, topology="daemonset")
    for versions in (("1.34", "1.34"), ("1.34", "1.33"), ("1.33", "1.33")):
        for name, version in zip(("node-1", "node-2"), versions, strict=True):
            info = {"nodeInfo": {"kubeletVersion": f"v{version}.0"}}
            world.update(Key("Node", name), {"status": info})
        charm.go_on()
        assert world.service["spec"]["trafficDistribution"] == "PreferSameNode"


def test_a_write_that_succeeds_again_and_again_is_not_taken_for_a_refused_one():
    world, charm = deployed(Charm)
    resets = iter(range(6))

    def reset_at_once():
        if "cluster-dns/role" in world.service["spec"]["selector"] and next(resets, 5) < 5:
            world.edit(SERVICE, {"spec": {"selector": {"cluster-dns/role": None}}}, "argocd")

    stopped, world.after_write = [], reset_at_once
    world.before_stop = lambda pod, _: stopped.append(
        (world.now, labels_of(pod)["cluster-dns/role"])
    )
    began = world.now
    assert charm.set(RECORD).is_well
    assert min(when for when, role in stopped if role != "canary") > began + 10


def test_a_lease_that_is_released_is_not_renewed_afterwards():
    world = TroubledWorld()
    lease = world.connect("one").lease
    lease.acquire()
    lease.release()
    assert not lease._renew_if_held()
    world.connect("another").lease.acquire()
