"""Run a kubeconfig's credential plugin, as EKS, GKE and AKS have.

lightkube's own knows neither version 1 of the protocol, nor certificates, nor a login that asks.
"""

import base64
import json
import os
import subprocess
import sys

from lightkube.config.models import User

from cluster_dns.authentication.credentials import Credentials, unusable
from cluster_dns.model.findings.messages import quote

_TIMEOUT, _INTERACTIVE_TIMEOUT = 20, 300  # seconds


def _output(credentials: Credentials) -> bytes:
    config, is_interactive = credentials.config, os.isatty(0) and os.isatty(2)
    assert config.user
    assert config.user.exec
    plugin = config.user.exec
    cluster = {"server": config.cluster.server}
    cluster["certificate-authority-data"] = config.cluster.certificate_auth_data or ""
    spec = {"interactive": is_interactive, "cluster": cluster}
    request = {"apiVersion": plugin.apiVersion, "kind": "ExecCredential", "spec": spec}
    variables = {each.name: each.value for each in plugin.env or ()}
    program = config.abs_file(plugin.command) if os.sep in plugin.command else plugin.command
    return subprocess.run(
        [program, *(plugin.args or ())],
        env={**os.environ, **variables, "KUBERNETES_EXEC_INFO": json.dumps(request)},
        stdin=None if is_interactive else subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=sys.stderr if is_interactive else subprocess.DEVNULL,
        timeout=_INTERACTIVE_TIMEOUT if is_interactive else _TIMEOUT,
        check=True,
    ).stdout


def _encoded(pem: str | None) -> str | None:
    return base64.b64encode(pem.encode()).decode() if pem else None


def user_of(credentials: Credentials, program: str) -> User:
    """Run the plugin, and return its credential.

    No message quotes what the plugin wrote, which may hold a token.
    """
    try:
        status = json.loads(_output(credentials))["status"]
        certificate, key = (status.get(name) for name in ("clientCertificateData", "clientKeyData"))
        token = None if certificate and "token" not in status else status["token"]
        return User(
            token=token, client_cert_data=_encoded(certificate), client_key_data=_encoded(key)
        )
    except OSError:
        problem, remedy = "cannot be started", "install it"
    except subprocess.TimeoutExpired:
        problem, remedy = "does not finish", "log in, and try it by hand"
    except subprocess.CalledProcessError as error:
        problem, remedy = f"exits with {error.returncode}", "log in, and try it by hand"
    except (AttributeError, KeyError, TypeError, ValueError):
        problem, remedy = "gives no credential", "try it by hand"
    raise unusable(credentials.source, f"its plugin {quote(program)} {problem}", remedy)
