"""Orders of events that a real cluster gives only now and then."""

from dataclasses import replace

from support.world import World


class CanaryDiesJustAfterItIsReady(World):
    def tick(self):
        for name, pod in self.pods.items():
            if pod.role == "canary" and pod.ready:
                self.pods[name] = replace(pod, ready_since=None, trouble="CrashLoopBackOff: Loop")
        super().tick()


def test_a_canary_that_answers_badly_as_it_dies_is_reported_in_its_own_words():
    world = CanaryDiesJustAfterItIsReady()
    world.hook({})
    status = world.hook({"records": "wrong.example 192.0.2.66"})
    assert (status.level, "CrashLoopBackOff: Loop" in status.message) == ("blocked", True)
