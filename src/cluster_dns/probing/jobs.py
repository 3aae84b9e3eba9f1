"""Run short-lived Jobs. Each has a deadline, so it goes by itself whatever happens to us."""

import contextlib
import os
from collections.abc import Callable, Iterator, Sequence

from lightkube import operators

from cluster_dns.model.findings.messages import StatusError, short_reason, shorten
from cluster_dns.model.objects import manifests, names
from cluster_dns.model.objects.names import Json, Key, key_of
from cluster_dns.model.objects.writes import Delete
from cluster_dns.model.state import summaries
from cluster_dns.model.state.observed import Pod
from cluster_dns.probing.dependencies import Dependencies

START_WITHIN = 20  # seconds
_CREATED_WITHIN = 3
_GONE_WITHIN = 15


def new_run() -> str:
    """Return an id for some Jobs, and for the label that their pods are found by."""
    return os.urandom(3).hex()


def pods_of(dependencies: Dependencies, run: str, namespace: str = names.NAMESPACE) -> list[Pod]:
    own = {names.PROBE: operators.equal(run)}
    found = dependencies.cluster.iterate("Pod", own, namespace, follow=True)
    return [summaries.pod(each, ()) for each in found]


def _refusal(dependencies: Dependencies, job: Key) -> str:
    """Return why the Job's pod was not made, if an Event says so."""
    about = {"involvedObject.name": job.name, "reason": "FailedCreate"}
    with contextlib.suppress(StatusError):
        for event in dependencies.cluster.iterate("Event", None, job.namespace, fields=about):
            return short_reason(event.get("message", "").removeprefix("Error creating: "))
    return ""


def wait_for_pods(
    dependencies: Dependencies,
    jobs: Sequence[Json],
    seconds: float = START_WITHIN,
    place: Callable[[Pod], None] | None = None,
) -> tuple[list[Pod], str]:
    """Return the Jobs' pods that are ready, and why any other is not, once that is clear.

    `place` is called for a pod that only anti-affinity keeps from being scheduled.
    """
    clock, run = dependencies.clock, jobs[0]["metadata"]["labels"][names.PROBE]
    started, wanted = clock.monotonic(), sum(each["spec"]["parallelism"] for each in jobs)
    first = key_of(jobs[0])
    while True:
        pods = [
            pod for pod in pods_of(dependencies, run, first.namespace) if not pod.is_being_deleted
        ]
        waited = clock.monotonic() - started
        ready = [pod for pod in pods if pod.ready and pod.addresses]
        blocked = [pod for pod in pods if place and pod.blocked_by_anti_affinity]
        for pod in blocked:
            assert place
            place(pod)
        others = (pod for pod in pods if pod not in ready and pod not in blocked)
        failures = [pod.failure_reason or pod.unschedulable for pod in others]
        if not pods and waited > _CREATED_WITHIN:
            failures = [_refusal(dependencies, first)] * wanted
        reasons = list(filter(None, failures))
        if len(ready) + len(reasons) >= wanted:
            return ready, shorten("".join(reasons[:1]), 160)
        if waited > seconds:
            reasons += [pod.waiting_for for pod in pods if pod.waiting_for]
            return ready, shorten([*reasons, f"it was not ready after {seconds:.0f} s"][0], 160)
        dependencies.cluster.wait_for_change("Pod", 1)


def delete(dependencies: Dependencies, job: str, namespace: str = names.NAMESPACE) -> None:
    with contextlib.suppress(StatusError):  # its deadline then does it
        dependencies.cluster.write(Delete(Key("Job", job, namespace)))


def wait_until_gone(dependencies: Dependencies, run: str, namespace: str = names.NAMESPACE) -> None:
    deadline = dependencies.clock.monotonic() + _GONE_WITHIN
    with contextlib.suppress(StatusError):
        while pods_of(dependencies, run, namespace) and dependencies.clock.monotonic() < deadline:
            dependencies.cluster.wait_for_change("Pod", 1)


@contextlib.contextmanager
def running(dependencies: Dependencies, jobs: Sequence[Json]) -> Iterator[list[Json]]:
    """Create the Jobs and yield them as they are stored, and delete them afterwards."""
    with contextlib.ExitStack() as made:
        stored = []
        for job in jobs:
            made.callback(delete, dependencies, key_of(job).name, key_of(job).namespace)
            stored.append(dependencies.cluster.save(job, None))
        yield stored


def expiring_owner(dependencies: Dependencies, job: Json) -> Json:
    """Create a Job that runs no pod, and return a ConfigMap that goes with it, to own a pod.

    A Job would let go of a pod that it has not made.
    """
    owner = manifests.as_owner(dependencies.cluster.save(job, None))
    metadata = job["metadata"] | {"ownerReferences": [owner]}
    return dependencies.cluster.save(
        {"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata}, None
    )
