"""A plain JSON client for the API server, so that the lab shares no code with what it tests."""

import json
import time
from collections.abc import Iterator
from typing import Any

import httpx2
from lightkube import KubeConfig
from lightkube.config import client_adapter

Json = dict[str, Any]


def http_client(path: str) -> httpx2.Client:
    config = KubeConfig.from_file(path).get()
    assert config
    parameters = client_adapter.ConnectionParams(httpx2.Timeout(60), trust_env=False)
    settings = parameters.httpx_params(config)
    # httpx sets this for each connection, and OpenSSL frees the old value while another thread may
    # be copying it into a handshake. Without it, the server speaks HTTP/1.1 just the same.
    settings["verify"].set_alpn_protocols = lambda _: None
    return httpx2.Client(**settings)


class Api:
    def __init__(self, path: str) -> None:
        self.http = http_client(path)

    def call(self, method: str, path: str, body: Json | None = None, /, **params: str) -> Json:
        """Send a request. An object that is gone gives an empty result; any other fault raises."""
        kind = "application/merge-patch+json" if method == "PATCH" else "application/json"
        reply = self.http.request(
            method, path, json=body, params=params, headers={"Content-Type": kind}
        )
        if reply.status_code == 404:
            return {}
        if reply.is_error:
            raise httpx2.HTTPStatusError(reply.text, request=reply.request, response=reply)
        result: Json = reply.json()
        return result

    def items(self, path: str, **params: str) -> list[Json]:
        return list(self.call("GET", path, None, **params).get("items", []))

    def watch(self, path: str, **params: str) -> Iterator[tuple[str, Json]]:
        """Yield every present object, then every change, for ever."""
        version = ""
        while True:
            try:
                if not version:
                    # On the lab's etcd, a watch from no version fails unless its kind soon changes.
                    listed = self.call("GET", path, None, **params)
                    yield from (("ADDED", item) for item in listed["items"])
                    version = listed["metadata"]["resourceVersion"]
                since = params | {"watch": "true", "resourceVersion": version}
                with self.http.stream("GET", path, params=since, timeout=None) as reply:
                    for event in map(json.loads, reply.raise_for_status().iter_lines()):
                        if event["type"] == "ERROR":
                            version = ""
                            break
                        version = event["object"]["metadata"]["resourceVersion"]
                        yield event["type"], event["object"]
            except httpx2.HTTPError:
                time.sleep(0.5)


def timestamp() -> str:
    return time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime())


def authority(address: str, port: int) -> str:
    return f"[{address}]:{port}" if ":" in address else f"{address}:{port}"


def kubeconfig(server: str, token: str, ca: str = "") -> str:
    cluster = {"server": server, **({"certificate-authority-data": ca} if ca else {})}
    return json.dumps(
        {
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [{"name": "lab", "cluster": cluster}],
            "users": [{"name": "lab", "user": {"token": token}}],
            "contexts": [{"name": "lab", "context": {"cluster": "lab", "user": "lab"}}],
            "current-context": "lab",
        },
        indent=2,
    )
