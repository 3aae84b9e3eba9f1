"""Promise 10: nothing that the charm is told can stop it from keeping DNS up."""

import contextlib
import copy
import functools
import gc
import json
import os
import random
import sys
import types
from dataclasses import replace
from unittest import mock

import ops
import pytest
from scenario.mocking import _MockModelBackend

from cluster_dns.model.objects.names import Key, key_of
from cluster_dns.reconciler import reconcile
from cluster_dns.reconciler.live import LiveBackend
from cluster_dns.reconciler.writer import Writer
from cluster_dns.state_machine import repair
from cluster_dns.state_machine.decide import decide
from support import faults, installers, older_formats
from support.charm_on_world import Deployed, tenant
from support.model_api import CrashError
from support.world import HISTORY, RECORD, InjectedError, World

SERVICE, WORKLOAD = Key("Service", "kube-dns"), Key("Deployment", "cluster-dns-coredns")
TOOLS = ("config_get", "relation_get", "relation_ids", "relation_list", "planned_units")


def break_dns(world, victims):
    for key in victims:
        del world.objects[key]
    for _ in range(5):
        world.tick()
    assert not world.answering()


def assert_back_as_it_was(world, revision, address="10.152.183.10"):
    pods = world.answering()
    assert pods, "DNS is not back"
    assert world.service["spec"]["clusterIP"] == address
    for pod in pods:
        assert set(faults.NAMES) <= world.processes[pod].records.keys()
    assert world.objects[WORKLOAD]["spec"]["template"]["spec"] == revision.template["spec"]


def bad_options(dice, charm, undo):
    options, cause = dice.choice(faults.OPTIONS)
    charm.state = replace(charm.state, config=charm.state.config | options)
    return cause


def bad_request(dice, charm, undo):
    charm.ask_for(dice.choice(faults.REQUESTS))
    return "pods serving"


def failing_tool(dice, charm, undo):
    tool = dice.choice(TOOLS)
    undo.enter_context(mock.patch.object(_MockModelBackend, tool, side_effect=ops.ModelError("no")))
    return "pods serving" if tool == "planned_units" else "cannot "


def refused_request(dice, charm, undo):
    code, what = dice.choice([403, 429]), dice.choice(list(faults.DISPENSABLE.values()))
    charm.world.fault_of = lambda verb, kind, name: (
        code if what in (kind, name) and (verb, name) != ("get", "cluster-dns-record") else None
    )
    change = {"deletion-protection": True, "rollout-timeout": 299}
    charm.state = replace(charm.state, config=charm.state.config | change)
    return what


FAULTS = (bad_options, bad_request, failing_tool, refused_request)


@pytest.mark.parametrize("seed", range(int(os.environ.get("REPAIRS", 80))))
def test_one_hook_brings_dns_back_whatever_else_is_wrong(seed):
    dice = random.Random(seed)
    installed = dice.choice([(), installers.plain()])
    charm = Deployed(faults.GOOD, [tenant(faults.GRANTED)], World(installed))
    world, revision = charm.world, charm.world.record.active
    with contextlib.ExitStack() as undo:
        drawn = [FAULTS[seed % len(FAULTS)], *dice.sample(FAULTS, dice.choice([0, 0, 1, 2]))]
        causes = [fault(dice, charm, undo) for fault in dict.fromkeys(drawn)]
        if "pods serving" in causes:  # which may be a change that is let through
            charm.fire()
            revision = world.record.active
        break_dns(world, dice.choice([[SERVICE], [WORKLOAD], [SERVICE, WORKLOAD]]))

        status = charm.fire()
        world.tick()  # a hook that cannot see endpoints cannot wait for them
        assert_back_as_it_was(world, revision)
        assert (status.level != "error", len(status.message) <= 120) == (True, True)
        assert any(cause in status.message for cause in causes), (causes, status)
        assert charm.run("status")["serving"] == "1"
        assert charm.run("diagnose")["report"]
        if "cluster-dns-history" not in causes:
            assert "a provider is wanted" in charm.run("history", limit=99)["entries"]


def called_during(work, *entrances):
    """Return the code of the core that runs inside these functions while `work` does."""
    doors, found, depth = {each.__code__ for each in entrances}, set(), 0

    def note(frame, event, _):
        nonlocal depth
        depth += {"call": 1, "return": -1}.get(event, 0) * (frame.f_code in doors)
        if event == "call" and depth and "/cluster_dns/" in frame.f_code.co_filename:
            found.add(frame.f_code)

    sys.setprofile(note)
    try:
        work()
    finally:
        sys.setprofile(None)
    return found


def deployed():
    world = World(installers.plain())
    world.tenants = {"shop": faults.GRANTED}
    assert world.hook(faults.GOOD).level == "active"
    return world


def broken_and_changed(world, number):
    """A new value each time, so that no cache stands in for the code."""
    break_dns(world, [SERVICE, WORKLOAD])
    return world.hook(faults.GOOD | {"rewrites": f"a{number}.example db.example"})


def functions_of_the_second_half():
    def code_in(number, *entrances):
        return called_during(functools.partial(broken_and_changed, deployed(), number), *entrances)

    second = code_in(-1, LiveBackend.observe_for_change, reconcile._change)
    first = code_in(-2, LiveBackend.observe_for_repair, reconcile.repair, Writer.write)
    reporting = ("messages.py", "findings/status.py", "redaction.py", "state_machine/plan.py")
    codes = {each for each in second - first if not each.co_filename.endswith(reporting)}
    codes -= {decide.__code__}  # which is what catches the others
    functions = (each for each in gc.get_objects() if isinstance(each, types.FunctionType))
    found = [each for each in functions if each.__code__ in codes and "<" not in each.__qualname__]
    return sorted(found, key=lambda each: (each.__module__, each.__qualname__))


def _bug(*_, **__):
    raise __import__("support.world").world.InjectedError


def test_a_bug_in_any_function_that_considers_a_change_stops_no_repair():
    functions, start = functions_of_the_second_half(), deployed()
    assert len(functions) > 200
    for number, function in enumerate(functions):
        world, code = copy.deepcopy(start), function.__code__
        function.__code__ = _bug.__code__.replace(co_freevars=code.co_freevars)
        try:
            level, message = broken_and_changed(world, number)
            status = world.run("status", faults.GOOD)
        finally:
            function.__code__ = code
        assert world.answering(), function
        assert all(
            set(faults.NAMES) <= world.processes[p].records.keys() for p in world.answering()
        )
        # Some are reached only when a cache is cold.
        assert InjectedError.__name__ in message or level == "active", (function, message)
        assert "failure" not in status, function


def test_without_the_repair_step_a_fault_does_keep_dns_down(monkeypatch):
    monkeypatch.setattr(repair, "_is_to_serve", lambda *_: False)
    world = deployed()
    world.fault_of = lambda verb, kind, name: 403 if kind == "Node" else None
    broken_and_changed(world, 0)
    assert not world.answering()


@pytest.mark.parametrize("verb", ["list", "apply"])
def test_a_change_goes_ahead_though_an_optional_component_is_refused(verb):
    world, options = World(), {"deletion-protection": True}
    world.hook({})
    world.fault_of = lambda v, kind, _: 403 if v == verb and "Admission" in kind else None
    level, message = world.hook(options | {"dns-provider": "kube-dns"})
    assert (level, "ValidatingAdmissionPolicy" in message) == ("blocked", True)
    assert (world.record.phase, world.record.revisions.provider) == ("serving", "kube-dns")
    assert world.hook({}).level == "active"


@pytest.mark.parametrize("field", ["nodeSelector", "tolerations", "affinity", "securityContext"])
def test_a_node_that_kills_pods_is_avoided_whatever_the_pod_template_removes(field):
    world, options = (
        World(),
        {
            "pod-template": json.dumps({"spec": {"nodeSelector": None, field: None}}),
            "replicas": "12",
        },
    )
    world.hook(options)
    for pod in world.all("Pod"):
        world.update(key_of(pod), {"spec": {"nodeName": "node-1"}})
        world.kill(pod)
    assert "pods serving" in world.hook(options).message, world.findings
    assert world.record.avoided_nodes == ["node-1"]


def test_a_workload_that_is_deleted_in_a_rollout_comes_back_as_it_served():
    world = deployed()
    revision = world.record.active
    world.before_write = lambda change: change.key == WORKLOAD and world.sleep(200)
    world.hook(faults.GOOD | {"cache-ttl": 7})
    assert world.record.incoming.canary_passed
    world.before_write = lambda _: None
    world.fault_of = lambda verb, kind, name: 403 if kind == "Node" else None
    break_dns(world, [WORKLOAD])
    world.hook(faults.GOOD | {"cache-ttl": 7})
    assert_back_as_it_was(world, revision)


@pytest.mark.parametrize(
    "orders",
    [{"management-mode": "paused"}, {"dns-provider": "none", "none-policy": "keep"}],
    ids=["paused", "none"],
)
def test_repair_stands_back_when_it_is_told_to(orders):
    world = deployed()
    break_dns(world, [WORKLOAD])
    world.hook(faults.GOOD | orders)
    assert WORKLOAD not in world.objects


def test_a_scaling_that_the_new_options_allow_is_not_undone_first():
    world = deployed()
    world.edit(WORKLOAD, {"spec": {"replicas": 5}})
    assert "5/5" in world.hook(faults.GOOD | {"replicas": "unmanaged"}).message


def edit_the_workload(world):
    world.edit(WORKLOAD, {"spec": {"replicas": 0}})
    return {}


@pytest.mark.parametrize("start", [lambda _: {"dns-provider": "kube-dns"}, edit_the_workload])
def test_slow_hooks_that_each_die_after_one_write_still_come_to_rest(start):
    world = World()
    world.hook({})
    options = start(world)
    for _ in range(60):
        world.tick()
        with contextlib.suppress(CrashError):
            if world.hook(options, crash_after=1).level == "active":
                return
    pytest.fail(f"it still writes {world.writes}")


def test_what_an_earlier_release_accepted_is_served_on_and_can_be_corrected():
    world = deployed()
    old = world.record.options | {"records": faults.MANY_ADDRESSES, "replicas": "one"}
    source = world.record.active.source.replace(options=old)
    known = world.record.replace(
        accepted=world.record.accepted.replace(options=old),
        revisions=world.record.revisions.replace(active=world.record.active.replace(source=source)),
    )
    world.put(older_formats.stored(older_formats.format_1(known), 1))
    break_dns(world, [WORKLOAD])
    assert world.hook(old).level == "blocked"
    assert_back_as_it_was(world, known.active)
    assert "failure" not in world.run("export", old)
    assert world.hook(faults.GOOD | {"records": "many.example 10.7.0.1"}).level == "active"


def test_the_largest_config_that_is_accepted_can_be_edited():
    dice, world = random.Random(1), World()
    lines = [f"10.0.0.1 {dice.randbytes(11).hex()}.example" for _ in range(19_999)]
    for kept in (lines, lines[1:]):
        assert world.hook({"records": "\n".join(kept)}).level == "active", world.findings
    stored = (world.objects[key]["binaryData"].values() for key in (RECORD, HISTORY))
    assert max(len(body) * 3 // 4 for [body] in stored) < 2**20
