"""The few requests that lightkube's `Client` cannot make. Each says why."""

import contextlib
import time
from collections.abc import Iterator

import httpx2
from lightkube import ApiError
from lightkube.types import PatchType

from cluster_dns.kube.connection import Connection
from cluster_dns.kube.kinds import path_of
from cluster_dns.model.objects import names
from cluster_dns.model.objects.names import Json, Key


def _checked(response: httpx2.Response) -> Json:
    if response.is_error:
        raise ApiError(request=response.request, response=response)
    body: Json = response.json()
    return body


def wait_for_event(connection: Connection, every: Key, since: Json, seconds: int) -> None:
    """Return at the next change to objects of this kind, or when the time is up.

    `Client.watch` reconnects when the time is up, and leaves its connection open if stopped.
    """
    query: Json = since | {"watch": "true", "timeoutSeconds": seconds}

    def fails() -> bool:
        with connection.http.stream("GET", path_of(every), params=query) as response:
            event = next(response.iter_lines(), "")
        return response.is_error or event.startswith('{"type":"ERROR"')

    if connection.once(f"watch {every.kind}", fails, seconds + 1):
        time.sleep(1)


def delete_failed_pods(connection: Connection, maximum: int, seconds: float) -> None:
    """Delete up to this many of our failed pods in one request.

    `Client.deletecollection` takes no selector, and would delete every pod in the namespace.
    """
    query: Json = {"labelSelector": names.OWNED, "fieldSelector": "status.phase=Failed"}
    path, query["limit"] = path_of(Key("Pod", "")), maximum
    connection.once(
        "delete dead pods", lambda: _checked(connection.http.delete(path, params=query)), seconds
    )


def bind(connection: Connection, pod: Key, node: str) -> None:
    """Bind a pod to a node. A generic resource has no such subresource."""
    path = f"{path_of(pod)}/binding"
    binding = {"metadata": {"name": pod.name}, "target": {"name": node}}
    connection.write(f"bind {pod}", lambda: _checked(connection.http.post(path, json=binding)))


def open_gate(connection: Connection, pod: Key) -> None:
    """Set the condition of our readiness gate. `Client` has no strategic merge for that status."""
    body = {"status": {"conditions": [{"type": names.TAKES_QUERIES, "status": "True"}]}}
    path, headers = f"{path_of(pod)}/status", {"Content-Type": PatchType.STRATEGIC.value}
    connection.write(
        f"patch the status of {pod}",
        lambda: _checked(connection.http.patch(path, json=body, headers=headers)),
    )


def kubelet_settings(connection: Connection, node: str) -> Json:
    """Return a kubelet's config. `Client` has no call that goes through a node's proxy."""
    path = f"{path_of(Key('Node', node))}/proxy/configz"
    what = f"get the kubelet's settings on {node}"
    reply = connection.once(what, lambda: _checked(connection.http.get(path)))
    return dict(reply.get("kubeletconfig", {}))


def count(connection: Connection, kind: str) -> int:
    """Count the objects of a kind.

    `Client.list` drops the count of what remains, so it would have to read every object.
    """
    path = f"{path_of(Key(kind, '', '*'))}?limit=1"
    page = connection.read(f"list {kind}", lambda: _checked(connection.http.get(path)))
    return len(page["items"]) + int(page["metadata"].get("remainingItemCount", 0))


def log(connection: Connection, pod: Key, options: Json, idle: float = 30) -> Iterator[str]:
    """Yield the lines of a container's log as they arrive, until none does for `idle` seconds.

    `Client.log` cannot ask for the previous container's log, nor limit its size.
    """
    request = connection.http.build_request(
        "GET", f"{path_of(pod)}/log", params=options, timeout=idle
    )

    def send() -> httpx2.Response:
        response = connection.http.send(request, stream=True)
        if response.is_error:
            response.read()
            raise ApiError(request=request, response=response)
        return response

    response = connection.read(f"get the log of {pod}", send)
    # If the stream breaks, what has arrived is still of use.
    with contextlib.closing(response), contextlib.suppress(httpx2.HTTPError):
        yield from response.iter_lines()


def api_groups(connection: Connection) -> dict[str, str]:
    """Return each API group with its path. `Client` has no discovery."""
    listed = connection.read("list API groups", lambda: _checked(connection.http.get("/apis")))
    return {e["name"]: f"/apis/{e['preferredVersion']['groupVersion']}" for e in listed["groups"]}


def has_any(connection: Connection, path: str) -> bool:
    """Say whether a collection has an object. `Client` takes only the kinds that we know."""
    url = f"{path}?limit=1"
    return bool(
        connection.read(f"list {path}", lambda: _checked(connection.http.get(url)))["items"]
    )
