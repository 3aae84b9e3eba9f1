"""The charm reaches and trusts the API server whenever kubectl would."""

import base64
import contextlib
import json
import ssl
import threading
import time
from http.server import BaseHTTPRequestHandler

import pytest
import trustme

from cluster_dns.authentication import credentials
from cluster_dns.kube.client import Cluster
from cluster_dns.kube.connection import TransientError
from cluster_dns.model.findings.messages import StatusError
from cluster_dns.model.objects.names import Key
from lab import network
from lab.api import kubeconfig

ROOT_CA = trustme.CA()
INTERMEDIATE = ROOT_CA.create_child_ca()
NODE, FOUND, DEAD = Key("Node", "any"), {"kind": "Node"}, "https://127.0.0.1:1"


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        is_busy = self.server.busy_for > 0
        self.server.busy_for -= 1
        self.send_response(429 if is_busy else 200)
        self.send_header("Retry-After", "4")
        self.end_headers()
        self.wfile.write(b'{"kind": "Status", "code": 429}' if is_busy else b'{"kind": "Node"}')

    do_DELETE = do_GET


@pytest.fixture
def serve():
    with contextlib.ExitStack() as servers:

        def start(name="127.0.0.1", busy_for=0):
            tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            INTERMEDIATE.issue_cert(name).configure_cert(tls)
            server = servers.enter_context(network.http_server("127.0.0.1", 0, Handler))
            server.socket, server.busy_for = (
                tls.wrap_socket(server.socket, server_side=True),
                busy_for,
            )
            threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
            servers.callback(server.shutdown)
            return f"https://127.0.0.1:{server.socket.getsockname()[1]}"

        yield start


def cluster_at(*urls, authority=ROOT_CA):
    return Cluster(credentials.from_token([*urls], authority.cert_pem.bytes().decode(), "t", "it"))


@pytest.mark.parametrize("authority", [ROOT_CA, INTERMEDIATE], ids=["root", "intermediate"])
def test_any_authority_in_the_chain_will_do(serve, authority):
    assert cluster_at(serve(), authority=authority).get(NODE) == FOUND


def test_another_child_of_the_same_root_will_not(serve):
    with pytest.raises(StatusError, match="does not vouch"):
        cluster_at(serve(), authority=ROOT_CA.create_child_ca()).get(NODE)


def test_a_request_goes_on_to_the_first_server_that_answers(serve):
    assert cluster_at(DEAD, DEAD, serve()).get(NODE) == FOUND
    assert cluster_at(DEAD, serve()).denies_deleting(NODE) is False
    with pytest.raises(TransientError, match="refused"):
        cluster_at(DEAD, DEAD).get(NODE)


def test_a_busy_server_is_given_the_time_that_it_asks_for(serve, monkeypatch):
    monkeypatch.setattr(time, "sleep", (pauses := []).append)
    assert cluster_at(serve(busy_for=2)).get(NODE) == FOUND
    assert pauses == [4, 4]
    with pytest.raises(TransientError, match="429"):
        cluster_at(serve(busy_for=99)).get(NODE)


def test_the_certificate_is_checked_against_the_kubeconfigs_tls_server_name(serve):
    authority = base64.b64encode(ROOT_CA.cert_pem.bytes()).decode()
    config = json.loads(kubeconfig(serve("api.example"), "token", authority))

    def get():
        return Cluster(credentials.from_kubeconfig(json.dumps(config), "it")).get(NODE)

    with pytest.raises(StatusError, match="for another name; correct server or tls-server-name"):
        get()
    config["clusters"][0]["cluster"]["tls-server-name"] = "api.example"
    assert get() == FOUND
