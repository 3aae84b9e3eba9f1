"""DNS on a real kubelet whose node is short of CPU, beside kubeadm's on the same CoreDNS."""

import json
import time
from collections.abc import Callable

from lab import busybox, kubeadm, upstream
from lab.bench import Row, Rows
from lab.cluster import Cluster, is_ready, until
from lab.juju import Application
from lab.queries import Load, answers

RATE, SECONDS = 20, 45
# Every few seconds the node's DNS processes get no CPU at all, as on an overcommitted host.
_STALL, _BREATH = 10, 5
_STARVE = f"""
for round in $(seq {SECONDS // (_STALL + _BREATH)}); do
    killall -STOP coredns; sleep {_STALL}; killall -CONT coredns; sleep {_BREATH}
done"""
_HASTY_PROBE = {"timeoutSeconds": 3, "periodSeconds": 1, "failureThreshold": 2}


def _ours(cluster: Cluster) -> None:
    Application().deploy()


def _ours_with_a_hasty_probe(cluster: Cluster) -> None:
    _ours(cluster)
    before = set(cluster.names("pods"))
    container = {"name": "coredns", "readinessProbe": _HASTY_PROBE}
    patch = {"spec": {"template": {"spec": {"containers": [container]}}}}
    cluster.kubectl("patch", "deployment/cluster-dns-coredns", "--patch", json.dumps(patch))
    until(lambda: not before & set(cluster.names("pods")), "the patched pods", timeout=200)


def _kubeadms(cluster: Cluster) -> None:
    kubeadm.install()


def _measure(install: Callable[[Cluster], None]) -> tuple[str, float]:
    cluster = Cluster()
    cluster.reset()
    install(cluster)

    def ready() -> int:
        return sum(map(is_ready, cluster.all("pods", "k8s-app=kube-dns")))

    until(lambda: ready() == 2 and answers(cluster.address()), "two pods", timeout=200)
    without_pods, period = 0.0, 0.5
    with upstream.behaving(delay=0.05), Load(cluster.address(), RATE) as load:
        busybox.start(cluster, "starve", _STARVE)
        while cluster.get("pods", "starve")["status"]["phase"] == "Running":
            without_pods += period * (not ready())
            time.sleep(period)
    rejected = sum(query.outcome != "no reply" for query in load.lost)
    lost = f"{len(load.lost):,} of {len(load.queries):,} lost, {rejected:,} rejected at once"
    return f"{without_pods:.0f} s with no pod in the Service; {lost}", without_pods


def compare() -> Rows:
    (ours, our_seconds), (theirs, their_seconds), (hasty, _) = map(
        _measure, (_ours, _kubeadms, _ours_with_a_hasty_probe)
    )
    yield Row(
        f"On a real kubelet, both pods stalled for {_STALL} s in every {_STALL + _BREATH}",
        ours,
        f"kubeadm's: {theirs}. Ours with two probes of 3 s: {hasty}",
        "out no longer than kubeadm's",
        our_seconds <= their_seconds,
    )
