"""The charm trusts the API server whenever kubectl would."""

import ssl
import threading
from http.server import BaseHTTPRequestHandler

import pytest
import trustme

from cluster_dns.kube import credentials
from cluster_dns.kube.client import Cluster
from cluster_dns.model.messages import StatusError
from cluster_dns.model.names import Key
from lab import network

ROOT_CA = trustme.CA()
INTERMEDIATE = ROOT_CA.create_child_ca()


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(200)
        self.end_headers()
        self.wfile.write(b'{"kind": "Node"}')


@pytest.fixture
def get_trusting():
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    INTERMEDIATE.issue_cert("127.0.0.1").configure_cert(tls)
    with network.http_server("127.0.0.1", 0, Handler) as server:
        server.socket = tls.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, daemon=True).start()
        url = f"https://127.0.0.1:{server.socket.getsockname()[1]}"

        def get(authority):
            found = credentials.from_token([url], authority.cert_pem.bytes().decode(), "t", "it")
            return Cluster(found).get(Key("Node", "any"))

        yield get
        server.shutdown()


@pytest.mark.parametrize("authority", [ROOT_CA, INTERMEDIATE], ids=["root", "intermediate"])
def test_any_authority_in_the_chain_will_do(get_trusting, authority):
    assert get_trusting(authority) == {"kind": "Node"}


def test_another_child_of_the_same_root_will_not(get_trusting):
    with pytest.raises(StatusError, match="does not vouch"):
        get_trusting(ROOT_CA.create_child_ca())
