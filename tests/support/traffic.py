import contextlib
import os
import subprocess

from lab import install, upstream
from lab.cluster import has_real_kubelet, until
from lab.queries import API_NAME, Load


def old_pods_are_gone(cluster):
    is_deleted = ("deletionTimestamp" in pod["metadata"] for pod in cluster.all("pods"))
    return not any(is_deleted) and not cluster.all("pods", "cluster-dns/role=draining")


def wait_for_conntrack_flush(cluster):
    """Wait until an older kube-proxy has flushed the entries of a Service that got its first pod.

    It does that after writing the rules, and so cuts the first queries. Its syncs run one at a
    time, so the flush is over once a newer Service has a rule.
    """
    if not install.PROXY_RUNS_CONNTRACK:
        return
    service = {"metadata": {"name": "newer"}, "spec": {"ports": [{"port": 80}]}}
    created = cluster.api.call("POST", cluster.path("services", namespace="default"), service)
    rule = f"-d {created['spec']['clusterIP']}/"
    save = "ip6tables-save" if ":" in rule else "iptables-save"
    until(lambda: rule in subprocess.check_output([save], text=True), "kube-proxy")
    cluster.api.call("DELETE", cluster.path("services", "newer", "default"))


@contextlib.contextmanager
def steady_queries(cluster, *names, address=None):
    """Steady queries, half of them uncached and 50 ms away, until the old pods go."""
    slow = upstream.behaving(delay=0.05) if "LAB_STATE" in os.environ else contextlib.nullcontext()
    rate = 20 if has_real_kubelet() else 110  # more would take a third of an emulated node
    wait_for_conntrack_flush(cluster)
    with slow, Load(address or cluster.address(), rate, (API_NAME, *names)) as load:
        yield load
        until(lambda: old_pods_are_gone(cluster), "the old pods to go")
    assert len(load.queries) >= 0.9 * rate * (load.queries[-1].sent - load.queries[0].sent)


@contextlib.contextmanager
def no_loss(cluster, *names, address=None):
    with steady_queries(cluster, *names, address=address) as load:
        yield load
    start = load.queries[0].sent
    lost = [(round(query.sent - start, 2), query.name, query.outcome) for query in load.lost]
    assert not lost, f"{len(lost)} of {len(load.queries)} queries were lost: {lost[:10]}"
