"""The Lease that keeps two writers from changing DNS at once. Repair does without it."""

import contextlib
import math
import threading
from collections.abc import Callable
from datetime import UTC, datetime
from typing import NamedTuple

from cluster_dns.kube.client import Cluster
from cluster_dns.kube.clock import Clock
from cluster_dns.kube.connection import RefusedError, TransientError
from cluster_dns.model.findings.messages import Message, StatusError
from cluster_dns.model.objects import manifests, names
from cluster_dns.model.objects.names import Json, Key
from cluster_dns.model.objects.writes import Delete

KEY = Key("Lease", names.LEASE)
DURATION = 15  # seconds without a renewal, after which its holder counts as dead
_RENEW_EVERY = 4
_SAFE_FOR = 10  # seconds after a renewal, in which a write may begin


class LeaseHeldError(StatusError):
    def __init__(self, holder: str) -> None:
        super().__init__(Message.LEASE_HELD(holder=holder))


class Sighting(NamedTuple):
    """When this machine first saw another holder's Lease at this resource version."""

    version: str = ""
    monotonic: float = 0


class Lease:
    """The Lease, renewed in the background for as long as it is held.

    As in client-go, it expires when this machine has seen it unchanged for its duration, so no two
    clocks are compared. An application's hooks share one name, since leadership keeps them apart.
    """

    def __init__(self, cluster: Cluster, clock: Clock, holder: str) -> None:
        self._cluster, self._clock, self._holder = cluster, clock, holder
        self._held: Json | None = None
        self._renewed_at = -math.inf
        self._is_renewing = False
        self._turn = threading.RLock()  # or a renewal under way would undo a release
        self.sighting = Sighting()  # a hook is too short to see it expire, so it passes this on

    @property
    def _is_safe(self) -> bool:
        return self._clock.monotonic() - self._renewed_at < _SAFE_FOR

    def acquire(self) -> None:
        """Take the Lease unless it is ours already, or raise `LeaseHeldError`."""
        if self._is_safe:
            return
        try:
            live = self._cluster.get(KEY)
            if live and self._is_held_by_another(live):
                raise LeaseHeldError(live["spec"]["holderIdentity"])
            if live and (age := self._age_if_ours(live)) < _RENEW_EVERY:
                self._held, self._renewed_at = live, self._clock.monotonic() - age
            else:
                self._renew(live)
        except RefusedError:  # without the right to it, only the record's version protects us
            self._renewed_at = self._clock.monotonic()
        if self._held and not self._is_renewing:
            self._is_renewing = True
            self._clock.repeat(_RENEW_EVERY, self._renew_if_held)

    def wait_for(self, seconds: float, show_progress: Callable[[str], None]) -> None:
        """Acquire it, waiting this long for another holder to finish."""
        deadline = self._clock.monotonic() + seconds
        while True:
            try:
                return self.acquire()
            except (LeaseHeldError, TransientError) as error:
                if self._clock.monotonic() > deadline:
                    raise
                show_progress(error.finding.cause)
                self._clock.sleep(1)

    def release(self) -> None:
        with self._turn:
            is_ours, self._held, self._renewed_at = self._held and self._is_safe, None, -math.inf
        if is_ours:
            with contextlib.suppress(StatusError):  # it expires by itself
                self._cluster.write(Delete(KEY))

    def _is_held_by_another(self, live: Json) -> bool:
        spec, now = live.get("spec", {}), self._clock.monotonic()
        if spec.get("holderIdentity") in (None, "", self._holder):
            return False
        version = live["metadata"]["resourceVersion"]
        if self.sighting.version != version or self.sighting.monotonic > now:  # as after a reboot
            self.sighting = Sighting(version, now)
        return bool(now - self.sighting.monotonic < spec.get("leaseDurationSeconds", DURATION))

    def _age_if_ours(self, live: Json) -> float:
        """Return how long ago a hook that then died renewed it, by the API server's clock.

        Without this, hooks that keep dying after one write would only ever renew the Lease.
        """
        spec = live.get("spec", {})
        is_ours = spec.get("holderIdentity") == self._holder
        return (
            abs(self._cluster.now() - manifests.seconds(spec.get("renewTime")))
            if is_ours
            else math.inf
        )

    def _renew(self, as_read: Json | None) -> None:
        started = self._clock.monotonic()
        when = datetime.fromtimestamp(self._cluster.now(), UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ")
        spec = {"holderIdentity": self._holder, "leaseDurationSeconds": DURATION, "renewTime": when}
        metadata = {"name": KEY.name, "namespace": KEY.namespace}
        wanted: Json = {"apiVersion": "coordination.k8s.io/v1", "kind": KEY.kind, "spec": spec}
        wanted["metadata"] = metadata | {"labels": names.OUTLIVES_APPLICATION}
        self._held, self._renewed_at = self._cluster.save(wanted, as_read), started

    def _renew_if_held(self) -> bool:
        """Renew it, and say whether to go on. After a failure, `acquire` finds out why."""
        with self._turn, contextlib.suppress(StatusError):
            if held := self._held:
                self._renew(held)
        self._is_renewing = self._held is not None
        return self._is_renewing
