"""Run a kubeconfig's credential plugin, as EKS, GKE and AKS have.

lightkube's own knows neither version 1 of the protocol, nor certificates, nor a login that asks.
"""

import base64
import json
import math
import os
import subprocess
import sys
from typing import NamedTuple

from lightkube.config.models import User

from cluster_dns.authentication.credentials import Credentials, unusable
from cluster_dns.model.findings.messages import quote
from cluster_dns.model.objects import manifests
from cluster_dns.model.objects.names import Json

_TIMEOUT, _INTERACTIVE_TIMEOUT = 20, 300  # seconds


class Login(NamedTuple):
    user: User
    expires_at: float


def _output(credentials: Credentials, plugin: Json) -> bytes:
    mode, has_terminal = plugin.get("interactiveMode"), os.isatty(0) and os.isatty(2)
    if mode == "Always" and not has_terminal:
        problem = "its plugin has interactiveMode Always"
        raise unusable(credentials.source, problem, "run this on a terminal")
    is_interactive = has_terminal and mode != "Never"
    spec = {"interactive": is_interactive} | {k: v for k, v in plugin.items() if k == "cluster"}
    request = {"apiVersion": plugin["apiVersion"], "kind": "ExecCredential", "spec": spec}
    variables = {each["name"]: each["value"] for each in plugin.get("env") or ()}
    command = plugin["command"]
    return subprocess.run(
        [
            credentials.config.abs_file(command) if os.sep in command else command,
            *(plugin.get("args") or ()),
        ],
        env={**os.environ, **variables, "KUBERNETES_EXEC_INFO": json.dumps(request)},
        stdin=None if is_interactive else subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=sys.stderr if is_interactive else subprocess.DEVNULL,
        timeout=_INTERACTIVE_TIMEOUT if is_interactive else _TIMEOUT,
        check=True,
    ).stdout


def _encoded(pem: str | None) -> str | None:
    return base64.b64encode(pem.encode()).decode() if pem else None


def log_in(credentials: Credentials, plugin: Json) -> Login:
    """Run the plugin, and return its credential.

    No message quotes what the plugin wrote, which may hold a token.
    """
    try:
        status = json.loads(_output(credentials, plugin))["status"]
        certificate, key = (status.get(name) for name in ("clientCertificateData", "clientKeyData"))
        token = None if certificate and "token" not in status else status["token"]
        user = User(
            token=token, client_cert_data=_encoded(certificate), client_key_data=_encoded(key)
        )
        return Login(user, manifests.seconds(status.get("expirationTimestamp")) or math.inf)
    except OSError:
        problem, remedy = "cannot be started", "install it"
    except subprocess.TimeoutExpired:
        problem, remedy = "does not finish", "log in, and try it by hand"
    except subprocess.CalledProcessError as error:
        problem, remedy = f"exits with {error.returncode}", "log in, and try it by hand"
    except (AttributeError, KeyError, TypeError, ValueError):
        problem, remedy = "gives no credential", "try it by hand"
    program = quote(str(plugin["command"]))
    raise unusable(credentials.source, f"its plugin {program} {problem}", remedy)
