"""Find credentials for the cluster. No message here may quote from them."""

import base64
import os
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote

import yaml
from lightkube import KubeConfig, SingleConfig
from lightkube.config.kubeconfig import SERVICE_ACCOUNT
from lightkube.config.models import Cluster, User

from cluster_dns.model.findings.messages import Message, StatusError
from cluster_dns.model.objects.names import Json

_GRANT = "grant it the role in deploy/rbac.yaml"


class Credentials(NamedTuple):
    config: SingleConfig
    source: str
    remedy_for_403: str = _GRANT
    other_servers: tuple[str, ...] = ()
    server_name: str = ""  # that the certificate is for, if not the server's own
    proxy: str = ""
    impersonation: tuple[tuple[str, str], ...] = ()  # headers for every request


def unusable(source: str, problem: str, remedy: str) -> StatusError:
    return StatusError(Message.INVALID_CREDENTIALS(source=source, problem=problem, remedy=remedy))


def not_a_kubeconfig(source: str) -> StatusError:
    problem = "it is not a kubeconfig with a context and user"
    return unusable(source, problem, "use `kubectl config view --minify --flatten`")


def document_of(text: str, source: str) -> Json:
    try:
        document = yaml.safe_load(text.removeprefix("\ufeff"))
        if isinstance(document, str):  # as a secret holds a file that was encoded twice
            document = yaml.safe_load(base64.b64decode(document))
        return dict(document)
    except Exception:  # whatever it is, its text may hold a token
        raise not_a_kubeconfig(source) from None


def _impersonation(user: Json) -> tuple[tuple[str, str], ...]:
    """Return the headers that kubectl sends for a user's `as` fields, which lightkube ignores."""
    headers = [("User", user.get("as")), ("Uid", user.get("as-uid"))]
    headers += [("Group", group) for group in user.get("as-groups") or ()]
    for key, values in (user.get("as-user-extra") or {}).items():
        headers += [(f"Extra-{quote(key, safe='')}", value) for value in values]
    return tuple((f"Impersonate-{name}", str(value)) for name, value in headers if value)


def from_document(document: Json, source: str, path: Path | None = None) -> Credentials:
    try:
        kubeconfig = KubeConfig.from_dict(document, path)
        only = next(iter(kubeconfig.contexts)) if len(kubeconfig.contexts) == 1 else None
        config = kubeconfig.get(kubeconfig.current_context or only)
        named = {each["name"]: each["cluster"] for each in document["clusters"]}
        cluster = named[config.context.cluster] if config else {}
        users = {each["name"]: each["user"] for each in document["users"]}
        impersonation = _impersonation(users[config.context.user]) if config else ()
    except Exception:
        config = None
    if not config or not config.user:
        raise not_a_kubeconfig(source)
    name, proxy = (str(cluster.get(field) or "") for field in ("tls-server-name", "proxy-url"))
    if impersonation and impersonation[0][0] != "Impersonate-User":
        raise unusable(source, "as-groups, as-uid and as-user-extra need a user", "add `as`")
    return Credentials(config, source, server_name=name, proxy=proxy, impersonation=impersonation)


def from_kubeconfig(text: str, source: str, path: Path | None = None) -> Credentials:
    return from_document(document_of(text, source), source, path)


def from_token(servers: list[str], ca: str, token: str, source: str) -> Credentials:
    cluster = Cluster(servers[0], certificate_auth_data=base64.b64encode(ca.encode()).decode())
    config = KubeConfig.from_one(cluster=cluster, user=User(token=token)).get()
    assert config
    return Credentials(config, source, other_servers=tuple(servers[1:]))


def from_service_account(remedy_for_403: str = _GRANT) -> Credentials | None:
    """Return the pod's own credentials. They reach the API server by address, without DNS."""
    if "KUBERNETES_SERVICE_HOST" not in os.environ or not Path(SERVICE_ACCOUNT, "token").exists():
        return None
    config = KubeConfig.from_service_account().get()
    assert config
    return Credentials(config, "the service account", remedy_for_403)


def from_this_machine(remedy_for_account: str) -> Credentials | None:
    """Return the pod's service account, or else the unit's own kubeconfig."""
    if found := from_service_account(remedy_for_account):
        return found
    for name in (*os.environ.get("KUBECONFIG", "").split(os.pathsep), "~/.kube/config"):
        path = Path(name).expanduser()
        if os.path.isfile(path) and os.access(path, os.R_OK):
            return from_kubeconfig(path.read_text(errors="replace"), str(path), path)
    return None
