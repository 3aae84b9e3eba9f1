"""`Cluster`: the reads and writes that the charm makes."""

import contextlib
import math
from collections.abc import Iterator
from typing import Any

from lightkube.core.generic_client import ALL_NS
from lightkube.types import PatchType

from cluster_dns.kube.connection import ConflictError, Connection, RefusedError, TransientError
from cluster_dns.kube.credentials import Credentials
from cluster_dns.kube.kinds import KINDS
from cluster_dns.model import names
from cluster_dns.model.change import Change, Verb
from cluster_dns.model.names import Json, Key

PAGE = 500
_SWEEP_TIMEOUT = 20
_AFTER_SWEEP = 35  # seconds of a hook's life that are kept for its other work, and a true status
ANYWHERE = ALL_NS


class Cluster:
    def __init__(self, credentials: Credentials) -> None:
        self._server = Connection(credentials)
        self._followed: dict[str, Json] = {}

    def get(self, key: Key, action: str | None = None) -> Json | None:
        try:
            return self._server.send("get", key, action=action)
        except RefusedError as error:
            if error.code != 404:
                raise
            return None

    def page(self, kind: str, namespace: str = names.NAMESPACE, **params: Any) -> Json:
        return self._server.send("list", Key(kind, "", namespace), **params)

    def each(
        self, kind: str, labels: str = "", namespace: str = names.NAMESPACE, follow: bool = False
    ) -> Iterator[Json]:
        """Yield objects a page at a time, so that memory stays bounded however many there are."""
        params: Json = {"labelSelector": labels or None, "limit": PAGE}
        while True:
            page = self.page(kind, namespace, **params)
            if follow:
                version = page["metadata"].get("resourceVersion", "")
                self._followed[kind] = {"labelSelector": labels, "resourceVersion": version}
            for item in page["items"] or []:
                yield {"apiVersion": KINDS[kind][0], "kind": kind} | item
            if not (token := page["metadata"].get("continue")):
                return
            params["continue"] = token

    def wait_for_change(self, kind: str, seconds: int) -> None:
        """Return when what `each` last followed of this kind has changed, or the time is up."""
        with contextlib.suppress(TransientError):  # the next look meets the fault, if it lasts
            self._server.watch(kind, seconds, self._followed[kind])

    def save(self, configmap: Json, read: Json | None) -> Json:
        """Write a ConfigMap, but only if it is still as it was when `read`."""
        key = names.key_of(configmap)
        if read is None:
            return self._server.send("post", key, configmap)
        version = {"resourceVersion": read["metadata"]["resourceVersion"]}
        body = configmap | {"metadata": configmap["metadata"] | version}
        try:
            return self._server.send("patch", key, body, patch=PatchType.MERGE)
        except RefusedError as error:
            raise TransientError(f"{key} is gone") if error.code == 404 else error from None

    def denies_deleting(self, key: Key) -> bool:
        try:
            self._server.send("delete", key, dryRun="All")
        except RefusedError as error:
            return names.GUARD in str(error) or error.code == 422
        return False

    def create(self, manifest: Json) -> None:
        with contextlib.suppress(ConflictError):
            self._server.send("post", names.key_of(manifest), manifest)

    def make(self, change: Change) -> None:
        verb, key, body, _ = change
        try:
            match verb:
                case Verb.APPLY:
                    self._server.send("patch", key, body, patch=PatchType.APPLY, force="true")
                case Verb.SEED:
                    manager = names.SEED_MANAGER
                    self._server.send(
                        "patch", key, body, patch=PatchType.APPLY, fieldManager=manager
                    )
                case Verb.CREATE:
                    self.create(body)
                case Verb.PATCH:
                    self._server.send("patch", key, body, patch=PatchType.MERGE)
                case Verb.BIND:
                    self._server.send("post", key, body, action="binding")
                case Verb.DELETE:
                    self._server.send("delete", key)
                case Verb.SWEEP:
                    self._sweep(body["count"])
        except RefusedError as error:
            if error.code != 404:  # what is gone needs no deleting, and the next look sees the rest
                raise

    @property
    def time_to_sweep(self) -> float:
        return self._server.time_left - _AFTER_SWEEP

    def _sweep(self, count: int) -> None:
        """The server deletes as it goes, so a request that times out has done some good too."""
        query: Json = {"labelSelector": names.OWNED, "fieldSelector": "status.phase=Failed"}
        with contextlib.suppress(TransientError):  # the next look meets the fault, if it is one
            for _ in range(math.ceil(count / PAGE)):
                if (seconds := min(_SWEEP_TIMEOUT, self.time_to_sweep)) > 0:
                    key = Key("Pod", "")
                    self._server.send("deletecollection", key, seconds=seconds, limit=PAGE, **query)
