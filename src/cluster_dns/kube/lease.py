"""The Lease that keeps a command and a hook from writing at once."""

import contextlib
import time
from datetime import UTC, datetime

from cluster_dns.kube.client import Cluster
from cluster_dns.kube.connection import ConflictError, TransientError
from cluster_dns.model.findings.messages import Message, StatusError
from cluster_dns.model.objects import manifests, names
from cluster_dns.model.objects.names import Json, Key

KEY = Key("Lease", names.LOCK)
DURATION = 30  # seconds, after which a holder that has died counts for nothing
_RENEWED_AFTER = 8  # which leaves the longest write time to end


class LeaseHeldError(TransientError):
    def __init__(self, holder: str) -> None:
        super().__init__("", Message.LOCKED(holder=holder))


class Lease:
    """An application's hooks share one name, since leadership keeps those apart."""

    def __init__(self, cluster: Cluster, holder: str, is_dispensable: bool = True) -> None:
        """If it `is_dispensable`, a Lease that cannot be read or written stops no repair."""
        self._cluster, self._holder, self._is_dispensable = cluster, holder, is_dispensable
        self._lease: Json | None = None
        self._renewed: float | None = None

    def _acquire(self, now: float) -> bool:
        lease, known = self._cluster.get(KEY), self._lease
        spec = lease["spec"] if lease else {}
        age, holder = now - manifests.seconds(spec.get("renewTime")), spec.get("holderIdentity")
        if holder not in (None, self._holder) and abs(age) < DURATION:
            raise LeaseHeldError(holder)
        is_unbroken = bool(lease and known) and holder == self._holder
        if holder == self._holder and 0 <= age < _RENEWED_AFTER:
            self._lease, self._renewed = lease, now - age
            return is_unbroken
        when = datetime.fromtimestamp(now, UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ")
        spec = {"holderIdentity": self._holder, "leaseDurationSeconds": DURATION, "renewTime": when}
        metadata = {
            "name": KEY.name,
            "namespace": KEY.namespace,
            "labels": names.OUTLIVES_APPLICATION,
        }
        wanted = {"apiVersion": "coordination.k8s.io/v1", "kind": KEY.kind, "metadata": metadata}
        self._lease, self._renewed = self._cluster.save(wanted | {"spec": spec}, lease), now
        return is_unbroken

    def hold(self) -> bool:
        """Take or renew it. Return False if it is new, as what was read before may be stale."""
        now = time.time()
        if self._renewed is not None and 0 <= now - self._renewed < _RENEWED_AFTER:
            return True
        try:
            return self._acquire(now)
        except StatusError as error:
            if isinstance(error, LeaseHeldError | ConflictError) or not self._is_dispensable:
                raise
            self._renewed = now
            return True

    def release(self) -> None:
        if self._lease:
            with contextlib.suppress(StatusError):  # it expires, or is another's by now
                self._is_dispensable = False  # or a fault would pass for holding it
                self.hold()
                self._cluster.delete(KEY)
        self._lease = self._renewed = None
