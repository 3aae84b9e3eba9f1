"""Find credentials for the cluster. No message here may quote from them."""

import base64
import os
from pathlib import Path
from typing import NamedTuple

import msgspec
import yaml
from lightkube import KubeConfig, SingleConfig
from lightkube.config.kubeconfig import SERVICE_ACCOUNT
from lightkube.config.models import Cluster, Context, User

from cluster_dns.authentication import identity
from cluster_dns.model.findings.messages import InputError, Message, StatusError
from cluster_dns.model.objects.names import Json

_GRANT = "grant it the role in deploy/rbac.yaml"


class Credentials(NamedTuple):
    config: SingleConfig
    source: str
    remedy_for_403: str = _GRANT
    other_servers: tuple[str, ...] = ()
    server_name: str = ""  # that the certificate is for, if not the server's own
    proxy: str = ""
    headers: tuple[tuple[str, str], ...] = ()  # for every request
    plugin: Json | None = None  # the user's `exec`, with what it is to be told of the cluster

    @property
    def cluster_name(self) -> str:
        """The server and the context, for a person to know the cluster by."""
        server = self.config.cluster.server
        return f"{server} (context {self.config.context_name})"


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


def _named(document: Json, part: str, name: object) -> Json:
    found = [
        each.get(part) or {} for each in document.get(f"{part}s") or () if each["name"] == name
    ]
    return {field: value for field, value in found[0].items() if value not in (None, "")}


def from_document(document: Json, source: str, path: Path | None = None) -> Credentials:
    """Return the current context's credentials. The other contexts may be anything."""
    try:
        contexts = [each["name"] for each in document["contexts"]]
        [name] = filter(None, [document.get("current-context")]) if contexts[1:] else contexts
        context = _named(document, "context", name)
        cluster = _named(document, "cluster", context["cluster"])
        user = _named(document, "user", context["user"]) if "user" in context else {}
        found = identity.of(cluster, user, path.parent if path else Path())
        server, login = msgspec.convert(found.cluster, Cluster), msgspec.convert(found.user, User)
    except InputError as error:
        raise unusable(source, str(error), error.remedy) from None
    except Exception:
        raise not_a_kubeconfig(source) from None
    config = SingleConfig(str(name), Context(context["cluster"]), server, login, path)
    tls_name, proxy = (str(cluster.get(field, "")) for field in ("tls-server-name", "proxy-url"))
    return Credentials(
        config,
        source,
        server_name=tls_name,
        proxy=proxy,
        headers=found.headers,
        plugin=found.plugin,
    )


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
