"""Find credentials for the cluster. No message here may quote from them."""

import base64
import os
from pathlib import Path
from typing import NamedTuple

import yaml
from lightkube import KubeConfig, SingleConfig
from lightkube.config.kubeconfig import SERVICE_ACCOUNT
from lightkube.config.models import Cluster, User

from cluster_dns.model.messages import Message, StatusError

_GRANT = "grant it the role in deploy/rbac.yaml"


class Credentials(NamedTuple):
    config: SingleConfig
    source: str
    cure_for_403: str = _GRANT
    other_servers: tuple[str, ...] = ()
    server_name: str = ""  # that the certificate is for, if not the server's own


def unusable(source: str, fault: str, cure: str) -> StatusError:
    return StatusError(Message.BAD_CREDENTIALS(source=source, fault=fault, cure=cure))


def from_kubeconfig(text: str, source: str, path: Path | None = None) -> Credentials:
    try:
        document = yaml.safe_load(text.removeprefix("\ufeff"))
        if isinstance(document, str):  # as a secret holds a file that was encoded twice
            document = yaml.safe_load(base64.b64decode(document))
        kubeconfig = KubeConfig.from_dict(document, path)
        only = next(iter(kubeconfig.contexts)) if len(kubeconfig.contexts) == 1 else None
        config = kubeconfig.get(kubeconfig.current_context or only)
        named = {each["name"]: each["cluster"] for each in document["clusters"]}
        server_name = (
            str(named[config.context.cluster].get("tls-server-name", "")) if config else ""
        )
    except Exception:  # whatever it is, its text may hold a token
        config = None
    if not config or not config.user:
        fault = "it is not a kubeconfig with a context and user"
        raise unusable(source, fault, "use `kubectl config view --minify --flatten`")
    return Credentials(config, source, server_name=server_name)


def from_token(servers: list[str], ca: str, token: str, source: str) -> Credentials:
    cluster = Cluster(servers[0], certificate_auth_data=base64.b64encode(ca.encode()).decode())
    config = KubeConfig.from_one(cluster=cluster, user=User(token=token)).get()
    assert config
    return Credentials(config, source, other_servers=tuple(servers[1:]))


def from_this_machine(cure_for_account: str) -> Credentials | None:
    """The pod's service account reaches the API server by address, so it works without DNS."""
    if "KUBERNETES_SERVICE_HOST" in os.environ and Path(SERVICE_ACCOUNT, "token").exists():
        config = KubeConfig.from_service_account().get()
        assert config
        return Credentials(config, "the service account", cure_for_account)
    for name in (*os.environ.get("KUBECONFIG", "").split(os.pathsep), "~/.kube/config"):
        path = Path(name).expanduser()
        if os.path.isfile(path) and os.access(path, os.R_OK):
            return from_kubeconfig(path.read_text(errors="replace"), str(path), path)
    return None
