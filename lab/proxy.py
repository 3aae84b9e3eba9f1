"""A proxy in front of the API server that fails chosen requests, for tests of recovery."""

import json
import os
import threading
from collections.abc import Callable
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple

import httpx2

from lab.api import http_client, kubeconfig

HANG = -1  # pass the request on, and never reply


class Request(NamedTuple):
    method: str
    path: str

    @property
    def writes(self) -> bool:
        return self.method != "GET" and "dryRun" not in self.path


class Proxy:
    """`before` may return a status to fail a request with. `after` runs once it has been served."""

    def __init__(self) -> None:
        self.before: Callable[[Request], int | None] = lambda _: None
        self.after: Callable[[Request], object] = lambda _: None
        self.rewrite: Callable[[Request, str], str] = lambda _, text: text
        self.requests: list[Request] = []
        self.connections = 0
        upstream, proxy = http_client(os.environ["KUBECONFIG"]), self

        class Handler(BaseHTTPRequestHandler):
            protocol_version = "HTTP/1.1"
            disable_nagle_algorithm = True

            def handle(self) -> None:
                proxy.connections += 1
                try:
                    super().handle()
                except (OSError, httpx2.TimeoutException):
                    return  # the hook was killed, or gave up long ago

            def relay(self, watch: httpx2.Response) -> None:
                self.send_response(200)
                self.send_header("Connection", "close")
                self.end_headers()
                for line in watch.iter_lines():
                    self.wfile.write(f"{line}\n".encode())

            def forward(self) -> None:
                request = Request(self.command, self.path)
                proxy.requests.append(request)
                body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
                status = proxy.before(request)
                is_stream = "watch=true" in self.path or "follow=true" in self.path
                status = None if status == HANG and is_stream else status
                content = json.dumps({"kind": "Status", "code": status, "message": "injected"})
                if status in (None, HANG):
                    headers = {"Content-Type": self.headers.get("Content-Type", "")}
                    headers["Accept"] = self.headers.get("Accept", "*/*")
                    with upstream.stream(*request, content=body, headers=headers) as reply:
                        if is_stream and reply.is_success and status is None:
                            self.relay(reply)
                            return
                        content = reply.read().decode()
                    proxy.after(request)
                content = proxy.rewrite(request, content)
                if status == HANG:
                    self.rfile.read()
                    return
                self.send_response(status or reply.status_code)
                self.send_header("Content-Length", str(len(content.encode())))
                self.end_headers()
                self.wfile.write(content.encode())

            do_GET = do_POST = do_PATCH = do_DELETE = forward

            def log_message(self, format: str, *args: object) -> None:
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        threading.Thread(target=self._server.serve_forever, args=(0.1,), daemon=True).start()

    @property
    def kubeconfig(self) -> str:
        return kubeconfig(f"http://127.0.0.1:{self._server.server_port}", "unused")

    def close(self) -> None:
        self._server.shutdown()
        self._server.server_close()
