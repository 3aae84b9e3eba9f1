"""The two kubelet endpoints that matter to DNS: a container's log, and the kubelet's settings."""

import json
import ssl
import threading
from http.server import BaseHTTPRequestHandler

from lab import network
from lab.agent.site import DOMAIN, KUBELET_PORT, Site


def serve(site: Site) -> None:
    class Handler(BaseHTTPRequestHandler):
        def do_GET(self) -> None:
            match self.path.partition("?")[0].strip("/").split("/"):
                case ["configz"]:
                    config = {"clusterDNS": [site.cluster_dns], "clusterDomain": DOMAIN}
                    body = json.dumps({"kubeletconfig": config}).encode()
                case ["containerLogs", ns, pod, name] if site.log(ns, pod, name).exists():
                    body = site.log(ns, pod, name).read_bytes()
                case _:
                    self.send_error(404)
                    return
            self.send_response(200)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(site.state / "server.pem")
    server = network.http_server(site.node_addresses[0], KUBELET_PORT, Handler)
    server.socket = tls.wrap_socket(server.socket, server_side=True)
    threading.Thread(target=server.serve_forever, daemon=True).start()
