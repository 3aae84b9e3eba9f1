"""The cluster, as the commands that must leave something alone have it."""

import contextlib
import logging
import math
from collections.abc import Iterator
from typing import Any

from cluster_dns.authentication.credentials import Credentials
from cluster_dns.kube.client import Cluster
from cluster_dns.kube.connection import RefusedError
from cluster_dns.model.findings.messages import Message, StatusError
from cluster_dns.model.objects.names import Json, Key
from cluster_dns.model.objects.writes import Write
from cluster_dns.model.state.observed import GUARD_KINDS

# Kubernetes's own `view` role leaves these out, and a first `plan` can do without them.
_NOT_IN_VIEW = ("Node", "ClusterRole", "ClusterRoleBinding", "Role", "RoleBinding", *GUARD_KINDS)


class ReadOnlyCluster(Cluster):
    def __init__(self, credentials: Credentials) -> None:
        super().__init__(credentials, math.inf)

    @contextlib.contextmanager
    def _if_allowed(self, kind: str) -> Iterator[None]:
        try:
            yield
        except RefusedError as error:
            if error.code != 403 or kind not in _NOT_IN_VIEW:
                raise
            if kind not in self.unread:
                logging.getLogger(__name__).warning(
                    "no right to read any %s, so none is counted", kind
                )
            self.unread.add(kind)

    def get(self, key: Key) -> Json | None:
        with self._if_allowed(key.kind):
            return super().get(key)
        return None

    def iterate(self, kind: str, *arguments: Any, **options: Any) -> Iterator[Json]:
        with self._if_allowed(kind):
            yield from super().iterate(kind, *arguments, **options)

    def count(self, kind: str) -> int:
        with self._if_allowed(kind):
            return super().count(kind)
        return 1

    def denies_deleting(self, key: Key) -> bool:
        return False

    def write(self, write: Write) -> None:
        raise AssertionError(f"a command that only looks would {write}")


class WithOlderRecord(Cluster):
    """The charm that owns it could not read the record or the history once they were saved."""

    def save(self, manifest: Json, as_read: Json | None) -> Json:
        if manifest["kind"] == "ConfigMap":
            raise StatusError(Message.OLDER_FORMAT())
        return super().save(manifest, as_read)
