"""The same kubeconfig goes to the real kubectl and to us, and a mock records who arrives."""

import base64
import json
import os
import ssl
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler

import pytest
import trustme

from cluster_dns.authentication import kubeconfig
from cluster_dns.kube.client import Cluster
from cluster_dns.model.findings.messages import StatusError
from cluster_dns.model.objects.names import Key
from lab import network

CA = trustme.CA()
CLIENT = CA.issue_cert("someone", common_name="someone")
FILES = {
    "ca.pem": CA.cert_pem.bytes(),
    "client.pem": CLIENT.cert_chain_pems[0].bytes(),
    "client.key": CLIENT.private_key_pem.bytes(),
    "token": b"from-a-file\n",
}
CA_DATA, CERT_DATA, KEY_DATA = (base64.b64encode(each).decode() for each in [*FILES.values()][:3])
CERTIFICATE = {"client-certificate-data": CERT_DATA, "client-key-data": KEY_DATA}
NO_CA = {"certificate-authority-data": None}
# Its token is a digest of what it was told, so that must be the same too.
PLUGIN = """
import hashlib, json, os
asked = json.loads(os.environ["KUBERNETES_EXEC_INFO"])
told = json.dumps([asked, os.environ.get("TEAM")], sort_keys=True)
print(json.dumps(asked | {"status": {"token": hashlib.sha1(told.encode()).hexdigest()}}))
"""


def plugin(version="v1", **more):
    called = {"command": sys.executable, "args": ["-I", "-c", PLUGIN], "interactiveMode": "Never"}
    return {"exec": {"apiVersion": f"client.authentication.k8s.io/{version}"} | called | more}


def oidc(expires):
    claims = base64.urlsafe_b64encode(json.dumps({"exp": expires}).encode()).decode().rstrip("=")
    config = {
        "client-id": "a",
        "idp-issuer-url": "https://127.0.0.1:1",
        "id-token": f"e30.{claims}.x",
    }
    return {"auth-provider": {"name": "oidc", "config": config}}


GARDENER = {
    "extensions": [{"name": "client.authentication.k8s.io/exec", "extension": {"shoot": "a"}}]
}
SAME = {
    "token": ({"token": "a"}, {}),
    "tokenFile": ({"tokenFile": "token"}, {}),
    "token and tokenFile": ({"token": "a", "tokenFile": "token"}, {}),
    "password": ({"username": "a", "password": "b"}, {}),
    "certificate": (CERTIFICATE, {}),
    "certificate files": ({"client-certificate": "client.pem", "client-key": "client.key"}, {}),
    "certificate and token": (CERTIFICATE | {"token": "a"}, {}),
    "certificate beside exec": (CERTIFICATE | plugin(), {}),
    "token beside exec": ({"token": "a"} | plugin(), {}),
    "exec": (plugin(env=[{"name": "TEAM", "value": "a"}], installHint="b"), {}),
    "exec v1beta1": (plugin("v1beta1"), {}),
    "provideClusterInfo": (
        plugin(provideClusterInfo=True),
        GARDENER | NO_CA | {"certificate-authority": "ca.pem", "tls-server-name": "api.invalid"},
    ),
    "provideClusterInfo alone": (plugin(provideClusterInfo=True), {"disable-compression": True}),
    "oidc": (oidc(2**33), {}),
    "as": (
        {"token": "a", "as": "b", "as-uid": "7", "as-groups": ["c", "d"]}
        | {"as-user-extra": {"example.com/team": ["e", "f"]}},
        {},
    ),
    "insecure": ({"token": "a"}, NO_CA | {"insecure-skip-tls-verify": True}),
    "SSL_CERT_FILE": (CERTIFICATE, NO_CA),
    "extensions": ({"token": "a", "extensions": [{"name": "a", "extension": {}}]}, GARDENER),
}
REFUSED = {
    "username": ({"token": "a", "username": "a", "password": "b"}, {}),
    "client-key": ({"client-certificate-data": CERT_DATA}, {}),
    "as-groups": ({"token": "a", "as-groups": ["a"]}, {}),
    "insecure-skip-tls-verify": ({"token": "a"}, {"insecure-skip-tls-verify": True}),
    "certificate-authority": ({"token": "a"}, {"certificate-authority": "ca.pem"}),
    "id-token": (oidc(1), {}),
    "auth-provider": ({"auth-provider": {"name": "gcp"}}, {}),
    "apiVersion": (plugin("v1alpha1"), {}),
    "interactiveMode": (plugin(interactiveMode="Always"), {}),
}


class Recorder(BaseHTTPRequestHandler):
    def do_GET(self):
        sent = [(name.lower(), value) for name, value in self.headers.items()]
        own = [each for each in sent if each[0].startswith(("authorization", "impersonate-"))]
        joined = {name: ", ".join(v for n, v in own if n == name) for name, _ in own}
        self.server.arrived.append((joined, self.connection.getpeercert()))
        self.send_response(404)
        self.end_headers()
        self.wfile.write(b'{"kind": "Status", "code": 404}')

    def log_message(self, *_):
        pass


@pytest.fixture
def mock(cluster, tmp_path, monkeypatch):
    for name, content in FILES.items():
        (tmp_path / name).write_bytes(content)
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "ca.pem"))
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    CA.issue_cert("127.0.0.1", "api.invalid").configure_cert(tls)
    CA.configure_trust(tls)
    tls.verify_mode = ssl.CERT_OPTIONAL
    with network.http_server("127.0.0.1", 0, Recorder) as server:
        server.socket, server.arrived = tls.wrap_socket(server.socket, server_side=True), []
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


def sent_by_kubectl(mock, folder, user, fields):
    """Write the kubeconfig, and return what kubectl sends with it."""
    own = {"server": f"https://127.0.0.1:{mock.socket.getsockname()[1]}"}
    own |= {"certificate-authority-data": CA_DATA} | fields
    config = {
        "clusters": [{"name": "a", "cluster": {k: v for k, v in own.items() if v}}],
        "users": [{"name": "unrelated", "user": None}, {"name": "a", "user": user}],
        "contexts": [{"name": "a", "context": {"cluster": "a", "user": "a", "namespace": "b"}}],
        "current-context": "a",
    }
    (folder / "config").write_text(json.dumps(config))
    words = ["kubectl", "--kubeconfig", folder / "config", "get", "--raw", "/api"]
    subprocess.run(words, stdin=subprocess.DEVNULL, capture_output=True, env=os.environ)
    return mock.arrived.pop() if mock.arrived else None


def ask(folder):
    Cluster(kubeconfig.find(str(folder / "config"), None)).get(Key("Service", "a"))


@pytest.mark.parametrize("name", SAME)
def test_we_send_the_identity_that_kubectl_sends(mock, tmp_path, name):
    theirs = sent_by_kubectl(mock, tmp_path, *SAME[name])
    ask(tmp_path)
    assert mock.arrived == [theirs]


@pytest.mark.parametrize("field", REFUSED)
def test_what_kubectl_refuses_is_refused_with_its_field(mock, tmp_path, field):
    assert not sent_by_kubectl(mock, tmp_path, *REFUSED[field])
    with pytest.raises(StatusError, match=field):
        ask(tmp_path)
    assert not mock.arrived
