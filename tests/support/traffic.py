import contextlib
import os

from lab import upstream
from lab.cluster import until
from lab.queries import API_NAME, Load


def old_pods_are_gone(cluster):
    return not any("deletionTimestamp" in pod["metadata"] for pod in cluster.all("pods"))


@contextlib.contextmanager
def no_loss(cluster, *names, address=None):
    """Over 100 queries a second, half of them uncached and 50 ms away, until the old pods go."""
    slow = upstream.behaving(delay=0.05) if "LAB_STATE" in os.environ else contextlib.nullcontext()
    with slow, Load(address or cluster.address(), names=(API_NAME, *names)) as load:
        yield load
        until(lambda: old_pods_are_gone(cluster), "the old pods to go")
    start = load.queries[0].sent
    lost = [(round(query.sent - start, 2), query.name, query.outcome) for query in load.lost]
    assert not lost, f"{len(lost)} of {len(load.queries)} queries were lost: {lost[:10]}"
    assert len(load.queries) >= 100 * (load.queries[-1].sent - start)
