"""When a predecessor's pods, which have left the Service, are stopped."""

import pytest

from cluster_dns.model.names import Key
from support import installers
from support.world import World

SERVICE, THEIRS = Key("Service", "kube-dns"), Key("Deployment", "coredns")


@pytest.mark.parametrize(
    ("drain", "queried_for", "parked_after"),
    [(10, None, 10), (600, None, 600), (10, 5, 10), (10, 30, 30), (10, 900, 60), (90, 900, 90)],
)
def test_after_the_drain_and_up_to_a_minute_if_they_get_queries(drain, queried_for, parked_after):
    world, first_changed = World(installers.plain()), {}

    def note(change):
        first_changed.setdefault(change.key, world.now)
        if queried_for and SERVICE in first_changed:
            world.queried_until = first_changed[SERVICE] + queried_for

    world.before_change = note
    levels = [world.hook({"drain-seconds": drain}).level for _ in range(8)]
    assert parked_after <= first_changed[THEIRS] - first_changed[SERVICE] < parked_after + 10
    assert (levels[-1], "blocked" in levels) == ("active", False)
