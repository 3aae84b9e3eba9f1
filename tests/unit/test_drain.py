"""When old pods, ours and a predecessor's, are stopped."""

import pytest

from cluster_dns.model.objects import manifests, names
from cluster_dns.model.objects.names import Key
from support import installers
from support.world import World

SERVICE, THEIRS = Key("Service", "kube-dns"), Key("Deployment", "coredns")
NEVER_SHOWS = None


def run(world, options, queried_for):
    """Return when the Service was narrowed, and when each other object was first changed."""
    first_changed = {}

    def note(change):
        first_changed.setdefault(change.key, world.now)
        if SERVICE in first_changed:
            world.queried_until = queried_for and first_changed[SERVICE] + queried_for

    world.before_write = note
    levels = [world.hook(options).level for _ in range(8)]
    assert (levels[-1], "blocked" in levels) == ("active", False)
    assert world.service["spec"]["selector"] == {"k8s-app": "kube-dns"}
    return first_changed


@pytest.mark.parametrize(
    ("drain", "queried_for", "parked_after"),
    [(10, 0, 10), (600, 0, 600), (10, 30, 30), (10, 900, 60), (90, 900, 90), (10, NEVER_SHOWS, 60)],
)
def test_a_predecessor_is_parked_once_it_is_quiet_or_after_a_minute(
    drain, queried_for, parked_after
):
    changed = run(World(installers.plain()), {"drain-seconds": drain}, queried_for)
    assert parked_after <= changed[THEIRS] - changed[SERVICE] < parked_after + 10


def stops(world):
    """Collect when each of our servers is deleted, and with which grace period."""
    found = {}

    def note(pod, grace):
        if manifests.labels(pod).get(names.ROLE) in ("server", "draining"):
            found.setdefault(pod["metadata"]["name"], (world.now, grace))

    world.before_stop = note
    return found.values()


@pytest.mark.parametrize("before", [{}, {"topology": "daemonset"}], ids=str)
@pytest.mark.parametrize("change", [{"cache-ttl": 9}, {"dns-provider": "kube-dns"}], ids=str)
@pytest.mark.parametrize(("queried_for", "ends_after"), [(0, 10), (30, 30), (NEVER_SHOWS, 60)])
def test_ours_get_a_short_grace_period_only_once_they_are_quiet(
    before, change, queried_for, ends_after
):
    world = World()
    world.hook(before)
    stopped = stops(world)
    left = run(world, before | change, queried_for)[SERVICE]
    assert len(stopped) == 2
    for when, grace in stopped:
        assert (grace is None) == (queried_for is NEVER_SHOWS)
        assert ends_after - 0.5 <= when - left + (grace + 2 if grace else 0) < ends_after + 12


@pytest.mark.parametrize("before", [{}, {"topology": "daemonset"}, {"node-cache": True}], ids=str)
def test_a_pod_is_counted_as_quiet_only_after_kube_proxy_may_drop_its_clients(before):
    world = World()
    world.hook(before)
    last_listed, unlisted_for = {}, []

    def note_listed(_):
        for each in world.all("EndpointSlice"):
            if manifests.labels(each).get(names.SLICE_MANAGER) == names.FIELD_MANAGER:
                last_listed.update({e["addresses"][0]: world.now for e in each["endpoints"]})

    def note_stopped(pod, _):
        if manifests.labels(pod)[names.ROLE] == "draining":
            unlisted_for.append(world.now - last_listed[pod["status"]["podIPs"][0]["ip"]])

    world.before_write, world.before_stop = note_listed, note_stopped
    assert world.hook(before | {"cache-ttl": 9}).level == "active"
    assert len(unlisted_for) == 2
    assert min(unlisted_for) >= 1


def test_under_cilium_the_service_is_left_alone_and_pods_take_their_whole_drain():
    world = World([installers.cilium()])
    world.hook({})
    stopped = stops(world)
    assert SERVICE not in run(world, {"cache-ttl": 9}, 0)
    assert [grace for _, grace in stopped] == [None, None]


@pytest.mark.parametrize("policy", ["keep", "handover", "remove"])
def test_none_in_the_middle_of_a_drain_leaves_no_pod_of_it_behind(policy):
    world = World()
    world.hook({})
    world.queried_until, world.is_awake = NEVER_SHOWS, True
    while not any(manifests.labels(pod)[names.ROLE] == "draining" for pod in world.all("Pod")):
        world.hook({"cache-ttl": 9})
        world.tick()
    for _ in range(8):
        world.hook({"cache-ttl": 9, "dns-provider": "none", "none-policy": policy})
        world.tick()
    assert len(world.all("Pod")) == (0 if policy == "remove" else 2)
    assert world.service["spec"]["selector"] == {"k8s-app": "kube-dns"}


def test_a_clock_that_is_a_little_behind_cuts_no_drain_off():
    world = World()
    world.hook({})
    stopped, world.is_awake, world.queried_until = stops(world), True, NEVER_SHOWS
    while not any(manifests.labels(pod)[names.ROLE] == "draining" for pod in world.all("Pod")):
        world.tick()
        world.hook({"cache-ttl": 9})
    world.now -= 5
    world.hook({"cache-ttl": 9})
    assert not stopped
