"""A predecessor's pods get the same drain as ours."""

import pytest

from cluster_dns.model.names import Key
from support import installers
from support.world import World

SERVICE, THEIRS = Key("Service", "kube-dns"), Key("Deployment", "coredns")


@pytest.mark.parametrize("drain", [10, 60, 600])
def test_a_predecessor_is_parked_once_the_drain_is_over_however_many_hooks_that_takes(drain):
    world, first_changed = World(installers.plain()), {}
    world.before_change = lambda change: first_changed.setdefault(change.key, world.now)
    levels = [world.hook({"drain-seconds": drain}).level for _ in range(8)]
    assert drain <= first_changed[THEIRS] - first_changed[SERVICE] < drain + 10
    assert (levels[-1], "blocked" in levels) == ("active", False)
